package connector_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	journalTopic = topic + ".journal"
	changesTopic = topic + ".changes"
	filesTopic   = topic + ".attachments"
	withAll      = "with: [journal, changes, attachments], lookback: 2m"
)

var ticketTable = simulator.Table{Name: table, Extendable: true, Audit: true, Columns: append(slices.Clone(itemTable.Columns),
	simulator.Column{Name: "ready", Type: "boolean"}, simulator.Column{Name: "due", Type: "glide_date_time"},
	simulator.Column{Name: "work_notes", Type: "journal_input"}, simulator.Column{Name: "comments", Type: "journal_input"},
)}

func withTickets(t *testing.T, count int, test func(r *rig.Rig, ids []string)) {
	t.Helper()
	withTable(t, sandbox.Options{}, ticketTable, count, func(r *rig.Rig, ids []string) {
		for _, id := range ids {
			r.Instance.Update(table, id, row{"amount": "0", "sys_mod_count": "0"}, simulator.WithoutSystemFields(), simulator.WithoutAudit())
		}
		test(r, ids)
	})
}

// awaitList waits for a list to be as wanted, and shows what it is instead if that does not happen.
func awaitList(r *rig.Rig, limit time.Duration, got func() []string, want ...string) {
	r.T.Helper()
	for deadline := time.Now().Add(limit); !slices.Equal(got(), want); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			r.T.Fatalf("after %s:\n got %q\nwant %q", limit, got(), want)
		}
	}
}

func awaitSaves(r *rig.Rig, limit time.Duration, id string, want ...string) {
	r.T.Helper()
	awaitList(r, limit, func() []string { return r.Saves(changesTopic)[id] }, want...)
}

func awaitNotes(r *rig.Rig, limit time.Duration, id string, want ...string) {
	r.T.Helper()
	awaitList(r, limit, func() []string { return r.Notes(journalTopic)[id] }, want...)
}

func awaitFiles(r *rig.Rig, limit time.Duration, want ...string) {
	r.T.Helper()
	awaitList(r, limit, func() []string { return r.Files(filesTopic) }, slices.Sorted(slices.Values(want))...)
}

func attach(r *rig.Rig, id string, size int64, options ...simulator.WriteOption) string {
	return r.Instance.Attach(simulator.Attachment{Table: table, RowID: id, FileName: fmt.Sprint("file ", size), Size: size}, options...)
}

func startTickets(r *rig.Rig, yaml string) *rig.Worker {
	r.T.Helper()
	w := r.Start(yaml)
	r.Until(time.Minute, "the history", func() bool { return w.Status(table).Health == status.HealthOK })
	return w
}

func TestATicketsHistoryAndItsBurstsArriveTypedAndInOrder(t *testing.T) {
	withTickets(t, 12, func(r *rig.Rig, ids []string) {
		id, then := ids[0], r.Instance.Now().Add(-time.Hour).Truncate(time.Second)
		r.Instance.Update(table, id, row{"ready": "true", "due": "2026-07-01 17:00:00", "work_notes": "old"}, simulator.WithTime(then), simulator.WithUser("ann"))
		startTickets(r, "kafka: {partitions: 5}\n"+stream(withAll, "key_field: code", "rename: {amount: total}"))
		saves, notes := []string{`1 due null>"2026-07-01T17:00:00.000Z" ready false>true`}, []string{"old"}
		awaitSaves(r, 0, id, saves...)
		first := r.Messages(changesTopic)[0]
		if f := first.Fields(); f["user"] != "ann" || f["at"] != then.Format("2006-01-02T15:04:05.000Z") || first.Headers["nowstream.origin"] != "backfill" {
			t.Errorf("the first save is %s, with %v", first.Raw, first.Headers)
		}

		// All in one second, so that neither time nor id gives their order.
		for i := 1; i <= 10; i++ {
			for _, id := range ids {
				r.Instance.Update(table, id, row{"amount": fmt.Sprint(i), []string{"work_notes", "comments"}[i%2]: fmt.Sprint("note ", i%7)})
			}
			saves, notes = append(saves, fmt.Sprintf("%d total %d>%d", i+1, i-1, i)), append(notes, fmt.Sprint("note ", i%7))
		}
		for _, id := range ids {
			attach(r, id, 10)
		}
		awaitSaves(r, 10*time.Second, id, saves...)
		awaitNotes(r, 0, id, notes...)
		awaitFiles(r, 0, r.Instance.IDs("sys_attachment")...)

		places := map[string]string{}
		for _, name := range []string{topic, journalTopic, changesTopic, filesTopic} {
			for _, record := range r.Consume(name).Drain() {
				m, place := rig.MessageOf(record), fmt.Sprint(string(record.Key), " in ", record.Partition)
				if name == topic {
					places[m.ID()] = place
				} else if places[m.Parent()] != place || m.Headers["nowstream.parent_table"] != table {
					t.Fatalf("%s has %s with %v, and its row has %s", name, place, m.Headers, places[m.Parent()])
				}
			}
		}
		for _, request := range r.Instance.Requests() {
			if q := request.Params.Get("sysparm_query"); request.Table == "sys_audit" && slices.ContainsFunc(strings.Split(q, "^NQ"), func(branch string) bool {
				return !strings.HasPrefix(branch, "documentkey")
			}) {
				t.Errorf("sys_audit was asked for %q", q)
			}
		}
	})
}

func TestLateAuditRowsAreAwaitedAndMissingOnesAreCounted(t *testing.T) {
	withTickets(t, 3, func(r *rig.Rig, ids []string) {
		w := startTickets(r, stream(withAll))
		late, never, last := ids[0], ids[1], ids[2]
		r.Instance.Update(table, late, row{"amount": "1", "work_notes": "z"}, simulator.AuditAfter(70*time.Second))
		r.Instance.Update(table, late, row{"amount": "2", "work_notes": "a"})
		r.Instance.Update(table, never, row{"amount": "1"}, simulator.WithoutAudit())
		r.Instance.Update(table, never, row{"amount": "2"})
		r.Instance.Update(table, last, row{"amount": "1"})
		r.Instance.Update(table, last, row{"amount": "2"}, simulator.WithSameCount(), simulator.AuditAfter(90*time.Second))
		time.Sleep(30 * time.Second)
		awaitSaves(r, 0, late)
		awaitNotes(r, 0, late)
		awaitSaves(r, 0, never)
		w.Crash()
		r.Start(stream(withAll))

		awaitSaves(r, 100*time.Second, late, "1 amount 0>1", "2 amount 1>2")
		awaitNotes(r, time.Minute, late, "z", "a")
		awaitSaves(r, 2*time.Minute, never, "2 (1 unaudited) amount 1>2")
		awaitSaves(r, 2*time.Minute, last, "1 amount 0>1", "1 amount 1>2")

		// A gap that has been waited out once holds nothing up.
		r.Instance.Update(table, never, row{"amount": "3"}, simulator.WithoutAudit())
		time.Sleep(200 * time.Second)
		r.Instance.Update(table, never, row{"amount": "4"})
		awaitSaves(r, 10*time.Second, never, "2 (1 unaudited) amount 1>2", "4 (1 unaudited) amount 3>4")
	})
}

func TestTheLastLookAtAnOldChangeExcusesNoNewSave(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		startTickets(r, stream("with: [changes], lookback: 1m"))
		r.Instance.Update(table, ids[0], row{"amount": "1"})
		// The poll that finds these two is that of the last look.
		time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(2*time.Minute - 2*time.Second)))
		r.Instance.Update(table, ids[0], row{"amount": "2"}, simulator.AuditAfter(20*time.Second))
		r.Instance.Update(table, ids[0], row{"amount": "3"})
		awaitSaves(r, time.Minute, ids[0], "1 amount 0>1", "2 amount 1>2", "3 amount 2>3")
	})
}

func TestRelatedRecordsKeepToTheStreamsScopeAndMasks(t *testing.T) {
	const leak = simulator.SecretMarker
	for _, scope := range []string{"filter: amount<100", "skip_if: amount >= 100, on_filter_exit: ignore"} {
		withTickets(t, 3, func(r *rig.Rig, ids []string) {
			inside, outside, leaving := ids[0], ids[1], ids[2]
			r.Instance.Update(table, outside, row{"amount": "100", "work_notes": leak})
			attach(r, outside, 1)
			r.Instance.CreateTable(simulator.Table{Name: "sys_user", Columns: []simulator.Column{{Name: "user_name"}}})
			startTickets(r, "privacy: {sys_user.user_name: blank, u_item.code: hash}\ndefaults: {mask_key: k}\n"+
				stream(withAll, scope, "exclude_fields: [due, comments]", "mask: {name: hash, note: blank}"))

			r.Instance.Update(table, leaving, row{"amount": "100"}, simulator.WithoutSystemFields(), simulator.WithoutAudit())
			r.Instance.Insert("sys_journal_field", row{"name": table, "element": "work_notes", "element_id": leaving, "value": leak})
			attach(r, leaving, 2)
			r.Instance.Insert("sys_journal_field", row{"name": "sys_choice", "element": "work_notes", "element_id": inside, "value": leak})
			r.Instance.RetypeColumn(table, "ready", "password")
			r.Instance.Update(table, inside, row{
				"name": leak, "code": leak, "note": leak, "pin": leak + "2", "ready": leak, "due": "2026-07-01 17:00:00", "comments": leak, "work_notes": "open", "amount": "1",
			}, simulator.WithUser(leak))
			awaitNotes(r, 10*time.Second, inside, "open")
			r.Until(10*time.Second, "the save", func() bool { return len(r.Messages(changesTopic)) > 0 })
			time.Sleep(time.Minute)

			var hashed map[string]string
			for _, m := range r.Messages(topic) {
				if m.ID() == inside {
					hashed = m.Fields()
				}
			}
			saves := r.Saves(changesTopic)
			if got := fmt.Sprint(saves[inside]); len(saves) != 1 || strings.Count(got, ">") != 3 || !strings.Contains(got, "amount 0>1") ||
				!strings.Contains(got, `>"`+hashed["code"]+`" name`) || !strings.HasSuffix(got, `>"`+hashed["name"]+`"]`) {
				t.Errorf("%s: got %v for %v", scope, saves, hashed)
			}
			for _, m := range slices.Concat(r.Messages(journalTopic), r.Messages(changesTopic), r.Messages(filesTopic)) {
				if m.Parent() != inside || strings.Contains(fmt.Sprint(m.Headers, string(m.Raw)), leak) {
					t.Errorf("%s: %s was published with %v", scope, m.Raw, m.Headers)
				}
			}
		})
	}
}

func TestAttachmentsWaitForTheirScanAndAreDeletedWhenRemoved(t *testing.T) {
	withTickets(t, 3, func(r *rig.Rig, ids []string) {
		old, withRow := attach(r, ids[0], 1, ago(r, time.Hour)), attach(r, ids[1], 2, ago(r, time.Hour))
		w := startTickets(r, stream(withAll))
		awaitFiles(r, 0, old, withRow)

		pending := r.Instance.Attach(simulator.Attachment{Table: table, RowID: ids[0], FileName: "scanned", Size: 3, Pending: true})
		late := attach(r, ids[2], 4, simulator.CommitAfter(50*time.Second))
		brief := attach(r, ids[2], 5)
		awaitFiles(r, 10*time.Second, old, withRow, brief)
		r.Instance.Delete("sys_attachment", brief)
		awaitFiles(r, 3*time.Minute, old, withRow, late)
		time.Sleep(2 * time.Minute)
		r.Instance.FinishScan(pending)
		awaitFiles(r, 70*time.Second, old, withRow, late, pending)

		r.Instance.Delete("sys_attachment", old)
		r.Instance.Delete(table, ids[1])
		awaitFiles(r, 70*time.Second, late, pending)

		stall := r.Instance.Inject(simulator.Fault{Kind: simulator.StalledBody, API: simulator.AttachmentAPI, Times: 1})
		sent := len(r.Messages(filesTopic))
		large := attach(r, ids[0], 7<<20)
		r.Until(time.Minute, "a part of the file", func() bool { return stall.Fired() > 0 && len(r.Messages(filesTopic)) > sent })
		awaitFiles(r, 0, late, pending)
		w.Crash()
		r.Start(stream(withAll))
		r.Until(time.Minute, "the rest", func() bool { return len(r.Messages(filesTopic)) >= sent+14 })
		awaitFiles(r, 0, late, pending, large)
	})
}

func TestTheGuardHoldsTheDeletesOfManyAttachments(t *testing.T) {
	withTickets(t, 10, func(r *rig.Rig, ids []string) {
		var files []string
		for _, id := range ids {
			files = append(files, attach(r, id, 1, ago(r, time.Hour)))
		}
		w := startTickets(r, stream("with: [attachments]"))
		held := func() bool { return slices.Contains(w.Status(table).Attention, status.HeldDeletes) }
		lift := r.Instance.Restrict(simulator.Rule{Table: "sys_attachment", FilterRow: func(simulator.Record) bool { return true }})
		r.Until(2*time.Minute, "the guard", held)
		lift()
		r.Until(2*time.Minute, "the files' return", func() bool { return !held() })

		r.Instance.Clean("sys_attachment", func(file simulator.Record) bool { return file.ID() != files[0] })
		r.Until(2*time.Minute, "the guard", held)
		awaitFiles(r, 0, files...)
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, Force: true})
		awaitFiles(r, 30*time.Second, files[0])
		r.Until(10*time.Second, "the end of the attention", func() bool { return !held() })
	})
}

func TestARefusedAttachmentHasOneDeadLetterAndIsTriedAgain(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		file, settings := attach(r, ids[0], 1), stream("with: [attachments], reconcile_interval: 1h")
		refusal := r.Instance.Inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, API: simulator.AttachmentAPI})
		r.CatchUp(settings)
		r.CatchUp(settings)
		if letters := r.Messages("nowstream.dead-letters"); len(letters) != 1 || letters[0].ID() != file || refusal.Fired() != 2 {
			t.Fatalf("%d dead letters after %d refusals", len(letters), refusal.Fired())
		}
		refusal.Clear()
		r.CatchUp(settings)
		awaitFiles(r, 0, file)
	})
}

func TestRelatedRecordsCostFewRequests(t *testing.T) {
	// The fewest of three sweep intervals, since a poll that misses its batch now and then costs one more.
	quiet := func(r *rig.Rig) int {
		time.Sleep(4*time.Minute + offTick)
		var counts []int
		for range 3 {
			r.Instance.ResetCounters()
			time.Sleep(time.Minute)
			counts = append(counts, r.Instance.Counters().Requests)
		}
		return slices.Min(counts)
	}
	withTickets(t, 80, func(r *rig.Rig, ids []string) {
		for _, id := range ids {
			r.Instance.Update(table, id, row{"work_notes": "old"}, ago(r, time.Hour))
			attach(r, id, 1, ago(r, time.Hour))
		}
		w := startTickets(r, stream("lookback: 2m, poll_interval: 20s"))
		plain := quiet(r)
		w.Stop()
		r.Start(stream(withAll, "poll_interval: 20s"))
		whole := quiet(r)
		awaitFiles(r, 0, r.Instance.IDs("sys_attachment")...)

		r.Instance.ResetCounters()
		for _, id := range ids {
			r.Instance.Update(table, id, row{"amount": "1", "work_notes": "new"})
		}
		r.Until(30*time.Second, "the changes", func() bool { return len(r.Messages(changesTopic))+len(r.Messages(journalTopic)) == 4*len(ids) })
		changed := r.Instance.Counters()
		t.Logf("a quiet minute: %d requests, and %d without with; %d changed tickets: %d requests, %v", whole, plain, len(ids), changed.Requests, changed.ByTable)
		if whole > plain || changed.Requests > 30 || changed.ByTable["sys_audit"] > 3 {
			t.Error("that is too many")
		}
	})
}

func TestWithFollowsChangesOfSettingsAndTopics(t *testing.T) {
	withTickets(t, 30, func(r *rig.Rig, ids []string) {
		id, serial := ids[7], 0
		var saves, notes []string
		save := func() {
			time.Sleep(2 * time.Second)
			serial++
			r.Instance.Update(table, id, row{"amount": fmt.Sprint(serial), "work_notes": fmt.Sprint(serial)})
			saves, notes = append(saves, fmt.Sprintf("%d amount %d>%[1]d", serial, serial-1)), append(notes, fmt.Sprint(serial))
		}
		catchUp := func(settings ...string) {
			r.T.Helper()
			r.CatchUp(stream(append(settings, withAll, "page_size: 5")...))
			awaitSaves(r, 0, id, saves...)
			awaitNotes(r, 0, id, notes...)
			awaitFiles(r, 0, r.Instance.IDs("sys_attachment")...)
		}
		for range 40 { // more than one read holds
			save()
		}
		attach(r, id, 1)
		r.CatchUp(stream())
		catchUp()
		expectMessages(r, len(ids))

		save()
		r.CatchUp(stream())
		time.Sleep(5 * time.Minute)
		r.CatchUp(stream())
		catchUp()

		for _, lost := range []string{changesTopic, topic, "nowstream.ledger"} {
			r.DeleteTopic(lost)
			save()
			catchUp()
		}
		save()
		catchUp("name: renamed")

		// An import of old notes stamps nothing recent.
		r.Instance.Insert("sys_journal_field", row{"name": table, "element": "comments", "element_id": id, "value": "imported"}, ago(r, 24*time.Hour))
		notes = append(notes, "imported")
		catchUp("name: renamed", "reconcile_interval: 1h")

		save()
		saves, notes = saves[:len(saves)-1], notes[:len(notes)-1]
		time.Sleep(5 * time.Second)
		r.Request(cursor.Request{Stream: "renamed", Action: cursor.Set, Time: r.Instance.Now()})
		save()
		catchUp("name: renamed")
	})
}

func TestHiddenAuditRowsNeedAttentionUntilTheyCanBeRead(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"amount": "1"}, ago(r, time.Hour))
		allow := r.Instance.DenyTable("sys_audit")
		expectError(r, r.Once(stream(withAll)), "with: changes", "grant the user read access to sys_audit")
		allow()

		show := r.Instance.HideAllRows("sys_audit")
		w := r.Start(stream(withAll))
		r.Until(time.Minute, "attention", func() bool { return slices.Contains(w.Status(table).Attention, status.HiddenRows) })
		show()
		awaitSaves(r, 70*time.Second, ids[0], "1 amount 0>1")
		r.Until(time.Minute, "health", func() bool { return w.Status(table).Health == status.HealthOK })
	})
}

func TestJournalAndChangesHaveTheStreamsFormat(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"amount": "41", "work_notes": "a note"})
		for _, format := range []string{"avro", "protobuf", "json_schema", "connect_json"} {
			r.CatchUp(stream(withAll, "name: "+format, "topic: "+format, "format: "+format, "key_format: record", "envelope: debezium"))
			for suffix, text := range map[string]string{".journal": "a note", ".changes": "41"} {
				got, key := r.Messages(format+suffix), r.Messages(format)[0].Key
				if len(got) != 1 || got[0].Key != key || (got[0].Raw[0] == 0) == (format == "connect_json") || !strings.Contains(string(got[0].Raw), text) {
					t.Errorf("%s%s holds %q", format, suffix, got)
				}
			}
		}
	})
}

func TestChangesHaveTheColumnsOfTheRowsClassAndTheStreamsValues(t *testing.T) {
	withTickets(t, 0, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_gadget", Extends: table, Audit: true, Columns: []simulator.Column{
			{Name: "volts", Type: "integer"}, {Name: "spent", Type: "glide_duration"}, {Name: "owner", Type: "journal_input"},
		}})
		id := r.Instance.Insert("u_gadget", row{"amount": "0"})
		r.Instance.Update("u_gadget", id, row{"amount": "1", "volts": "230", "spent": "1970-01-01 00:01:30", "owner": "private"})
		r.Instance.Insert("sys_audit", row{"tablename": "u_gadget", "documentkey": id, "fieldname": "ready", "oldvalue": "0", "newvalue": "1", "record_checkpoint": "2"})
		for settings, want := range map[string]string{
			"name: a, topic: a":              "[1 amount 0>1 2 ready false>true] of u_item",
			"name: b, topic: b, values: raw": `[1 amount "0">"1" 2 ready "false">"true"] of u_item`,
			"name: c, topic: c, children: true, values: native, exclude_fields: [owner]": "[1 amount 0>1 spent null>90 volts null>230 2 ready false>true] of u_gadget",
		} {
			r.CatchUp(stream("with: [changes, journal]", settings))
			name := settings[len("name: "):][:1] + ".changes"
			if got := fmt.Sprint(r.Saves(name)[id], " of ", r.Messages(name)[0].Headers["nowstream.parent_table"]); got != want {
				t.Errorf("%s: got %s, want %s", settings, got, want)
			}
		}
		if all, excluded := r.Messages("a.journal"), r.Messages("c.journal"); len(all) != 1 || len(excluded) != 0 {
			t.Errorf("a child's journal has %d entries, and %d where it is excluded", len(all), len(excluded))
		}
	})
}

func TestWhatHidesTheRowsAuthorHidesThatOfItsRecords(t *testing.T) {
	const leak = simulator.SecretMarker
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"amount": "1", "work_notes": "a note"}, simulator.WithUser(leak))
		for name, hiding := range map[string][2]string{
			"rule": {"privacy: {u_item.sys_updated_by: hash}", "mask: {}"}, "mask": {"", "mask: {sys_updated_by: hash}"},
			"set": {"", `set: {sys_updated_by: "'someone'"}`}, "excluded": {"", "exclude_fields: [sys_updated_by]"},
		} {
			r.CatchUp("defaults: {mask_key: k}\n" + hiding[0] + "\n" + stream("with: [journal, changes]", "name: "+name, "topic: "+name, hiding[1]))
			for _, topic := range []string{name, name + ".journal", name + ".changes"} {
				if got := r.Messages(topic); len(got) != 1 || strings.Contains(string(got[0].Raw), leak) {
					t.Errorf("%s holds %q", topic, got)
				}
			}
		}
	})
}

func TestTheRecordsOfASkippedRowHoldUpNoHistory(t *testing.T) {
	withTickets(t, 2, func(r *rig.Rig, ids []string) {
		const skips = "page_size: 2, skip_if: amount >= 100, on_filter_exit: ignore"
		r.CatchUp(stream(skips))
		for i := range 20 { // more than one read holds
			r.Instance.Update(table, ids[0], row{"amount": fmt.Sprint(100 + i)}, ago(r, time.Duration(60-i)*time.Minute))
		}
		r.Instance.Update(table, ids[1], row{"amount": "1"}, ago(r, 30*time.Minute))
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync})
		r.CatchUp(stream(skips))
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 200 * time.Millisecond })
		r.Start(stream(skips, "with: [changes]"))
		awaitSaves(r, time.Minute, ids[1], "1 amount 0>1")
		awaitSaves(r, 0, ids[0])
	})
}

func TestAnAuditRowThatCannotBeRenderedHoldsUpNoNote(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		for _, note := range []string{"z", "a", "m"} {
			r.Instance.Update(table, ids[0], row{"work_notes": note})
		}
		audited := r.Instance.Rows("sys_audit")
		last := audited[slices.IndexFunc(audited, func(audit row) bool { return audit["newvalue"] == "m" })]["sys_id"]
		poison := r.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, Table: "sys_audit", IDs: []string{last}})
		r.Start(stream("with: [journal]"))
		awaitNotes(r, time.Minute, ids[0], "z", "a", "m")
		expectFired(r, poison)
	})
}

func insertNote(r *rig.Rig, parent, id, text string) string {
	return r.Instance.Insert("sys_journal_field", row{"name": table, "element": "work_notes", "element_id": parent, "value": text}, ago(r, time.Hour), simulator.WithID(id))
}

func TestAPublishedNoteThatCanNoLongerBeRenderedChangesNothing(t *testing.T) {
	withTickets(t, 2, func(r *rig.Rig, ids []string) {
		insertNote(r, ids[0], "0", "sound")
		broken, settings := insertNote(r, ids[1], "z", "broken"), stream("with: [journal], reconcile_interval: 1h")
		r.CatchUp(settings)
		poison := r.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, Table: "sys_journal_field", IDs: []string{broken}})
		r.Instance.Update(table, ids[1], row{"amount": "1"})
		r.CatchUp(settings)
		expectFired(r, poison)
		if letters := r.Messages("nowstream.dead-letters"); len(letters) > 0 {
			t.Errorf("got %q", letters)
		}
	})
}

func TestARecordsDeadLetterNeedsAttentionUntilItIsPublishedOrGone(t *testing.T) {
	withTickets(t, 2, func(r *rig.Rig, ids []string) {
		settings := "kafka: {topic_config: {max.message.bytes: 3000}}\n" + stream("with: [journal, changes], reconcile_interval: 1h")
		r.Instance.Update(table, ids[0], row{"note": strings.Repeat("x", 3500), "work_notes": strings.Repeat("y", 3500)}, ago(r, time.Hour))
		r.Instance.Update(table, ids[0], row{"note": "", "work_notes": "short"}, ago(r, time.Minute))
		insertNote(r, ids[1], "0", "sound")
		removed := insertNote(r, ids[1], "z1", "removed")
		poison := r.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, Table: "sys_journal_field", IDs: []string{insertNote(r, ids[1], "z2", "mended"), removed}})
		expectOpen := func(journal, changes int64) {
			t.Helper()
			c, err := r.OffsetStore().Cursor(table)
			if got := c.Related; err != nil || got["journal"].Failed != journal || got["changes"].Failed != changes {
				t.Fatalf("got %+v and %v, want %d and %d open dead letters", got, err, journal, changes)
			}
		}
		// The second run lists every row's records, the broken ones among them.
		for range 2 {
			r.CatchUp(settings)
			expectOpen(3, 4) // each save has two audit rows
		}
		awaitNotes(r, 0, ids[0], "short")
		awaitNotes(r, 0, ids[1], "sound")
		w := r.Start(settings)
		r.Until(time.Minute, "one reason for both kinds", func() bool { return w.Status(table).HealthReason == status.DeadLetters })

		poison.Clear()
		r.Instance.Delete("sys_journal_field", removed)
		setMaxMessageBytes(r, journalTopic, "100000")
		setMaxMessageBytes(r, changesTopic, "100000")
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids[:1]})
		r.Until(time.Minute, "the recovery", func() bool { return w.Status(table).Health == status.HealthOK })
		expectOpen(0, 0)
		awaitNotes(r, 0, ids[0], "short", strings.Repeat("y", 3500))
		awaitNotes(r, 0, ids[1], "sound", "mended")
		if saves := r.Saves(changesTopic)[ids[0]]; len(saves) != 2 {
			t.Errorf("got %d saves", len(saves))
		}
	})
}

func TestALostLedgerKeepsTheTimeThatTheCursorWasSetTo(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream(withAll))
		r.Instance.Update(table, ids[0], row{"work_notes": "before"})
		time.Sleep(5 * time.Second)
		r.Request(cursor.Request{Stream: table, Action: cursor.Set, Time: r.Instance.Now()})
		r.CatchUp(stream(withAll))
		r.DeleteTopic("nowstream.ledger")
		r.Instance.Update(table, ids[0], row{"work_notes": "after"})
		r.CatchUp(stream(withAll))
		awaitNotes(r, 0, ids[0], "after")
	})
}

func TestAWiderScopePublishesTheRecordedRowsAndTheirNotes(t *testing.T) {
	withTickets(t, 2, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"work_notes": "old"}, ago(r, time.Hour))
		// With a filter, the ledger records the older rows.
		const settings = "with: [journal], filter: amount<100"
		r.CatchUp(stream(settings, "mode: incremental"))
		r.Instance.Update(table, ids[1], row{"amount": "1"})
		r.CatchUp(stream(settings, "mode: incremental"))
		r.CatchUp(stream(settings))
		expectActions(r, ids[0], "insert")
		expectActions(r, ids[1], "update")
		awaitNotes(r, 0, ids[0], "old")
	})
}

func TestAStreamOfEventsHasTheNotesOfTheRowsThatItWouldLetIn(t *testing.T) {
	withTickets(t, 2, func(r *rig.Rig, ids []string) {
		settings := stream("with: [journal], previous: true", `skip_if: 'amount >= 100 || !changed("name")'`)
		r.CatchUp(settings)
		r.Instance.Update(table, ids[0], row{"work_notes": "open"})
		r.Instance.Update(table, ids[1], row{"amount": "100", "work_notes": "closed"})
		r.CatchUp(settings)
		expectMessages(r, 2)
		awaitNotes(r, 0, ids[0], "open")
		awaitNotes(r, 0, ids[1])
	})
}

func TestRecordsWhoseValuesAreHiddenWaitForAccess(t *testing.T) {
	withTickets(t, 1, func(r *rig.Rig, ids []string) {
		w := startTickets(r, stream("with: [journal, changes]"))
		showNotes, showSaves := r.Instance.HideColumns("sys_journal_field", "value"), r.Instance.HideColumns("sys_audit", "oldvalue", "newvalue")
		r.Instance.Update(table, ids[0], row{"amount": "1", "work_notes": "a note"})
		time.Sleep(20 * time.Second)
		awaitNotes(r, 0, ids[0])
		awaitSaves(r, 0, ids[0])
		if letters, reason := r.Messages("nowstream.dead-letters"), w.Status(table).HealthReason; len(letters) != 2 || reason != status.DeadLetters {
			t.Errorf("%d dead letters, and the reason %q", len(letters), reason)
		}
		showNotes()
		showSaves()
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids})
		awaitNotes(r, 20*time.Second, ids[0], "a note")
		awaitSaves(r, 10*time.Second, ids[0], "1 amount 0>1")
	})
}

func TestALateFileDoesNotHideARemovedOneFromTheCount(t *testing.T) {
	withTickets(t, 2, func(r *rig.Rig, ids []string) {
		removed := attach(r, ids[0], 1, ago(r, time.Hour))
		startTickets(r, stream("with: [attachments], lookback: 5m"))
		time.Sleep(10 * time.Minute)
		// It is stamped before the next two counts, and shows just as the other goes.
		late := attach(r, ids[1], 2, simulator.CommitAfter(130*time.Second))
		time.Sleep(130 * time.Second)
		r.Instance.Delete("sys_attachment", removed)
		awaitFiles(r, 10*time.Minute, late)
	})
}
