package connector

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

// exits notices within a poll that a row has left the filter, which the filtered tail cannot see.
// It stores no position: whatever it misses, the next sweep finds.
type exits struct {
	*stream
	due, from, began time.Time
	poll             *survey
}

func (e *exits) step(ctx context.Context) (*read, error) {
	if e.settings.OnFilterExit != config.Delete || e.plan.Filter.IsZero() || e.plan.Rows.TimeField == "" {
		return nil, nil
	}
	if e.poll != nil && e.poll.done() {
		e.poll, e.from = nil, e.began
	}
	if e.poll == nil {
		if time.Now().Before(e.due) || !e.tail.atPresent {
			return nil, nil
		}
		e.began, e.due = e.now(), nextTick(time.Now(), e.settings.PollInterval)
		if e.from.IsZero() {
			e.from = e.began
		}
		e.poll = &survey{stream: e.stream, pass: passExits, from: e.from, knownOnly: true}
	}
	return e.poll.step(ctx)
}
