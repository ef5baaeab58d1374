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

// scheduler hands out the permits: by class, in order of arrival, inside the hourly budget, the memory budget
// (memory.go) and the limit on heavy reads (limit.go), and not at all while the instance has asked for a pause.
type scheduler struct {
	mu        sync.Mutex
	free      []*permit // a stack, so that a quiet client keeps one session warm rather than all
	queues    [classes][]*ticket
	passed    int // live requests served since the oldest bulk request could have been
	pace      *rate.Limiter
	heldUntil time.Time
	holds     int // pauses in a row with no success between them
	wake      *time.Timer

	memory     memoryBudget
	heavy      concurrencyLimit
	heavyReads int  // in flight
	lastDirect bool // the last bulk request served was a direct read
	// liveBegun and liveEnded count all other requests.
	liveBegun, liveEnded int
}

type ticket struct {
	account *Account
	granted chan *permit
	reasons notices
}

func newScheduler(permits, perHour int) *scheduler {
	s := &scheduler{pace: newPace(perHour), memory: newMemoryBudget(permits), heavy: concurrencyLimit{limit: permits, most: permits}}
	for number := range permits {
		s.free = append(s.free, &permit{number: number})
	}
	return s
}

func (s *scheduler) acquire(ctx context.Context, class class, account *Account, w *waiter) (*permit, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	t := &ticket{account: account, granted: make(chan *permit, 1), reasons: newNotices()}
	s.mu.Lock()
	s.queues[class] = append(s.queues[class], t)
	if _, reason := s.delay(); reason != (notice{}) {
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
	if used.sent.heavy {
		s.heavyReads--
	} else {
		s.liveEnded++
	}
	s.free = append(s.free, used)
	s.dispatch()
}

// observe adapts the limit on heavy reads to a reply.
func (s *scheduler) observe(used *permit, reply sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply.otherLive = s.liveBegun - used.liveEnded
	if !reply.heavy {
		reply.otherLive--
	}
	s.heavy.observe(reply)
}

// HeavyReadsResume returns when heavy reads will next be tried, while they give way to the instance's other clients.
// Otherwise it is the zero time.
func (c *Client) HeavyReadsResume() time.Time {
	s := c.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heavy.limit > 0 {
		return time.Time{}
	}
	return s.heavy.nextRaise()
}

// dispatch gives free permits to those who wait, or sets the timer for when it may.
func (s *scheduler) dispatch() {
	for len(s.free) > 0 {
		class, at := s.next()
		if at < 0 {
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
		t, granted := s.queues[class][at], s.free[len(s.free)-1]
		if class == classBulk {
			s.heavyReads, s.lastDirect = s.heavyReads+1, t.account.isDirect()
		} else {
			s.liveBegun++
		}
		s.memory.admit(t.account)
		granted.liveEnded = s.liveEnded
		granted.sent = sample{heavy: class == classBulk, cuts: s.heavy.cuts, heavyReads: s.heavyReads}
		t.granted <- granted
		s.queues[class], s.free = slices.Delete(s.queues[class], at, at+1), s.free[:len(s.free)-1]
	}
}

// next returns the place of the ticket to serve, which is -1 if none may be.
func (s *scheduler) next() (class, int) {
	if len(s.queues[classLogin]) > 0 {
		return classLogin, 0
	}
	live := slices.IndexFunc(s.queues[classLive], func(t *ticket) bool { return s.memory.admits(t.account) })
	if live < 0 || s.passed >= liveRun {
		if bulk := s.nextBulk(); bulk >= 0 {
			return classBulk, bulk
		}
	}
	return classLive, live
}

// nextBulk is next for heavy reads. A direct one holds up the live changes of its stream while it waits.
// So it takes turns with all the others together, and does not wait for a limit of zero to end.
func (s *scheduler) nextBulk() int {
	queue := s.queues[classBulk]
	first := slices.IndexFunc(queue, func(t *ticket) bool { return s.memory.admits(t.account) })
	if first < 0 {
		return -1
	}
	direct := slices.IndexFunc(queue, func(t *ticket) bool { return t.account.isDirect() && s.memory.admits(t.account) })
	if s.heavyReads < s.heavy.limit || s.heavyReads == s.heavy.limit && s.heavy.raiseIfDue() {
		if direct >= 0 && !s.lastDirect {
			return direct
		}
		return first
	}
	if wait := time.Until(s.heavy.nextRaise()); wait > 0 {
		s.wakeIn(wait)
	}
	if s.heavyReads == 0 {
		return direct
	}
	return -1
}

// delay says how long no request may start, and why.
func (s *scheduler) delay() (time.Duration, notice) {
	now := time.Now()
	if d := s.heldUntil.Sub(now); d > 0 {
		return d, notice{"rate limited", s.heldUntil}
	}
	next := s.pace.ReserveN(now, 1)
	defer next.CancelAt(now) // dispatch reserves for good
	if d := next.DelayFrom(now); d > 0 {
		return d, notice{reason: "paced by max_requests_per_hour"}
	}
	return 0, notice{}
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
