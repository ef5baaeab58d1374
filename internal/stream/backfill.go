package stream

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
)

// backfill reads the whole table once, in parallel ranges that prefetch for the loop.
type backfill struct {
	walker *ranges.Walker
	// plan is what the walker reads with.
	plan *plan.Plan
	// uncommitted is set while pages are in the loop's hands. If they are dropped, the walker is ahead of the cursor.
	uncommitted bool
	rows        int64
}

// planBackfill divides the stream's scope into ranges.
func planBackfill(ctx context.Context, v view) (*cursor.Backfill, error) {
	c := v.cursor
	// An edit moves a row out of its range of time, and only the tail can then find it.
	byTime := !c.Since.IsZero() && v.settings.Mode != config.Initial && v.plan.Rows.TimeField != ""
	if byTime && !c.Since.Before(c.Began) {
		return nil, nil
	}
	jobs := v.maxConnections
	total, err := v.client.Count(ctx, v.settings.Table, v.scope())
	switch {
	case err == nil:
		jobs = ranges.Worthwhile(total, v.settings.PageSize, jobs)
	case ctx.Err() != nil:
		return nil, err
	default:
		v.log.Info("the rows cannot be counted, so the backfill will show no total", "cause", err)
	}
	planned := &cursor.Backfill{Ranges: ranges.OfIDs(jobs), Total: total, ByTime: byTime}
	if byTime {
		planned.Ranges = ranges.OfTime(c.Since, c.Began, jobs)
	}
	return planned, nil
}

func (f *backfill) Next(ctx context.Context, v view) (*batch, error) {
	if f.walker == nil || f.uncommitted || f.plan != v.plan {
		f.start(ctx, v)
	}
	reads, err := f.walker.Take()
	if len(reads) == 0 {
		if opens := windowOpens(v.settings); !opens.IsZero() {
			v.status.WaitUntil("the backfill waits for backfill_window", opens)
		}
		if err != nil {
			f.stop()
		}
		return nil, err
	}
	f.uncommitted = true

	progress, hidden := v.cursor.Backfill.Clone(), false
	pages := make([]*servicenow.Page, len(reads))
	for i, read := range reads {
		pages[i] = read.Page
		progress.Ranges = ranges.Advance(progress.Ranges, read)
		progress.Rows += int64(len(read.Page.Rows))
		hidden = hidden || read.Page.Hidden > 0
	}
	b := v.newBatch(backfillPolicy, pages...)
	b.storeCursor, b.last, f.rows = true, len(progress.Ranges) == 0, progress.Rows
	if b.last {
		progress = nil
	}
	b.advance = func(c *cursor.Cursor) {
		c.Backfill = progress
		if hidden {
			oweSearch(c, v.plan)
		}
	}
	return b, nil
}

func (f *backfill) Committed(*batch) { f.uncommitted = false }

func (f *backfill) start(ctx context.Context, v view) {
	f.stop()
	progress := v.cursor.Backfill
	// A replica's stale row must not replace a newer one that the topic already has.
	scan := servicenow.Scan{Select: v.plan.Rows, Where: v.scope(), Bulk: true, Replica: v.cursor.Totals.Unverified == 0}
	if progress.ByTime {
		scan.Where, scan.By = v.plan.Filter, v.plan.Rows.TimeField
	}
	f.plan, f.uncommitted = v.plan, false
	f.walker = ranges.Walk{
		Pager: v.rows, Scan: scan, Displayed: v.plan.Format.Displayed(), Ranges: progress.Ranges, Jobs: v.maxConnections, BatchRows: v.plan.BatchRows(),
		Window: v.settings.BackfillWindow, Wake: v.wake,
	}.Start(ctx)
}

func (f *backfill) stop() {
	if f.walker != nil {
		f.walker.Stop()
	}
	f.walker = nil
}
