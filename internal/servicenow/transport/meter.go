package transport

import (
	"context"
	"sync/atomic"
	"time"
)

// Meter adds up how long the instance worked on requests. Waiting for a connection, a rate limit or a retry
// does not count, and neither do the small requests that share a batch.
type Meter struct{ nanoseconds atomic.Int64 }

// Total returns the time so far.
func (m *Meter) Total() time.Duration { return time.Duration(m.nanoseconds.Load()) }

type meterKey struct{}

// WithMeter has the requests under ctx counted by m.
func WithMeter(ctx context.Context, m *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// measure records an exchange that has just ended.
func (c *Client) measure(ctx context.Context, sent time.Time) {
	took := time.Since(sent)
	c.metrics.duration.Observe(took.Seconds())
	if m, ok := ctx.Value(meterKey{}).(*Meter); ok {
		m.nanoseconds.Add(int64(took))
	}
}
