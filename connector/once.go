package connector

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/stream"
)

// outcome reports whether run --once is over: every stream has passed the command's start or has failed,
// here or on another worker.
func (w *worker) outcome() (over bool, err error) {
	w.mu.Lock()
	ready := w.ready
	w.mu.Unlock()
	if !ready {
		return false, nil
	}
	var failures []error
	var elsewhere []config.Stream
	for _, settings := range w.assignment.all() {
		s, owned := w.taskOf(settings.Name)
		switch target := w.store.Target(settings.Name); {
		case !settings.Active:
		case target != status.Running:
			failures = append(failures, problem.Stopf("stream %s is %s", settings.Name, strings.ToLower(string(target))).
				Remedyf("resume it with PUT /connectors/%s/resume on a running worker", settings.Name))
		case !owned:
			elsewhere = append(elsewhere, settings)
		case s != nil && s.failed():
			// Start-up is past, so this is a failure and not a mistake in the usage, whatever its cause.
			failures = append(failures, errors.New(s.failure.Load().err.Error()))
		case s == nil || !s.caughtUp.Load():
			return false, nil
		}
	}
	if len(elsewhere) == 0 {
		return true, errors.Join(failures...)
	}
	reported, waiting := map[string]status.Stream{}, w.store.Requests()
	for _, s := range w.store.Statuses(elsewhere, w.config().ServiceNow.InstanceName) {
		reported[s.Name] = s
	}
	for _, settings := range elsewhere {
		stored, _ := w.store.Cursor(settings.Name) // its owner reports a cursor that cannot be read
		if s := reported[settings.Name]; s.State == status.Failed && s.Worker != "" && s.Worker != w.id {
			failures = append(failures, fmt.Errorf("stream %s on %s: %s; %s", s.Name, s.Worker, s.Error, s.Remedy))
		} else if !w.passed(stored, settings) || len(waiting[settings.Name]) > 0 {
			return false, nil
		}
	}
	return true, errors.Join(failures...)
}

func (w *worker) passed(stored cursor.Cursor, settings config.Stream) bool {
	if settings.Mode == config.Initial {
		return stored.Source != cursor.Source{} && stored.Backfill == nil
	}
	// The start was read from a clock that may trail by a second.
	return stored.CaughtUp.After(w.startedAt.Add(stream.ClockSlack / 2))
}
