package stream

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
)

// tombstonesPerBatch bounds one transaction.
const tombstonesPerBatch = 10000

// cleanup removes entries that nothing will ask for again: those of an earlier generation, old markers,
// or deletes that a feed left unpublished long ago.
type cleanup struct {
	ledger     cursor.Ledger
	generation int
	unwanted   func(*cursor.Entry) bool
	from       string
}

func (c *cleanup) Next(_ context.Context, v view) (*batch, error) {
	b := v.newBatch(policy{})
	b.generation = c.generation
	b.expired = c.ledger.IDs(c.from, "", tombstonesPerBatch, func(_ []byte, entry *cursor.Entry) bool { return c.unwanted(entry) })
	b.last = len(b.expired) < tombstonesPerBatch
	return b, nil
}

func (c *cleanup) Committed(b *batch) {
	if !b.last {
		c.from = b.expired[len(b.expired)-1]
	}
}
