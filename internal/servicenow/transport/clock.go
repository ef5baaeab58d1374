package transport

import (
	"net/http"
	"sync"
	"time"
)

// driftDivisor slows the carried time by 100 parts per million, so that a host whose crystal
// runs fast still does not overtake the instance.
const driftDivisor = 10_000

// clock keeps the best lower bound on the instance's time. A Date header is cut to the second and
// written between the sending of a request and the arrival of its reply. So the instance's clock
// showed at least Date on arrival, and less than Date plus a second on sending.
type clock struct {
	mu       sync.Mutex
	date     time.Time
	received time.Time // on the monotonic clock
}

func (c *clock) observe(header http.Header, sent, received time.Time) {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.date.IsZero() || date.After(c.at(received)) || !c.at(sent).Before(date.Add(time.Second)) {
		c.date, c.received = date.UTC(), received
	}
}

func (c *clock) at(moment time.Time) time.Time {
	elapsed := moment.Sub(c.received)
	return c.date.Add(elapsed - elapsed/driftDivisor)
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.date.IsZero() {
		return time.Now().UTC()
	}
	return c.at(time.Now())
}
