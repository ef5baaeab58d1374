package connector

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/stream"
	"github.com/nowstream/nowstream/producer"
)

// session is the right to write a partition's state, from fencing the last owner until a commit fails.
// What it holds in memory is true only for that long.
type session struct {
	worker *worker
	writer *producer.Writer
	// ctx ends when the partition is given up.
	ctx context.Context
	// lock is held by the stream that commits the open transaction.
	lock    chan struct{}
	commits atomic.Int64
	// over is closed, after cause is set, when the writer is dead.
	over  chan struct{}
	cause error

	// states belongs to the partition's goroutine, and each state to its stream while that runs.
	states *stream.States

	mu sync.Mutex
	// pending holds the batches that no transaction has taken yet.
	pending []*pendingCommit
	// done holds the ids of requests that are carried out, until the offset store has seen them removed.
	done map[string]bool
}

// openSession fences whoever wrote the partition before, and only then reads what they left.
func openSession(ctx context.Context, w *worker, partition int32) (*session, error) {
	if err := w.cluster.Stagger(ctx); err != nil {
		return nil, err
	}
	// Fencing is not asked about ownership: without this, a worker that woke from a freeze would fence its successor.
	if err := w.group.Confirm(ctx, partition); err != nil {
		return nil, err
	}
	writer, err := producer.Open(ctx, w.cluster, fmt.Sprintf("%s-%d", w.config().Name, partition))
	if err != nil {
		return nil, err
	}
	states, err := stream.Load(ctx, w.store, partition, w.config().StateDir, w.log)
	if err != nil {
		writer.Close()
		return nil, err
	}
	return &session{
		worker: w, writer: writer, ctx: ctx, lock: make(chan struct{}, 1), over: make(chan struct{}), states: states, done: map[string]bool{},
	}, nil
}

func (s *session) close() {
	s.writer.Close()
	s.states.Close()
}

func (s *session) completed(request cursor.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.done[request.ID]
}

func (s *session) complete(request cursor.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done[request.ID] = true
}

// forgetCompleted drops the ids that are no longer among the waiting requests.
func (s *session) forgetCompleted(waiting map[string][]cursor.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Concat(slices.Collect(maps.Values(waiting))...)
	maps.DeleteFunc(s.done, func(id string, _ bool) bool {
		return !slices.ContainsFunc(all, func(r cursor.Request) bool { return r.ID == id })
	})
}
