package connector_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

// everyTenMinutes writes a scheduled share of u_item. Virtual time begins at midnight.
func everyTenMinutes(name string, settings ...string) string {
	return "  - {" + strings.Join(append([]string{"name: " + name, "table: " + table, `schedule: "*/10 * * * *"`}, settings...), ", ") + "}\n"
}

func runsOf(r *rig.Rig, name string) []share.Run {
	r.T.Helper()
	runs, err := share.History(r.OffsetStore(), name)
	if err != nil {
		r.T.Fatal(err)
	}
	return runs
}

func TestSchedulesSpreadOverWorkersAndRunOncePerDueTime(t *testing.T) {
	withItems(t, 10, func(r *rig.Rig, _ []string) {
		yaml, names := "shares:\n"+everyTenMinutes("pinned", "worker: b"), []string{"pinned"}
		for i := range 6 {
			names = append(names, fmt.Sprint("s", i))
			yaml += everyTenMinutes(names[i+1])
		}
		expectRuns := func(want int) {
			t.Helper()
			for _, name := range names {
				if runs, messages := runsOf(r, name), r.Messages("servicenow.share."+name); len(runs) != want || len(messages) != 10*want {
					t.Fatalf("%s: %d runs and %d messages, want %d runs", name, len(runs), len(messages), want)
				}
			}
		}
		a, b := r.StartAs("a", yaml), r.StartAs("b", yaml)
		time.Sleep(7 * time.Minute)
		expectRuns(0)
		time.Sleep(2 * time.Minute)
		expectRuns(1)
		workers := map[string]bool{}
		for _, name := range names[1:] {
			workers[runsOf(r, name)[0].Worker] = true
		}
		if len(workers) != 2 || runsOf(r, "pinned")[0].Worker != "b" {
			t.Errorf("the shares ran on %v, and the pinned one on %s", workers, runsOf(r, "pinned")[0].Worker)
		}
		shown := r.OffsetStore().Statuses(nil, "")
		if len(shown) != len(names) || shown[0].Name != "share:pinned" || shown[0].Worker != "b" || shown[0].Counts.Inserts != 10 || shown[0].NextDue.Format(time.TimeOnly) != "00:20:00" {
			t.Errorf("status: %+v", shown)
		}

		a.Crash()
		b.Stop()
		b = r.StartAs("b", yaml)
		time.Sleep(5 * time.Minute)
		expectRuns(1)

		b.Stop()
		time.Sleep(time.Hour)
		r.StartAs("b", yaml)
		time.Sleep(time.Minute)
		expectRuns(2)
	})
}

func TestInterruptedScheduleIsResumedByTheNextOwner(t *testing.T) {
	withItems(t, 300, func(r *rig.Rig, ids []string) {
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
		yaml := stream() + "shares:\n" + everyTenMinutes("x", "page_size: 5", "jobs: 8")
		a := r.StartAs("a", yaml)
		r.Until(15*time.Minute, "the share's start", func() bool { return len(r.Messages("servicenow.share.x")) > 0 })
		if peak := r.Instance.Counters().PeakConcurrency; peak > 4 {
			t.Errorf("%d requests at once", peak)
		}
		a.Crash()
		r.StartAs("b", yaml)
		time.Sleep(3 * time.Minute)
		var got []string
		for _, m := range r.Messages("servicenow.share.x") {
			got = append(got, m.ID())
		}
		runs := runsOf(r, "x")
		if slices.Sort(got); !slices.Equal(got, ids) || len(runs) != 1 || runs[0].Resumes != 1 || runs[0].Worker != "b" {
			t.Errorf("%d messages in %+v", len(got), runs)
		}
		r.InStep(table)
	})
}

func TestAMistakeInAScheduledShareEndsTheStart(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		for yaml, want := range map[string]string{
			everyTenMinutes("x", "filter: namme=a"):                  "did you mean name?",
			everyTenMinutes("x", "fields: [namme]", "worker: other"): "did you mean name?",
			"  - {name: x, table: u_itme, schedule: '@daily'}":       "did you mean u_item?",
		} {
			w := r.Start(stream() + "shares:\n" + yaml)
			time.Sleep(time.Minute)
			if _, err := w.Ended(); !problem.IsUsage(err) || !strings.Contains(err.Error(), "share x: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v", yaml, err)
			}
		}
	})
}

func TestAScheduledProfileKeepsToTheWorkersConnections(t *testing.T) {
	withItems(t, 300, func(r *rig.Rig, ids []string) {
		r.Instance.SetUser(simulator.User{Name: "guest", Password: "guest-password"})
		r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
		r.Start("profiles: {guest: {username: guest, password: guest-password}}\nshares:\n" +
			everyTenMinutes("x", "as: guest", "page_size: 5", "jobs: 8") + everyTenMinutes("y", "page_size: 5", "jobs: 8"))
		r.Until(15*time.Minute, "the share's end", func() bool { return len(r.Messages("servicenow.share.x")) == len(ids) })
		if peak := r.Instance.Counters().PeakConcurrency; peak != 4 {
			t.Errorf("%d requests at once", peak)
		}
	})
}

func TestScheduleShowsFailuresAndFollowsReloads(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		allow := r.Instance.DenyTable(table)
		w := r.Start("shares:\n" + everyTenMinutes("x") + everyTenMinutes("away", "worker: absent"))
		time.Sleep(time.Minute)
		if s := w.Status("share:x"); s.State != status.Failed || !strings.Contains(s.Remedy, "read access") {
			t.Errorf("status: %+v", s)
		}
		allow()
		if err := w.Reload(context.Background(), r.Load("first", "shares:\n"+everyTenMinutes("x", "filter: namme=a"))); !problem.IsUsage(err) {
			t.Errorf("a reload with a mistake: %v", err)
		}
		if err := w.Reload(context.Background(), r.Load("first", "shares:\n"+everyTenMinutes("x")+everyTenMinutes("away", "worker: absent"))); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Minute)
		if len(runsOf(r, "x")) != 1 || len(runsOf(r, "away")) != 0 || strings.Count(r.Logs(), "a share is overdue") != 1 {
			t.Errorf("runs: %+v and %+v", runsOf(r, "x"), runsOf(r, "away"))
		}
		if err := r.OffsetStore().SetTarget(context.Background(), "share:x", status.Paused); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Minute)
		if len(runsOf(r, "x")) != 1 || w.Status("share:x").State != status.Paused {
			t.Errorf("a paused share: %+v", w.Status("share:x"))
		}
	})
}
