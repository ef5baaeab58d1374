package share

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// scheduleInterval is how often the scheduler looks for new settings, new owners and due times.
const scheduleInterval = time.Second

// Worker is what a worker lends to its scheduler.
type Worker struct {
	// Env has no Status, since each share has its own.
	Env
	ID string
	// Config returns the settings in force.
	Config func() *config.Config
	// Owns reports whether the worker is assigned a share's partition, and ConfirmOwner asks the group whether it still is.
	Owns func(share string) bool
	// Hold says why the share with that status name must wait for newer settings, or returns "".
	Hold         func(name string) string
	ConfirmOwner func(ctx context.Context, share string) error
}

// Scheduler runs one worker's scheduled shares. The zero value is ready.
type Scheduler struct {
	mu sync.Mutex
	// running goes by the names in the statuses.
	running map[string]*timetable
}

// Run keeps the timetables that are the worker's, following reloads and rebalances, until ctx ends.
func (s *Scheduler) Run(ctx context.Context, w Worker) {
	all := map[string]*timetable{}
	defer func() {
		for _, t := range all {
			t.stop()
		}
	}()
	for ctx.Err() == nil {
		all = reviseTimetables(w, all)
		running := map[string]*timetable{}
		for name, t := range all {
			owner := w.Owns(t.settings.Name)
			if t.settings.Worker == w.ID || t.settings.Worker == "" && owner {
				running[name] = t
				t.follow(ctx, w.OffsetStore.Target(name), w.Hold(name))
				continue
			}
			t.stop()
			if owner {
				t.warnIfMissed()
			}
		}
		s.mu.Lock()
		s.running = running
		s.mu.Unlock()
		_ = problem.Sleep(ctx, scheduleInterval)
	}
}

// reviseTimetables keeps those whose settings are unchanged. After a reload, one that has failed starts again.
func reviseTimetables(w Worker, old map[string]*timetable) map[string]*timetable {
	cfg, all := w.Config(), map[string]*timetable{}
	for _, settings := range cfg.Shares {
		name := StatusPrefix + settings.Name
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

// Details returns the execution details of a share that runs here, by the name in its status.
func (s *Scheduler) Details(name string) (status.Details, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.running[name]; t != nil {
		return t.status.Details(), true
	}
	return status.Details{}, false
}

// Statuses describes the shares that run here.
func (s *Scheduler) Statuses() []status.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []status.Stream
	for _, name := range slices.Sorted(maps.Keys(s.running)) {
		all = append(all, s.running[name].status.Status(time.Now()))
	}
	return all
}
