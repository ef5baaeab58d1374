package connector

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/ranges"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// backfill reads the whole table once, in parallel ranges that prefetch for the stream's loop.
// It also seeds a full ledger that has no backfill to fill it.
type backfill struct {
	*stream
	walker *ranges.Walker
	// walking is the plan that the walker reads with. It is nil while taken pages wait for their commit,
	// so that a walker whose pages were dropped is replaced by one that starts from the cursor.
	walking *plan.Plan
	hidden  bool
}

// lay divides the table into ranges.
func (b *backfill) lay(ctx context.Context, c cursor.Cursor, seed bool) (*cursor.Backfill, error) {
	// An edit moves a row out of its range of time, so it must reach the topic as an update.
	followsEdits := b.settings.Mode != config.Initial && b.settings.Publishes(config.Update)
	byTime := !c.Since.IsZero() && followsEdits && !seed && b.plan.Rows.TimeField != ""
	if byTime && !c.Since.Before(c.Began) {
		return nil, nil
	}
	total, err := b.client.Count(ctx, b.settings.Table, b.scope(c))
	jobs := b.worker.config().ServiceNow.MaxConnections
	if err == nil {
		jobs = ranges.Worthwhile(total, b.settings.PageSize, jobs)
	} else if ctx.Err() != nil {
		return nil, err
	} else {
		b.log.Info("the rows cannot be counted, so the backfill will show no total", "cause", err)
	}
	laid := &cursor.Backfill{Ranges: ranges.OfIDs(jobs), Seed: seed, Total: total, ByTime: byTime}
	if byTime {
		laid.Ranges = ranges.OfTime(c.Since, c.Began, jobs)
	}
	return laid, nil
}

// scope is the rows that the stream covers.
func (s *stream) scope(c cursor.Cursor) query.Query {
	if c.Since.IsZero() || s.plan.Rows.TimeField == "" {
		return s.plan.Filter
	}
	return query.And(s.plan.Filter, query.Where(s.plan.Rows.TimeField, ">=", query.Time(c.Since)))
}

// seedOwed reports whether a change of settings has left the ledger of the wrong kind.
func (b *backfill) seedOwed() bool { return b.cursor.FullLedger != b.needsFullLedger() }

func (b *backfill) step(ctx context.Context) (*read, error) {
	if b.cursor.Backfill == nil {
		return b.changeLedger(ctx)
	}
	if b.walking != b.plan {
		b.start(ctx)
	}
	reads, err := b.walker.Take()
	if len(reads) == 0 {
		if closed := b.settings.BackfillWindow.Wait(time.Now()); closed > 0 {
			b.status.Wait("the backfill waits for backfill_window, which opens in " + closed.Round(time.Minute).String())
		}
		if err != nil {
			b.stop()
		}
		return nil, err
	}
	walking := b.walking
	b.walking = nil
	// A row that was deleted and brought back must be dealt with as such first, or it would be published twice.
	if err := b.deletes.drain(ctx); err != nil {
		return nil, err
	}

	name := passBackfill
	if b.cursor.Backfill.Seed {
		name = passSeed
	}
	pages := make([]*servicenow.Page, len(reads))
	for i, taken := range reads {
		pages[i] = taken.Page
	}
	r := b.newRead(name, pages...)
	progress := r.next.Backfill
	for _, taken := range reads {
		progress.Ranges = ranges.Advance(progress.Ranges, taken)
		progress.Rows += int64(len(taken.Page.Rows))
		b.hidden = b.hidden || taken.Page.Hidden > 0
	}
	r.plan, r.store, r.then = walking, true, func() { b.walking = walking }
	if len(progress.Ranges) == 0 {
		r.next.Backfill, r.then = nil, func() { b.finish(progress) }
	}
	return r, nil
}

func (b *backfill) start(ctx context.Context) {
	b.stop()
	progress := b.cursor.Backfill
	scan := servicenow.Scan{Select: b.plan.Rows, Where: b.scope(b.cursor), Bulk: true, Replica: true}
	if progress.ByTime {
		scan.Where, scan.By = b.plan.Filter, b.plan.Rows.TimeField
	}
	if progress.Seed && !b.fingerprints.always && b.settings.KeyField == "sys_id" {
		scan.Select = b.plan.Versions
	}
	b.walking = b.plan
	b.walker = ranges.Walk{
		Pager: b.rows, Scan: scan, Displayed: b.plan.Format.Displayed(), Ranges: progress.Ranges, Jobs: b.worker.config().ServiceNow.MaxConnections,
		Window: b.settings.BackfillWindow, Wake: func() { poke(b.slot.wake) },
	}.Start(ctx)
}

func (b *backfill) stop() {
	if b.walker != nil {
		b.walker.Stop()
	}
	b.walker, b.walking = nil, nil
}

func (b *backfill) finish(progress *cursor.Backfill) {
	b.stop()
	b.status.Wait("")
	b.sweep.owed = true
	b.log.Info("backfill finished", "rows", progress.Rows, "published", !progress.Seed)
	if progress.Rows == 0 && b.hidden {
		b.warnOfHiddenRows()
	}
}

// changeLedger begins to seed the ledger, or lets it shrink, after a setting that needs every row was turned on or off.
func (b *backfill) changeLedger(ctx context.Context) (r *read, err error) {
	if !b.seedOwed() {
		return nil, nil
	}
	r = b.newRead(passUpkeep)
	r.store, r.next.FullLedger = true, b.needsFullLedger()
	if r.next.FullLedger {
		b.log.Info("reading every row into the ledger, without publishing", "because", b.plan.FullLedgerReason)
		r.next.Backfill, err = b.lay(ctx, r.next, true)
	}
	return r, err
}
