package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/producer"
)

// Notes and saves are published in the instance's order. That needs their audit rows, which may come up to lookback late.

// auditMayCome reports whether audit rows of a moment may still come.
func (r *recordRead) auditMayCome(v view, at time.Time) bool {
	return r.began.Sub(at).Abs() < v.settings.Lookback
}

// retryAt returns when to look again for what has been awaited since a moment: ever less often, but with each sweep at least.
func (r *recordRead) retryAt(v view, since time.Time) time.Time {
	wait := max(min(r.began.Sub(since), v.settings.SweepInterval), v.settings.PollInterval)
	// It is a little early, so that the poll at that time finds it due.
	return latest(v.now().Add(wait-time.Second).Truncate(time.Second), v.now().Add(time.Second))
}

// writeNotes returns the entries that wait for their order to be known.
func (r *recordRead) writeNotes(w *relatedWriter, row *parentRow, entry *cursor.Entry, parent producer.Parent) (held []related.Record, err error) {
	// Entries that came with no save of their row will get no audit row.
	waits := !row.unordered.IsZero() && r.auditMayCome(w.view, row.unordered) && entry.Count != 0 && !entry.Time.Before(row.unordered)
	for i, record := range row.records {
		if waits && !record.Created().Before(row.unordered) {
			row.Next = r.retryAt(w.view, row.unordered)
			return row.records[i:], nil
		}
		if !r.plan.Owns(record.Row) || record.Created().Before(row.Expired) {
			row.See(record.ID())
			continue
		}
		outcome, err := r.plan.AddRow(w.out, w.drafter, record.Row, parent, w.newRecord(config.Insert))
		if err != nil {
			return nil, err
		}
		w.noteOutcome(row, outcome, record)
	}
	return nil, nil
}

// writeSaves returns the audit rows that wait for those of an earlier save.
func (r *recordRead) writeSaves(ctx context.Context, w *relatedWriter, row *parentRow, entry *cursor.Entry, class *plan.Plan, parent producer.Parent) (held []related.Record, err error) {
	saves, others := r.plan.Saves(row.records)
	if len(saves) > 0 && row.Count == 0 && !r.since(w.view).IsZero() {
		row.Count = max(0, saves[0].Count-1) // the earlier ones were not asked for
	}
	row.see(others)
	for _, save := range saves {
		if save.At.Before(row.Expired) {
			row.see(save.Rows)
			continue
		}
		if held != nil || save.UnauditedSince(max(row.Count, row.Excused)) > 0 && r.auditMayCome(w.view, save.At) {
			held = append(held, save.Rows...)
			continue
		}
		outcome, err := r.plan.AddSave(ctx, w.out, class, save, save.UnauditedSince(row.Count), parent, w.newRecord(config.Insert))
		if err != nil {
			return nil, err
		}
		row.Count = max(row.Count, save.Count)
		w.noteOutcome(row, outcome, save.Rows...)
	}
	r.awaitAudit(w.view, row, entry)
	if held != nil {
		row.Next = r.retryAt(w.view, held[0].Created())
	}
	return held, nil
}

// awaitAudit has a changed row read again: soon if its count shows saves that the audit lacks, and in any case after lookback.
func (r *recordRead) awaitAudit(v view, row *parentRow, entry *cursor.Entry) {
	switch {
	case row.changed:
		row.Changed = r.began
	case r.auditMayCome(v, entry.Time):
		row.Changed = latest(row.Changed, earliest(entry.Time, r.began))
	}
	// An undelete or an import takes the count back.
	if entry.Count >= 0 {
		row.Count, row.Excused = min(row.Count, entry.Count), min(row.Excused, entry.Count)
	}
	lacking := entry.Count > max(row.Count, row.Excused)
	if !r.auditMayCome(v, row.Changed) {
		row.Changed = time.Time{}
		if lacking && r.records.Cut.IsZero() && *entry == *row.entry {
			row.Excused = entry.Count
		}
		return
	}
	row.Next = nextTick(row.Changed.Add(v.settings.Lookback), max(v.settings.SweepInterval.Truncate(time.Second), time.Second))
	if lacking && r.audited {
		row.Next = earliest(row.Next, r.retryAt(v, row.Changed))
	}
}
