package stream

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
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
	// gone and left hold ids that a read by id missed: in the whole table, and only under the filter.
	gone, left []string
	// audited gives the time of the audit row that prompted the read of an id.
	audited map[string]time.Time
	// keys gives the keys of gone rows that the ledger does not know.
	keys map[string]string
	// expired holds ledger entries to remove, and records more writes to the offsets topic.
	expired expiredEntries
	records []*kgo.Record

	// advance changes the cursor, if it is set.
	advance func(*cursor.Cursor)
	// store commits the cursor even if no row changed. Otherwise quiet streams write nothing.
	store bool
	// afterDeletes has the loop publish all audited deletes first.
	afterDeletes bool
	last         bool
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
	// recordOnly fills the ledger, and publishes nothing.
	recordOnly bool
	// late counts the rows that the tail has passed as found late.
	late bool
}

var (
	backfillPolicy  = policy{name: "backfill", origin: producer.Backfill, prefetched: true}
	seedPolicy      = policy{name: "seed", recordOnly: true}
	tailPolicy      = policy{name: "tail", origin: producer.Live}
	deletesPolicy   = policy{name: "deletes", origin: producer.Live}
	exitsPolicy     = policy{name: "exits", origin: producer.Live}
	sweepPolicy     = policy{name: "sweep", origin: producer.Live, late: true}
	reconcilePolicy = policy{name: "reconcile", origin: producer.Live}
	resyncPolicy    = policy{name: "resync", origin: producer.Resync, republish: true}
)
