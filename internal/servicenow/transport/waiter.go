package transport

import (
	"context"
	"time"
)

type waiterKey struct{}

// WithWaiter has requests under ctx say why they wait ("rate limited, retrying in 30s"), and ""
// when they no longer do. tell is called on the goroutine that made the request.
func WithWaiter(ctx context.Context, tell func(reason string)) context.Context {
	return context.WithValue(ctx, waiterKey{}, tell)
}

// waiter passes on one request's reasons for waiting, each once.
type waiter struct {
	tell func(string)
	last string
}

// WaiterOf returns what WithWaiter was given, or nil.
func WaiterOf(ctx context.Context) func(reason string) {
	tell, _ := ctx.Value(waiterKey{}).(func(string))
	return tell
}

func waiterOf(ctx context.Context) *waiter { return &waiter{tell: WaiterOf(ctx)} }

func (w *waiter) say(reason string) {
	if w.tell != nil && reason != w.last {
		w.last = reason
		w.tell(reason)
	}
}

// notices carries the latest reason for waiting to another goroutine. It has one sender at a time.
type notices chan string

func newNotices() notices { return make(notices, 1) }

func (n notices) post(reason string) {
	select {
	case <-n:
	default:
	}
	n <- reason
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

func retryingIn(why string, d time.Duration) string {
	unit := time.Second
	if d < time.Second {
		unit = time.Millisecond
	}
	return why + ", retrying in " + d.Round(unit).String()
}
