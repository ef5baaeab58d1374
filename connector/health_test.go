package connector_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

func setTarget(r *rig.Rig, state status.State) {
	r.T.Helper()
	if err := r.OffsetStore().SetTarget(r.T.Context(), table, state); err != nil {
		r.T.Fatal(err)
	}
	time.Sleep(3 * time.Second)
}

// restartWatching replaces a worker, and checks every status that the new one shows in its first seconds.
func restartWatching(r *rig.Rig, w *rig.Worker, yaml string, want func(status.Stream) bool) *rig.Worker {
	r.T.Helper()
	w.Stop()
	r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 100 * time.Millisecond })
	defer r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 0 })
	w = r.Start(yaml)
	r.Until(time.Minute, "the takeover", func() bool { return w.Status(table).Name != "" })
	for range 100 {
		if s := w.Status(table); !want(s) {
			r.T.Fatalf("under the new owner: %+v", s)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return w
}

func TestARestartChangesNeitherHealthNorLag(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		yaml := stream("sweep_interval: 10m")
		w := r.Start(yaml)
		time.Sleep(3 * time.Minute)
		w = restartWatching(r, w, yaml, func(s status.Stream) bool { return s.Health == status.HealthOK })

		grant := r.Instance.DenyTable(table)
		time.Sleep(100 * time.Second)
		w = restartWatching(r, w, yaml, func(s status.Stream) bool { return s.Health == status.HealthFailed && s.LagSeconds > 90 })
		grant()
		r.Request(cursor.Request{Stream: table, Action: cursor.Restart})
		r.Until(time.Minute, "the recovery", func() bool { return w.Status(table).Health == status.HealthOK })

		r.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, IDs: ids[:1]})
		r.Instance.Update(table, ids[0], row{"name": "unreadable"})
		r.Until(3*time.Minute, "the dead letter", func() bool { return w.Status(table).DeadLetterRows == 1 })
		setTarget(r, status.Paused)
		time.Sleep(100 * time.Second)
		unchanged := func(s status.Stream) bool {
			return s.Health == status.HealthAttention && s.DeadLetterRows == 1 && s.LagSeconds > 90
		}
		w = restartWatching(r, w, yaml, unchanged)

		// With no report left, the cursor tells as much.
		w.Stop()
		if err := r.OffsetStore().Publish(r.T.Context(), cursor.Report{Partition: r.OffsetStore().Partition(table)}); err != nil {
			r.T.Fatal(err)
		}
		restartWatching(r, w, yaml, unchanged)
	})
}

func TestHidingEveryRowOfAQuietTableNeedsAttention(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, _ []string) {
		yaml := stream("sweep_interval: 10s")
		w := r.Start(yaml)
		time.Sleep(20 * time.Second)
		grant := r.Instance.HideAllRows(table)
		time.Sleep(25 * time.Second)
		expectHealth(r, w, "attention", "ACLs now hide")
		w = restartWatching(r, w, yaml, func(s status.Stream) bool { return s.HealthReason == status.HiddenRows })
		grant()
		r.Until(time.Minute, "the recovery", func() bool { return w.Status(table).Health == status.HealthOK })
		expectMessages(r, 30)
	})
}

func TestStatusSaysWhatReconcileFound(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, ids []string) {
		yaml := stream("reconcile_interval: 2m", "sweep_interval: 20s")
		w := r.Start(yaml)
		time.Sleep(30 * time.Second)
		first := w.Status(table).ReconciledAt
		r.Instance.Insert(table, row{"name": "backdated"}, ago(r, time.Hour))
		r.Instance.Delete(table, ids[0], simulator.WithoutAudit())
		r.Instance.Delete(table, ids[1], simulator.WithoutAudit())
		counted := status.Repairs{Missing: 1, Extra: 2}
		r.Until(time.Minute, "the count's repairs", func() bool { return w.Status(table).Repaired == counted })
		w = restartWatching(r, w, yaml, func(s status.Stream) bool { return s.Repaired == counted && s.CountedAt.After(first) })

		r.Instance.Update(table, ids[2], row{"name": "unstamped"}, simulator.WithoutSystemFields())
		r.Until(2*time.Minute, "the full pass", func() bool { return w.Status(table).ReconciledAt.After(first) })
		if s := w.Status(table); s.Repaired != (status.Repairs{Stale: 1}) || s.ReconcileSeconds != 120 {
			r.T.Errorf("after the full pass: %+v", s)
		}
	})
}

func resyncShown(r *rig.Rig) status.Resync {
	streams := r.OffsetStore().Statuses(nil, "")
	r.OffsetStore().AddResyncs(streams)
	if len(streams) == 0 || streams[0].Resync == nil {
		return status.Resync{}
	}
	return *streams[0].Resync
}

func awaitResync(r *rig.Rig, summary string) {
	r.T.Helper()
	for deadline := time.Now().Add(time.Minute); resyncShown(r).Summary != summary; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.T.Fatalf("the resync is %+v, want %q", resyncShown(r), summary)
		}
	}
}

func TestAResyncShowsItsProgressAndResultAndCanBeCancelled(t *testing.T) {
	withItems(t, 40, func(r *rig.Rig, ids []string) {
		yaml := stream("page_size: 10")
		w := r.Start(yaml)
		time.Sleep(10 * time.Second)
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, Filter: "code=none"})
		awaitResync(r, "done, and no row matched")
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, Filter: "misspelt=1"})
		r.Until(time.Minute, "the failure", func() bool { return strings.Contains(resyncShown(r).Summary, "failed: ") })

		// So many ids make two requests, and one result.
		many := slices.Clone(ids[:2])
		for i := range 2000 {
			many = append(many, fmt.Sprintf("%032x", i))
		}
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: append(many, ids[2])})
		awaitResync(r, "done, with 3 rows published; 2,000 not found")

		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 2 * time.Second })
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync})
		awaitResync(r, "10 of 40 rows read")
		setTarget(r, status.Paused)
		read := resyncShown(r).Rows
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: ids[:1], Group: "second"})
		awaitResync(r, fmt.Sprintf("waits, since the stream is paused; %d of 40 rows read; 1 more queued", read))
		r.Request(cursor.Request{Stream: table, Action: cursor.Cancel, Group: "second"})
		time.Sleep(3 * time.Second)
		awaitResync(r, fmt.Sprintf("waits, since the stream is paused; %d of 40 rows read", read))

		setTarget(r, status.Running)
		r.Request(cursor.Request{Stream: table, Action: cursor.Cancel})
		time.Sleep(10 * time.Second)
		w.Stop()
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 0 })
		r.CatchUp(yaml)
		published := countOrigin(r, "resync") - 3
		awaitResync(r, fmt.Sprintf("cancelled after %d rows", published))
		if published >= 40 || len(r.OffsetStore().Requests()) > 0 {
			r.T.Errorf("%d rows were published, and these wait: %v", published, r.OffsetStore().Requests())
		}
	})
}

func TestAResyncSaysThatItWaitsForTheWindow(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream())
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync})
		awaitResync(r, "waits, since no worker runs the stream")
		r.Start(stream(`backfill_window: "00:04-06:00"`))
		awaitResync(r, "waits, since backfill_window is closed")
		opens := resyncShown(r).WaitingUntil
		if opens.Format(time.TimeOnly) != "00:04:00" {
			r.T.Fatalf("it waits until %s", opens)
		}
		time.Sleep(time.Until(opens))
		awaitResync(r, "done, with 3 rows published")
	})
}

func TestARaisedLimitLetsADeadLettersRowThroughWithNoRestart(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		w := r.Start("kafka: {topic_config: {max.message.bytes: \"3000\"}}\n" + stream())
		time.Sleep(10 * time.Second)
		r.Instance.Update(table, ids[1], row{"note": strings.Repeat("x", 3500)})
		r.Until(time.Minute, "the dead letter", func() bool { return w.Status(table).HealthReason == status.DeadLetters })
		open := openDeadLetters(r)
		if !slices.Equal(open, ids[1:2]) {
			r.T.Fatalf("dead letters: %v", open)
		}

		setMaxMessageBytes(r, topic, "100000")
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: open})
		awaitResync(r, "done, with 1 row published")
		r.Until(time.Minute, "the recovery", func() bool { return w.Status(table).Health == status.HealthOK })
	})
}

func TestAShareIsHealthyBeforeItsFirstRun(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		w := r.Start("shares: [{name: nightly, table: u_item, schedule: '@daily'}]")
		time.Sleep(10 * time.Second)
		s := w.Status("share:nightly")
		if s.Health != status.HealthOK || s.Phase != status.PhaseScheduled || s.Waiting != "" || s.NextDue.Format(time.DateTime) != "2000-01-02 00:00:00" {
			r.T.Errorf("status: %+v", s)
		}
	})
}

func TestAWaitSaysWhatForAndUntilWhen(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		w := r.Start(stream())
		time.Sleep(10 * time.Second)
		hang := r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Delay: 80 * time.Second})
		time.Sleep(20 * time.Second)
		if s := w.Status(table); s.Health != status.HealthBehind || !strings.HasPrefix(s.Waiting, "the instance has left a request unanswered for 1") {
			r.T.Errorf("while the instance hangs: %+v", s)
		}
		hang.Clear()
		r.Until(2*time.Minute, "the recovery", func() bool { return w.Status(table).Health == status.HealthOK })

		r.Instance.Inject(simulator.Fault{Kind: simulator.RateLimited, Delay: 30 * time.Second, Times: 1})
		r.Until(time.Minute, "the rate limit", func() bool { return w.Status(table).Waiting != "" })
		time.Sleep(15 * time.Second)
		if s := w.Status(table); s.Waiting != "rate limited" || time.Until(s.RetryAt) < 13*time.Second || time.Until(s.RetryAt) > 15*time.Second {
			r.T.Errorf("at %s: %+v", time.Now(), s)
		}
	})
}
