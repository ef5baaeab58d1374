package connector_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

func countOrigin(r *rig.Rig, origin string) (count int) {
	for _, m := range r.Messages(topic) {
		if m.Headers["nowstream.origin"] == origin {
			count++
		}
	}
	return count
}

func TestResyncWaitsInKafkaAndSelectsRows(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		r.Instance.Delete(table, ids[2], simulator.WithoutAudit())
		total := 0
		for _, step := range []struct {
			request cursor.Request
			rows    int
		}{
			{cursor.Request{IDs: ids[:3]}, 3}, {cursor.Request{Filter: "sys_idIN" + ids[4] + "," + ids[5]}, 2},
			{cursor.Request{IDs: ids[4:8], Filter: "sys_id=" + ids[4]}, 1}, {cursor.Request{}, 29},
			{cursor.Request{Filter: "misspelt=1"}, 0}, {cursor.Request{IDs: []string{"javascript:gs.getUserID()"}}, 0},
		} {
			step.request.Stream, step.request.Action = table, cursor.Resync
			r.Request(step.request)
			r.CatchUp(stream("page_size: 7"))
			if total += step.rows; countOrigin(r, "resync") != total || len(r.OffsetStore().Requests()) > 0 {
				r.T.Fatalf("%+v: %d rows so far, want %d; waiting: %v", step.request, countOrigin(r, "resync"), total, r.OffsetStore().Requests())
			}
		}
		expectActions(r, ids[2], "insert", "delete")
		r.Judge(rig.Judgement{Table: table, Repeats: true})
	})
}

func TestResyncBesideEditsAndCrashesKeepsTheOrder(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 150 * time.Millisecond })
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync})
		for range 3 {
			w := r.Start(stream("page_size: 3", "poll_interval: 1s"))
			for i := range 100 {
				if i%5 == 0 {
					r.Instance.Update(table, ids[i*37%100], row{"note": time.Now().String()})
				}
				time.Sleep(100 * time.Millisecond)
			}
			w.Crash()
		}
		if done := countOrigin(r, "resync"); done == 0 || done == 100 {
			r.T.Fatalf("the crashes missed the resync: %d rows", done)
		}
		time.Sleep(time.Minute)
		r.CatchUp(stream())
		if done := countOrigin(r, "resync"); done != 100 {
			r.T.Errorf("%d rows resynced", done)
		}
		r.Judge(rig.Judgement{Table: table, Repeats: true})
	})
}

func TestSetAndResetOfARunningStream(t *testing.T) {
	withItems(t, 10, func(r *rig.Rig, ids []string) {
		r.Start(stream("changed_only: true"))
		time.Sleep(time.Minute)
		r.Instance.Update(table, ids[0], row{"name": "before the time that is set"})
		time.Sleep(time.Minute)
		at := r.Instance.Now().Truncate(time.Second)
		r.Instance.Update(table, ids[1], row{"name": "after it"})
		time.Sleep(time.Minute)

		r.Request(cursor.Request{Stream: table, Action: cursor.Set, Time: at})
		time.Sleep(2 * time.Minute)
		expectMessages(r, 13)
		expectActions(r, ids[1], "insert", "update", "update")
		r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
		time.Sleep(2 * time.Minute)
		expectMessages(r, 23)
		if stored, err := r.OffsetStore().Cursor(table); err != nil || stored.Generation != 2 || r.LedgerKeys() != 10 {
			r.T.Errorf("cursor %+v (%v) with %d ledger keys", stored, err, r.LedgerKeys())
		}
	})
}

func TestACursorForSomethingElseIsRefusedUntilReset(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_other"})
		r.CatchUp(stream())
		for part, settings := range map[string]string{
			"key": stream("key_field: code"), "timestamp_field": stream("timestamp_field: sys_created_on"),
			"table": "streams: [{table: u_other, name: u_item}]",
		} {
			expectError(r, r.Once(settings), "stored for the "+part, "nowstream offsets reset u_item")
		}
		name := r.Env["SERVICENOW_INSTANCE_NAME"]
		r.Env["SERVICENOW_INSTANCE_NAME"] = "elsewhere"
		expectError(r, r.Once(stream()), "in use for the instance")
		r.Env["SERVICENOW_INSTANCE_NAME"] = name
		expectMessages(r, 3)
		r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
		r.CatchUp(stream("key_field: code"))
		if rows := r.Compacted(topic); len(rows) != 3 {
			r.T.Errorf("the old keys are still there: %v", rows)
		}
		expectMessages(r, 9)
	})
}

func TestAFailedStreamHoldsUpNoOtherAndRestartsOnRequest(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		r.Instance.GenerateTables("u_item_", 2, 5)
		grant := r.Instance.DenyTable(table)
		w := r.Start("kafka: {state_partitions: 1}\nstreams: [{table: u_item%}]")
		time.Sleep(time.Minute)
		if s := w.Status(table); s.State != status.Failed || !strings.Contains(s.Remedy, "read access to u_item") {
			r.T.Fatalf("status: %+v", s)
		}
		r.InStep("u_item_0001")
		grant()
		r.Request(cursor.Request{Stream: table, Action: cursor.Restart})
		time.Sleep(time.Minute)
		r.InStep(table)
	})
}

func TestAPauseSurvivesARestart(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		setTarget := func(state status.State) {
			if err := r.OffsetStore().SetTarget(context.Background(), table, state); err != nil {
				r.T.Fatal(err)
			}
			time.Sleep(3 * time.Second)
		}
		w := r.Start(stream())
		time.Sleep(time.Minute)
		setTarget(status.Paused)
		editAll(r, ids)
		w.Stop()
		expectError(r, r.Once(stream()), "paused")
		r.Start(stream())
		time.Sleep(time.Minute)
		expectMessages(r, 3)
		if all := r.OffsetStore().Statuses(nil, ""); len(all) != 1 || all[0].State != status.Paused || all[0].Worker != "first" {
			r.T.Errorf("statuses: %+v", all)
		}
		setTarget(status.Running)
		expectMessages(r, 6)
	})
}
