package connector_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

func TestALoadThatGoesOnToFollowChangesRepeatsNothing(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"name": "within a lookback of the load"})
		r.CatchUp(stream("mode: initial"))
		r.Instance.Update(table, ids[1], row{"name": "between the runs"})
		r.CatchUp(stream())
		expectActions(r, ids[0], "insert")
		r.InStep(table)
	})
}

func TestFractionsOfASecondRepeatNothing(t *testing.T) {
	t.Run("in a time that is set", func(t *testing.T) {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			r.Instance.Update(table, ids[0], row{"name": "in that second"})
			r.Request(cursor.Request{Stream: table, Action: cursor.Set, Time: r.Instance.Now()})
			r.Start(stream())
			time.Sleep(5 * time.Minute)
			expectActions(r, ids[0], "update")
		})
	})
	t.Run("in lookback", func(t *testing.T) {
		withItems(t, 1, func(r *rig.Rig, _ []string) {
			r.Start(stream("lookback: 2500ms", "sweep_interval: 10s", "poll_interval: 1s"))
			for range 30 {
				time.Sleep(time.Second)
				r.Instance.Insert(table, row{"name": "one in every second"})
			}
			time.Sleep(time.Minute)
			r.InStep(table)
		})
	})
}

func TestARowThatTheBackfillMissedIsAnInsert(t *testing.T) {
	for _, settings := range []string{"actions: [insert]", "changed_only: true"} {
		withItems(t, 1, func(r *rig.Rig, _ []string) {
			id := r.Instance.Insert(table, row{"name": "late"}, simulator.CommitAfter(5*time.Minute))
			time.Sleep(time.Minute)
			r.Start(stream(settings))
			time.Sleep(10 * time.Minute)
			expectActions(r, id, "insert")
		})
	}
}

func TestAnEditWhileTheLedgerIsSeededIsAnUpdate(t *testing.T) {
	withItems(t, 0, func(r *rig.Rig, _ []string) {
		id := r.Instance.Insert(table, row{"name": "old"}, ago(r, time.Hour))
		slow := slowBackfill(r, 40*time.Second)
		r.Start(stream("changed_only: true", "mode: incremental"))
		time.Sleep(10 * time.Second)
		r.Instance.Update(table, id, row{"name": "edited"})
		time.Sleep(time.Minute)
		expectFired(r, slow)
		expectActions(r, id, "update")
	})
}

func TestAnEditDuringTheBackfillLosesNoInsert(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		r.Start(stream("actions: [insert]", "start: '1999-01-01'", "poll_interval: 1m", "sweep_interval: 10m", "backfill_window: '01:00-02:00 UTC'"))
		time.Sleep(time.Minute)
		r.Instance.Update(table, ids[0], row{"name": "edited before the backfill came to it"})
		time.Sleep(time.Hour)
		expectActions(r, ids[0], "insert")
		expectMessages(r, 20)
	})
}

func TestADeleteGoesUnderTheKeyThatWasPublished(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		settings := stream("key_field: code", "actions: [insert, delete]")
		r.CatchUp(settings)
		r.Instance.Update(table, ids[0], row{"code": "never published"})
		r.CatchUp(settings)
		r.Instance.Delete(table, ids[0])
		r.CatchUp(settings)
		if m := lastOf(r, ids[0]); m.Action() != "delete" || m.Key != "C0" {
			r.T.Errorf("got %s under %q", m.Action(), m.Key)
		}
	})
}

func TestARowThatLeavesTheFilterWhileItsPageIsOnTheWay(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		slow := slowBackfill(r, 80*time.Second)
		r.Start(stream("filter: nameSTARTSWITHitem", "on_filter_exit: delete", "lookback: 10s", "sweep_interval: 10s"))
		time.Sleep(10 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "outside"})
		time.Sleep(5 * time.Minute)
		expectFired(r, slow)
		expectActions(r, ids[0])
		expectMessages(r, 19)
	})
}

func TestRunOnceComparesTheRowsThatAnEarlierRunBackfilled(t *testing.T) {
	spec := itemTable
	spec.NoTimestamps = true
	withTable(t, sandbox.Options{}, spec, 40, func(r *rig.Rig, ids []string) {
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
		settings := "servicenow: {max_connections: 1}\n" + stream("page_size: 2")
		w := r.Start(settings)
		r.Until(time.Minute, "the first page", func() bool { return len(r.Messages(topic)) > 0 })
		w.Stop()
		r.Instance.Update(table, ids[0], row{"name": "between the runs"})
		r.CatchUp(settings)
		expectActions(r, ids[0], "insert", "update")
	})
}

func TestANewRowWithNoCreationTimeOfItsOwnIsAnInsert(t *testing.T) {
	for _, settings := range []string{
		"table: u_both",
		"table: u_both, actions: [insert]",
		"table: u_both, timestamp_field: pa_sys_updated_on",
		"table: u_both, timestamp_field: it_sys_updated_on",
		"table: u_both, timestamp_field: pa_sys_updated_on, actions: [insert]",
		"table: u_both, timestamp_field: pa_sys_updated_on, actions: [insert, update]",
	} {
		t.Run(settings, func(t *testing.T) {
			withItems(t, 1, func(r *rig.Rig, ids []string) {
				r.Instance.CreateTable(simulator.Table{Name: "u_part", Columns: []simulator.Column{{Name: "item", Reference: table}, {Name: "name"}}})
				r.Instance.CreateView(simulator.View{Name: "u_both", Members: []simulator.ViewMember{
					{Table: table, Prefix: "it"}, {Table: "u_part", Prefix: "pa", Where: "pa_item = it_sys_id"},
				}})
				old := r.Instance.Insert("u_part", row{"item": ids[0]}, ago(r, time.Hour))
				r.CatchUp("streams: [{" + settings + "}]")
				added := r.Instance.Insert("u_part", row{"item": ids[0]})
				r.Instance.Update("u_part", old, row{"name": "edited"})
				r.CatchUp("streams: [{" + settings + "}]")

				want := map[string]string{added: "[insert]", old: "[insert update]"}
				if strings.Contains(settings, "[insert]") {
					want[old] = "[insert]"
				}
				for part, actions := range want {
					if got := fmt.Sprint(r.Actions("servicenow.u_both", ids[0]+":"+part)); got != actions {
						r.T.Errorf("got %s, want %s", got, actions)
					}
				}
			})
		})
	}
}

func TestANewRowThatHidesItsCreationTimeIsAnInsert(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		r.Instance.HideColumns(table, "sys_created_on")
		r.CatchUp(stream())
		added := r.Instance.Insert(table, row{"name": "new"})
		r.Instance.Update(table, ids[0], row{"name": "edited"})
		r.CatchUp(stream())
		expectActions(r, added, "insert")
		expectActions(r, ids[0], "insert", "update")
	})
}

func TestOnlyTheBackfillReadsAStaleReplica(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		defer r.Instance.FreezeReplica()()
		r.Instance.Update(table, ids[0], row{"name": "newer than the replica"})
		r.Start(stream() + "\nservicenow: {query_category: reporting}")
		time.Sleep(time.Minute)
		r.Instance.Insert(table, row{"name": "late"}, simulator.CommitAfter(3*time.Minute))
		r.Instance.Update(table, ids[1], row{"name": "edited"})
		r.Instance.Delete(table, ids[2])
		time.Sleep(10 * time.Minute)
		r.InStep(table)
		for _, request := range r.Instance.Requests() {
			if request.Params.Has("sysparm_query_category") != isBackfill(request) {
				r.T.Errorf("the wrong database was asked for %s", request.URL)
			}
		}
	})
}

func TestARotatedTableIsStreamedWhenNamed(t *testing.T) {
	withItems(t, 0, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_log", Rotated: true, CreatedOnly: true, Columns: []simulator.Column{{Name: "message"}}})
		r.Instance.Insert("u_log", row{"message": "old"}, ago(r, time.Hour))
		r.CatchUp("streams: [u_log]")
		r.Instance.Insert("u_log", row{"message": "new"})
		r.CatchUp("streams: [u_log]")
		r.InStep("u_log")
	})
}
