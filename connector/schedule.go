package connector

import (
	"context"
	"fmt"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
)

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

// keepSchedules runs the scheduled shares that are this worker's, until ctx ends.
func (w *worker) keepSchedules(ctx context.Context) {
	if w.once {
		return
	}
	w.schedules.Run(ctx, share.Worker{
		Env: share.Env{ClientOptions: plan.ClientOptions{Logger: w.log, Dial: w.dial}, Instance: w.instance, Cluster: w.cluster, OffsetStore: w.store},
		ID:  w.id, Config: w.config,
		Owns: func(name string) bool {
			_, owner := w.taskOf(name)
			return owner
		},
		Hold: func(name string) string {
			if hold := w.rollout.hold(w.config(), w.store, config.Stream{Name: name}, false); hold != "" {
				return hold + "; " + holdRemedy
			}
			return ""
		},
		ConfirmOwner: func(ctx context.Context, name string) error { return w.group.Confirm(ctx, w.store.Partition(name)) },
	})
}
