package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/producer"
)

// relatedBytes ends a transaction of related records.
const relatedBytes = 3 << 20

// relatedBatch is the part of a batch that concerns related records. The loop writes it after the batch's rows are committed.
type relatedBatch struct {
	follower *follower
	// origin is the header nowstream.origin.
	origin string
	// quotes says that the batch holds values, so that the dictionary must be checked.
	quotes bool
	write  func(context.Context, *relatedWriter) error
	// skipped gets those of the batch's rows that skip_if keeps out of the topic.
	skipped map[string]bool
}

// newBatch returns a batch that only changes the follower's state.
func (f *follower) newBatch(v view, last bool, write func(*relatedWriter)) *batch {
	b := v.newBatch(relatedPolicy)
	b.last, b.related = last, &relatedBatch{follower: f, write: func(_ context.Context, w *relatedWriter) error {
		write(w)
		return nil
	}}
	return b
}

// publishRelated reports false if the dictionary has changed: the records must then be read again.
func (l *loop) publishRelated(ctx context.Context, b *relatedBatch) (committed bool, err error) {
	if b.follower.plan.Parent != l.plan {
		return false, l.replanRelated(ctx)
	}
	write := func(drafter plan.Drafter) error {
		w := &relatedWriter{relatedBatch: b, loop: l, drafter: drafter}
		w.begin()
		if err := b.write(ctx, w); err != nil {
			return err
		}
		return l.commit(ctx, w.transaction)
	}
	if !b.quotes {
		return true, write(nil)
	}
	committed, err = l.Instance.Planner.Drafts(ctx, l.relatedRevision, write)
	if err == nil && !committed {
		err = l.replanRelated(ctx)
	}
	return committed, err
}

// relatedWriter gathers a relatedBatch in as many transactions as its size needs. Each holds the ledger entries of its messages.
type relatedWriter struct {
	*relatedBatch
	*transaction
	loop    *loop
	drafter plan.Drafter
	// failures holds the marks that the transaction changes.
	failures map[string]*cursor.Failure
}

func (w *relatedWriter) begin() {
	w.transaction, w.failures = w.loop.newTransaction(&batch{plan: w.loop.plan}), map[string]*cursor.Failure{}
}

func (w *relatedWriter) full() bool { return w.out.Tally.Bytes >= relatedBytes }

func (w *relatedWriter) flush(ctx context.Context) error {
	if err := w.loop.commit(ctx, w.transaction); err != nil {
		return err
	}
	w.begin()
	return nil
}

// note changes the cursor, which the next transaction that writes anything stores.
func (w *relatedWriter) note(change func(*cursor.Related)) {
	w.cursor.ChangeRelated(w.follower.kind, change)
}

// store changes the cursor, and has it committed.
func (w *relatedWriter) store(change func(*cursor.Related)) {
	w.note(change)
	w.batch.storeCursor = true
}

// noteHidden remembers some rows of which ACLs hide records, to see when that ends.
func (w *relatedWriter) noteHidden(parents []string) {
	if w.follower.place(w.cursor).Hidden == nil {
		w.store(func(r *cursor.Related) { r.Hidden = &cursor.HiddenRecords{Parents: parents} })
	}
}

func (w *relatedWriter) newRecord(action string) producer.Change {
	return producer.Change{Action: action, Origin: w.origin, At: time.Now()}
}
