package stream

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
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
	b, err := r.read(ctx, v, func(*relatedWriter, []string) {})
	if err == nil {
		b.last = true
	}
	return b, err
}

func (dueRead) Committed(*batch) {}

// historyRead goes through the ledger, and publishes the records that its rows had before they were followed.
type historyRead struct {
	*follower
	at, next historyProgress
}

// historyProgress is how far the rows of one query have been read.
type historyProgress struct {
	// from and until bound their ids.
	from, until string
	// left are those with more to read. The others are not asked for again, since their held or skipped records would fill each read.
	left []string
}

func (h *historyRead) Next(ctx context.Context, v view) (*batch, error) {
	h.next = h.at
	if from := h.place(v.cursor).HistoryFrom; len(h.at.left) == 0 || h.at.from != from {
		ids := followedIDs(v, from)
		if len(ids) == 0 {
			return h.newBatch(v, true, func(w *relatedWriter) {
				w.store(func(r *cursor.Related) { r.HistoryOwed, r.HistoryFrom, r.Compared = false, "", v.now() })
			}), nil
		}
		h.next = historyProgress{from: from, until: cursor.After(ids[len(ids)-1]), left: ids}
	}
	return h.newRead(v, producer.Backfill, h.next.left).read(ctx, v, func(w *relatedWriter, left []string) {
		h.next.left = left
		if len(left) == 0 {
			w.store(func(r *cursor.Related) { r.HistoryFrom = h.next.until })
		}
	})
}

func (h *historyRead) Committed(*batch) { h.at = h.next }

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

// read returns the batch, whose write ends by telling done which rows have records left to read at once.
func (r *recordRead) read(ctx context.Context, v view, done func(w *relatedWriter, left []string)) (*batch, error) {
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
		left, err := r.write(ctx, w)
		done(w, left)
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
			return old || row.Seen(record.ID()) || r.awaitsRetry(v, record.ID())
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
func (r *recordRead) write(ctx context.Context, w *relatedWriter) (left []string, err error) {
	if err := w.view.plan.Format.RegisterKeyFor(ctx, r.plan.Instance.Registry, r.plan.Stream.Topic); err != nil {
		return nil, err
	}
	if r.records.Hidden {
		w.noteHidden(r.asked)
	}
	w.addUnreadable(r.records.Unreadable, r.asked)
	r.started = time.Now()
	for _, id := range r.ids {
		row, entry := r.rows[id], w.entry(id)
		row.Next = time.Time{}
		more, err := r.writeRow(ctx, w, row, entry)
		if err != nil {
			return nil, err
		}
		// Only now, since a large file is committed in parts.
		for _, mark := range row.marks {
			r.ledger.Done(&w.changes, mark)
		}
		for _, record := range row.records {
			if row.Seen(record.ID()) || row.files.listed[record.ID()] {
				w.setFailure(record.ID(), nil)
			}
		}
		row.Save(&w.changes)
		// A version that confirm has just published may have records which the read did not see.
		moved := entry != nil && row.entry != nil && *entry != *row.entry || (entry == nil) != (row.entry == nil)
		if moved || more && len(row.marks) > 0 {
			r.ledger.MarkDue(&w.changes, id)
		}
		if more {
			left = append(left, id)
		}
		if w.full() {
			if err := w.flush(ctx); err != nil {
				return nil, err
			}
		}
	}
	return left, nil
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
