package connector_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

// The tests in this file are about previous: true, old and changed().

const ledgerTopic = "nowstream.ledger"

// change edits a row, and waits for the next poll.
func change(r *rig.Rig, id string, values row, options ...simulator.WriteOption) {
	r.Instance.Update(table, id, values, options...)
	time.Sleep(6 * time.Second)
}

// keptValues joins what compaction would leave of the rows' values in the ledger.
func keptValues(r *rig.Rig) string {
	var values []string
	r.Forget(ledgerTopic)
	for key, m := range r.Compacted(ledgerTopic) {
		if strings.Contains(key, ".previous/") {
			values = append(values, string(m.Raw))
		}
	}
	return strings.Join(values, "\n")
}

func expectChanged(r *rig.Rig, id string, want ...string) {
	r.T.Helper()
	header, has := lastOf(r, id).Headers["nowstream.changed"]
	got := slices.DeleteFunc(strings.Split(header, ","), func(name string) bool { return name == "" || strings.HasPrefix(name, "sys_") })
	if !has || !slices.Equal(got, want) {
		r.T.Errorf("row %s: nowstream.changed is %q (%t), want %q", id, header, has, want)
	}
}

func TestChangedNamesTheFieldsThatDifferFromTheLastMessage(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		settings := stream("previous: true", "rename: {note: remark}", "set: {was: old.amount}")
		w := r.Start(settings)
		time.Sleep(10 * time.Second)
		if _, has := lastOf(r, ids[0]).Headers["nowstream.changed"]; has {
			r.T.Error("a row's first message says what changed")
		}
		amount := r.Instance.Get(table, ids[0])["amount"]
		change(r, ids[0], row{"amount": "70", "note": "new"})
		expectChanged(r, ids[0], "amount", "remark")
		if was := lastOf(r, ids[0]).Fields()["was"]; was != amount {
			r.T.Errorf("old.amount is %q, want %q", was, amount)
		}

		w.Stop()
		r.LoseState("first")
		r.Instance.Update(table, ids[0], row{"note": ""})
		r.Instance.Delete(table, ids[1])
		// With an interval of its own, run --once makes a full pass, in which old.amount is amount.
		settings = stream("previous: true", "rename: {note: remark}", "set: {was: old.amount}", "reconcile_interval: 1h")
		r.CatchUp(settings)
		expectChanged(r, ids[0], "remark")
		expectMessages(r, 8)
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids[:1]})
		r.CatchUp(settings)
		expectChanged(r, ids[0])
		if kept := keptValues(r); strings.Count(kept, `"row"`) != 4 || strings.Contains(kept, simulator.SecretMarker) {
			r.T.Errorf("the ledger keeps:\n%s", kept)
		}
	})
}

func TestPreviousCanBeTurnedOnAndOff(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		if kept := keptValues(r); kept != "" {
			r.T.Fatalf("a stream without previous keeps %s", kept)
		}
		r.Instance.Update(table, ids[0], row{"note": "meanwhile"})
		r.CatchUp(stream("previous: true"))
		expectMessages(r, 6)
		if header, has := lastOf(r, ids[0]).Headers["nowstream.changed"]; has {
			r.T.Errorf("the earlier row is not known, and the header says %q", header)
		}
		r.Instance.Update(table, ids[1], row{"note": "later"})
		r.CatchUp(stream("previous: true"))
		expectChanged(r, ids[1], "note")

		r.CatchUp(stream())
		expectMessages(r, 7)
		if kept := keptValues(r); kept != "" {
			r.T.Errorf("the ledger still keeps %s", kept)
		}
	})
}

func TestEachChangeThatSkipIfSelectsIsOneEvent(t *testing.T) {
	const (
		byExpression = `skip_if: '!(amount == 1 && code == "X" && changed("code"))'`
		byFilter     = `filter: amount=1^code=X, skip_if: '!changed("code")'`
		onTable      = "kafka: {topic_config: {cleanup.policy: compact}}\n"
	)
	for name, settings := range map[string]string{
		"incremental":             stream("previous: true", "mode: incremental", "reconcile_interval: 30s", byExpression),
		"with a filter":           stream("previous: true", "mode: incremental", "reconcile_interval: 30s", byFilter),
		"with a backfill":         stream("previous: true", "reconcile_interval: 30s", byExpression),
		"on a table":              onTable + stream("previous: true", "reconcile_interval: 30s", byExpression),
		"with identical messages": stream("previous: true", "mode: incremental", "reconcile_interval: 30s", "fields: [code]", "changed_only: true", byExpression),
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 4, func(r *rig.Rig, ids []string) {
				moving, settled, other, gone := ids[0], ids[1], ids[2], ids[3]
				r.Instance.Update(table, moving, row{"amount": "1"}, ago(r, time.Hour))
				r.Instance.Update(table, settled, row{"amount": "1", "code": "X"}, ago(r, time.Hour))
				r.Instance.Update(table, other, row{"amount": "2", "note": "never published"}, ago(r, time.Hour))
				w := r.Start(settings)
				time.Sleep(10 * time.Second)
				events := len(r.Messages(topic))
				// To a backfill, the row that is at X already is new.
				if backfills := !strings.Contains(settings, "incremental"); events > 1 || backfills != (events == 1) {
					r.T.Fatalf("%d events at the start", events)
				}
				expect := func(more int, after string) {
					r.T.Helper()
					events += more
					if got := len(r.Messages(topic)); got != events || countDeletes(r) > 0 {
						r.T.Fatalf("after %s: %d messages, of which %d are deletes; want %d", after, got, countDeletes(r), events)
					}
				}
				change(r, moving, row{"code": "X"})
				expect(1, "X")
				change(r, moving, row{"code": "Y"})
				change(r, moving, row{"code": "X"})
				expect(1, "Y, X")
				if !strings.Contains(settings, "filter") {
					expectChanged(r, moving, "code")
				}
				r.Instance.Delete(table, gone)
				r.Instance.Update(table, other, row{"code": "X"})
				r.Instance.Update(table, settled, row{"name": "edited"})
				change(r, moving, row{"name": "edited"})
				r.Request(cursor.Request{Stream: table, Action: cursor.Resync})
				time.Sleep(40 * time.Second)
				expect(0, "other edits, a resync and a full pass")
				r.Instance.Insert(table, row{"amount": "1", "code": "X"})
				time.Sleep(6 * time.Second)
				expect(1, "an insert")
				if kept := keptValues(r); strings.Contains(kept, "never published") {
					r.T.Errorf("the ledger keeps more of a skipped row than skip_if needs:\n%s", kept)
				}
				if isTable := w.Status(table).TopicKind == "table"; isTable != strings.HasPrefix(settings, onTable) {
					r.T.Errorf("the topic is a %s", w.Status(table).TopicKind)
				}

				w.Stop()
				r.Instance.AddColumn(table, simulator.Column{Name: "u_new"})
				r.CatchUp(settings)
				r.DeleteTopic(ledgerTopic)
				r.CatchUp(settings)
				expect(0, "a new column and a lost ledger")
				r.Instance.Update(table, moving, row{"code": "Y"})
				r.CatchUp(settings)
				r.Instance.Update(table, moving, row{"code": "X"})
				r.CatchUp(settings)
				expect(1, "Y, X with a new ledger")
			})
		})
	}
}

func TestARowThatIsReadAgainIsNoEvent(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		// Any edit of a row that was already closed.
		r.Start(stream("previous: true", "mode: incremental", "reconcile_interval: 20s", `skip_if: 'old.code != "closed"'`))
		time.Sleep(10 * time.Second)
		change(r, ids[0], row{"code": "closed"})
		time.Sleep(30 * time.Second)
		expectMessages(r, 0)
		change(r, ids[0], row{"note": "late"})
		time.Sleep(30 * time.Second)
		expectActions(r, ids[0], "update")
	})
}

func TestOldIsMaskedAsTheFieldIs(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		settings := stream("previous: true", "mask: {note: hash}", "mask_key: a-long-random-text-for-the-test", "skip_if: note == old.note", "set: {was: old.note}")
		for _, values := range []row{{"note": "private 1"}, {"name": "edited"}, {"note": "private 2"}} {
			r.Instance.Update(table, ids[0], values)
			r.CatchUp(settings)
		}
		expectMessages(r, 2)
		all := r.Messages(topic)
		if first, was := all[0].Fields()["note"], all[1].Fields()["was"]; len(first) != 64 || was != first || strings.Contains(keptValues(r), "private") {
			r.T.Errorf("note was %q, old.note is %q, and the ledger keeps %s", first, was, keptValues(r))
		}
	})
}

func TestMistakesWithOldAndChangedAreRefused(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		for settings, says := range map[string]string{
			`skip_if: 'changed("code")'`:                              "previous: true",
			`skip_if: 'old.code == ""'`:                               "previous: true",
			`previous: true, skip_if: changed(code)`:                  "in quotes",
			`previous: true, skip_if: 'changed("cod")'`:               "cod",
			`previous: true, skip_if: 'changed("pin")'`:               "pin",
			`previous: true, skip_if: 'old.amount == "1"'`:            "mismatched types",
			`previous: true, fields: [name], set: {was: old.code}`:    "add code to fields",
			`previous: true, set: {code: lower(code), was: old.code}`: "computed field",
			`previous: true, set: {was: old.code}, key_field: was`:    "another key_field",
			`previous: true, skip_if: changed()`:                      "in quotes",
		} {
			err := r.Once(stream(settings))
			if err == nil {
				r.T.Fatalf("%s is accepted", settings)
			}
			if cause, remedy := problem.Split(err); !strings.Contains(cause+remedy, says) {
				r.T.Errorf("%s: got %v, want %q", settings, err, says)
			}
		}
	})
}
