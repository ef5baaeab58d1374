package connector_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

// The tests in this file run workers that disagree. With one state partition, the first of them owns every stream.
const onePartition = "kafka: {state_partitions: 1}\n"

func reportedAs(r *rig.Rig, name string) status.Stream {
	for _, s := range r.OffsetStore().Statuses(nil, "") {
		if s.Name == name {
			return s
		}
	}
	return status.Stream{}
}

// expectNote edits a row's note, and expects the row's last message to hold want a little later.
func expectNote(r *rig.Rig, id, note, want string) {
	r.T.Helper()
	r.Instance.Update(table, id, row{"note": note})
	time.Sleep(20 * time.Second)
	if got := lastOf(r, id).Fields()["note"]; got != want {
		r.T.Fatalf("after writing %q the topic has %q, want %q: %+v", note, got, want, reportedAs(r, table))
	}
}

func expectHeld(r *rig.Rig, by string) {
	r.T.Helper()
	if s := reportedAs(r, table); !strings.Contains(s.Waiting, "worker "+by+" has loaded newer settings") || s.Health != status.HealthBehind {
		r.T.Fatalf("not held: %+v", s)
	}
}

func reload(r *rig.Rig, w *rig.Worker, id, yaml string) {
	r.T.Helper()
	if err := w.Reload(r.T.Context(), r.Load(id, yaml)); err != nil {
		r.T.Fatal(err)
	}
}

func TestAnOwnerWithOlderSettingsWaitsUntilItHasTheNewer(t *testing.T) {
	const pattern = "streams: [{table: 'u_it%'}]\n"
	for name, c := range map[string]struct{ older, newer string }{
		"a mask":               {stream(), stream("mask: {note: blank}")},
		"privacy":              {stream(), stream() + "privacy: {u_item.note: blank}"},
		"defaults":             {pattern, pattern + "defaults: {mask: {note: blank}}"},
		"a table gets its own": {pattern, stream("mask: {note: blank}")},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 1, func(r *rig.Rig, ids []string) {
				a := r.StartAs("a", onePartition+c.older)
				expectNote(r, ids[0], "public", "public")
				r.StartAs("b", onePartition+c.newer)
				time.Sleep(3 * time.Second)
				expectNote(r, ids[0], "private", "public")
				expectHeld(r, "b")
				reload(r, a, "a", onePartition+c.newer)
				expectNote(r, ids[0], "private too", "")
			})
		})
	}
}

func TestStreamsThatAppearLaterWaitForNewerDefaultsToo(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		const older = onePartition + "discovery_interval: 10s\nstreams: [{table: 'u_new%'}]\n"
		a := r.StartAs("a", older)
		time.Sleep(5 * time.Second)
		r.StartAs("b", older+"defaults: {exclude_fields: [sys_created_by]}")
		time.Sleep(5 * time.Second)
		r.Instance.GenerateTables("u_new", 1, 1)
		if err := r.OffsetStore().Define(r.T.Context(), table, map[string]string{"table": table}); err != nil {
			r.T.Fatal(err)
		}
		r.Until(3*time.Minute, "the new table's discovery", func() bool { return len(a.Streams()) == 2 })
		time.Sleep(10 * time.Second)
		for _, s := range a.Streams() {
			if !strings.Contains(s.Waiting, "newer settings") || s.Counts.Inserts > 0 {
				r.T.Errorf("not held: %+v", s)
			}
		}
	})
}

func TestAScheduledShareWaitsForNewerSettingsToo(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, _ []string) {
		older := onePartition + "shares:\n" + everyTenMinutes("export")
		newer := older + "privacy: {u_item.name: blank}"
		a := r.StartAs("a", older)
		time.Sleep(5 * time.Second)
		r.StartAs("b", newer)
		time.Sleep(9 * time.Minute)
		if s := a.Status("share:export"); len(runsOf(r, "export")) > 0 || !strings.Contains(s.Waiting, "newer settings") {
			r.T.Fatalf("not held: %+v", s)
		}
		reload(r, a, "a", newer)
		time.Sleep(time.Minute)
		if all := r.Messages("servicenow.share.export"); len(all) != 2 || all[0].Fields()["name"] != "" {
			r.T.Errorf("got %+v", all)
		}
	})
}

func TestAFailoverToOlderSettingsLeaksNothing(t *testing.T) {
	older, newer := onePartition+stream(), onePartition+stream("mask: {note: blank}")
	for _, restarted := range []bool{false, true} {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			a := r.StartAs("a", older)
			time.Sleep(5 * time.Second)
			b := r.StartAs("b", older)
			time.Sleep(5 * time.Second)
			reload(r, a, "a", newer)
			if restarted {
				b.Stop()
				b = r.StartAs("b", older)
			}
			time.Sleep(5 * time.Second)
			a.Crash()
			time.Sleep(2 * time.Minute)
			expectNote(r, ids[0], "private", "")
			expectHeld(r, "a")

			// With no newer worker left, loading the older settings again is a rollback.
			reload(r, b, "b", older)
			expectNote(r, ids[0], "public", "public")
		})
	}
}

func TestAWorkerThatStartsJustAfterANewerOneCrashedLeaksNothing(t *testing.T) {
	older, newer := onePartition+stream(), onePartition+stream("mask: {note: blank}")
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		a := r.StartAs("a", older)
		time.Sleep(5 * time.Second)
		reload(r, a, "a", newer)
		time.Sleep(5 * time.Second)
		a.Crash()
		time.Sleep(5 * time.Second)
		r.StartAs("b", older)
		time.Sleep(2 * time.Minute)
		expectNote(r, ids[0], "private", "")
		expectHeld(r, "a")
	})
}

func TestRollingUpdatesAndRollbacksGoThroughByThemselves(t *testing.T) {
	plain, masked := onePartition+stream(), onePartition+stream("mask: {note: blank}")
	for _, surge := range []bool{false, true} {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			workers := []*rig.Worker{r.StartAs("0", plain), r.StartAs("1", plain)}
			time.Sleep(5 * time.Second)
			for round, step := range []struct{ settings, want string }{{masked, ""}, {plain, "note 1"}} {
				for i, old := range workers {
					if !surge {
						old.Stop()
					}
					workers[i] = r.StartAs(fmt.Sprintf("%d-%d", round, i), step.settings)
					time.Sleep(5 * time.Second)
					old.Stop()
				}
				time.Sleep(time.Minute)
				expectNote(r, ids[0], fmt.Sprint("note ", round), step.want)
			}
		})
	}
}

func TestOtherPacingHoldsNoStream(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		r.StartAs("a", stream())
		time.Sleep(5 * time.Second)
		r.StartAs("b", stream("page_size: 7", "poll_interval: 2s"))
		expectNote(r, ids[0], "public", "public")
		if strings.Contains(r.Logs(), "settings here are older") {
			r.T.Error("a stream was held")
		}
	})
}

func TestWorkersWithDifferentStreamsBothSaySo(t *testing.T) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.GenerateTables("u_t", 3, 1)
		const all = onePartition + "streams: [u_t0001, u_t0002, u_t0003]"
		a := r.StartAs("a", onePartition+"streams: [u_t0001, u_t0002]")
		time.Sleep(5 * time.Second)
		b := r.StartAs("b", onePartition+"streams: [u_t0002, u_t0003]")
		time.Sleep(10 * time.Second)
		for _, want := range []string{
			"worker b lacks streams that this one has (u_t0001)", "this worker lacks streams that b has (u_t0003)",
			"worker a lacks streams that this one has (u_t0003)", "this worker lacks streams that a has (u_t0001)",
		} {
			if n := strings.Count(r.Logs(), want); n != 1 {
				r.T.Errorf("%q is logged %d times", want, n)
			}
		}
		if s := reportedAs(r, "u_t0003"); s.Health != status.HealthFailed || !strings.Contains(s.Error, "its owner, a, lacks") {
			r.T.Errorf("the stream that stands still: %+v", s)
		}
		if s := reportedAs(r, "u_t0001"); !strings.Contains(fmt.Sprint(s.Warnings), "worker b lacks this stream") {
			r.T.Errorf("the stream that would: %+v", s)
		}
		reload(r, a, "a", all)
		reload(r, b, "b", all)
		time.Sleep(15 * time.Second)
		for _, s := range r.OffsetStore().Statuses(nil, "") {
			if s.Health != status.HealthOK || len(s.Warnings) > 0 {
				r.T.Errorf("once they agree: %+v", s)
			}
		}
	})
}

func TestAWorkerForAnotherInstanceIsRefusedUntilTheStreamsAreMoved(t *testing.T) {
	for _, onlyCursors := range []bool{false, true} {
		withItems(t, 3, func(r *rig.Rig, _ []string) {
			r.Instance.CreateTable(simulator.Table{Name: "u_other"})
			first := r.Start(stream())
			time.Sleep(10 * time.Second)
			if onlyCursors { // as the first release left its state
				store := r.OffsetStore()
				writer := rawClient(r, kgo.RecordPartitioner(kgo.ManualPartitioner()))
				if err := writer.ProduceSync(r.T.Context(), store.Record("instance", "state", nil)).FirstErr(); err != nil {
					r.T.Fatal(err)
				}
			}
			r.Env["SERVICENOW_INSTANCE_NAME"] = "elsewhere"
			for _, settings := range []string{stream(), "streams: [u_other]"} {
				err := r.Once(settings)
				expectError(r, err, `in use for the instance "sandbox"`, "another name")
				if strings.Contains(err.Error(), "reset") || strings.Contains(r.Logs(), "worker_id=once") {
					r.T.Fatalf("it joined, or advises a reset: %v", err)
				}
			}
			if ended, err := first.Ended(); ended {
				r.T.Fatal(err)
			}
			first.Stop()
			expectError(r, r.Once(stream()), "in use for the instance")
			r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
			r.CatchUp(stream("topic: moved"))
			if got := len(r.Messages("moved")); got != 3 {
				r.T.Errorf("%d messages after the move", got)
			}
			r.Env["SERVICENOW_INSTANCE_NAME"] = "sandbox"
			expectError(r, r.Once(stream()), `in use for the instance "elsewhere"`)
		})
	}
}

func TestStreamsThatCouldDeleteEachOthersRowsAreRefused(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_child", Extends: table})
		r.Instance.CreateTable(simulator.Table{Name: "u_sibling", Extends: table})
		r.Instance.CreateTable(simulator.Table{Name: "u_other"})
		compact := "compact"
		if _, err := kadm.NewClient(rawClient(r)).CreateTopic(context.Background(), 1, 1, map[string]*string{"cleanup.policy": &compact}, "compacted"); err != nil {
			r.T.Fatal(err)
		}
		const exits = "filter: amount>0, on_filter_exit: delete"
		w := r.Start(onePartition + stream())
		time.Sleep(5 * time.Second)
		for n, c := range []struct{ topic, a, b, want string }{
			{"", "table: u_item, " + exits, "table: u_item", "refused"},
			{"", "table: u_item", "table: u_child, skip_if: amount > 0, on_filter_exit: delete", "refused"},
			{"compacted", "table: u_item, on_filter_exit: ignore", "table: u_item, on_filter_exit: ignore", "refused"},
			{"compacted", "table: u_child", "table: u_sibling", "refused"},
			{"", "table: u_child, " + exits, "table: u_sibling, " + exits, status.TopicFeed},
			{"", "table: u_item, filter: amount>0", "table: u_item, filter: amount<1", status.TopicFeed},
			{"", "table: u_item", "table: u_other, actions: [insert]", status.TopicFeed},
			{"", "table: u_item, " + exits, "table: u_item, key_prefix: custom, key_custom_prefix: b", status.TopicTable},
			{"", "table: u_item", "table: u_other", status.TopicTable},
			{"", "table: u_item, " + exits, "table: u_item, active: false", status.TopicTable},
		} {
			settings := fmt.Sprintf("streams: [{name: a%[1]d, topic: %[2]s, %[3]s}, {name: b%[1]d, topic: %[2]s, %[4]s}]", n, cmp.Or(c.topic, fmt.Sprint("t", n)), c.a, c.b)
			if c.want == "refused" {
				expectError(r, w.Reload(r.T.Context(), r.Load("first", settings)), "one could delete the other's rows", "its own topic")
				expectError(r, r.Once(settings), "one could delete the other's rows")
				continue
			}
			reload(r, w, "first", settings)
			time.Sleep(5 * time.Second)
			if s := w.Status(fmt.Sprint("a", n)); s.TopicKind != c.want || s.Health != status.HealthOK {
				r.T.Errorf("%s: want a %s: %+v", settings, c.want, s)
			}
		}
	})
}

func TestAStateTopicIsDeletedUnderARunningWorker(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(10 * time.Second)
		r.DeleteTopic("nowstream.ledger")
		time.Sleep(30 * time.Second)
		expectNote(r, ids[0], "without the ledger", "without the ledger")
		expectMessages(r, 6)

		r.DeleteTopic("nowstream.offsets")
		time.Sleep(time.Minute)
		_, err := w.Ended()
		expectError(r, err, "nowstream.offsets was deleted", "start the worker again")
		r.Start(stream())
		expectNote(r, ids[0], "without the cursors", "without the cursors")
	})
}

func TestHealthOutlastsItsOwner(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		expect := func(want status.Health) {
			r.T.Helper()
			if s := reportedAs(r, table); s.Health != want {
				r.T.Fatalf("health is not %s: %+v", want, s)
			}
		}
		w := r.Start(stream())
		time.Sleep(10 * time.Second)
		expect(status.HealthOK)
		w.Stop()
		expect(status.HealthOK)
		time.Sleep(2 * time.Minute)
		expect(status.HealthBehind)

		// A paused stream never starts, so its lag can only come from what was stored.
		if err := r.OffsetStore().SetTarget(r.T.Context(), table, status.Paused); err != nil {
			r.T.Fatal(err)
		}
		w = r.Start(stream())
		time.Sleep(10 * time.Second)
		if s := w.Status(table); s.LagSeconds < 120 || s.LagSeconds > 135 || s.TopicKind != status.TopicTable {
			r.T.Errorf("under a new owner: %+v", s)
		}
	})
}
