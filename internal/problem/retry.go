package problem

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff is how long to wait between tries: First, then twice as long each time, up to Max.
type Backoff struct{ First, Max time.Duration }

// Retry is the backoff of streams, shares and partitions. Its bound lets them resume soon after an outage.
var Retry = Backoff{First: time.Second, Max: 30 * time.Second}

// Delay returns the wait after so many failures in a row, give or take a quarter, so that workers do not return together.
func (b Backoff) Delay(failures int) time.Duration {
	d := min(b.First<<min(max(failures-1, 0), 16), b.Max)
	return (d*3/4 + rand.N(d/2+1)).Round(time.Millisecond)
}

// Sleep waits for d, and fails if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error { return SleepUntilWoken(ctx, d, nil) }

// SleepUntilWoken is Sleep that a wake-up cuts short.
func SleepUntilWoken(ctx context.Context, d time.Duration, wake Wakeup) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-wake:
	case <-time.After(d):
	}
	return nil
}

// Wakeup holds at most one wake-up, so that its sender never blocks.
type Wakeup chan struct{}

// NewWakeup returns an empty one.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Send leaves a wake-up, unless one is waiting.
func (w Wakeup) Send() {
	select {
	case w <- struct{}{}:
	default:
	}
}
