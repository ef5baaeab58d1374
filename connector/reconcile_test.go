package connector_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// The tests in this file change a table in ways that leave no timestamp and no audit row. Only timing is ever set.

func expectHealth(r *rig.Rig, w *rig.Worker, health string, parts ...string) {
	r.T.Helper()
	s := w.Status(table)
	if string(s.Health) != health {
		r.T.Fatalf("health is not %s: %+v", health, s)
	}
	expectWarning(r, w, parts...)
}

func expectHeaders(r *rig.Rig, id string, want map[string]string) {
	r.T.Helper()
	m := lastOf(r, id)
	for name, value := range want {
		if m.Headers[name] != value {
			r.T.Fatalf("%s is not %s in %v", name, value, m.Headers)
		}
	}
}

func countDeletes(r *rig.Rig) (deletes int) {
	for _, m := range r.Messages(topic) {
		if m.Action() == "delete" {
			deletes++
		}
	}
	return deletes
}

func TestACountFindsSilentDeletesAndImports(t *testing.T) {
	withItems(t, 8000, func(r *rig.Rig, ids []string) {
		r.Start(stream())
		time.Sleep(2 * time.Minute)
		r.Instance.ResetCounters()
		r.Instance.Delete(table, ids[10], simulator.WithoutAudit())
		imported := r.Instance.Insert(table, row{"name": "imported", "sys_mod_count": "4"}, ago(r, 1000*time.Hour))
		r.Instance.Archive(table, ids[20])
		time.Sleep(2 * time.Minute)
		expectMessages(r, 8003)
		expectHeaders(r, ids[10], map[string]string{"action": "delete", "nowstream.reason": "absent", "nowstream.origin": "reconcile"})
		expectHeaders(r, imported, map[string]string{"action": "insert", "nowstream.origin": "reconcile"})
		if rows := rowsListed(r); rows > 2100 {
			r.T.Errorf("%d rows were read to find three", rows)
		}
	})
}

func rowsListed(r *rig.Rig) (rows int) {
	for _, request := range r.Instance.Requests() {
		if request.Table == table && request.API == simulator.TableAPI {
			rows += request.Rows
		}
	}
	return rows
}

func TestHiddenRowsAreNotSearchedForAtEachSweep(t *testing.T) {
	withItems(t, 4000, func(r *rig.Rig, ids []string) {
		hidden := func(id string) bool { return id[31] == '0' }
		r.Instance.HideRows(table, func(record simulator.Record) bool { return hidden(record.ID()) })
		r.CatchUp(stream())
		r.Instance.ResetCounters()
		w := r.Start(stream())
		time.Sleep(5 * time.Minute)
		if rows := rowsListed(r); rows > 5*250 {
			r.T.Errorf("%d rows were read in five sweeps", rows)
		}
		expectHealth(r, w, "ok")
		for _, id := range ids[100:102] {
			r.Instance.Delete(table, id, simulator.WithoutAudit())
		}
		time.Sleep(2 * time.Minute)
		r.Judge(rig.Judgement{Table: table, Covers: func(values row) bool { return !hidden(values["sys_id"]) }})
	})
}

func TestARoleLostDuringTheBackfill(t *testing.T) {
	for _, settings := range []string{"page_size: 20", "page_size: 20, reconcile_interval: off"} {
		for _, lostFor := range []time.Duration{5 * time.Second, 3 * time.Minute} {
			withItems(t, 400, func(r *rig.Rig, _ []string) {
				r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 500 * time.Millisecond })
				r.Start("servicenow: {max_connections: 1}\n" + stream(settings))
				r.Until(time.Minute, "the first page", func() bool { return len(r.Messages(topic)) > 0 })
				grant := r.Instance.HideAllRows(table)
				time.Sleep(lostFor)
				if len(r.Messages(topic)) == 400 {
					r.T.Fatal("the backfill was over too soon")
				}
				grant()
				time.Sleep(4 * time.Minute)
				expectMessages(r, 400)
				r.InStep(table)
			})
		}
	}
}

func TestARoleLostForLongerThanTheLookback(t *testing.T) {
	for _, noCount := range []bool{false, true} {
		spec := itemTable
		spec.NoModCount = noCount
		withTable(t, sandbox.Options{}, spec, 100, func(r *rig.Rig, ids []string) {
			w := r.Start(stream("lookback: 1m", "sweep_interval: 20s"))
			time.Sleep(30 * time.Second)
			grant := r.Instance.HideAllRows(table)
			editAll(r, ids[:50])
			time.Sleep(3 * time.Minute)
			expectHealth(r, w, "attention", "ACLs now hide")
			expectMessages(r, 100)
			grant()
			time.Sleep(time.Minute)
			expectMessages(r, 150)
			r.InStep(table)
			expectHealth(r, w, "ok")
		})
	}
}

func TestAHiddenRowIsDeletedByTheSecondFullPass(t *testing.T) {
	withItems(t, 50, func(r *rig.Rig, ids []string) {
		r.Start(stream("reconcile_interval: 2m"))
		time.Sleep(time.Minute)
		r.Instance.HideRows(table, func(record simulator.Record) bool { return record.ID() == ids[3] })
		time.Sleep(2 * time.Minute)
		expectActions(r, ids[3], "insert")
		time.Sleep(2 * time.Minute)
		expectActions(r, ids[3], "insert", "delete")
	})
}

func TestNoHiddenRowIsDeletedAheadOfMany(t *testing.T) {
	withItems(t, 50, func(r *rig.Rig, ids []string) {
		r.Start(stream("reconcile_interval: 2m"))
		time.Sleep(time.Minute)
		// So it looks when a role is lost near the end of a full pass.
		showOne := r.Instance.HideRows(table, func(record simulator.Record) bool { return record.ID() == ids[49] })
		time.Sleep(2 * time.Minute)
		showAll := r.Instance.HideAllRows(table)
		time.Sleep(2 * time.Minute)
		showOne()
		showAll()
		time.Sleep(5 * time.Minute)
		expectMessages(r, 50)
	})
}

func TestDeletesArriveWhateverTheAuditTableShows(t *testing.T) {
	for name, restrict := range map[string]func(*simulator.Instance){
		"denied": func(in *simulator.Instance) { in.DenyTable("sys_audit_delete") },
		"hidden": func(in *simulator.Instance) { in.HideAllRows("sys_audit_delete") },
		"partly hidden": func(in *simulator.Instance) {
			in.HideRows("sys_audit_delete", func(audit simulator.Record) bool { return audit.Get("documentkey")[31]%2 == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 100, func(r *rig.Rig, ids []string) {
				restrict(r.Instance)
				w := r.Start(stream())
				time.Sleep(30 * time.Second)
				for _, id := range ids[:10] {
					r.Instance.Delete(table, id)
				}
				time.Sleep(2 * time.Minute)
				r.InStep(table)
				if name != "partly hidden" {
					expectHealth(r, w, "attention", "deletes are found only by reconcile")
				}
			})
		})
	}
}

func TestTheGuardHoldsAMassDeletionWhileChangesGoOn(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		w := r.Start(stream("page_size: 7"))
		time.Sleep(30 * time.Second)
		for _, id := range ids[:30] {
			r.Instance.Delete(table, id, simulator.WithoutAudit())
		}
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids[:30]})
		time.Sleep(2 * time.Minute)
		r.Instance.Update(table, ids[50], row{"name": "live"})
		r.Instance.Delete(table, ids[51])
		time.Sleep(10 * time.Second)
		expectMessages(r, 102)
		expectHealth(r, w, "attention", "30 of the 99 rows", "verify u_item --repair --force")
		w.Stop()
		expectError(r, r.Once(stream()), "gone with no audit row", "reconcile_max_delete_percent")

		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids[:2], Force: true})
		r.CatchUp(stream())
		r.InStep(table)
	})
}

func TestForceAloneReleasesTheDeletesOfHiddenRows(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		settings := stream("reconcile_interval: 1h")
		r.CatchUp(settings)
		r.Instance.HideRows(table, func(record simulator.Record) bool { return record.ID() < ids[10] })
		r.CatchUp(settings)
		expectError(r, r.Once(settings), "10 of the 20 rows")
		expectMessages(r, 20)
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, Force: true})
		r.CatchUp(settings)
		if deletes := countDeletes(r); deletes != 10 {
			r.T.Errorf("%d deletes", deletes)
		}
		expectMessages(r, 30)
	})
}

func TestAResyncDeletesNoRowThatIsHiddenOrUnknown(t *testing.T) {
	withItems(t, 50, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(10 * time.Second)
		r.Instance.HideRows(table, func(record simulator.Record) bool { return record.ID() < ids[40] })
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: append(ids, "INC0010123"), Force: true})
		time.Sleep(2 * time.Minute)
		expectMessages(r, 60)
		expectWarning(r, w, `1 of its ids, such as "INC0010123"`, "40 of its rows")
		if deletes := countDeletes(r); deletes > 0 {
			r.T.Errorf("%d deletes", deletes)
		}
	})
}

func TestARowThatChangesClassMovesToItsNewTopic(t *testing.T) {
	withItems(t, 0, func(r *rig.Rig, ids []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_old", Extends: table})
		r.Instance.CreateTable(simulator.Table{Name: "u_new", Extends: table})
		for range 100 {
			ids = append(ids, r.Instance.Insert("u_old", row{"name": "item"}, ago(r, time.Hour)))
		}
		r.Start("streams: [u_old, u_new]")
		time.Sleep(10 * time.Second)
		for _, id := range ids[:15] {
			r.Instance.Reclassify("u_old", id, "u_new")
		}
		time.Sleep(2 * time.Minute)
		if old, moved := len(r.Compacted("servicenow.u_old")), len(r.Compacted("servicenow.u_new")); old != 85 || moved != 15 {
			r.T.Errorf("%d rows in the old topic, and %d in the new", old, moved)
		}
	})
}

func TestTwoWritesWithOneCountAreBothPublished(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		r.Start(stream("poll_interval: 200ms"))
		time.Sleep(10*time.Second - offTick + 100*time.Millisecond)
		r.Instance.Update(table, ids[0], row{"name": "first"})
		time.Sleep(500 * time.Millisecond)
		r.Instance.Update(table, ids[0], row{"name": "second"}, simulator.WithSameCount())
		time.Sleep(2 * time.Second)
		expectActions(r, ids[0], "insert", "update", "update")
	})
}

func TestIDsAreListedWhereCountsFail(t *testing.T) {
	for _, kind := range []simulator.FaultKind{simulator.CountRefused, simulator.FalseZero} {
		withItems(t, 50, func(r *rig.Rig, ids []string) {
			fault := r.Instance.Inject(simulator.Fault{Kind: kind})
			r.Start(stream())
			for _, id := range ids[:2] {
				time.Sleep(90 * time.Second)
				r.Instance.Delete(table, id, simulator.WithoutAudit())
			}
			time.Sleep(90 * time.Second)
			expectFired(r, fault)
			r.InStep(table)
		})
	}
}

func TestTheTopicFollowsAClone(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		before := r.Instance.Snapshot()
		w := r.Start(stream("lookback: 1m"))
		time.Sleep(10 * time.Second)
		editAll(r, ids[:39])
		for _, id := range ids[90:] {
			r.Instance.Delete(table, id)
			r.Instance.Insert(table, row{"name": "only on the test instance"})
		}
		time.Sleep(3 * time.Minute)
		r.Instance.Restore(before)
		time.Sleep(2 * time.Minute)
		expectMessages(r, 100+2*(39+20))
		expectTopicIsTable(r)
		expectHealth(r, w, "ok")
	})
}

// expectTopicIsTable compares the names and notes that compaction would leave with the table's.
func expectTopicIsTable(r *rig.Rig) {
	r.T.Helper()
	held := r.Compacted(topic)
	rows := r.Instance.Rows(table)
	for _, values := range rows {
		if got := held[values["sys_id"]].Fields(); got == nil || got["name"] != values["name"] || got["note"] != values["note"] {
			r.T.Fatalf("the topic has %v for %v", got, values)
		}
	}
	if len(held) != len(rows) {
		r.T.Fatalf("the topic has %d rows and the table %d", len(held), len(rows))
	}
}

func TestAFullPassResumesAfterRestarts(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		settings := stream("reconcile_interval: 1m", "page_size: 5")
		r.CatchUp(settings)
		r.Instance.Update(table, ids[99], row{"name": "silent"}, simulator.WithoutSystemFields())
		r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Match: isBackfill, Delay: 10 * time.Second})
		for range 7 {
			w := r.Start(settings)
			time.Sleep(time.Minute)
			w.Stop()
		}
		expectActions(r, ids[99], "insert", "update")
	})
}

func TestTheDefaultFullPassKeepsToTheBudget(t *testing.T) {
	withItems(t, 200, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		r.Instance.Update(table, ids[0], row{"name": "silent"}, simulator.WithoutSystemFields())
		time.Sleep(23 * time.Hour)
		r.CatchUp(stream())
		expectMessages(r, 200)
		time.Sleep(time.Hour)
		slow := r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Match: isBackfill, Delay: time.Second})
		r.Start(stream("page_size: 2"))
		time.Sleep(10 * time.Minute)
		expectActions(r, ids[0], "insert", "update")
		// 5% of ten minutes, and of the one that a budget starts with.
		if pages := slow.Fired(); pages < 28 || pages > 35 {
			r.T.Errorf("%d pages of a second each", pages)
		}
	})
}

func TestBatchedCountsKeepToTheBudget(t *testing.T) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.GenerateTables("u_t", 10, 100)
		r.Instance.Configure(func(b *simulator.Behavior) { b.CountLatency = 10 * time.Millisecond })
		r.Start("streams: [{table: u_t%}]")
		time.Sleep(2 * time.Minute)
		r.Instance.ResetCounters()
		time.Sleep(20 * time.Minute)
		// One count of every table takes ten seconds, and the budget for 20 minutes is 60.
		if rows := r.Instance.Counters().RowsCounted; rows < 4000 || rows > 8000 {
			r.T.Errorf("%d rows were counted", rows)
		}
	})
}

func TestAFullPassFindsAChangedDisplayValue(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, ids []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_person", Columns: []simulator.Column{{Name: "name", Display: true}}})
		r.Instance.AddColumn(table, simulator.Column{Name: "owner", Reference: "u_person"})
		person := r.Instance.Insert("u_person", row{"name": "Before"})
		r.Instance.Update(table, ids[0], row{"owner": person}, ago(r, time.Hour))
		r.CatchUp(stream("display_values: [owner]"))
		r.Instance.Update("u_person", person, row{"name": "After"})
		time.Sleep(25 * time.Hour)
		r.CatchUp(stream("display_values: [owner]"))
		expectMessages(r, 3)
		if m := lastOf(r, ids[0]); !strings.Contains(string(m.Raw), `"dv_owner":"After"`) {
			r.T.Errorf("got %s", m.Raw)
		}
	})
}
