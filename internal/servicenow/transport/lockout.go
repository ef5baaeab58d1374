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

// lockoutGuard bounds the failed logins that a changed password can cause before the first 401 holds requests back.
//
// The instance checks a password before it does any work, so a 401 comes quickly. If the quickest reply took
// 50 ms, a request with no answer after 100 ms was let in. At most four requests may be younger than that,
// which is one short of the usual lockout limit.
type lockoutGuard struct {
	// unanswered has an item for each request that may yet be refused. It is nil if max_connections is low enough by itself.
	unanswered chan struct{}

	mu       sync.Mutex
	quickest time.Duration // zero before the first reply
}

// admit waits until one more request may carry the password. Send it under the context returned,
// and call settled once its status is known and acted on.
func (g *lockoutGuard) admit(ctx context.Context) (_ context.Context, done func(), err error) {
	if g.unanswered == nil {
		return ctx, func() {}, nil
	}
	select {
	case g.unanswered <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	done = sync.OnceFunc(func() { <-g.unanswered })
	// The time runs from the connection, so that a handshake does not use it up.
	connected := func(httptrace.GotConnInfo) { time.AfterFunc(g.refusalTime(), done) }
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: connected}), done, nil
}

func (g *lockoutGuard) observe(took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.quickest = min(took, cmp.Or(g.quickest, took))
}

func (g *lockoutGuard) refusalTime() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return min(max(2*g.quickest, minRefusalTime), maxRefusalTime)
}
