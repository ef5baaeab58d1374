package stream

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
)

// rowsPerPruneBatch bounds one transaction.
const rowsPerPruneBatch = 1000

// prune takes out of the ledger the values that messages no longer hold, such as those under a new mask.
// The owed pass would reach only the rows that it publishes again.
type prune struct {
	// settings is the digest under which the rows before from were pruned.
	settings, from string
}

func (s *schedule) startPrune() *run {
	if !s.loop.State.cursor.PruneOwed {
		return nil
	}
	return &run{pass: &prune{}}
}

func (p *prune) Next(_ context.Context, v view) (*batch, error) {
	if p.settings != v.cursor.Settings {
		p.settings, p.from = v.cursor.Settings, ""
	}
	b := v.newBatch(policy{})
	b.pruned = v.ledger.PreviousIDs(p.from, rowsPerPruneBatch)
	if len(b.pruned) < rowsPerPruneBatch {
		b.last, b.storeCursor, b.advance = true, true, func(c *cursor.Cursor) { c.PruneOwed = false }
	}
	return b, nil
}

func (p *prune) Committed(b *batch) {
	if !b.last {
		p.from = cursor.After(b.pruned[len(b.pruned)-1])
	}
}

func (t *transaction) prunePrevious() {
	for _, id := range t.batch.pruned {
		was := t.previousOf(id)
		p := was
		p.Row, p.Watched = t.view.plan.FormatOf(was.Class).Prune(was.Row, was.Watched)
		t.setPrevious(id, was, p)
	}
}
