package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
)

// errTenureOver ends a stream's loop without blame: its partition will start it again from what Kafka holds.
var errTenureOver = errors.New("the partition's producer is closed")

// tenure is the right to write a partition's state, from fencing the last owner until a commit fails.
// What it holds in memory is true only for that long.
type tenure struct {
	worker    *worker
	partition int32
	writer    *producer.Writer
	// ctx ends when the partition is given up.
	ctx context.Context
	// turn is the lock under which one stream at a time has a transaction.
	turn    chan struct{}
	commits atomic.Int64
	// over is closed, after cause is set, when the writer is dead.
	over  chan struct{}
	cause error

	// memories belongs to the partition's goroutine, and each memory to its stream's loop while that runs.
	memories map[string]*memory

	mu sync.Mutex
	// done holds the ids of requests that are carried out, until the board has seen them removed.
	done map[string]bool
}

// takeOver fences whoever wrote the partition before, and only then reads what they left.
func takeOver(ctx context.Context, w *worker, partition int32) (*tenure, error) {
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
	t := &tenure{
		worker: w, partition: partition, writer: writer, ctx: ctx, turn: make(chan struct{}, 1), over: make(chan struct{}),
		memories: map[string]*memory{}, done: map[string]bool{},
	}
	if err := t.load(ctx); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tenure) load(ctx context.Context) error {
	board := t.worker.board
	if err := board.Settle(ctx, t.partition); err != nil {
		return err
	}
	ledgers := storedLedgers{}
	err := t.worker.cluster.Replay(ctx, board.Ledger, map[int32]int64{t.partition: 0}, kafka.Latest, func(record *kgo.Record) error {
		ledgers.restore(record.Key, record.Value)
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", board.Ledger, err)
	}
	for stream, generations := range ledgers {
		t.memories[stream] = recall(board, stream, generations)
	}
	return nil
}

func (t *tenure) memoryOf(stream string) *memory {
	if t.memories[stream] == nil {
		t.memories[stream] = recall(t.worker.board, stream, nil)
	}
	return t.memories[stream]
}

// commit writes one batch. If that fails the tenure is over, and the error is errTenureOver
// unless the batch itself needs a person.
func (t *tenure) commit(ctx context.Context, batch producer.Batch) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-t.over:
		return errTenureOver
	case t.turn <- struct{}{}:
	}
	// Stopping one stream must not break off a transaction, which would cost the others their tenure.
	began := time.Now()
	err := t.writer.Commit(t.ctx, batch)
	t.worker.commitTime.Add(int64(time.Since(began)))
	if err == nil {
		t.worker.committed.Add(1)
		t.commits.Add(1)
		<-t.turn
		return nil
	}
	t.worker.aborted.Add(1)
	t.cause = err
	close(t.over)
	if problem.NeedsPerson(err) {
		return err
	}
	return errTenureOver
}

func (t *tenure) close() { t.writer.Close() }

func (t *tenure) carriedOut(request control.Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.done[request.ID]
}

func (t *tenure) noteCarriedOut(request control.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done[request.ID] = true
}

// forgetCarriedOut drops the ids that are no longer among the waiting requests.
func (t *tenure) forgetCarriedOut(waiting map[string][]control.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.Concat(slices.Collect(maps.Values(waiting))...)
	maps.DeleteFunc(t.done, func(id string, _ bool) bool {
		return !slices.ContainsFunc(all, func(r control.Request) bool { return r.ID == id })
	})
}
