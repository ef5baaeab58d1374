package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// versionScan lists the versions stamped since a moment, and reads the rows that differ from the ledger.
// It has no upper bound, or a row that is edited while it runs could slip out of it.
type versionScan struct {
	policy policy
	from   time.Time
	// exits lists rows whatever the filter says, to find those in the ledger that an edit has taken out of it.
	exits bool
	// sawHidden is set if the instance counted rows that it did not show.
	sawHidden bool

	// at is the committed progress, and next what it becomes with the batch in hand.
	at, next versionProgress
}

type versionProgress struct {
	after     servicenow.Position
	listed    bool
	differing []string
}

func (s *versionScan) Next(ctx context.Context, v view) (b *batch, err error) {
	s.next = s.at
	if len(s.at.differing) == 0 {
		b, err = s.list(ctx, v)
	} else {
		b, s.next.differing, err = v.readByID(ctx, s.policy, s.at.differing)
	}
	if err != nil {
		return nil, err
	}
	b.last = s.next.listed && len(s.next.differing) == 0
	return b, nil
}

func (s *versionScan) Committed(*batch) { s.at = s.next }

func (s *versionScan) list(ctx context.Context, v view) (*batch, error) {
	scan := servicenow.Scan{
		Select: v.plan.Versions, Where: v.plan.Filter, By: v.plan.Rows.TimeField, From: query.Time(s.from), Quiet: v.batchReads && s.at.after == nil,
	}
	if s.exits {
		scan.Select, scan.Where = v.plan.Rows.Versions(), query.Query{}
	}
	page, err := v.lists.Page(ctx, scan, s.at.after)
	if err != nil {
		return nil, err
	}
	b := v.newBatch(s.policy, page)
	s.next.after, s.next.listed, s.sawHidden = page.Next, page.End, s.sawHidden || page.Hidden > 0
	// Where only values tell versions apart, the listing holds whole rows, and the gate can judge them as they are.
	if scan.Select == v.plan.Rows {
		return b, nil
	}
	s.next.differing = differing(v, page, func(entry *cursor.Entry, listed bool) bool {
		switch {
		case !s.exits:
			return !listed || entry.State != cursor.Present || v.plan.Rows.CountField != "" && entry.Count < 0
		case entry == nil:
			// The backfill may have the row in a prefetched page, from before it left.
			return v.cursor.Backfill != nil
		}
		return !listed && entry.State != cursor.Outside && entry.State != cursor.Deleted
	})
	b.release()
	b.pages = nil
	return b, nil
}

// differing returns the ids in a listing that must be read. suspect learns whether the entry has the listed version.
func differing(v view, page *servicenow.Page, suspect func(entry *cursor.Entry, listed bool) bool) (ids []string) {
	consider := func(id string, stamp time.Time, count int) {
		if entry := v.ledger.Get(id); suspect(entry, entry.HasVersion(stamp, count)) {
			ids = append(ids, id)
		}
	}
	for _, row := range page.Rows {
		consider(row.ID(), row.Time(), row.ModCount())
	}
	for _, row := range page.Unreadable {
		consider(row.ID, row.Time, row.ModCount)
	}
	return ids
}
