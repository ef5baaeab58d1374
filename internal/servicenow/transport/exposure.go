package transport

import (
	"cmp"
	"context"
	"net/http/httptrace"
	"sync"
	"time"
)

// The time allowed for a 401 to come back is held between these.
const (
	minRefusalTime = 10 * time.Millisecond
	maxRefusalTime = time.Second
)

// exposure bounds the failed logins that a changed password can cause before the first 401 shuts the gate.
//
// The instance checks a password before it does any work, so a request that has been out for twice as long as
// the quickest reply took was let in. Only as many requests may be younger than that as may fail in a row.
type exposure struct {
	// risks has an item for each request that may yet be refused. It is nil where the seats are bound enough.
	risks chan struct{}

	mu       sync.Mutex
	quickest time.Duration // zero before the first reply
}

// risk waits until one more request may carry the password. Send it under the context returned,
// and call settled once its status is known and acted on.
func (e *exposure) risk(ctx context.Context) (_ context.Context, settled func(), err error) {
	if e.risks == nil {
		return ctx, func() {}, nil
	}
	select {
	case e.risks <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	settled = sync.OnceFunc(func() { <-e.risks })
	// The time runs from the connection, so that a handshake does not use it up.
	connected := func(httptrace.GotConnInfo) { time.AfterFunc(e.refusalTime(), settled) }
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: connected}), settled, nil
}

func (e *exposure) observe(took time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.quickest = min(took, cmp.Or(e.quickest, took))
}

func (e *exposure) refusalTime() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return min(max(2*e.quickest, minRefusalTime), maxRefusalTime)
}
