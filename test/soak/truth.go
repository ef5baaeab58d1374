package soak

import (
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

// truth is all that happened in a seed, apart from the writes, which the instance remembers. Its times are the host's.
type truth struct {
	instance *simulator.Instance
	skew     time.Duration
	traits   traits

	periods []period
	// hidden holds the times at which single rows could not be read. A lost role is not among them: it is no cause for a delete.
	hidden      map[string][]*span
	spareSecret bool
	repeats     []repeat
	purged      []string
	released    []time.Time
}

// span is open while until is zero.
type span struct{ from, until time.Time }

// near reports whether a time is within the span, or at most so long after it. Kafka's timestamps are whole milliseconds.
func (s span) near(at time.Time, after time.Duration) bool {
	return !at.Before(s.from.Truncate(time.Millisecond)) && (s.until.IsZero() || !at.After(s.until.Add(after)))
}

// period is the time in which some worker ran with these settings.
type period struct {
	span
	settings
}

// repeat allows each of some rows, or of all, to be published once more.
type repeat struct {
	from time.Time
	ids  []string
}

func newTruth(s *scenario) *truth {
	t := &truth{instance: s.Instance, skew: time.Until(s.Instance.Now()).Round(time.Second), traits: s.traits, hidden: map[string][]*span{}}
	t.adopt(s.settings)
	return t
}

func (t *truth) adopt(c settings) { t.periods = append(t.periods, period{span{from: time.Now()}, c}) }

// retireOlder notes that no worker runs with any but the newest settings.
func (t *truth) retireOlder() {
	for i := range t.periods[:len(t.periods)-1] {
		if p := &t.periods[i]; p.until.IsZero() {
			p.until = time.Now()
		}
	}
}

func (t *truth) allowRepeat(ids ...string) { t.repeats = append(t.repeats, repeat{time.Now(), ids}) }

// repeatsAllowed counts how often a row may have been repeated by a time.
func (t *truth) repeatsAllowed(id string, at time.Time) (count int) {
	for _, r := range t.repeats {
		if (span{from: r.from}).near(at, 0) && (r.ids == nil || slices.Contains(r.ids, id)) {
			count++
		}
	}
	return count
}

// readable reports whether the user may read a row now.
func (t *truth) readable(id string) bool {
	return (t.traits&rowACL == 0 || !neverReadable(id)) && !slices.ContainsFunc(t.hidden[id], func(s *span) bool { return s.until.IsZero() })
}
