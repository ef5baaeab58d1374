package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// versionScan lists the versions stamped since a moment, and reads the rows that differ from the ledger.
// It has no upper bound, or a row that is edited while it runs could slip out of it.
type versionScan struct {
	policy policy
	from   time.Time
	// knownOnly looks only at rows that are in the topic, to find those that have left the filter.
	knownOnly bool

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
	// With no audit row, a row that has vanished since the listing may only have been hidden.
	b.gone = nil
	b.last = s.next.listed && len(s.next.differing) == 0
	return b, nil
}

func (s *versionScan) Committed(*batch) { s.at = s.next }

func (s *versionScan) list(ctx context.Context, v view) (*batch, error) {
	scan := servicenow.Scan{Select: v.plan.Versions, By: v.plan.Rows.TimeField, From: query.Time(s.from), Quiet: v.batchReads && s.at.after == nil}
	filtered := v.settings.OnFilterExit != config.Delete
	if filtered {
		scan.Where = v.plan.Filter
	}
	page, err := v.lists.Page(ctx, scan, s.at.after)
	if err != nil {
		return nil, err
	}
	b := v.newBatch(s.policy, page)
	s.next.after, s.next.listed = page.Next, page.End
	// Where only values tell versions apart, the listing holds whole rows, and the gate can judge them as they are.
	if !v.plan.Hashed || !filtered {
		s.next.differing, b.pages = s.differing(v, page), nil
		page.Release()
	}
	return b, nil
}

func (s *versionScan) differing(v view, page *servicenow.Page) (ids []string) {
	consider := func(id string, same func(cursor.Entry) bool) {
		entry, known := v.ledger.Get(id)
		if inTopic := known && !entry.Deleted; inTopic && !same(entry) || !inTopic && !s.knownOnly {
			ids = append(ids, id)
		}
	}
	for _, row := range page.Rows {
		consider(row.ID(), func(entry cursor.Entry) bool {
			return sameVersion(entry, row.Time(), row.ModCount()) && !valuesMayDiffer(v, entry, row)
		})
	}
	for _, row := range page.Unreadable {
		consider(row.ID, func(entry cursor.Entry) bool { return sameVersion(entry, row.Time, row.ModCount) })
	}
	return ids
}

// valuesMayDiffer judges a listed row whose timestamp and count are those of its entry.
func valuesMayDiffer(v view, entry cursor.Entry, row servicenow.Row) bool {
	if v.plan.Hashed {
		// Whatever format the gate finds for the row, a wrong guess here costs only a read.
		return v.fingerprints.changed(entry.Hash, v.fingerprints.of(v.plan.Format, row), v.plan.Format, row)
	}
	return v.plan.Rows.CountField != "" && row.ModCount() < 0
}
