package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// slowQuery is how much longer than a trivial request a query may take. With an index it takes next to nothing.
const slowQuery = time.Second

var errCancelled = errors.New("the instance cancels a query")

// timings observes every query that the check makes, whichever code makes it.
type timings struct {
	mu   sync.Mutex
	slow map[string][]servicenow.Observed // by table
}

func (t *timings) observe(ctx context.Context, q servicenow.Observed) error {
	switch {
	case q.Took < slowQuery || q.Query == "":
	case q.Err == nil:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.slow[q.Table] = append(t.slow[q.Table], q)
	case errors.Is(q.Err, transport.ErrBadReply):
		// A pager would ask for ever smaller pages, and wait out the instance's quota for each.
		if took, err := q.Repeat(ctx); errors.Is(err, transport.ErrBadReply) && took >= slowQuery {
			return problem.Stopf("%w of %s after %.0f s, even for one row: %.200q", errCancelled, q.Table, took.Seconds(), q.Query).
				Remedyf("%s", indexRemedy(q)).OnTable(q.Table)
		}
	}
	return q.Err
}

func indexRemedy(q servicenow.Observed) string {
	switch {
	case q.By == "":
		return "add a database index on " + q.Table + " for the conditions of that query"
	case q.Table == "sys_dictionary": // whose timestamps are stored in its parent
		return "add a database index on sys_metadata." + q.By
	}
	return fmt.Sprintf("add a database index on %s.%s", q.Table, q.By)
}

// reportSlowQueries warns of at most one query for each table.
func (in *instance) reportSlowQueries(ctx context.Context) {
	slow := in.timings.slow
	// No more than have a connection each, so that they do not slow each other down.
	each(slices.Sorted(maps.Keys(slow)), in.cfg.ServiceNow.MaxConnections, func(table string) {
		in.report(Warning, "table "+table, confirmSlow(ctx, slow[table]))
	})
}

// confirmSlow times the queries again, since the time may have gone on the rows, the network or the rest of a batch.
func confirmSlow(ctx context.Context, queries []servicenow.Observed) error {
	baseline, err := queries[0].Baseline(ctx)
	if err != nil {
		return err
	}
	// Those ordered by a timestamp come first: they are made at every poll, and have the plainest remedy.
	slices.SortFunc(queries, func(a, b servicenow.Observed) int {
		return cmp.Or(cmp.Compare(b.By, a.By), cmp.Compare(b.Took, a.Took))
	})
	for _, q := range queries {
		if q.Took-baseline < slowQuery {
			continue
		}
		took, err := q.Repeat(ctx)
		if err != nil {
			return err
		}
		if took-baseline >= slowQuery {
			return problem.Stopf("a query of %s takes %.1f s: %.200q", q.Table, took.Seconds(), q.Query).Remedyf("%s", indexRemedy(q)).OnTable(q.Table)
		}
	}
	return nil
}
