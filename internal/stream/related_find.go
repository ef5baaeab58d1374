package stream

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// The passes in this file find records that came with no change of their row. They list only ids, and make those rows due.

// listing gathers, by row, the records that a pass lists and the ledger lacks.
type listing struct {
	*follower
	rows map[string]*listedRow
}

type listedRow struct {
	*cursor.ParentState
	files rowFiles
	lacks bool
}

func (l listing) row(id string) *listedRow {
	if l.rows[id] == nil {
		l.rows[id] = &listedRow{ParentState: l.ledger.Parent(id)}
		if l.kind == config.WithAttachments {
			l.rows[id].files = rowFiles{known: l.ledger.Files(id), listed: map[string]bool{}}
		}
	}
	return l.rows[id]
}

// add reports whether the record is wanted, and the ledger lacks it.
func (l listing) add(v view, parent string, record servicenow.Row) bool {
	row := l.row(parent)
	known := row.Seen(record.ID())
	if l.kind == config.WithAttachments {
		row.files.listed[record.ID()] = true
		_, known = row.files.known[record.ID()]
	}
	if known || record.Time().Before(l.since(v)) {
		return false
	}
	row.lacks, row.Read = true, earliest(row.Read, record.Time())
	return true
}

// addIfFollowed is add for a record that may be of any row.
func (l listing) addIfFollowed(v view, record servicenow.Row) bool {
	parent := record.Get(l.plan.Link)
	if v.ledger.Get(parent) == nil {
		parent = strings.ToLower(parent)
	}
	return followed(&v.cursor, v.ledger.Get(parent)) && l.add(v, parent, record)
}

func (l listing) markDue(w *relatedWriter) {
	for id, row := range l.rows {
		if row.lacks && followed(&w.cursor, w.entry(id)) {
			row.Save(&w.changes)
			l.ledger.MarkDue(&w.changes, id)
		}
	}
}

// relatedPoll lists the records stamped since a moment. It runs beside the loop, so a table with no index on its time holds up nothing else.
type relatedPoll struct {
	*follower
	began, from time.Time
	// sweeps says that from is the settled time.
	sweeps bool

	after, next servicenow.Position
	request     *glance[*servicenow.Page]
}

func (p *relatedPoll) Next(ctx context.Context, v view) (*batch, error) {
	if p.request == nil {
		p.request = p.start(ctx, v)
	}
	if !p.request.ended() {
		return nil, nil
	}
	page, err := p.request.result, p.request.err
	p.request = nil
	if err != nil {
		return nil, err
	}
	defer page.Release()
	v.status.Page(p.kind, page.Query, len(page.Rows), page.Took)
	listed := listing{p.follower, map[string]*listedRow{}}
	for _, record := range page.Rows {
		listed.addIfFollowed(v, record)
	}
	p.next = page.Next
	return p.newBatch(v, page.End, func(w *relatedWriter) {
		listed.markDue(w)
		if page.End && p.sweeps {
			w.note(func(r *cursor.Related) { r.Settled = v.lookBack(earliest(p.began, v.now())) })
		}
	}), nil
}

func (p *relatedPoll) start(ctx context.Context, v view) *glance[*servicenow.Page] {
	first := p.after == nil
	scan := p.plan.Stamped(p.from)
	scan.Until, scan.Quiet = query.Time(p.began.Add(ClockSlack)), v.batchReads && first
	after, probe := p.after, p.sweeps && first
	return startGlance(ctx, v, func(ctx context.Context) (*servicenow.Page, error) {
		// An instance that has begun to answer range conditions with nothing looks just like a quiet one.
		var beside errgroup.Group
		if probe {
			beside.Go(func() error { return v.client.ProbeAgain(ctx, scan.Select.Source) })
		}
		page, err := p.lists.Page(ctx, scan, after)
		if probeErr := beside.Wait(); err == nil && probeErr != nil {
			return nil, probeErr
		}
		return page, err
	})
}

func (p *relatedPoll) Committed(*batch) { p.after = p.next }

// relatedComparison lists every record of every followed row, to find those with a stamp from long ago. It is their full pass.
type relatedComparison struct{ *follower }

func (c relatedComparison) Next(ctx context.Context, v view) (*batch, error) {
	ids := followedIDs(v, c.place(v.cursor).CompareFrom)
	compare, err := c.compareRecords(ctx, v, ids, true)
	if err != nil {
		return nil, err
	}
	return c.newBatch(v, len(ids) == 0, func(w *relatedWriter) {
		compare(w)
		w.store(func(r *cursor.Related) {
			if len(ids) == 0 {
				r.CompareFrom, r.Compared = "", v.now()
			} else {
				r.CompareFrom = cursor.After(ids[len(ids)-1])
			}
		})
	}), nil
}

func (relatedComparison) Committed(*batch) {}

// compareRecords lists the records of some rows, and returns what writes the outcome. With retry, failed files are tried again.
func (f *follower) compareRecords(ctx context.Context, v view, ids []string, retry bool) (func(*relatedWriter), error) {
	listed := listing{f, map[string]*listedRow{}}
	missed, err := f.lists.EachRelated(ctx, servicenow.Scan{Select: f.plan.Listing, Bulk: true}, f.plan.Link, ids, func(parent string, record servicenow.Row) {
		listed.add(v, parent, record)
	})
	return func(w *relatedWriter) {
		if missed.Hidden > 0 {
			w.noteHidden(ids)
		}
		w.addUnreadable(missed.Unreadable, ids)
		for _, id := range ids {
			row := listed.row(id)
			f.markGone(w, id, row.files)
			for fileID, file := range row.files.known {
				if retry && file.Failed && row.files.listed[fileID] {
					file.Retry, row.lacks = true, true
					f.ledger.SetFile(&w.changes, id, fileID, &file)
				}
			}
		}
		listed.markDue(w)
	}, err
}

// relatedAccessCheck notices that records which were hidden can be read, and then has the history read again.
type relatedAccessCheck struct{ *follower }

func (a relatedAccessCheck) Next(ctx context.Context, v view) (*batch, error) {
	was := a.place(v.cursor).Hidden
	missed, err := a.lists.EachRelated(ctx, servicenow.Scan{Select: a.plan.Listing, Bulk: true}, a.plan.Link, was.Parents, func(string, servicenow.Row) {})
	if err != nil {
		return nil, err
	}
	return a.newBatch(v, true, func(w *relatedWriter) {
		switch hidden := missed.Hidden; {
		case hidden == 0 || hidden < was.Count:
			v.log.Info("records that were hidden can be read; looking for what was missed", "with", a.kind)
			w.store(func(r *cursor.Related) { r.Hidden, r.HistoryOwed, r.HistoryFrom = nil, true, "" })
		case hidden > was.Count:
			w.store(func(r *cursor.Related) { r.Hidden = &cursor.HiddenRecords{Parents: was.Parents, Count: hidden} })
		}
	}), nil
}

func (relatedAccessCheck) Committed(*batch) {}
