package compat

import (
	"fmt"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

// phase is one situation that a release can leave in Kafka.
type phase struct {
	// settings and reach serve only to record it. reach starts from a table of items, none of them recent.
	settings string
	reach    func(r recorder)
	// marks are regular expressions that the state topics' lines must match, to show that this is the phase.
	marks []string
	// format1Marks stand in for marks where format 1 looked otherwise.
	format1Marks []string
	// resume goes on from the recording, and judges the outcome.
	resume func(w *world)
	// messages says that the recording is of a worker that ran through all writes, and is to be matched by today's.
	messages bool
}

func itemStream(settings string) string {
	return "kafka: {partitions: 3}\nstreams:\n  - {table: " + items + ", page_size: 2" + settings + "}"
}

func shareOf(settings string) string {
	return "kafka: {partitions: 3}\nshares:\n  - {name: export, " + settings + "}"
}

const midRange = `"ranges":\[[^"]*("[a-z]+":"[^"]*",)*"after"`

var phases = map[string]phase{
	"backfill-by-id": {
		settings: itemStream(""), reach: recorder.crashWorker, resume: (*world).resumeItems,
		marks: []string{`"backfill":\{` + midRange},
	},
	"backfill-by-time": {
		settings: "servicenow: {max_connections: 1}\n" + itemStream(", start: 1999-12-01"), reach: recorder.crashWorker, resume: (*world).resumeItems,
		marks: []string{`"backfill":\{.*"after".*"by_time":true`},
	},
	"seeding": {
		settings: itemStream(", mode: incremental, changed_only: true"), reach: recorder.crashWorker,
		marks:        []string{`"full_pass":\{.*"after".*"seeding":true`, `"fingerprint":"\d+"`},
		format1Marks: []string{`"backfill":\{.*"after".*"seed":true`, `"hash":"\d+"`},
		resume: func(w *world) {
			w.expectOnce(w.added(itemTopic, w.catchUp), nil)
			w.touchEveryItem()
			w.expectOnce(w.added(itemTopic, w.catchUp), nil)
			w.Instance.Update(items, id(3), row{"name": "changed"})
			w.expectOnce(w.added(itemTopic, w.catchUp), []string{id(3)})
		},
	},
	"tail-within-a-poll": {
		settings: itemStream(""), marks: []string{`"tail_after":\[`}, resume: (*world).resumeItems,
		reach: func(r recorder) {
			r.catchUp()
			r.touchEveryItem()
			r.crashWorker()
		},
	},
	"tail-settled": {
		settings: itemStream(""), reach: recorder.followEdits, resume: (*world).resumeItems,
		marks:        []string{`"caught_up":`, `"count":1,"fingerprint":`},
		format1Marks: []string{`"caught_up":`, `"count":1,"kept":`, `"deleted":true`},
	},
	"full-ledger": {
		settings: itemStream(", key_field: code, changed_only: true"), reach: recorder.followEdits,
		marks:        []string{`"fingerprint":"\d+","key":"C-`},
		format1Marks: []string{`"full_ledger":true`, `"hash":"\d+","key":"C-`, `"key":"columns/u_item"`},
		resume: func(w *world) {
			// Only the stored fingerprints can tell that these have not changed, and only the stored key can address the delete.
			w.Instance.Delete(items, id(2))
			w.touchEveryItem()
			if added := w.added(itemTopic, w.catchUp); len(added) != 1 || added[0].Key != "C-2" || added[0].Action() != "delete" {
				w.T.Fatalf("got %v, want only the delete of C-2", added)
			}
			w.expectEdits(items, itemTopic)
		},
	},
	"rows-never-published": {
		settings: itemStream(", changed_only: true, skip_if: amount == 4"), marks: []string{`"unsent":true\}`, `"unreadable":true`},
		reach: func(r recorder) {
			r.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, IDs: []string{id(2)}})
			r.catchUp()
		},
		resume: func(w *world) {
			w.Instance.Update(items, id(4), row{"amount": "40"})
			w.Instance.Update(items, id(2), row{"amount": "20"})
			w.resumeItems()
			for _, n := range []int{2, 4} {
				if actions := w.Actions(itemTopic, id(n)); !slices.Equal(actions, []string{"insert"}) {
					w.T.Errorf("%s was published as %v, and not as one insert", id(n), actions)
				}
			}
		},
	},
	"full-pass-half-done": {
		settings: itemStream(", reconcile_interval: 10s"), marks: []string{`"full_pass":\{.*"after".*"compared"`},
		reach: func(r recorder) {
			r.catchUp()
			time.Sleep(time.Minute)
			r.crashWorker()
		},
		resume: func(w *world) {
			last := slices.Max(w.Instance.IDs(items))
			w.Instance.Update(items, last, row{"name": "silent"}, simulator.WithoutSystemFields())
			w.expectOnce(w.added(itemTopic, func() {
				w.Start(w.settings)
				time.Sleep(5 * time.Second)
			}), []string{last})
		},
	},
	"deletes-held": {
		settings: itemStream(""), marks: []string{`"absent":7`, `"state":"absent"`, `"key":"differences/u_item".*"hidden":true`},
		reach: func(r recorder) {
			r.Instance.HideRows(items, func(record simulator.Record) bool { return record.ID() == id(11) })
			r.catchUp()
			for n := range 7 {
				r.Instance.Delete(items, id(n), simulator.WithoutAudit())
			}
			r.crashWorker()
		},
		resume: func(w *world) {
			// The recorded writes come back with audit rows, and with no row hidden.
			w.catchUp()
			w.InStep(items)
		},
	},
	"resync-pending": {
		settings: itemStream(""), marks: []string{`"action":"resync","ids":\[`},
		reach: func(r recorder) {
			r.catchUp()
			r.Request(cursor.Request{Stream: items, Action: cursor.Resync, IDs: []string{id(1), id(4), id(5)}, Filter: "amount>1"})
		},
		resume: func(w *world) { w.resumeResync([]string{id(4), id(5)}) },
	},
	"resync-half-done": {
		settings: itemStream(""), marks: []string{`"action":"resync"`, `"resync":\{"request":"\w+","after"`},
		reach: func(r recorder) {
			r.catchUp()
			r.Request(cursor.Request{Stream: items, Action: cursor.Resync})
			r.crashWorker()
		},
		resume: func(w *world) { w.resumeResync(w.Instance.IDs(items)) },
	},
	"set-pending": {
		settings: itemStream(""), marks: []string{`"action":"set","time":`}, reach: recorder.requestSet,
		resume: func(w *world) { w.expectEdits(items, itemTopic) },
	},
	"set-while-stopped": {
		settings: itemStream(""), marks: []string{`"state":"STOPPED"\}`, `"generation":1,"began":`},
		reach: func(r recorder) {
			r.requestSet()
			must(r.T, r.OffsetStore().SetTarget(r.T.Context(), items, status.Stopped))
			r.crashWorker()
		},
		resume: func(w *world) {
			w.expectHeld(status.Stopped)
			w.expectEdits(items, itemTopic)
		},
	},
	"paused": {
		settings: itemStream(""), marks: []string{`"key":"target/u_item".*"state":"PAUSED"`},
		reach: func(r recorder) {
			r.catchUp()
			must(r.T, r.OffsetStore().SetTarget(r.T.Context(), items, status.Paused))
			r.edit(items)
		},
		resume: func(w *world) {
			w.expectHeld(status.Paused)
			w.resumeItems()
		},
	},
	"defined-over-the-api": {
		settings: "kafka: {partitions: 3}\nstreams: [" + kinds + "]", marks: []string{`"key":"definition/made"`, `"key":"cursor/made"`},
		reach: func(r recorder) {
			r.catchUp()
			must(r.T, r.OffsetStore().Define(r.T.Context(), "made", map[string]string{"table": items, "headers": "code,amount", "poll_interval": "2s"}))
			r.catchUp()
		},
		resume: (*world).resumeItems,
	},
	"status-records": {
		settings: itemStream(""), marks: []string{`"key":"status/\d+".*"state":"RUNNING",[^{]*"phase":"tail".*"inserts":12`}, reach: recorder.crashWorker,
		resume: func(w *world) {
			all := w.OffsetStore().Statuses(nil, "")
			if len(all) != 1 || all[0].Name != items || all[0].State != status.Running || all[0].Worker != "first" || all[0].Counts.Inserts != 12 {
				w.T.Fatalf("the status records read as %+v", all)
			}
			w.resumeItems()
		},
	},
	"share-half-done": {
		settings: shareOf("table: " + items + ", page_size: 1, jobs: 2"), marks: []string{`"tables":\{.*"after"`}, reach: recorder.crashExport,
		resume: func(w *world) {
			w.finishExport()
			w.Judge(rig.Judgement{Table: items, Topic: shareTopic})
		},
	},
	"share-finished": {
		settings: shareOf("table: " + items + ", since_last: true"), marks: []string{`"baselines":`, `"key":"share-history/export"`, `"border":`},
		reach: func(r recorder) {
			r.Instance.Update(items, id(1), row{"name": "changed just before"})
			r.finishExport()
		},
		resume: func(w *world) {
			w.Instance.Update(items, id(2), row{"name": "changed since"})
			time.Sleep(time.Minute)
			w.expectOnce(w.added(shareTopic, w.finishExport), []string{id(2)})
			w.Judge(rig.Judgement{Table: items, Topic: shareTopic})
		},
	},
	"endpoint-half-done": {
		settings: shareOf(`key_field: id, endpoint: {url: /api/x_test/orders, items: "$[*]", paging: {preset: offset, size: 2},` +
			` inputs: {region: {default: emea}}, query: {region: "{{ inputs.region }}"}}`),
		marks: []string{`"endpoint":\{"inputs":\{"region":"emea"\}.*"pages":[1-4],`}, reach: recorder.crashExport,
		resume: func(w *world) {
			w.finishExport()
			seen := map[string]bool{}
			for _, m := range w.Messages(shareTopic) {
				seen[m.Key] = m.Fields()["region"] == "emea"
			}
			for i := range orders {
				if count := len(w.Messages(shareTopic)); !seen[fmt.Sprint("order-", i)] || count != orders {
					w.T.Fatalf("%d messages, about %v", count, seen)
				}
			}
		},
	},

	"messages-json-typed":   messagesOf("headers: [state, item, name], display_values: [state], key_prefix: instance"),
	"messages-json-raw":     messagesOf("values: raw, key_prefix: custom, key_custom_prefix: emea"),
	"messages-avro":         messagesOf("format: avro, headers: [state]"),
	"messages-avro-ids":     messagesOf("format: avro, references: id, subject: table"),
	"messages-tombstones":   messagesOf("fields: [name], delete_format: tombstone"),
	"messages-both-deletes": messagesOf("fields: [name], delete_format: both"),
	"messages-transformed": messagesOf("fields: [name, amount, item], rename: {name: title}, set: {is_new: state == 1}," +
		" mask: {item: hash, amount: blank}, mask_key: a-key-that-is-only-for-these-tests"),
}

// messagesOf is a phase that shows a backfilled row of every kind of value, an update, a delete and a dead letter.
func messagesOf(settings string) phase {
	return phase{
		settings: "kafka: {partitions: 3, topic_config: {max.message.bytes: 4096}}\nstreams:\n  - {table: " + kinds + ", " + settings + "}",
		reach:    recorder.followKinds, marks: []string{`"rejected":true`}, format1Marks: []string{`"deleted":true`}, messages: true,
		resume: func(w *world) {
			w.expectOnce(w.added("nowstream.dead-letters", func() { w.expectEdits(kinds, "servicenow."+kinds) }), nil)
		},
	}
}

// touchEveryItem makes new versions, all in one second, with the same values.
func (w *world) touchEveryItem() {
	time.Sleep(2 * time.Second)
	for _, id := range w.Instance.IDs(items) {
		w.Instance.Update(items, id, simulator.Row{})
	}
	time.Sleep(2 * time.Second)
}

// resumeItems demands a topic that is whole with no repeat, after edits that were made while no worker ran.
func (w *world) resumeItems() {
	w.T.Helper()
	w.edit(items)
	w.catchUp()
	w.InStep(items)
}

// expectEdits demands that resuming publishes nothing, and that later edits are each published.
func (w *world) expectEdits(table, topic string) {
	w.T.Helper()
	w.expectOnce(w.added(topic, w.catchUp), nil)
	edited := w.edit(table)
	added := w.added(topic, w.catchUp)
	// Under delete_format: both, a tombstone follows the delete.
	w.expectOnce(slices.CompactFunc(slices.Clone(added), func(a, b rig.Message) bool { return a.ID() == b.ID() && (a.Raw == nil) != (b.Raw == nil) }), edited)
}

func (w *world) resumeResync(ids []string) {
	w.T.Helper()
	w.catchUp()
	byOrigin := map[string][]rig.Message{}
	for _, m := range w.Messages(itemTopic) {
		byOrigin[m.Headers["nowstream.origin"]] = append(byOrigin[m.Headers["nowstream.origin"]], m)
	}
	w.expectOnce(byOrigin["resync"], ids)
	w.expectOnce(slices.Concat(byOrigin["backfill"], byOrigin["live"]), w.Instance.IDs(items))
	w.expectEdits(items, itemTopic)
}

// expectHeld demands that a worker leaves the stream in the state and publishes nothing, and then resumes it.
func (w *world) expectHeld(state status.State) {
	w.T.Helper()
	w.expectOnce(w.added(itemTopic, func() {
		worker := w.Start(w.settings)
		time.Sleep(time.Minute)
		if got := worker.Status(items).State; got != state {
			w.T.Fatalf("the stream is %s, not %s", got, state)
		}
		worker.Stop()
	}), nil)
	must(w.T, w.OffsetStore().SetTarget(w.T.Context(), items, status.Running))
}
