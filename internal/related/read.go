package related

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	// A read is cut once it holds more than pagesPerRead pages of records, or readBytes.
	pagesPerRead = 4
	readBytes    = 8 << 20
	// clockSpread is by how much the stamps of one save's rows, and the clocks of an instance's nodes, may differ.
	clockSpread = 2 * time.Second
)

// Record is a row of the related table. It is valid until its Records are released.
type Record struct {
	servicenow.Row
	Parent string
}

// Request says which journal entries or audit rows to read.
type Request struct {
	// Parents is a chunk of servicenow.ChunkParents.
	Parents servicenow.Parents
	// From leaves out the records from before it.
	From time.Time
	// Known leaves out records that need no more work. It may be nil.
	Known func(Record) bool
	Bulk  bool
	// Observe is told of each page.
	Observe func(*servicenow.Page)
}

// Records is what a read found, by the time of creation.
type Records struct {
	All []Record
	// Cut is zero if the read reached the end. Otherwise All holds just the records from before it, and no part of a later save.
	Cut time.Time
	// Hidden says that the instance counted records which it did not show.
	Hidden     bool
	Unreadable []servicenow.Unreadable

	pages []*servicenow.Page
	bytes int
}

// Release frees the records' memory.
func (r *Records) Release() {
	for _, page := range r.pages {
		page.Release()
	}
}

// ByParent divides the records, and keeps their order.
func (r *Records) ByParent() map[string][]Record {
	all := map[string][]Record{}
	for _, record := range r.All {
		all[record.Parent] = append(all[record.Parent], record)
	}
	return all
}

// Read reads the oldest records of some parents, as many as are fit to hold in memory.
func (p *Plan) Read(ctx context.Context, pager *servicenow.Pager, request Request) (*Records, error) {
	scan := servicenow.Scan{Select: p.Rows, By: createdOn, Bulk: request.Bulk}
	if !request.From.IsZero() {
		scan.From = query.Time(request.From)
	}
	found, have := &Records{}, map[string]bool{}
	for after := servicenow.Position(nil); ; {
		page, err := pager.Related(ctx, scan, request.Parents, after)
		if err != nil {
			return nil, err
		}
		request.Observe(page)
		after = page.Next
		// A save that commits between two pages has rows on both sides of a position within its second, so that second is read again.
		if rows := page.Rows; !page.End && len(rows) > 0 && len(page.Unreadable) == 0 && rows[0].Created().Before(rows[len(rows)-1].Created()) {
			scan.From, after = query.Time(rows[len(rows)-1].Created()), nil
		}
		if err := found.add(page, request, have); err != nil {
			return nil, err
		}
		full := len(found.All) > pagesPerRead*p.Settings.PageSize || found.bytes > readBytes
		if page.End || full && p.cut(found) {
			return found, nil
		}
	}
}

func (r *Records) add(page *servicenow.Page, request Request, have map[string]bool) error {
	before := len(r.All)
	r.Hidden, r.Unreadable = r.Hidden || page.Hidden > 0, append(r.Unreadable, page.Unreadable...)
	for _, row := range page.Rows {
		parent, err := request.Parents.Of(row)
		if err != nil {
			return err
		}
		if record := (Record{row, parent}); !have[row.ID()] && (request.Known == nil || !request.Known(record)) {
			have[row.ID()], r.All = true, append(r.All, record)
		}
	}
	if len(r.All) == before {
		page.Release()
	} else {
		r.pages, r.bytes = append(r.pages, page), r.bytes+page.Bytes()
	}
	return nil
}

// cut drops the last seconds of a read, whose saves may have more rows. It reports false if nothing would be left.
func (p *Plan) cut(r *Records) bool {
	slices.SortStableFunc(r.All, func(a, b Record) int { return a.Created().Compare(b.Created()) })
	at := r.All[len(r.All)-1].Created().Add(-clockSpread)
	if p.Kind == config.WithChanges {
		began := map[saveID]time.Time{}
		for _, record := range slices.Backward(r.All) {
			began[saveOf(record)] = record.Created()
		}
		for _, record := range slices.Backward(r.All) {
			if first := began[saveOf(record)]; !record.Created().Before(at) && first.Before(at) {
				at = first
			}
		}
	}
	kept := slices.IndexFunc(r.All, func(record Record) bool { return !record.Created().Before(at) })
	if kept > 0 {
		r.All, r.Cut = r.All[:kept], at
	}
	return kept > 0
}

// Stamped is the scan that lists the records stamped since a moment, whatever their parent. It is not for sys_audit.
func (p *Plan) Stamped(since time.Time) servicenow.Scan {
	return servicenow.Scan{Select: p.Listing, Where: p.Owned(), By: p.Listing.TimeField, From: query.Time(since)}
}
