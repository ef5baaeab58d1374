package transport

import (
	"context"
	"sync/atomic"
	"time"
)

// Meter adds up how long the instance worked on requests. Waiting for a connection, a rate limit or a retry
// does not count, and the requests in a batch share its time equally.
type Meter struct{ nanoseconds atomic.Int64 }

// Total returns the time so far.
func (m *Meter) Total() time.Duration { return time.Duration(m.nanoseconds.Load()) }

func (m *Meter) add(d time.Duration) {
	if m != nil {
		m.nanoseconds.Add(int64(d))
	}
}

type meterKey struct{}

func meterOf(ctx context.Context) *Meter {
	m, _ := ctx.Value(meterKey{}).(*Meter)
	return m
}

// WithMeter has the requests under ctx counted by m.
func WithMeter(ctx context.Context, m *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// measure records an exchange that has just ended.
func (c *Client) measure(ctx context.Context, sent time.Time) {
	took := time.Since(sent)
	c.metrics.duration.Observe(took.Seconds())
	meterOf(ctx).add(took)
}
