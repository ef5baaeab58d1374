package stream

import "time"

// nextTick returns the first multiple of interval after t. All streams poll on the same ticks,
// which is what lets their questions share a request.
func nextTick(t time.Time, interval time.Duration) time.Time {
	return t.Add(interval - t.Sub(t.Truncate(interval)))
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
