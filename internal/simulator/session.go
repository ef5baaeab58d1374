package simulator

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	sessionQueue   = 10
	semaphoreQueue = 50
)

// sessions holds what makes requests wait for each other.
type sessions struct {
	mu     sync.Mutex
	gates  map[gateKey]*gate // only those in use
	hour   time.Time
	hourly map[string]int // requests by user
}

// A gateKey names a session, or with no id the node's semaphores.
type gateKey struct {
	session string
	slots   int
}

type gate struct {
	slots   chan struct{}
	present int // running or waiting
}

// pass waits for a slot. It returns nil if the queue is full or the request ends first.
func (s *sessions) pass(ctx context.Context, key gateKey, queue int) (leave func()) {
	s.mu.Lock()
	if s.gates == nil {
		s.gates = map[gateKey]*gate{}
	}
	g := s.gates[key]
	if g == nil {
		g = &gate{slots: make(chan struct{}, key.slots)}
		s.gates[key] = g
	}
	if g.present >= key.slots+queue {
		s.mu.Unlock()
		return nil
	}
	g.present++
	s.mu.Unlock()

	depart := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if g.present--; g.present == 0 {
			delete(s.gates, key)
		}
	}
	select {
	case g.slots <- struct{}{}:
		return func() {
			<-g.slots
			depart()
		}
	case <-ctx.Done():
		depart()
		return nil
	}
}

// queue waits for the request's session and then for a semaphore.
func (c *call) queue(header http.Header) (leave func(), refusal *reply) {
	ctx, arrived := c.request.Context(), time.Now()
	leaveSession := c.in.sessions.pass(ctx, gateKey{c.session(header), 1}, sessionQueue)
	if leaveSession == nil {
		return nil, &reply{status: 202}
	}
	inSession, leaveSemaphore := time.Now(), func() {}
	if c.behavior.Semaphores > 0 {
		if leaveSemaphore = c.in.sessions.pass(ctx, gateKey{slots: c.behavior.Semaphores}, semaphoreQueue); leaveSemaphore == nil {
			leaveSession()
			return nil, htmlReply(429, "Too Many Requests")
		}
	}
	header.Set("Server-Timing", fmt.Sprintf("sem_wait;dur=%d, sesh_wait;dur=%d",
		time.Since(inSession).Milliseconds(), inSession.Sub(arrived).Milliseconds()))
	return func() {
		leaveSemaphore()
		leaveSession()
	}, nil
}

func (c *call) session(header http.Header) string {
	if cookie, err := c.request.Cookie("JSESSIONID"); err == nil && cookie.Value != "" {
		return cookie.Value
	}
	id := hexID(c.in.options.Seed, c.serial)
	header.Add("Set-Cookie", "JSESSIONID="+id+"; Path=/; HttpOnly")
	header.Add("Set-Cookie", "glide_user_route=glide.node1; Path=/; HttpOnly")
	c.in.traffic.count(func(counters *Counters) { counters.Sessions++ })
	return id
}

func (c *call) rateLimit(header http.Header) *reply {
	limit, s := c.behavior.RequestsPerHour, &c.in.sessions
	if limit == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if hour := c.now.Truncate(time.Hour); hour.After(s.hour) {
		s.hour, s.hourly = hour, map[string]int{}
	}
	reset := s.hour.Add(time.Hour)
	header.Set("X-RateLimit-Limit", strconv.Itoa(limit))
	header.Set("X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
	header.Set("X-RateLimit-Rule", hexID(0, uint64(limit)))
	if s.hourly[c.user.Name]++; s.hourly[c.user.Name] <= limit {
		return nil
	}
	return rateLimited(limit, reset.Sub(c.now))
}

func rateLimited(limit int, wait time.Duration) *reply {
	r := failure(429, "Rate limit exceeded", fmt.Sprintf("Rate limit of %d requests per hour for Table API exceeded", limit))
	r.header.Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	return r
}
