package connector_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// Each test in this file guards one rule that looks optional, and fails if that rule is taken out.

// noReconcile keeps a count from mending what a broken rule would lose.
const noReconcile = "reconcile_interval: off"

// isBackfill picks out the backfill's requests for pages.
func isBackfill(r simulator.Request) bool {
	q := r.Params.Get("sysparm_query")
	return r.Table == table && strings.HasSuffix(q, "ORDERBYsys_id") && !strings.Contains(q, "ORDERBYsys_updated_on") && !strings.Contains(q, "sys_idIN")
}

// slowBackfill has the first page read at once and delivered late.
func slowBackfill(r *rig.Rig, delay time.Duration) *simulator.Injected {
	return r.Instance.Inject(simulator.Fault{Kind: simulator.StalledBody, Match: isBackfill, Delay: delay, Times: 1})
}

func expectFired(r *rig.Rig, fault *simulator.Injected) {
	r.T.Helper()
	if fault.Fired() == 0 {
		r.T.Fatal("the fault never fired")
	}
}

func TestHiddenPageIsPassedWithoutOffsets(t *testing.T) {
	withItems(t, 60, func(r *rig.Rig, ids []string) {
		r.Instance.HideRows(table, func(record simulator.Record) bool { return record.ID() < ids[25] })
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
		// Hidden rows vanish just as the pager gets to the second step of the run, so an offset would overshoot.
		steps := 0
		moved := r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Delay: time.Millisecond, Match: func(request simulator.Request) bool {
			if !isBackfill(request) {
				return false
			}
			if steps++; steps == 1 {
				time.AfterFunc(1500*time.Millisecond, func() {
					for _, id := range ids[:20] {
						r.Instance.Delete(table, id, simulator.WithoutAudit())
					}
				})
			}
			return true
		}})
		r.CatchUp("servicenow: {max_connections: 1}\n" + stream("page_size: 10"))
		expectFired(r, moved)
		expectMessages(r, 35)
	})
}

func TestBackfillDropsARowThatHasAnEntry(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		slow := slowBackfill(r, 40*time.Second)
		r.Start(stream())
		time.Sleep(10 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "newer than the page on its way"})
		r.Instance.Delete(table, ids[1])
		time.Sleep(5 * time.Minute)
		expectFired(r, slow)
		expectActions(r, ids[0], "insert")
		expectActions(r, ids[1])
		r.InStep(table)
	})
}

func TestNoMarkerExpiresDuringABackfill(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		slow := slowBackfill(r, 80*time.Second)
		r.Start(stream("lookback: 10s", "sweep_interval: 10s"))
		time.Sleep(10 * time.Second)
		r.Instance.Delete(table, ids[0]) // settled long before the page arrives
		time.Sleep(5 * time.Minute)
		expectFired(r, slow)
		expectActions(r, ids[0])
		r.InStep(table)
	})
}

func TestSettledStartsALookbackBeforeTheBackfill(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"name": "stamped before the start"}, simulator.CommitAfter(5*time.Minute))
		r.Instance.Insert(table, row{"name": "so is this"}, simulator.CommitAfter(5*time.Minute))
		time.Sleep(time.Minute)
		w := r.Start(stream(noReconcile))
		time.Sleep(20 * time.Minute)
		r.InStep(table)
		if late := w.Status(table).Counts.FoundLate; late != 2 {
			r.T.Errorf("found %d rows late, want 2", late)
		}
	})
}

func TestSweepHasNoUpperBound(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream(noReconcile))
		// The row is stamped by a node whose clock runs ahead, so no bounded read would list it.
		id := r.Instance.Insert(table, row{"name": "ahead"}, ago(r, -time.Hour))
		r.CatchUp(stream(noReconcile))
		expectActions(r, id, "insert")
		r.Start(stream(noReconcile))
		time.Sleep(90 * time.Minute)
		expectActions(r, id, "insert")
	})
}

func TestSweepWaitsForTheTail(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		for _, id := range ids {
			time.Sleep(time.Minute)
			r.Instance.Update(table, id, row{"name": "edited while no worker ran"})
		}
		// The tail is slow enough to be still behind when the first sweep falls due.
		r.Instance.Configure(func(b *simulator.Behavior) { b.RowLatency = time.Second })
		r.Start(stream("page_size: 5", "sweep_interval: 10s"))
		time.Sleep(10 * time.Minute)
		r.InStep(table)
		var swept bool
		for _, request := range r.Instance.Requests() {
			if request.Table != table || request.Rows == 0 || !strings.HasPrefix(request.Params.Get("sysparm_query"), "sys_updated_on>") {
				continue
			}
			if isTail := strings.Contains(request.Params.Get("sysparm_fields"), "name"); !isTail {
				swept = true
			} else if swept {
				r.T.Fatalf("a sweep began while the tail had yet to read %s", request.URL)
			}
		}
		if !swept {
			r.T.Fatal("no sweep followed")
		}
	})
}

func TestValuesTellVersionsApartWithoutACount(t *testing.T) {
	spec := itemTable
	spec.NoModCount = true
	withTable(t, sandbox.Options{}, spec, 5, func(r *rig.Rig, ids []string) {
		r.Start(stream())
		time.Sleep(10 * time.Second)
		stamp := simulator.WithTime(r.Instance.Now())
		r.Instance.Update(table, ids[0], row{"name": "first"}, stamp)
		time.Sleep(20 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "second, in the same second"}, stamp)
		time.Sleep(20 * time.Minute)
		expectActions(r, ids[0], "insert", "update", "update")
		r.InStep(table)
	})
}

func TestAnOlderVersionIsPublishedToo(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, ids []string) {
		w := r.Start(stream(noReconcile))
		time.Sleep(5 * time.Minute)
		r.Instance.Update(table, ids[0], row{"name": "one"})
		r.Instance.Update(table, ids[0], row{"name": "two"})
		time.Sleep(10 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "imported", "sys_mod_count": "0"}, ago(r, 3*time.Minute))
		time.Sleep(20 * time.Minute)
		expectActions(r, ids[0], "insert", "update", "update")
		r.InStep(table)
		if s := w.Status(table); s.State != "RUNNING" {
			r.T.Errorf("one row going back in time stopped the stream: %+v", s)
		}
	})
}

func TestAnAuditRowIsOnlyAHint(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		r.Instance.Delete(table, ids[0])
		r.Instance.Undelete(table, ids[0])
		r.Start(stream())
		time.Sleep(30 * time.Minute)
		expectActions(r, ids[0], "insert", "update")
		r.InStep(table)
	})
}

func TestSweepsRecheckAuditRows(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		r.Start(stream(noReconcile))
		time.Sleep(10 * time.Second)
		r.Instance.Delete(table, ids[0])
		r.Instance.Delete(table, ids[1], simulator.CommitAfter(3*time.Minute))
		time.Sleep(5 * time.Minute)
		// It comes back with its old timestamp, which no tail or listing reaches.
		r.Instance.Undelete(table, ids[0], simulator.WithoutSystemFields())
		time.Sleep(30 * time.Minute)
		expectActions(r, ids[0], "insert", "delete", "insert")
		expectActions(r, ids[1], "insert", "delete")
	})
}

func TestACatchUpRechecksAllOfAMassDeletion(t *testing.T) {
	// One page of audit rows holds 2,000.
	withItems(t, 2100, func(r *rig.Rig, ids []string) {
		settings := stream(noReconcile)
		r.CatchUp(settings)
		for _, id := range ids[1:] {
			r.Instance.Delete(table, id)
		}
		time.Sleep(5 * time.Second)
		r.Instance.Delete(table, ids[0])
		r.CatchUp(settings)
		r.Instance.Undelete(table, ids[0], simulator.WithoutSystemFields())
		r.CatchUp(settings)
		expectActions(r, ids[0], "insert", "delete", "insert")
	})
}

func TestADeleteLeavesAMarkerForAsLongAsItsAuditRowIsRead(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		// The ledger of an incremental stream lacks the older rows, so having no entry does not keep a delete from repeating.
		settings := stream("mode: incremental")
		r.CatchUp(settings)
		r.Instance.Delete(table, ids[0])
		for range 15 {
			r.CatchUp(settings)
			time.Sleep(time.Minute)
		}
		expectActions(r, ids[0], "delete")
		if keys := r.LedgerKeys(); keys != 0 {
			r.T.Errorf("the ledger still holds %d entries", keys)
		}
	})
}

func TestOpenSecondIsReadAgain(t *testing.T) {
	withItems(t, 0, func(r *rig.Rig, _ []string) {
		r.Start(stream("sweep_interval: 10m"))
		time.Sleep(time.Minute - offTick - 150*time.Millisecond)
		for i := range 10 {
			r.Instance.Insert(table, row{"name": "around a poll"}, simulator.WithID(fmt.Sprintf("%032x", 10-i)))
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		expectMessages(r, 10)
	})
}
