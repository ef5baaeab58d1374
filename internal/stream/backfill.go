package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
)

// backfill reads the whole table once, in parallel ranges that prefetch for the loop.
// As a seed, it fills the ledger and publishes nothing.
type backfill struct {
	// wake tells the loop that pages are ready.
	wake   func()
	walker *ranges.Walker
	// plan is what the walker reads with.
	plan *plan.Plan
	// uncommitted is set while pages are in the loop's hands. If they are dropped, the walker is ahead of the cursor.
	uncommitted bool
	hidden      bool
}

// planBackfill divides the stream's scope into ranges.
func planBackfill(ctx context.Context, v view, seed bool) (*cursor.Backfill, error) {
	c := v.cursor
	// An edit moves a row out of its range of time, so it must reach the topic as an update.
	followsEdits := v.settings.Mode != config.Initial && v.settings.Publishes(config.Update)
	byTime := !c.Since.IsZero() && followsEdits && !seed && v.plan.Rows.TimeField != ""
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
	planned := &cursor.Backfill{Ranges: ranges.OfIDs(jobs), Seed: seed, Total: total, ByTime: byTime}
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
		if closed := v.settings.BackfillWindow.Wait(time.Now()); closed > 0 {
			v.status.Wait("the backfill waits for backfill_window, which opens in " + closed.Round(time.Minute).String())
		}
		if err != nil {
			f.stop()
		}
		return nil, err
	}
	f.uncommitted = true

	progress, p := v.cursor.Clone().Backfill, backfillPolicy
	if progress.Seed {
		p = seedPolicy
	}
	pages := make([]*servicenow.Page, len(reads))
	for i, read := range reads {
		pages[i] = read.Page
		progress.Ranges = ranges.Advance(progress.Ranges, read)
		progress.Rows += int64(len(read.Page.Rows))
		f.hidden = f.hidden || read.Page.Hidden > 0
	}
	b := v.newBatch(p, pages...)
	// A row that was deleted and brought back must be dealt with as such first, or it would be published twice.
	b.afterDeletes, b.store = true, true
	b.advance = func(c *cursor.Cursor) { c.Backfill = progress }
	if len(progress.Ranges) == 0 {
		b.last, b.advance = true, func(c *cursor.Cursor) { c.Backfill = nil }
		v.status.Wait("")
		v.log.Info("backfill finished", "rows", progress.Rows, "published", !progress.Seed)
		if progress.Rows == 0 && f.hidden {
			warnOfHiddenRows(v)
		}
	}
	return b, nil
}

func (f *backfill) Committed(b *batch) {
	f.uncommitted = false
	if b.last {
		f.stop()
	}
}

func (f *backfill) start(ctx context.Context, v view) {
	f.stop()
	progress := v.cursor.Backfill
	scan := servicenow.Scan{Select: v.plan.Rows, Where: v.scope(), Bulk: true, Replica: true}
	if progress.ByTime {
		scan.Where, scan.By = v.plan.Filter, v.plan.Rows.TimeField
	}
	if progress.Seed && seedsVersionsOnly(v.plan) {
		scan.Select = v.plan.Versions
	}
	f.plan, f.uncommitted = v.plan, false
	f.walker = ranges.Walk{
		Pager: v.rows, Scan: scan, Displayed: v.plan.Format.Displayed(), Ranges: progress.Ranges, Jobs: v.maxConnections,
		Window: v.settings.BackfillWindow, Wake: f.wake,
	}.Start(ctx)
}

// seedsVersionsOnly reports whether ledger entries need neither fingerprints nor keys.
func seedsVersionsOnly(p *plan.Plan) bool {
	return !p.FingerprintsAll() && p.Stream.KeyField == "sys_id"
}

func (f *backfill) stop() {
	if f.walker != nil {
		f.walker.Stop()
	}
	f.walker = nil
}

// ledgerModeChange begins to seed the ledger, or lets it shrink, after a setting that needs every row was turned on or off.
type ledgerModeChange struct{ full bool }

func (m *ledgerModeChange) Next(ctx context.Context, v view) (*batch, error) {
	var seed *cursor.Backfill
	if m.full {
		v.log.Info("reading every row into the ledger, without publishing", "because", v.plan.FullLedgerReason)
		var err error
		seed, err = planBackfill(ctx, v, true)
		if err != nil {
			return nil, err
		}
	}
	b := v.newBatch(seedPolicy)
	b.store, b.last = true, true
	b.advance = func(c *cursor.Cursor) { c.FullLedger, c.Backfill = m.full, seed }
	return b, nil
}

func (*ledgerModeChange) Committed(*batch) {}
