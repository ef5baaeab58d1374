package kafka

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// lookups gathers the questions about topics that arrive while a request is under way, for the next request.
// So no caller gets an answer that was asked for before its call.
type lookups[T any] struct {
	mu      sync.Mutex
	waiting *lookup[T]
	running bool
}

type lookup[T any] struct {
	topics map[string]bool
	done   chan struct{}
	found  map[string]T
	err    error
}

// askAbout makes one request about many topics.
type askAbout[T any] func(ctx context.Context, topics ...string) (map[string]T, error)

// get waits until ctx ends. The request runs under life, since others may be waiting for it too.
func (l *lookups[T]) get(ctx, life context.Context, topic string, ask askAbout[T]) (answer T, err error) {
	l.mu.Lock()
	if l.waiting == nil {
		l.waiting = &lookup[T]{topics: map[string]bool{}, done: make(chan struct{})}
	}
	joined := l.waiting
	joined.topics[topic] = true
	if !l.running {
		l.running = true
		go l.serve(life, ask)
	}
	l.mu.Unlock()
	select {
	case <-joined.done:
		return joined.found[topic], joined.err
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

func (l *lookups[T]) serve(ctx context.Context, ask askAbout[T]) {
	for {
		l.mu.Lock()
		next := l.waiting
		l.waiting, l.running = nil, next != nil
		l.mu.Unlock()
		if next == nil {
			return
		}
		next.found, next.err = ask(ctx, slices.Sorted(maps.Keys(next.topics))...)
		close(next.done)
	}
}
