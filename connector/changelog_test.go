package connector_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// The tests in this file are about the topic of envelope: debezium, which consumers add up.

const (
	enveloped = "envelope: debezium"
	asFeed    = "kafka: {topic_config: {cleanup.policy: delete}}\n"
	asTable   = "kafka: {topic_config: {cleanup.policy: compact}}\n"
)

// expectOps compares the ops of a row's messages, with a dot for a tombstone.
func expectOps(r *rig.Rig, id, want string) {
	r.T.Helper()
	got := ""
	for _, m := range r.Messages(topic) {
		if m.ID() == id && m.Raw == nil {
			got += "."
		} else if m.ID() == id {
			got += m.Change().Op
		}
	}
	if got != want {
		r.T.Errorf("row %s: got %q, want %q", id, got, want)
	}
}

// expectSumIsTable adds the topic up, and compares each row's name with the table's.
func expectSumIsTable(r *rig.Rig, ignored ...string) {
	r.T.Helper()
	rows, findings := rig.AddUp(r.Messages(topic), ignored...)
	got, want := map[string]string{}, map[string]string{}
	for _, row := range rows {
		got[row["sys_id"]] = row["name"]
	}
	for _, row := range r.Instance.Rows(table) {
		want[row["sys_id"]] = row["name"]
	}
	if len(findings) > 0 || !maps.Equal(got, want) {
		r.T.Fatalf("the topic adds up to %v, and the table is %v\n%s", got, want, strings.Join(findings, "\n"))
	}
}

func TestAnEnvelopeTopicAddsUpToTheTable(t *testing.T) {
	for kind, tombstone := range map[string]string{asTable: ".", asFeed: ""} {
		withItems(t, 10, func(r *rig.Rig, ids []string) {
			r.Start(kind + stream(enveloped, "reconcile_interval: 30s"))
			time.Sleep(10 * time.Second)
			created, fleeting := r.Instance.Insert(table, row{"name": "new"}), r.Instance.Insert(table, row{"name": "fleeting"})
			r.Instance.Delete(table, fleeting)
			r.Instance.Delete(table, ids[1])
			r.Instance.Delete(table, ids[2], simulator.WithoutAudit())
			r.Instance.Update(table, ids[3], row{"name": "unstamped"}, simulator.WithoutSystemFields())
			change(r, ids[0], row{"name": "edited"})
			r.Instance.Undelete(table, ids[1])
			r.Instance.AddColumn(table, simulator.Column{Name: "u_new"})
			change(r, created, row{"u_new": "filled"})
			time.Sleep(70 * time.Second)
			r.Request(cursor.Request{Stream: table, Action: cursor.Resync})
			time.Sleep(10 * time.Second)

			expectSumIsTable(r)
			for id, ops := range map[string]string{
				ids[0]: "ruu", ids[1]: "rd" + tombstone + "cu", ids[2]: "rd" + tombstone, ids[3]: "ruu", ids[4]: "ru", created: "cuu", fleeting: "",
			} {
				expectOps(r, id, ops)
			}
		})
	}
}

func TestAChangelogWithoutABackfillDeletesOnlyWhatItPublished(t *testing.T) {
	// With changed_only the ledger records the older rows, which the topic does not have.
	for _, setting := range []string{"page_size: 5", "changed_only: true"} {
		withItems(t, 3, func(r *rig.Rig, ids []string) {
			settings := stream(enveloped, "mode: incremental", setting)
			r.CatchUp(settings)
			r.Instance.Update(table, ids[0], row{"name": "edited"})
			r.Instance.Delete(table, ids[1])
			r.CatchUp(settings)
			r.Instance.Delete(table, ids[0])
			r.CatchUp(settings)
			expectOps(r, ids[0], "cd")
			expectMessages(r, 2)
		})
	}
}

func TestAChangelogOutlastsItsLedger(t *testing.T) {
	request := func(action cursor.Action) func(*rig.Rig) string {
		return func(r *rig.Rig) string {
			request := cursor.Request{Stream: table, Action: action}
			if action == cursor.Set {
				request.Time = r.Instance.Now()
			}
			r.Request(request)
			return table
		}
	}
	for name, c := range map[string]struct {
		lose      func(*rig.Rig) (stream string)
		unchanged string
	}{
		"reset":   {request(cursor.Reset), "ru"},
		"set":     {request(cursor.Set), "r"},
		"renamed": {func(*rig.Rig) string { return "renamed" }, "r"},
		"lost": {func(r *rig.Rig) string {
			r.DeleteTopic(ledgerTopic)
			return table
		}, "r"},
	} {
		for kind, tombstone := range map[string]string{asTable: ".", asFeed: ""} {
			t.Run(name+tombstone, func(t *testing.T) {
				withItems(t, 10, func(r *rig.Rig, ids []string) {
					settings := func(name string) string {
						return kind + stream(enveloped, "name: "+name, "mask: {code: hash}", "mask_key: a-long-random-text-for-the-test", "rename: {amount: total}")
					}
					r.CatchUp(settings(table))
					r.Instance.Update(table, ids[0], row{"name": "edited"}, ago(r, time.Hour))
					r.Instance.Delete(table, ids[1], simulator.WithoutAudit())
					name := c.lose(r)
					r.CatchUp(settings(name))
					expectSumIsTable(r)
					expectOps(r, ids[0], "ru")
					expectOps(r, ids[1], "rd"+tombstone)
					expectOps(r, ids[2], c.unchanged)
					expectChanged(r, ids[0], "name")
				})
			})
		}
	}
}

func TestAChangelogThatCannotReadItsTopicStops(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream(enveloped))
		r.DeleteTopic(ledgerTopic)
		denied := r.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
		expectError(r, r.Once(stream(enveloped)), "count them twice", "grant Read")
		denied.Remove()
		r.CatchUp(stream(enveloped))
		expectMessages(r, 2)
	})
}

func TestAResetKeepsTheRowsThatAFeedHasDropped(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		settings := "kafka: {partitions: 1, topic_config: {cleanup.policy: delete}}\n" + stream(enveloped)
		r.CatchUp(settings)
		expectMessages(r, 3)
		if err := r.Broker.DeleteRecords(topic, 0, -1); err != nil {
			r.T.Fatal(err)
		}
		r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
		r.CatchUp(settings)
		expectOps(r, ids[0], "ru")
		if kept := keptValues(r); strings.Count(kept, `"row"`) != 3 {
			r.T.Errorf("the ledger keeps:\n%s", kept)
		}
	})
}

func TestALedgerIsRebuiltFromEnvelopesInEveryFormat(t *testing.T) {
	columns := []simulator.Column{
		{Name: "name", Display: true}, {Name: "code"}, {Name: "amount", Type: "integer"}, {Name: "pin", Type: "password2"}, {Name: "ready", Type: "boolean"},
		{Name: "ratio", Type: "float"}, {Name: "weight", Type: "decimal"}, {Name: "due", Type: "glide_date"}, {Name: "opens", Type: "glide_time"},
		{Name: "parent", Reference: table}, {Name: "takes", Type: "glide_duration"}, {Name: "cost", Type: "currency"},
	}
	for _, format := range []string{"json", "connect_json", "avro", "json_schema", "protobuf"} {
		t.Run(format, func(t *testing.T) {
			withTable(t, sandbox.Options{}, simulator.Table{Name: table, Columns: columns}, 2, func(r *rig.Rig, ids []string) {
				r.Instance.Update(table, ids[0], row{
					"ready": "true", "ratio": "3", "weight": "12.30", "due": "2025-03-09", "opens": "1970-01-01 08:30:00", "parent": ids[1],
					"takes": "1970-01-02 00:00:01", "cost": "12.5",
				})
				settings := stream(enveloped, "format: "+format, "values: native")
				r.CatchUp(settings)
				r.DeleteTopic(ledgerTopic)
				r.Instance.Update(table, ids[0], row{"code": "edited"})
				r.CatchUp(settings)
				expectMessages(r, 3)
				expectChanged(r, ids[0], "code")
			})
		})
	}
}

func TestANewKeyEndsTheOldOneOnATable(t *testing.T) {
	for kind, want := range map[string][]string{asTable: {"C0 r", "C0 d", "C0 ", "new c"}, asFeed: {"C0 r", "new u"}} {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			settings := strings.Replace(kind, "{", "{partitions: 1, ", 1) + stream(enveloped, "key_field: code", "key_format: text")
			r.CatchUp(settings)
			r.Instance.Update(table, ids[0], row{"code": "new"})
			r.CatchUp(settings)
			var got []string
			for _, m := range r.Messages(topic) {
				got = append(got, m.Key+" "+m.Change().Op)
			}
			if !slices.Equal(got, want) {
				r.T.Errorf("got %q, want %q", got, want)
			}
			expectSumIsTable(r)
		})
	}
}

func TestWhatIsHiddenLaterDoesNotLeaveAgain(t *testing.T) {
	const key = "mask_key: a-long-random-text-for-the-test"
	copied := []string{enveloped, "set: {copy: upper(note), was: old.note}"}
	for name, c := range map[string]struct {
		before, after string
		hide          func(*rig.Rig)
	}{
		"a mask":         {before: stream(copied...), after: stream(append(copied, "mask: {note: hash}", key)...)},
		"a privacy rule": {before: stream(copied...), after: "privacy: {u_item.note: blank}\n" + stream(copied...)},
		"an exclusion":   {before: stream(enveloped), after: stream(enveloped, "exclude_fields: [note]")},
		"a replacement":  {before: stream(enveloped), after: stream(enveloped, `set: {note: '"x"'}`)},
		"a secret":       {before: stream(enveloped), after: stream(enveloped), hide: func(r *rig.Rig) { r.Instance.RetypeColumn(table, "note", "password2") }},
		"a mask and a reset": {
			before: stream(copied...), after: stream(append(copied, "mask: {note: hash}", key)...),
			hide: func(r *rig.Rig) { r.Request(cursor.Request{Stream: table, Action: cursor.Reset}) },
		},
		"a mask and a lost ledger": {
			before: stream(copied...), after: stream(append(copied, "mask: {note: hash}", key)...), hide: func(r *rig.Rig) { r.DeleteTopic(ledgerTopic) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 4, func(r *rig.Rig, ids []string) {
				for _, id := range ids {
					r.Instance.Update(table, id, row{"note": "private"}, ago(r, time.Hour))
				}
				r.CatchUp(c.before)
				r.Instance.Update(table, ids[0], row{"note": "private too"})
				r.Instance.Delete(table, ids[1])
				// No pass publishes this row again, since it cannot be read.
				r.Instance.HideRows(table, func(record simulator.Record) bool { return record.ID() == ids[2] })
				time.Sleep(time.Second)
				hiddenAt := time.Now().Add(-time.Millisecond)
				if c.hide != nil {
					c.hide(r)
				}
				r.CatchUp(c.after)

				left := keptValues(r)
				for _, m := range slices.Concat(r.Messages(ledgerTopic), r.Messages(topic)) {
					if m.At.After(hiddenAt) {
						left += fmt.Sprint(string(m.Raw), m.Headers)
					}
				}
				if strings.Contains(strings.ToLower(left), "private") {
					r.T.Errorf("it has left again:\n%s", left)
				}
				expectOps(r, ids[1], "rd.")
				expectSumIsTable(r, "note", "copy", "was")
			})
		})
	}
}

func TestTheDeleteOfAnAuditRowDoesNotRepeatANewSecret(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		const settings = "streams: [{table: sys_audit, topic: " + topic + ", envelope: debezium}]"
		id := r.Instance.Insert("sys_audit", row{"tablename": table, "fieldname": "note", "documentkey": ids[0], "newvalue": "private"}, ago(r, time.Hour))
		r.CatchUp(settings)
		if lastOf(r, id).Change().After["newvalue"] != "private" {
			r.T.Fatalf("got %s", lastOf(r, id).Raw)
		}
		published := len(r.Messages(topic))
		r.Instance.RetypeColumn(table, "note", "password2")
		r.CatchUp(settings)
		expectOps(r, id, "rd.")
		for _, m := range r.Messages(topic)[published:] {
			if strings.Contains(string(m.Raw)+keptValues(r), "private") {
				r.T.Errorf("it has left again: %s", m.Raw)
			}
		}
	})
}

func TestADeadLetterLeavesTheChangelogWhole(t *testing.T) {
	// The first row fits its topic and not the ledger. The second fits both, but not together with the row before it.
	for limit, size := range map[int]int{4_000_000: 1_100_000, 100_000: 60_000} {
		withItems(t, 2, func(r *rig.Rig, ids []string) {
			settings := fmt.Sprintf("kafka: {topic_config: {max.message.bytes: %d}}\n", limit) + stream(enveloped)
			r.Instance.Update(table, ids[0], row{"note": strings.Repeat("a", 60_000)}, ago(r, time.Hour))
			r.CatchUp(settings)
			r.Instance.Update(table, ids[0], row{"name": "never published", "note": strings.Repeat("b", size)})
			r.CatchUp(settings)
			if dead := r.Messages("nowstream.dead-letters"); len(dead) != 1 || strings.Contains(dead[0].Fields()["reason"], ledgerTopic) != (size > 1_000_000) {
				r.T.Errorf("the dead letters are %v", dead)
			}
			r.Instance.Update(table, ids[0], row{"name": "small again", "note": ""})
			r.CatchUp(settings)
			expectOps(r, ids[0], "ru")
			expectSumIsTable(r)
		})
	}
}

func setMaxMessageBytes(r *rig.Rig, topic, limit string) {
	r.T.Helper()
	if _, err := kadm.NewClient(rawClient(r)).AlterTopicConfigs(r.T.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &limit}}, topic); err != nil {
		r.T.Fatal(err)
	}
}

func openDeadLetters(r *rig.Rig) []string {
	r.T.Helper()
	stored, _ := r.OffsetStore().Cursor(table)
	open, err := r.OffsetStore().DeadLetterIDs(r.T.Context(), table, stored)
	if err != nil {
		r.T.Fatal(err)
	}
	return open
}

func TestADeleteThatIsTooLargeStaysOpenUntilItIsPublished(t *testing.T) {
	for name, c := range map[string]struct {
		setting string
		edit    row // nil deletes the row
	}{
		"deleted":   {setting: "page_size: 5"},
		"filtered":  {"filter: code!=out", row{"code": "out"}},
		"skipped":   {`skip_if: code == "out"`, row{"code": "out"}},
		"a new key": {"key_field: code", row{"code": "new", "note": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 2, func(r *rig.Rig, ids []string) {
				settings := "kafka: {partitions: 1, topic_config: {cleanup.policy: compact}}\n" + stream(enveloped, c.setting)
				r.Instance.Update(table, ids[0], row{"note": strings.Repeat("a", 60_000)}, ago(r, time.Hour))
				r.CatchUp(settings)
				setMaxMessageBytes(r, topic, "30000")
				if c.edit == nil {
					r.Instance.Delete(table, ids[0])
				} else {
					r.Instance.Update(table, ids[0], c.edit)
				}
				r.CatchUp(settings)
				r.CatchUp(settings)
				if open, dead := openDeadLetters(r), r.Messages("nowstream.dead-letters"); !slices.Equal(open, ids[:1]) || len(dead) != 1 {
					r.T.Fatalf("of the dead letters %v, those of %v are open", dead, open)
				}
				expectOps(r, ids[0], "r")

				setMaxMessageBytes(r, topic, "100000")
				r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids[:1]})
				r.CatchUp(settings)
				rows, findings := rig.AddUp(r.Messages(topic))
				if open := openDeadLetters(r); len(open)+len(findings) > 0 || (len(rows) == 2) != (name == "a new key") {
					r.T.Errorf("%v are open, and the topic adds up to %d rows: %v", open, len(rows), findings)
				}
			})
		})
	}
}

func TestAnEnvelopeNeedsATopicOfItsOwn(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream())
		expectError(r, r.Once(stream(enveloped)), "envelope", "another topic")
		expectError(r, r.Once(stream(enveloped, "name: renamed")), "not in the stream's format", "another topic")
		expectMessages(r, 2)
	})
}

func TestADeleteDoesNotRepeatWhatHasJustTurnedSecret(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"note": "private"}, ago(r, time.Hour))
		r.Start(stream(enveloped))
		time.Sleep(10 * time.Second)
		r.Instance.RetypeColumn(table, "note", "password2")
		r.Instance.Delete(table, ids[0])
		time.Sleep(6 * time.Second)
		expectOps(r, ids[0], "rd.")
		for _, m := range r.Messages(topic) {
			if m.Change().Before["note"] != "" {
				r.T.Errorf("it has left again: %s", m.Raw)
			}
		}
	})
}

func TestTheEarlierRowOfAChildHasItsOwnColumns(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_tool", Extends: table, Columns: []simulator.Column{{Name: "blade"}}})
		var tools []string
		for range 3 {
			tools = append(tools, r.Instance.Insert("u_tool", row{"name": "saw", "blade": "fine"}, ago(r, time.Hour)))
		}
		settings := stream(enveloped, "children: true")
		r.CatchUp(settings)
		// Each run deletes a row of a class that it has not met yet: after a restart, new settings, and a lost ledger.
		for i, id := range tools {
			r.Instance.Delete(table, id)
			switch i {
			case 1:
				settings = stream(enveloped, "children: true", "exclude_fields: [note]")
			case 2:
				r.DeleteTopic(ledgerTopic)
			}
			r.CatchUp(settings)
			expectOps(r, id, "rd.")
			expectSumIsTable(r)
		}
	})
}

func TestADeleteDoesNotRepeatAnAnswerThatHasTurnedMasked(t *testing.T) {
	for name, settings := range map[string]string{
		"variables": "streams: [{table: task, topic: " + topic + ", envelope: debezium, variables: true}]",
		"answers":   "streams: [{table: question_answer, topic: " + topic + ", envelope: debezium}]",
	} {
		t.Run(name, func(t *testing.T) {
			withShop(t, func(s *shop) {
				id, other := s.order("task"), s.order("task")
				answers, answer := s.answer(id, "why", "private from now on")
				s.answer(other, "model", "public")
				s.CatchUp(settings)
				s.Instance.Update("item_option_new", s.variables["why"], row{"type": simulator.MaskedVariable})
				s.Instance.Delete(answers, answer)
				s.Instance.Delete("task", id)
				s.Instance.Delete("task", other)
				s.CatchUp(settings)
				deletes := ""
				for _, m := range s.Messages(topic) {
					if m.Change().Op == "d" {
						deletes += string(m.Raw)
					}
				}
				if deletes == "" || strings.Contains(deletes, "private") || name == "variables" && !strings.Contains(deletes, "public") {
					s.T.Errorf("the deletes are %s", deletes)
				}
			})
		})
	}
}

func TestAnUpdateDoesNotRepeatADeletedAnswerThatHasTurnedMasked(t *testing.T) {
	withShop(t, func(s *shop) {
		id, settings := s.order("task"), s.settings("task", enveloped)
		answers, answer := s.answer(id, "why", "private from now on")
		s.CatchUp(settings)
		s.Instance.Update("item_option_new", s.variables["why"], row{"type": simulator.MaskedVariable})
		s.Instance.Delete(answers, answer)
		s.Instance.Update("task", id, row{"state": "2"})
		s.CatchUp(settings)
		if m := lastOf(s.Rig, id); m.Change().Op != "u" || strings.Contains(string(m.Raw), "private") {
			s.T.Errorf("the last message is %s", m.Raw)
		}
	})
}
