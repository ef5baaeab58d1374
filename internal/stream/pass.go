package stream

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// A pass finds rows. It sees the stream through a read-only view, and never commits.
//
// Next makes one bounded read, or returns nil if it has nothing yet. A pass moves on only in Committed,
// so a batch that is not committed is simply read again. The pass is over once its last batch is committed.
type pass interface {
	Next(ctx context.Context, v view) (*batch, error)
	Committed(*batch)
}

// batch is what a pass found, and where the stream stands once that is committed.
type batch struct {
	policy policy
	// plan is what the pages were read with.
	plan  *plan.Plan
	pages []*servicenow.Page
	// These ids were read and not found. The table does not have them, hides them, or has them outside the filter.
	gone, hidden, left []string
	// audited gives the time of the audit row that prompted the read of an id.
	audited map[string]time.Time
	// keys gives the keys under which verify found rows in the topic.
	keys map[string]string

	// maskedVariables is what Plan.MaskedVariables gave after the read, if an envelope may repeat earlier answers.
	maskedVariables []string

	// expired lists entries to remove without a message, from the ledger of a generation.
	expired    []string
	generation int
	// pruned lists the rows whose values in the ledger are to lose what messages no longer hold.
	pruned []string
	// differences replaces the known differences, if it is not nil.
	differences *[]cursor.KnownDifference
	// records are more writes to the offsets topic, such as the removal of a request that has been carried out.
	records []*kgo.Record
	// resync is the progress of the resync that read the batch. The commit adds what was published, and stores it.
	resync *status.Resync
	// related is written once the rows are committed, if it is set.
	related *relatedBatch
	// advance changes the cursor, if it is set.
	advance func(*cursor.Cursor)

	// storeCursor commits the cursor even if no row changed. Otherwise quiet streams write nothing.
	storeCursor bool
	// pollFirst has the loop publish the latest changes and deletes first.
	pollFirst bool
	last      bool
}

func (b *batch) release() {
	for _, page := range b.pages {
		page.Release()
	}
}

// policy tells the gate how to treat a batch's rows.
type policy struct {
	// name labels the pass's pages in the execution details.
	name string
	// origin is the header nowstream.origin.
	origin string
	// prefetched rows were read ahead of the loop, so a ledger entry is newer than they are.
	prefetched bool
	// republish sends rows whether or not they changed.
	republish bool
	// exact compares whole messages, whatever changed_only says.
	exact bool
	// seed records old rows that have no entry, without publishing them.
	seed bool
	// guardExits holds rows that are outside the filter for the guard, since no edit and no new filter explains them.
	guardExits bool
	// released deletes have passed the guard.
	released bool
	// countsMisses brings a hidden row one step nearer to its delete.
	countsMisses bool
	// late counts the rows that the tail has passed as found late.
	late bool
}

var (
	backfillPolicy = policy{name: "backfill", origin: producer.Backfill, prefetched: true}
	tailPolicy     = policy{name: "tail", origin: producer.Live}
	deletesPolicy  = policy{name: "deletes", origin: producer.Live}
	exitsPolicy    = policy{name: "exits", origin: producer.Live}
	sweepPolicy    = policy{name: "sweep", origin: producer.Live, late: true}
	resyncPolicy   = policy{name: "resync", origin: producer.Resync, republish: true, guardExits: true}
	countPolicy    = policy{name: "count", origin: producer.Reconcile, guardExits: true}
	fullPolicy     = policy{name: "reconcile", origin: producer.Reconcile, guardExits: true, countsMisses: true}
	owedPolicy     = policy{name: "reconcile", origin: producer.Reconcile, exact: true}
	releasePolicy  = policy{name: "reconcile", origin: producer.Reconcile, released: true}
)

// sequence runs passes one after another, as parts of a larger one.
type sequence struct {
	passes []pass
	// ending says that the batch in hand is the first pass's last.
	ending bool
}

func (s *sequence) add(p pass)    { s.passes = append(s.passes, p) }
func (s *sequence) running() bool { return len(s.passes) > 0 }

func (s *sequence) next(ctx context.Context, v view) (*batch, error) {
	b, err := s.passes[0].Next(ctx, v)
	if b != nil {
		s.ending, b.last = b.last, false
	}
	return b, err
}

func (s *sequence) committed(b *batch) {
	if !s.running() {
		return
	}
	s.passes[0].Committed(b)
	if s.ending {
		s.passes = s.passes[1:]
	}
}
