package transport

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// class orders requests that wait for a permit.
type class int

const (
	classLogin class = iota // everything else waits for it anyway
	classLive
	classBulk
	classes
)

// liveRun is how many live requests may pass a waiting bulk request, which so gets a fifth of the
// permits however busy the tails are.
const liveRun = 4

// scheduler hands out the permits: by class, in order of arrival, inside the hourly budget, and not
// at all while the instance has asked for a pause.
type scheduler struct {
	mu        sync.Mutex
	free      []*permit // a stack, so that a quiet client keeps one session warm rather than all
	queues    [classes][]*ticket
	passed    int // live requests served since the oldest bulk request could have been
	pace      *rate.Limiter
	heldUntil time.Time
	holds     int // pauses in a row with no success between them
	wake      *time.Timer
}

type ticket struct {
	granted chan *permit
	reasons notices
}

func newScheduler(permits, perHour int) *scheduler {
	s := &scheduler{pace: newPace(perHour)}
	for number := range permits {
		s.free = append(s.free, &permit{number: number})
	}
	return s
}

func (s *scheduler) acquire(ctx context.Context, class class, w *waiter) (*permit, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	t := &ticket{granted: make(chan *permit, 1), reasons: newNotices()}
	s.mu.Lock()
	s.queues[class] = append(s.queues[class], t)
	if _, reason := s.delay(); reason != "" {
		t.reasons.post(reason)
	}
	s.dispatch()
	s.mu.Unlock()

	granted, err := await(ctx, t.granted, t.reasons, w)
	if err != nil {
		s.mu.Lock()
		s.queues[class] = slices.DeleteFunc(s.queues[class], func(other *ticket) bool { return other == t })
		s.mu.Unlock()
		if len(t.granted) > 0 {
			s.release(<-t.granted)
		}
	}
	return granted, err
}

func (s *scheduler) release(used *permit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, used)
	s.dispatch()
}

// dispatch gives free permits to those who wait, or sets the timer for when it may.
func (s *scheduler) dispatch() {
	for len(s.free) > 0 {
		class, ok := s.next()
		if !ok {
			return
		}
		if delay, _ := s.delay(); delay > 0 {
			s.wakeIn(delay)
			return
		}
		if class == classBulk || len(s.queues[classBulk]) == 0 {
			s.passed = 0
		} else {
			s.passed++
		}
		s.pace.Reserve()
		last := len(s.free) - 1
		s.queues[class][0].granted <- s.free[last]
		s.queues[class], s.free = s.queues[class][1:], s.free[:last]
	}
}

func (s *scheduler) next() (class, bool) {
	live, bulk := len(s.queues[classLive]) > 0, len(s.queues[classBulk]) > 0
	switch {
	case len(s.queues[classLogin]) > 0:
		return classLogin, true
	case bulk && (!live || s.passed >= liveRun):
		return classBulk, true
	}
	return classLive, live
}

// delay says how long no request may start, and why.
func (s *scheduler) delay() (time.Duration, string) {
	now := time.Now()
	if d := s.heldUntil.Sub(now); d > 0 {
		return d, retryingIn("rate limited", d)
	}
	next := s.pace.ReserveN(now, 1)
	defer next.CancelAt(now) // dispatch reserves for good
	if d := next.DelayFrom(now); d > 0 {
		return d, "paced by max_requests_per_hour"
	}
	return 0, ""
}

func (s *scheduler) wakeIn(d time.Duration) {
	if s.wake != nil {
		s.wake.Reset(d)
		return
	}
	s.wake = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dispatch()
	})
}

// hold pauses all requests for as long as the instance asked, or if it did not say (zero), for
// longer each time. It returns the time that this added to the pause.
func (s *scheduler) hold(asked time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	remaining := max(s.heldUntil.Sub(now), 0)
	if asked == 0 && remaining == 0 {
		s.holds++
		asked = rateLimitBackoff.Delay(s.holds)
	}
	if asked <= remaining {
		return 0
	}
	s.heldUntil = now.Add(asked)
	_, reason := s.delay()
	for _, queue := range s.queues {
		for _, t := range queue {
			t.reasons.post(reason)
		}
	}
	return asked - remaining
}

func (s *scheduler) held() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.heldUntil)
}

// served notes that the instance takes requests again, so that the next pause starts short.
func (s *scheduler) served() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !time.Now().Before(s.heldUntil) {
		s.holds = 0
	}
}

func (s *scheduler) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wake != nil {
		s.wake.Stop()
	}
}

// newPace spreads requests so that no hour holds more than the budget. A minute's share may go at
// once, which keeps start-up quick, and the steady rate is lower by as much.
func newPace(perHour int) *rate.Limiter {
	if perHour <= 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	early := perHour / 60
	interval := time.Hour/time.Duration(perHour-early) + time.Microsecond // more than the limiter's rounding
	return rate.NewLimiter(rate.Every(interval), early+1)
}
