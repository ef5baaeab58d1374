package connector

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// survey lists the versions stamped since a moment, and rereads the rows that differ from the ledger.
// It has no upper bound, or a row that is edited while it runs could slip out of it.
type survey struct {
	*stream
	pass passName
	from time.Time
	// knownOnly looks only at rows that are in the topic, to find those that have left the filter.
	knownOnly bool

	after     servicenow.Position
	listed    bool
	differing []string
}

func (v *survey) done() bool { return v.listed && len(v.differing) == 0 }

func (v *survey) step(ctx context.Context) (*read, error) {
	if len(v.differing) > 0 {
		r, rest, err := v.reread(ctx, v.pass, v.differing)
		if err != nil {
			return nil, err
		}
		// With no audit row, a row that has vanished since the listing may only have been hidden.
		r.gone, r.then = nil, func() { v.differing = rest }
		return r, nil
	}
	scan := servicenow.Scan{Select: v.plan.Versions, By: v.plan.Rows.TimeField, From: query.Time(v.from), Quiet: v.quiet() && v.after == nil}
	filtered := v.settings.OnFilterExit != config.Delete
	if filtered {
		scan.Where = v.plan.Filter
	}
	page, err := v.lists.Page(ctx, scan, v.after)
	if err != nil {
		return nil, err
	}
	r := v.newRead(v.pass, page)
	var differing []string
	// Where only values tell versions apart, the listing holds whole rows, and the gate can judge them as they are.
	if !v.plan.Hashed || !filtered {
		differing, r.pages = v.differ(page), nil
		page.Release()
	}
	r.then = func() { v.after, v.listed, v.differing = page.Next, page.End, differing }
	return r, nil
}

func (v *survey) differ(page *servicenow.Page) (ids []string) {
	consider := func(id string, same func(cursor.Entry) bool) {
		entry, known := v.ledger.Get(id)
		if inTopic := known && !entry.Deleted; inTopic && !same(entry) || !inTopic && !v.knownOnly {
			ids = append(ids, id)
		}
	}
	for _, row := range page.Rows {
		consider(row.ID(), func(entry cursor.Entry) bool {
			return sameVersion(entry, row.Time(), row.ModCount()) && !v.valuesMayDiffer(entry, row)
		})
	}
	for _, row := range page.Unreadable {
		consider(row.ID, func(entry cursor.Entry) bool { return sameVersion(entry, row.Time, row.ModCount) })
	}
	return ids
}

// valuesMayDiffer judges a listed row whose timestamp and count are those of its entry.
func (v *survey) valuesMayDiffer(entry cursor.Entry, row servicenow.Row) bool {
	if v.plan.Hashed {
		// Whatever format the gate finds for the row, a wrong guess here costs only a read.
		return v.fingerprints.changed(entry.Hash, v.fingerprints.of(v.plan.Format, row), v.plan.Format, row)
	}
	return v.plan.Rows.CountField != "" && row.ModCount() < 0
}
