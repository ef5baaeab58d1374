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
	scans      sequence
}

func newSweep(v view, conclusive bool) *sweep {
	s := &sweep{began: v.now(), conclusive: conclusive}
	if v.plan.Rows.TimeField != "" {
		s.scans.add(&versionScan{policy: sweepPolicy, from: v.cursor.Settled})
	}
	s.scans.add(&auditScan{policy: sweepPolicy, queries: servicenow.AuditQueries(v.auditClasses, v.cursor.Settled), recheck: true})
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
	if len(v.auditClasses) > 0 {
		if err := v.audit.Probe(ctx); err != nil {
			return nil, err
		}
	}
	b := v.newBatch(sweepPolicy)
	b.store, b.last = true, true
	b.advance = func(c *cursor.Cursor) {
		caughtUp := s.began
		if v.plan.Rows.TimeField == "" {
			c.Tail, caughtUp = latest(c.Tail, s.began), earliest(s.began, c.Reconciled)
		}
		c.Settled = latest(c.Settled, earliest(v.lookBack(s.began), c.Tail))
		if s.conclusive {
			c.CaughtUp = caughtUp
		}
	}
	return b, nil
}

func (s *sweep) Committed(b *batch) { s.scans.committed(b) }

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
