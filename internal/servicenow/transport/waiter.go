package transport

import (
	"context"
	"time"
)

type (
	waiterKey  struct{}
	watcherKey struct{}
)

// A Waiter hears why a request waits, such as "rate limited", and "" when it no longer does.
// until is the time of the next try, or zero if that is unknown.
type Waiter func(reason string, until time.Time)

// WithWaiter has requests under ctx say why they wait. tell is called on the goroutine that made the request.
func WithWaiter(ctx context.Context, tell Waiter) context.Context {
	return context.WithValue(ctx, waiterKey{}, tell)
}

// WaiterOf returns what WithWaiter was given, or nil.
func WaiterOf(ctx context.Context) Waiter {
	tell, _ := ctx.Value(waiterKey{}).(Waiter)
	return tell
}

// A Watcher hears that a request awaits an answer from a server, until done is called.
type Watcher func(server string) (done func())

// WithWatcher has requests under ctx watched, or with nil no longer watched.
func WithWatcher(ctx context.Context, watch Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, watch)
}

// Watch tells the watcher of ctx, if it has one, that an answer is awaited from this client's server.
func (c *Client) Watch(ctx context.Context) (done func()) {
	switch watch, _ := ctx.Value(watcherKey{}).(Watcher); {
	case watch == nil:
		return func() {}
	case c.opts.Foreign:
		return watch(c.origin.Host)
	default:
		return watch("the instance")
	}
}

// notice is why a request waits. The zero value says that it does not.
type notice struct {
	reason string
	until  time.Time
}

func retryingIn(why string, d time.Duration) notice { return notice{why, time.Now().Add(d)} }

// waiter passes on one request's notices, each once.
type waiter struct {
	tell Waiter
	last notice
}

func waiterOf(ctx context.Context) *waiter { return &waiter{tell: WaiterOf(ctx)} }

func (w *waiter) say(n notice) {
	if w.tell != nil && n != w.last {
		w.last = n
		w.tell(n.reason, n.until)
	}
}

// notices carries the latest notice to another goroutine. It has one sender at a time.
type notices chan notice

func newNotices() notices { return make(notices, 1) }

func (n notices) post(latest notice) {
	select {
	case <-n:
	default:
	}
	n <- latest
}

// await waits for a result, and meanwhile tells the waiter why it takes long.
func await[T any](ctx context.Context, result <-chan T, reasons notices, w *waiter) (T, error) {
	for {
		select {
		case value := <-result:
			return value, nil
		case reason := <-reasons:
			w.say(reason)
		case <-ctx.Done():
			var none T
			return none, context.Cause(ctx)
		}
	}
}
