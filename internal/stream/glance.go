package stream

import (
	"context"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// A glance is a request that runs beside the loop. One that starts just before the tail's poll shares a batch with it.
type glance[T any] struct {
	done   chan struct{}
	result T
	err    error
}

// startGlance wakes the loop once the request has ended.
func startGlance[T any](ctx context.Context, v view, request func(context.Context) (T, error)) *glance[T] {
	ctx = transport.WithWatcher(ctx, nil) // however long it takes, the stream does not wait for it
	g := &glance[T]{done: make(chan struct{})}
	go func() {
		defer v.wake()
		defer close(g.done)
		g.result, g.err = request(ctx)
	}()
	return g
}

// ended reports whether result and err may be read.
func (g *glance[T]) ended() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}
