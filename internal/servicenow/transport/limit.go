package transport

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// minQueueing is the wait for a slot from which the instance counts as full.
	minQueueing = 5 * time.Millisecond
	// maxExcused is how many of our own live requests may account for a wait. More are a reason to make room.
	maxExcused = 3
	// The pause before a raise is counted in heavy reads. It grows by pauseGrowth with each sign of overload.
	pauseGrowth, maxPauseReads = 4, 32
	maxPause                   = time.Minute
	// freeSlotsToRaise is how many live requests in a row must find a slot free, since one can do so by luck.
	freeSlotsToRaise = 2
	// longestBurst is how long heavy reads give way altogether. If the instance stays full, one at a time goes on.
	longestBurst = 2 * time.Minute
	calmReads    = 8
)

// concurrencyLimit adapts the number of heavy reads in flight to the instance, which other integrations share.
//
// As in Netflix's concurrency-limits, it falls by the ratio of a read's own time to its time with queueing, and
// rises by one. A heavy read that tries a higher limit delays others for as long as it runs, so live requests,
// which are sent anyway, show whether a slot is free. It belongs to the scheduler, whose lock guards it.
type concurrencyLimit struct {
	limit, most int
	// cuts counts the times that limit fell. A request that was sent before the last one says nothing new.
	cuts int
	// raisedAfter is what cuts was at the last raise.
	raisedAfter int
	// proven is set once the limit has been reached without queueing. Only then is a higher one tried.
	proven bool
	// raiseAt is when that is, and pause how long each sign of overload puts it off.
	raiseAt time.Time
	pause   time.Duration
	// freeSlots counts the live requests in a row that found a slot beside all the heavy reads allowed.
	freeSlots int
	// fullSince is when heavy reads first gave way altogether. It is zero again after calmReads without queueing.
	fullSince time.Time
	unqueued  int
	// liveTook is the last live request's own time.
	liveTook  time.Duration
	latencies latencies
}

// sample is what one exchange showed of the instance's load.
type sample struct {
	heavy bool
	// cuts is the limit's when the request was sent, and heavyReads how many were then in flight, itself included.
	cuts, heavyReads int
	// otherLive counts our other live requests that were in flight at some time during it.
	otherLive int
	// kind is equal for requests that should take equally long, and empty if nothing can be said.
	kind string
	// took is the time to the reply's headers, of which queued was spent waiting for a slot, if the instance told.
	took, queued time.Duration
	told         bool
	refused      bool
}

func (l *concurrencyLimit) observe(s sample) {
	own := max(s.took-s.queued, time.Millisecond)
	if !s.heavy {
		l.liveTook = own
	}
	free, full := s.queued < minQueueing, s.queued >= minQueueing+time.Duration(min(s.otherLive, maxExcused))*l.liveTook
	slow := s.heavy && l.latencies.slow(s.kind, own)
	if s.heavy {
		l.noteQueueing(full)
	}
	switch {
	case s.cuts != l.cuts:
	case s.heavy && full:
		l.cut(max(min(s.heavyReads-1, int(float64(s.heavyReads)*own.Seconds()/s.took.Seconds()+0.5)), l.floor()), own)
	case s.refused, slow:
		// Neither shows that others wait for our slot, so one read goes on.
		l.cut(max(l.limit/2, 1), own)
	case s.heavyReads < l.limit:
		// The limit was not reached, so this says nothing about a higher one.
	case full:
		l.freeSlots, l.raiseAt = 0, time.Now().Add(l.pause)
	case !free:
	case s.heavy:
		l.proven = true
	case s.told:
		l.freeSlots++
		if l.freeSlots >= freeSlotsToRaise {
			l.raiseAt = time.Time{}
		}
	}
}

func (l *concurrencyLimit) noteQueueing(queued bool) {
	l.unqueued++
	if queued {
		l.unqueued = 0
	} else if l.unqueued >= calmReads {
		l.fullSince = time.Time{}
	}
}

func (l *concurrencyLimit) floor() int {
	if !l.fullSince.IsZero() && time.Since(l.fullSince) >= longestBurst {
		return 1
	}
	return 0
}

func (l *concurrencyLimit) cut(limit int, read time.Duration) {
	l.limit, l.cuts, l.freeSlots = min(limit, l.limit), l.cuts+1, 0
	l.pause = min(pauseGrowth*max(l.pause, read), maxPauseReads*read, maxPause)
	l.proven, l.raiseAt = l.limit == 0, time.Now().Add(l.pause)
	if l.limit == 0 && l.fullSince.IsZero() {
		l.fullSince = time.Now()
	}
}

// nextRaise returns when a heavy read that waits may try a higher limit.
func (l *concurrencyLimit) nextRaise() time.Time {
	if burstEnds := l.fullSince.Add(longestBurst); l.limit == 0 && burstEnds.Before(l.raiseAt) {
		return burstEnds
	}
	return l.raiseAt
}

// raiseIfDue is for when a heavy read waits, and the limit is all that stops it.
func (l *concurrencyLimit) raiseIfDue() bool {
	if l.limit == l.most || !l.proven || time.Now().Before(l.nextRaise()) {
		return false
	}
	// The last raise has held, so the overload that set the pause is over.
	if l.raisedAfter == l.cuts {
		l.pause /= pauseGrowth
	}
	l.limit, l.proven, l.freeSlots, l.raiseAt, l.raisedAfter = l.limit+1, false, 0, time.Time{}, l.cuts
	return true
}

const (
	// A read is slow if it takes slowFactor times as long as its kind usually does, and slowMargin longer.
	slowFactor, slowMargin = 2, 250 * time.Millisecond
	// slowInARow tells an instance that has slowed down from one awkward page.
	slowInARow = 3
	// usualReads is how many reads the usual time averages, so that a lasting change becomes usual.
	usualReads = 50
	maxKinds   = 4096
)

// latencies notices an instance that slows down with no queue, as when its database is overloaded.
type latencies struct {
	usual     map[string]average
	slowReads int
}

type average struct {
	mean  time.Duration
	count int
}

func (l *latencies) slow(kind string, took time.Duration) bool {
	if kind == "" {
		return false
	}
	if l.usual == nil || len(l.usual) >= maxKinds {
		l.usual = map[string]average{}
	}
	usual := l.usual[kind]
	l.slowReads++
	if usual.count < slowInARow || took < max(slowFactor*usual.mean, usual.mean+slowMargin) {
		l.slowReads = 0
	}
	usual.count = min(usual.count+1, usualReads)
	usual.mean += (took - usual.mean) / time.Duration(usual.count)
	l.usual[kind] = usual
	return l.slowReads >= slowInARow
}

// semaphoreWait reads the time that a request queued for a slot from a header such as
//
//	Server-Timing: sem_wait;dur=12, sesh_wait;dur=0
func semaphoreWait(header http.Header) (wait time.Duration, told bool) {
	for metric := range strings.SplitSeq(strings.Join(header.Values("Server-Timing"), ","), ",") {
		name, parameters, _ := strings.Cut(metric, ";")
		if strings.TrimSpace(name) != "sem_wait" {
			continue
		}
		for parameter := range strings.SplitSeq(parameters, ";") {
			text, isDuration := strings.CutPrefix(strings.TrimSpace(parameter), "dur=")
			if millis, err := strconv.ParseFloat(text, 64); isDuration && err == nil && millis >= 0 {
				return time.Duration(min(millis, float64(time.Hour.Milliseconds())) * float64(time.Millisecond)), true
			}
		}
	}
	return 0, false
}
