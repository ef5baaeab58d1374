package transport

import (
	"context"
	"sync"
	"sync/atomic"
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
// the login's probe took was let in. Only as many requests may be younger than that as may fail in a row.
type exposure struct {
	// risks has an item for each request that may yet be refused. It is nil where the slots are bound enough.
	risks     chan struct{}
	probeTook atomic.Int64
}

// risk waits until one more request may carry the password. Call settled once its status is known and acted on.
func (e *exposure) risk(ctx context.Context) (settled func(), err error) {
	if e.risks == nil {
		return func() {}, nil
	}
	select {
	case e.risks <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	release := sync.OnceFunc(func() { <-e.risks })
	timer := time.AfterFunc(min(max(2*time.Duration(e.probeTook.Load()), minRefusalTime), maxRefusalTime), release)
	return func() {
		timer.Stop()
		release()
	}, nil
}
