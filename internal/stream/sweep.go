package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// sweep finds what became visible long after its timestamp. It goes over all changes and deletes since
// the settled time, and then moves that time to its own start less the lookback.
type sweep struct {
	began time.Time
	// conclusive is set if nothing else was left to do when the sweep began.
	conclusive bool
	changes    versionScan
	scans      sequence
	// probeHidden says that the probe's row is not shown. On a quiet table, nothing else tells of lost access.
	probeHidden bool
}

// newSweep reads all of a mass deletion again only if the sweep is both due and conclusive, and so will show the stream complete.
func newSweep(v view, began time.Time, conclusive, due bool) *sweep {
	from := v.cursor.Settled
	s := &sweep{began: began, conclusive: conclusive, changes: versionScan{policy: sweepPolicy, from: from}}
	if v.plan.Rows.TimeField != "" {
		s.scans.add(&s.changes)
		// Even where exits are not published, the ledger must know of them to agree with a count.
		if !v.plan.Filter.IsZero() && (v.settings.DeletesOnExit() || v.plan.Counted || v.plan.Format.Watches()) {
			s.scans.add(&versionScan{policy: sweepPolicy, from: from, exits: true})
		}
	}
	// A count finds the rows that came back, if they are in its scope.
	recheck := !v.plan.Counted || !v.cursor.Since.IsZero()
	s.scans.add(&auditScan{policy: sweepPolicy, queries: servicenow.AuditQueries(v.auditClasses, from), recheck: recheck, thorough: conclusive && due})
	return s
}

func (s *sweep) Next(ctx context.Context, v view) (*batch, error) {
	if s.scans.running() {
		return s.scans.next(ctx, v)
	}
	// An instance that has begun to answer range conditions with nothing looks just like a quiet one.
	if err := v.client.ProbeAgain(ctx, v.plan.Rows.Source); err != nil {
		return nil, err
	}
	s.probeHidden = v.cursor.Totals.Sums.Rows > 0 && v.client.ProbeRowHidden(v.plan.Rows.Source)
	if len(v.auditClasses) > 0 {
		if err := v.audit.Probe(ctx); err != nil {
			return nil, err
		}
	}
	b := v.newBatch(sweepPolicy)
	b.storeCursor, b.last = true, true
	b.advance = func(c *cursor.Cursor) {
		caughtUp := s.began
		if v.plan.Rows.TimeField == "" {
			c.Tail, caughtUp = latest(c.Tail, s.began), earliest(s.began, c.Reconciled)
		}
		// If the instance's clock has gone back since, the sweep proves nothing about the times in between.
		c.Settled = latest(c.Settled, earliest(v.lookBack(earliest(s.began, v.now())), c.Tail))
		if s.conclusive {
			c.CaughtUp = caughtUp
		}
	}
	return b, nil
}

// atAuditTable reports whether the scan of deletes, which comes last, is under way.
func (s *sweep) atAuditTable() bool { return len(s.scans.passes) == 1 }

func (s *sweep) Committed(b *batch) { s.scans.committed(b) }
