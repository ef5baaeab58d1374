package stream

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// parentsPerStep is more ids than one query for their records holds.
const parentsPerStep = 128

var relatedPolicy = policy{name: "related", origin: producer.Live, guardExits: true}

// firstChunk returns as many of the ids as one query holds, and how many of them that deals with.
func firstChunk(ids []string) (chunk []string, taken int) {
	chunks := servicenow.ChunkParents(ids)
	if len(chunks) == 0 {
		return nil, len(ids)
	}
	if len(chunks) == 1 {
		return chunks[0], len(ids)
	}
	return chunks[0], slices.Index(ids, chunks[1][0])
}

// dueRead publishes the records of the next rows that are due.
type dueRead struct{ *follower }

func (d dueRead) Next(ctx context.Context, v view) (*batch, error) {
	marks := d.ledger.Due(d.dueFrom, v.now(), parentsPerStep)
	if len(marks) == 0 {
		marks = d.ledger.Due("", v.now(), parentsPerStep)
	}
	var ids []string
	for _, mark := range marks {
		if !slices.Contains(ids, mark.ID) {
			ids = append(ids, mark.ID)
		}
	}
	_, taken := firstChunk(ids)
	r := d.newRead(v, producer.Live, ids[:taken])
	for _, mark := range marks {
		row := r.rows[mark.ID]
		if row == nil {
			break
		}
		// This moves on even if the read fails, so that rows which keep failing hold up no others.
		row.marks, d.dueFrom = append(row.marks, mark), mark.After()
	}
	b, err := r.read(ctx, v, func(*relatedWriter, bool) {})
	if err == nil {
		b.last = true
	}
	return b, err
}

func (dueRead) Committed(*batch) {}

// historyRead goes through the ledger, and publishes the records that its rows had before they were followed.
type historyRead struct {
	*follower
	// again says that the last step left some of its rows' records to this one.
	again bool
}

func (h *historyRead) Next(ctx context.Context, v view) (*batch, error) {
	ids := followedIDs(v, h.place(v.cursor).HistoryFrom)
	if len(ids) == 0 {
		return h.newBatch(v, true, func(w *relatedWriter) {
			w.store(func(r *cursor.Related) { r.HistoryOwed, r.HistoryFrom, r.Compared = false, "", v.now() })
		}), nil
	}
	next := cursor.After(ids[len(ids)-1])
	// The held records of a row that waits for a timed read would fill every step.
	ids = slices.DeleteFunc(ids, func(id string) bool { return h.again && !h.ledger.Parent(id).Next.IsZero() })
	return h.newRead(v, producer.Backfill, ids).read(ctx, v, func(w *relatedWriter, finished bool) {
		h.again = !finished
		if finished {
			w.store(func(r *cursor.Related) { r.HistoryFrom = next })
		}
	})
}

func (*historyRead) Committed(*batch) {}

// followedIDs returns the next followed rows of the ledger, as many as one query holds.
func followedIDs(v view, from string) []string {
	ids := v.ledger.IDs(from, "", parentsPerStep, func(id []byte, e *cursor.Entry) bool { return followed(&v.cursor, e) && query.Literal(string(id)) })
	chunk, _ := firstChunk(ids)
	return chunk
}

// recordRead is one read of the records of some rows.
type recordRead struct {
	*follower
	origin string
	// ids lists the rows in order, and asked those of them that are followed.
	ids, asked []string
	rows       map[string]*parentRow
	// began is the instance's time before the read, and started the host's.
	began, started time.Time
	records        *related.Records
}

// parentRow is a row whose records are being read.
type parentRow struct {
	*cursor.ParentState
	// marks are those that this read deals with. changed says that the row is marked for a change, among them or not.
	marks   []cursor.Due
	changed bool
	// entry is the row's as it was before the read.
	entry *cursor.Entry
	// records are those that are not yet dealt with.
	records []related.Record
	// class is the row's own, if the stream has children.
	class string
	// unconfirmed says that it has not been shown to be in scope since its records were read.
	unconfirmed bool
	// unordered is the first second whose journal entries the audit does not yet put in order.
	unordered time.Time
	files     rowFiles
}

func (row *parentRow) see(records []related.Record) {
	for _, record := range records {
		row.See(record.ID())
	}
}

func (f *follower) newRead(v view, origin string, ids []string) *recordRead {
	r := &recordRead{follower: f, origin: origin, ids: ids, rows: map[string]*parentRow{}, began: v.now(), records: &related.Records{}}
	for _, id := range ids {
		row := &parentRow{ParentState: f.ledger.Parent(id), entry: v.ledger.Get(id), changed: f.ledger.IsMarked(id)}
		if f.kind == config.WithAttachments {
			row.files = rowFiles{known: f.ledger.Files(id), listed: map[string]bool{}}
		}
		r.rows[id] = row
		if followed(&v.cursor, row.entry) && query.Literal(id) {
			r.asked = append(r.asked, id)
		}
	}
	return r
}

// since is the time before which no record is wanted.
func (f *follower) since(v view) time.Time { return f.place(v.cursor).Since }

// read returns the batch, whose write ends by telling done whether any row has records left to read at once.
func (r *recordRead) read(ctx context.Context, v view, done func(w *relatedWriter, finished bool)) (*batch, error) {
	if err := r.readRecords(ctx, v); err != nil {
		return nil, err
	}
	b, err := r.confirm(ctx, v)
	if err != nil {
		return nil, err
	}
	b.related = &relatedBatch{follower: r.follower, origin: r.origin, skipped: map[string]bool{}, quotes: len(r.records.All) > 0}
	b.related.write = func(ctx context.Context, w *relatedWriter) error {
		defer r.records.Release()
		finished, err := r.write(ctx, w)
		done(w, finished)
		return err
	}
	return b, nil
}

func (r *recordRead) readRecords(ctx context.Context, v view) (err error) {
	if len(r.asked) == 0 {
		return nil
	}
	parents := servicenow.NewParents(r.plan.Link, r.asked).Since("sys_created_on", r.began, func(id string) time.Time {
		// Files are listed whole, to see which have gone.
		if row := r.rows[id]; r.kind != config.WithAttachments {
			return latest(earliest(row.Read, v.lookBack(r.began)), r.since(v))
		}
		return time.Time{}
	})
	r.records, err = r.plan.Read(ctx, r.pager.Charging(v.account), related.Request{
		Parents: parents, Bulk: r.origin == producer.Backfill,
		Observe: func(page *servicenow.Page) { v.status.Page(r.kind, page.Query, len(page.Rows), page.Took) },
		Known: func(record related.Record) bool {
			row := r.rows[record.Parent]
			old := record.Created().Before(r.since(v))
			if r.kind == config.WithAttachments {
				return !row.files.list(r.plan, record, old)
			}
			return old || row.Seen(record.ID())
		},
	})
	if err != nil {
		return err
	}
	byParent := r.records.ByParent()
	var unordered map[string]time.Time
	if r.kind == config.WithJournal && r.audited {
		unordered, err = r.plan.OrderNotes(ctx, r.lists, byParent, v.settings.Lookback)
	}
	for id, records := range byParent {
		r.rows[id].records, r.rows[id].unordered = records, unordered[id]
	}
	return err
}

// confirm looks at the rows that have new records, and reads those that the topic does not hold as they are. So a record
// follows the version of its row that it came with, and is never published for a row that has left the stream meanwhile.
func (r *recordRead) confirm(ctx context.Context, v view) (*batch, error) {
	fresh := slices.DeleteFunc(slices.Clone(r.asked), func(id string) bool { return len(r.rows[id].records) == 0 })
	current := map[string]bool{}
	scan := servicenow.Scan{Select: v.plan.Rows.Versions(when(v.plan.ShowsChildren(), "sys_class_name")), Where: v.plan.Filter}
	err := v.lists.EachByID(ctx, scan, fresh, func(page *servicenow.Page) error {
		for _, listed := range page.Rows {
			if row := r.rows[listed.ID()]; row != nil {
				row.class = listed.Get("sys_class_name")
				// Only its values tell whether skip_if holds.
				current[listed.ID()] = row.entry.HasVersion(listed.Time(), listed.ModCount()) && v.settings.SkipIf == ""
			}
		}
		return nil
	})
	doubtful := slices.DeleteFunc(fresh, func(id string) bool { return current[id] })
	if err != nil || len(doubtful) == 0 {
		return v.newBatch(relatedPolicy), err
	}
	b, rest, err := v.readByID(ctx, relatedPolicy, doubtful)
	for _, id := range rest {
		r.rows[id].unconfirmed = true
	}
	return b, err
}

// write publishes each row's records, and notes when it is to be read again.
func (r *recordRead) write(ctx context.Context, w *relatedWriter) (finished bool, err error) {
	if err := w.view.plan.Format.RegisterKeyFor(ctx, r.plan.Instance.Registry, r.plan.Stream.Topic); err != nil {
		return false, err
	}
	if r.records.Hidden {
		w.noteHidden(r.asked)
	}
	for _, record := range r.records.Unreadable {
		if !r.unreadable[record.ID] {
			r.unreadable[record.ID] = true
			w.out.DeadLetter(r.plan.Stream, record.ID, config.Insert, record.Reason)
		}
	}
	finished, r.started = true, time.Now()
	for _, id := range r.ids {
		row, entry := r.rows[id], w.entry(id)
		row.Next = time.Time{}
		more, err := r.writeRow(ctx, w, row, entry)
		if err != nil {
			return false, err
		}
		// Only now, since a large file is committed in parts.
		for _, mark := range row.marks {
			r.ledger.Done(&w.changes, mark)
		}
		row.Save(&w.changes)
		// A version that confirm has just published may have records which the read did not see.
		moved := entry != nil && row.entry != nil && *entry != *row.entry || (entry == nil) != (row.entry == nil)
		if moved || more && len(row.marks) > 0 {
			r.ledger.MarkDue(&w.changes, id)
		}
		finished = finished && !more
		if w.full() {
			if err := w.flush(ctx); err != nil {
				return false, err
			}
		}
	}
	return finished, nil
}

// writeRow reports whether the row has more to be read at once.
func (r *recordRead) writeRow(ctx context.Context, w *relatedWriter, row *parentRow, entry *cursor.Entry) (more bool, err error) {
	switch {
	case !followed(&w.cursor, entry) || w.skipped[row.ID] || !slices.Contains(r.asked, row.ID):
		// While a backfill runs, a row with no entry may only be waiting for it.
		if !entry.InTopic() && row.changed && (entry != nil || w.cursor.Backfill == nil) {
			return false, r.deleteFilesOf(w, row)
		}
		return false, nil
	case row.unconfirmed:
		return true, nil
	}
	class, err := w.view.plan.Class(ctx, row.class)
	if err != nil {
		return false, err
	}
	parent := producer.Parent{ID: row.ID, Table: class.Table.Name, Key: slices.Clone(w.view.plan.Format.Key(&w.out.Buffer, row.ID, entry.Key))}
	var held []related.Record
	switch r.kind {
	case config.WithAttachments:
		return r.writeFiles(ctx, w, row, parent)
	case config.WithJournal:
		held, err = r.writeNotes(w, row, entry, parent)
	default:
		held, err = r.writeSaves(ctx, w, row, entry, class, parent)
	}
	r.advance(w.view, row, held)
	more = len(held) == 0 && !r.records.Cut.IsZero()
	if more {
		row.Next = time.Time{}
	}
	return more, err
}

// advance moves the time from which the row's records are read. It stays before those that are held, hidden or may yet commit.
func (r *recordRead) advance(v view, row *parentRow, held []related.Record) {
	read := v.lookBack(r.began)
	if r.records.Hidden || len(r.records.Unreadable) > 0 || !row.HasSeenAny() {
		read = earliest(read, row.Read)
	} else if !r.records.Cut.IsZero() {
		read = earliest(read, latest(row.Read, r.records.Cut))
	} else {
		row.Expired = time.Time{} // all of those are among the seen now
	}
	for _, record := range held {
		read = earliest(read, record.Created())
	}
	row.Read = read
}

// mayBeJoined reports whether audit rows of a moment may still come.
func (r *recordRead) mayBeJoined(v view, at time.Time) bool {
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
	waits := !row.unordered.IsZero() && r.mayBeJoined(w.view, row.unordered) && entry.Count != 0 && !entry.Time.Before(row.unordered)
	for i, record := range row.records {
		if waits && !record.Created().Before(row.unordered) {
			row.Next = r.retryAt(w.view, row.unordered)
			return row.records[i:], nil
		}
		if r.plan.Owns(record.Row) && !record.Created().Before(row.Expired) {
			if _, err := r.plan.AddRow(w.out, w.drafter, record.Row, parent, w.newRecord(config.Insert)); err != nil {
				return nil, err
			}
		}
		row.See(record.ID())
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
		if held != nil || save.UnauditedSince(max(row.Count, row.Excused)) > 0 && r.mayBeJoined(w.view, save.At) {
			held = append(held, save.Rows...)
			continue
		}
		if _, err := r.plan.AddSave(ctx, w.out, class, save, save.UnauditedSince(row.Count), parent, w.newRecord(config.Insert)); err != nil {
			return nil, err
		}
		row.Count = max(row.Count, save.Count)
		row.see(save.Rows)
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
	case r.mayBeJoined(v, entry.Time):
		row.Changed = latest(row.Changed, earliest(entry.Time, r.began))
	}
	// An undelete or an import takes the count back.
	if entry.Count >= 0 {
		row.Count, row.Excused = min(row.Count, entry.Count), min(row.Excused, entry.Count)
	}
	lacking := entry.Count > max(row.Count, row.Excused)
	if !r.mayBeJoined(v, row.Changed) {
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
