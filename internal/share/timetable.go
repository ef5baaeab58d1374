package share

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// maxSilence is how long a share's cursor may stand still before its writer is taken for gone.
const maxSilence = 2 * time.Minute

// timetable starts one share at its due times.
type timetable struct {
	worker   Worker
	settings config.Share
	schedule cron.Schedule
	log      *slog.Logger
	status   *status.Recorder
	// since stands in for the last due time of a share that has never had one.
	since  time.Time
	failed atomic.Bool

	// The rest belongs to Scheduler.Run.
	config  *config.Config
	cancel  context.CancelFunc
	stopped chan struct{}
	missed  time.Time
}

func newTimetable(w Worker, settings config.Share, schedule cron.Schedule) *timetable {
	cfg, log := w.Config(), w.Logger.With("share", settings.Name)
	t := &timetable{
		worker: w, settings: settings, schedule: schedule, log: log, since: time.Now(),
		status: status.NewRecorder(log, cfg.DetailPages, cfg.DetailItems),
	}
	t.status.Update(func(s *status.Stream) {
		*s = status.Stream{Name: StatusPrefix + settings.Name, Table: settings.Table, Topic: Topics(cfg, settings)[0], Phase: status.PhaseStarting, Worker: w.ID}
	})
	if state, err := loadScheduleState(w.OffsetStore, settings.Name); err == nil { // serve reports a failure
		t.showIdle(state)
	}
	return t
}

// follow starts or stops the timetable, as operators want. With a hold, it waits.
func (t *timetable) follow(ctx context.Context, target status.State, hold string) {
	if target != status.Running {
		t.stop()
		t.status.Enter(target)
	} else if hold != "" {
		t.stop()
		t.status.Update(func(s *status.Stream) { s.State, s.Phase, s.Waiting = status.Running, status.PhaseStarting, hold })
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

// run retries a retriable failure soon, and a fatal one at the next due time.
func (t *timetable) run(ctx context.Context) {
	step := t.check
	for failures := 0; ; step = t.serve {
		err := step(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case problem.IsFatal(err):
			t.failed.Store(true)
			next := t.schedule.Next(time.Now().UTC())
			t.status.Fail(err, next)
			cause, remedy := problem.Split(err)
			t.log.Error("share stopped until it is next due", "cause", cause, "remedy", remedy)
			_ = problem.Sleep(ctx, time.Until(next))
			t.failed.Store(false)
		case err != nil && !errors.Is(err, errNotDue):
			failures++
			delay := problem.Retry.Delay(failures)
			t.status.Retry(err, delay)
			_ = problem.Sleep(ctx, delay)
		default:
			failures = 0
			_ = problem.Sleep(ctx, scheduleInterval)
		}
	}
}

func (t *timetable) prepare() (*Share, Env, error) {
	w := t.worker
	s, err := New(w.Config(), w.Config().Share(t.settings.Name), Options{worker: w.ID, due: t.due})
	env := w.Env
	env.Logger, env.Status = t.log, t.status
	return s, env, err
}

// check shows a mistake now, and not at night when the share is due.
func (t *timetable) check(ctx context.Context) error {
	s, env, err := t.prepare()
	if err != nil {
		return err
	}
	return s.check(ctx, env)
}

// serve runs the share if it is due.
func (t *timetable) serve(ctx context.Context) error {
	w := t.worker
	state, err := loadScheduleState(w.OffsetStore, t.settings.Name)
	if err != nil {
		return err
	}
	if _, due := t.due(state); !due {
		t.status.Enter(status.Running)
		t.showIdle(state)
		return nil
	}
	if t.settings.Worker == "" {
		// Without this, a worker that woke from a freeze would fence its successor.
		if err := w.ConfirmOwner(ctx, t.settings.Name); err != nil {
			return err
		}
	}
	s, env, err := t.prepare()
	if err != nil {
		return err
	}
	t.status.Enter(status.Running)
	t.status.Update(func(s *status.Stream) {
		s.Phase, s.NextDue, s.Restarting = status.PhaseBackfill, time.Time{}, false
	})
	t.status.ClearWarnings()
	summary, err := s.Run(ctx, env)
	if err != nil {
		return err
	}
	t.log.Info("share finished", "run", summary.Number, "rows", summary.Rows, "dead_letters", summary.DeadLetters, "not_found", summary.NotFound)
	return w.OffsetStore.Sync(ctx)
}

// showIdle shows a share between runs: when it is next due, and what its last run left undone.
func (t *timetable) showIdle(state scheduleState) {
	last := state.Last
	var reasons []status.Reason
	if last.DeadLetters > 0 {
		text := fmt.Sprintf("some rows (%d) of the last run could not be published; `nowstream dead-letters list %s` says why", last.DeadLetters, t.settings.Name)
		reasons = append(reasons, status.Reason{Kind: status.DeadLetters, Text: text})
	}
	t.status.Attend(reasons)
	t.status.Update(func(s *status.Stream) {
		s.Phase, s.Backfill, s.Restarting = status.PhaseScheduled, nil, false
		s.NextDue, s.LastRun, s.DeadLetterRows = t.next(state), last.Ended, last.DeadLetters
		if last.Outcome == Complete || last.Outcome == Unconfirmed {
			s.Phase = status.PhaseDone
		}
	})
}

func (t *timetable) next(state scheduleState) time.Time {
	if state.LastDue.IsZero() {
		return t.schedule.Next(t.since.UTC())
	}
	return t.schedule.Next(state.LastDue.UTC())
}

// due returns the due time to serve now. One run serves all that were missed.
func (t *timetable) due(state scheduleState) (dueTime time.Time, due bool) {
	last, now, next := state.Last, time.Now().UTC(), t.next(state)
	unfinished := last.Outcome == Unfinished
	switch {
	case unfinished && last.Worker == "" && now.Sub(state.Written) < maxSilence:
		return time.Time{}, false // the share command is running it
	case unfinished && !last.Slot.IsZero():
		return last.Slot, true
	case !t.schedule.Next(next).After(now):
		return now.Truncate(time.Second), true
	}
	return next, !next.After(now)
}

// warnIfMissed logs that a share is overdue, since the worker that it is pinned to may not be there to do so.
func (t *timetable) warnIfMissed() {
	state, err := loadScheduleState(t.worker.OffsetStore, t.settings.Name)
	next := t.next(state)
	if err == nil && min(time.Since(next), time.Since(state.Written)) > maxSilence && !next.Equal(t.missed) {
		t.missed = next
		t.log.Warn("a share is overdue; check that the worker that it names is running", "due", next, "pinned_to", t.settings.Worker)
	}
}
