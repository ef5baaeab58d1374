package connector

import (
	"context"
	"time"
)

// longestBackoff bounds the wait after repeated failures, so that a stream resumes soon after an outage.
const longestBackoff = 30 * time.Second

func backoff(failures int) time.Duration {
	return min(longestBackoff, time.Second/2<<min(failures, 10))
}

// nextTick returns the first multiple of interval after t. All streams poll on the same ticks,
// which is what lets their questions share a request.
func nextTick(t time.Time, interval time.Duration) time.Time {
	return t.Add(interval - t.Sub(t.Truncate(interval)))
}

// sleep returns after d, on a wake-up, or when ctx ends.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-wake:
	case <-timer.C:
	}
}

// poke leaves one wake-up in a channel with room for one.
func poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func latest(first time.Time, others ...time.Time) time.Time {
	for _, t := range others {
		if t.After(first) {
			first = t
		}
	}
	return first
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
