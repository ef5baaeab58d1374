package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/status"
)

// shareSilence is how long a share's cursor may stand still before its writer is taken for gone.
const shareSilence = 2 * time.Minute

// schedules holds the timetables that this worker runs.
type schedules struct {
	mu sync.Mutex
	// running goes by the names in the statuses.
	running map[string]*timetable
}

// timetable starts one share at its due times.
type timetable struct {
	worker   *worker
	settings config.Share
	schedule cron.Schedule
	log      *slog.Logger
	status   *status.Recorder
	// since stands in for the last due time of a share that has never had one.
	since  time.Time
	failed atomic.Bool

	// The rest belongs to keepSchedules.
	config  *config.Config
	cancel  context.CancelFunc
	stopped chan struct{}
	missed  time.Time
}

// scheduleMistakes checks the scheduled shares against the dictionary. Any other failure is for a share's timetable to show.
func (w *worker) scheduleMistakes(ctx context.Context, instance *plan.Instance, cfg *config.Config) (mistakes []error) {
	for _, named := range cfg.Shares {
		if named.Schedule == "" || !named.Active || w.once {
			continue
		}
		// A file of ids may be on another worker's disk alone, and each try of a profile's password may be a failed login.
		settings := cfg.Share(named.Name)
		settings.IDs, settings.As = nil, ""
		_, err := share.Vet(ctx, cfg, settings, instance, plan.ClientOptions{Logger: w.log, Dial: w.dial})
		for _, part := range problem.List(err) {
			if problem.IsUsage(part) {
				mistakes = append(mistakes, fmt.Errorf("share %s: %w", named.Name, part))
			}
		}
	}
	return mistakes
}

// keepSchedules runs the timetables that are this worker's, following reloads and rebalances.
func (w *worker) keepSchedules(ctx context.Context) {
	all := map[string]*timetable{}
	defer func() {
		for _, t := range all {
			t.stop()
		}
	}()
	for ; ctx.Err() == nil && !w.once; _ = problem.Sleep(ctx, syncInterval) {
		all = w.reviseTimetables(all)
		running := map[string]*timetable{}
		for name, t := range all {
			_, owner := w.taskOf(t.settings.Name)
			if t.settings.Worker == w.id || t.settings.Worker == "" && owner {
				running[name] = t
				t.follow(ctx, w.store.Target(name))
			} else if t.stop(); owner {
				t.warnIfMissed()
			}
		}
		w.schedules.mu.Lock()
		w.schedules.running = running
		w.schedules.mu.Unlock()
	}
}

// reviseTimetables keeps those whose settings are unchanged. A reload has a failed one tried again.
func (w *worker) reviseTimetables(old map[string]*timetable) map[string]*timetable {
	cfg, all := w.config(), map[string]*timetable{}
	for _, settings := range cfg.Shares {
		name := share.StatusPrefix + settings.Name
		schedule, err := cron.ParseStandard(settings.Schedule)
		if err != nil || !settings.Active { // only the empty schedule gets past the loader
			continue
		}
		t := old[name]
		if t == nil || t.config != cfg && (t.failed.Load() || !reflect.DeepEqual(t.settings, settings)) {
			t = newTimetable(w, settings, schedule)
		}
		t.config, all[name] = cfg, t
	}
	for name, t := range old {
		if all[name] != t {
			t.stop()
		}
	}
	return all
}

func newTimetable(w *worker, settings config.Share, schedule cron.Schedule) *timetable {
	cfg, log := w.config(), w.log.With("share", settings.Name)
	t := &timetable{
		worker: w, settings: settings, schedule: schedule, log: log, since: time.Now(),
		status: status.NewRecorder(log, cfg.DetailPages, cfg.DetailItems),
	}
	t.status.Update(func(s *status.Stream) {
		*s = status.Stream{Name: share.StatusPrefix + settings.Name, Table: settings.Table, Topic: share.Topics(cfg, settings)[0], Phase: status.PhaseStarting, Worker: w.id}
	})
	return t
}

// follow starts or stops the timetable, as operators want.
func (t *timetable) follow(ctx context.Context, target status.State) {
	if target != status.Running {
		t.stop()
		t.status.Enter(target)
	} else if t.cancel == nil {
		ctx, t.cancel = context.WithCancel(ctx)
		stopped := make(chan struct{})
		t.stopped = stopped
		t.status.Enter(status.Running)
		go func() {
			defer close(stopped)
			t.run(ctx)
		}()
	}
}

func (t *timetable) stop() {
	if t.cancel != nil {
		t.cancel()
		<-t.stopped
		t.cancel = nil
	}
}

// run tries a passing failure again soon, and one that needs a person at the next due time.
func (t *timetable) run(ctx context.Context) {
	step := t.check
	for failures := 0; ; step = t.serve {
		err := step(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case problem.IsFatal(err):
			t.failed.Store(true)
			t.status.Fail(err)
			cause, remedy := problem.Split(err)
			t.log.Error("share stopped until it is next due", "cause", cause, "remedy", remedy)
			_ = problem.Sleep(ctx, time.Until(t.schedule.Next(time.Now().UTC())))
			t.failed.Store(false)
		case err != nil && !errors.Is(err, share.ErrNotDue):
			failures++
			delay := problem.Retry.Delay(failures)
			t.status.Retry(err, delay)
			_ = problem.Sleep(ctx, delay)
		default:
			failures = 0
			_ = problem.Sleep(ctx, syncInterval)
		}
	}
}

func (t *timetable) prepare() (*share.Share, share.Env, error) {
	w := t.worker
	s, err := share.New(w.config(), w.config().Share(t.settings.Name), share.Options{Worker: w.id, Due: t.due})
	return s, share.Env{ClientOptions: plan.ClientOptions{Logger: t.log, Dial: w.dial}, Instance: w.instance, Cluster: w.cluster, OffsetStore: w.store, Status: t.status}, err
}

// check shows a mistake now, and not at night when the share is due.
func (t *timetable) check(ctx context.Context) error {
	s, env, err := t.prepare()
	if err != nil {
		return err
	}
	return s.Check(ctx, env)
}

// serve runs the share if it is due.
func (t *timetable) serve(ctx context.Context) error {
	w := t.worker
	standing, err := share.StandingOf(w.store, t.settings.Name)
	if err != nil {
		return err
	}
	if _, due := t.due(standing); !due {
		t.status.Update(func(s *status.Stream) {
			s.State, s.Phase, s.Error, s.Remedy, s.Backfill = status.Running, status.PhaseDone, "", "", nil
			s.Waiting = "next due at " + t.next(standing).Format(time.RFC3339)
		})
		return nil
	}
	if t.settings.Worker == "" {
		// Without this, a worker that woke from a freeze would fence its successor.
		if err := w.group.Confirm(ctx, w.store.Partition(t.settings.Name)); err != nil {
			return err
		}
	}
	s, env, err := t.prepare()
	if err != nil {
		return err
	}
	t.status.Enter(status.Running)
	t.status.Update(func(s *status.Stream) { s.Phase, s.Warnings = status.PhaseBackfill, nil })
	summary, err := s.Run(ctx, env)
	if err != nil {
		return err
	}
	t.log.Info("share finished", "run", summary.Number, "rows", summary.Rows, "dead_letters", summary.DeadLetters, "not_found", summary.NotFound)
	return w.store.Sync(ctx)
}

func (t *timetable) next(standing share.Standing) time.Time {
	if standing.Slot.IsZero() {
		return t.schedule.Next(t.since.UTC())
	}
	return t.schedule.Next(standing.Slot.UTC())
}

// due returns the due time to serve now. One run serves all that were missed.
func (t *timetable) due(standing share.Standing) (slot time.Time, due bool) {
	last, now, next := standing.Last, time.Now().UTC(), t.next(standing)
	unfinished := last.Outcome == share.Unfinished
	switch {
	case unfinished && last.Worker == "" && now.Sub(standing.Written) < shareSilence:
		return time.Time{}, false // the share command is at work
	case unfinished && !last.Slot.IsZero():
		return last.Slot, true
	case !t.schedule.Next(next).After(now):
		return now.Truncate(time.Second), true
	}
	return next, !next.After(now)
}

// warnIfMissed speaks up for a worker that a share is pinned to and that is not there to do so.
func (t *timetable) warnIfMissed() {
	standing, err := share.StandingOf(t.worker.store, t.settings.Name)
	next := t.next(standing)
	if err == nil && min(time.Since(next), time.Since(standing.Written)) > shareSilence && !next.Equal(t.missed) {
		t.missed = next
		t.log.Warn("a share is overdue; check that the worker that it names is running", "due", next, "pinned_to", t.settings.Worker)
	}
}

func (s *schedules) find(name string) *timetable {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running[name]
}

func (s *schedules) statuses() []status.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []status.Stream
	for _, name := range slices.Sorted(maps.Keys(s.running)) {
		all = append(all, s.running[name].status.Status(time.Now()))
	}
	return all
}
