package stream

import (
	"context"
	"errors"
	"slices"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// accessSample is few enough ids to share a batch with other tables' polls.
	accessSample = 20
	// rangeSample is how many rows of a range with hidden ones are looked at.
	rangeSample = 200
)

// accessCheck notices that the user has lost or regained access to rows, which changes no timestamp and no count.
// It lasts as long as the stream, and takes one small sample after each sweep in which anything is hidden.
type accessCheck struct {
	// sweepSawHidden asks for a sample of rows that used to be visible.
	sweepSawHidden bool
	// regained says that the last check found rows that are no longer hidden.
	regained bool

	// hiddenFrom, presentFrom and checks move the samples on through the table.
	hiddenFrom, presentFrom string
	checks                  int
}

func (a *accessCheck) needed(v view) bool {
	t := v.cursor.Totals
	return a.sweepSawHidden || t.Hidden+t.Absent > 0 || slices.ContainsFunc(v.differences, hasHiddenRows)
}

func hasHiddenRows(d cursor.KnownDifference) bool { return d.Hidden }

func wasHidden(e *cursor.Entry) bool {
	return e.State == cursor.Hidden || e.State == cursor.Absent && e.Misses > 0
}

func (a *accessCheck) Next(ctx context.Context, v view) (b *batch, err error) {
	b = v.newBatch(countPolicy)
	b.last, a.regained = true, false
	a.checks++
	if t := v.cursor.Totals; t.Hidden+t.Absent > 0 {
		found, err := locateSample(ctx, v, &a.hiddenFrom, wasHidden)
		if err != nil {
			return nil, err
		}
		a.regained, b.gone = len(found.Visible) > 0, found.Gone
	}
	if !a.regained {
		a.regained, err = a.newRowsVisible(ctx, v)
		if err != nil {
			return nil, err
		}
	}
	if a.regained {
		b.differences, b.advance = new([]cursor.KnownDifference), func(c *cursor.Cursor) { oweSearch(c, v.plan) }
	} else if a.sweepSawHidden && v.cursor.Totals.Hidden == 0 {
		// Edits are going unseen. Entries that are marked as hidden will show when that ends.
		found, err := locateSample(ctx, v, &a.presentFrom, func(e *cursor.Entry) bool { return e.State == cursor.Present })
		if err != nil {
			return nil, err
		}
		b.hidden = found.Hidden
	}
	return b, nil
}

func (*accessCheck) Committed(*batch) {}

// locateSample looks for the rows of the next few wanted entries, and starts over at the ledger's end.
func locateSample(ctx context.Context, v view, from *string, wanted func(*cursor.Entry) bool) (servicenow.Whereabouts, error) {
	want := func(_ []byte, e *cursor.Entry) bool { return wanted(e) }
	ids := v.ledger.IDs(*from, "", accessSample, want)
	if len(ids) < accessSample && *from != "" {
		ids = append(ids, v.ledger.IDs("", *from, accessSample-len(ids), want)...)
	}
	if len(ids) > 0 {
		*from = cursor.After(ids[len(ids)-1])
	}
	return v.lists.Locate(ctx, v.plan.Rows, ids, v.batchReads)
}

// newRowsVisible samples one of the ranges that had hidden rows, for old rows that the ledger has never seen.
func (a *accessCheck) newRowsVisible(ctx context.Context, v view) (bool, error) {
	ranges := slices.DeleteFunc(slices.Clone(v.differences), func(d cursor.KnownDifference) bool { return !d.Hidden })
	if len(ranges) == 0 {
		return false, nil
	}
	d := ranges[a.checks%len(ranges)]
	limit := rangeSample
	if v.batchReads {
		limit = accessSample
	}
	page, err := v.client.Sample(ctx, v.plan.Rows.Versions(), idRange{from: d.From, until: d.Until}.where(v), limit)
	if errors.Is(err, transport.ErrBadReply) {
		return false, nil // one broken row spoils a sample, and must not hold up the count
	}
	if err != nil {
		return false, err
	}
	defer page.Release()
	return slices.ContainsFunc(page.Rows, func(row servicenow.Row) bool {
		// The tail has yet to read what was stamped after its position.
		return v.ledger.Get(row.ID()) == nil && (row.Time().Before(v.cursor.Tail) || row.Time().After(v.now().Add(ClockSlack)))
	}), nil
}
