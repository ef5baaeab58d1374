package share

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
)

// maxQueued is the most rows that one page may add to the cursor, as parents or to be fetched.
const maxQueued = 1000

// scanner reads the live table and then its archives, range by range.
type scanner struct {
	run     *run
	readers *readers
	rows    *rowWriter
	fetcher *fetcher
	// ordered are the scans of the live table: one, or with order_by one after the other.
	ordered []part

	walker *ranges.Walker
	wake   chan struct{}
	// prefetched are the pages that have been read and not yet used.
	prefetched []ranges.Read
}

func (s *scanner) parts() []part {
	parts := slices.Clone(s.ordered)
	for _, archive := range s.run.at.Tables.Archives {
		parts = append(parts, part{table: archive})
	}
	return parts
}

// stop drops what was prefetched. The next read goes on from the cursor.
func (s *scanner) stop() {
	if s.walker != nil {
		s.walker.Stop()
	}
	for _, read := range s.prefetched {
		read.Page.Release()
	}
	s.walker, s.prefetched = nil, nil
}

// read takes the next pages of the present part. Their rows are published, or only listed for the fetcher where
// each must first be told apart: from a live row with its id, or from what the topic has.
func (s *scanner) read(ctx context.Context) (*batch, error) {
	r, at := s.run, s.run.at.Tables
	p := s.parts()[at.Part]
	rd, err := s.readers.reader(ctx, p.table)
	if err != nil {
		return nil, err
	}
	scan := servicenow.Scan{
		Select: rd.rows, Where: query.And(s.readers.where(), p.where), By: p.by, Descending: p.descending,
		Bulk: true, Replica: !r.settings.SinceLast && !r.confirming(),
	}
	listOnly := p.table != r.settings.Table || r.confirming() && !s.readers.base().Hashed
	if listOnly {
		scan.Select = rd.listing
	}
	reads, err := s.next(ctx, scan, listOnly || r.hasRelated() || rd.plans[0].Completes())
	if err != nil {
		return nil, err
	}
	b := &batch{deferrable: listOnly}
	for _, read := range reads {
		b.pages = append(b.pages, read.Page)
	}
	write := func(drafter plan.Drafter, page *servicenow.Page) error {
		return s.writePage(ctx, drafter, rd, scan, page)
	}
	if !listOnly && rd.plans[0].Completes() {
		write, err = s.complete(ctx, rd, b.pages[0])
		if err != nil {
			release(b.pages)
			return nil, err
		}
	}
	b.write = func(drafter plan.Drafter) error {
		for _, read := range reads {
			r.notePage("scan", read.Page)
			r.warnOfHidden(p.table, read.Page)
			if err := checkOrderedPage(scan.By, read.Page); err != nil {
				return err
			}
			if err := write(drafter, read.Page); err != nil {
				return err
			}
			at.Ranges = ranges.Advance(at.Ranges, read)
		}
		if len(at.Ranges) == 0 {
			at.Part++
		}
		if len(at.Ranges) == 0 || r.limitReached() {
			s.stop()
		}
		return nil
	}
	return b, nil
}

// next returns the pages that are ready. Where their rows will be queued in the cursor or completed, it returns one small page.
func (s *scanner) next(ctx context.Context, scan servicenow.Scan, queues bool) (reads []ranges.Read, err error) {
	if len(s.prefetched) == 0 {
		s.prefetched, err = s.prefetch(ctx, scan, queues)
		if err != nil {
			return nil, err
		}
	}
	count := len(s.prefetched)
	if queues {
		count = 1
	}
	reads, s.prefetched = s.prefetched[:count], s.prefetched[count:]
	return reads, nil
}

func (s *scanner) prefetch(ctx context.Context, scan servicenow.Scan, queues bool) ([]ranges.Read, error) {
	r, settings, at := s.run, s.run.settings, s.run.at.Tables
	size, jobs := settings.PageSize, r.jobs()
	if queues {
		size = min(size, maxQueued)
	}
	// Reading ahead for a small limit would fetch far more than is wanted. And confirm must meet the same rows first.
	pageByPage := settings.Limit > 0 && (settings.Limit <= size || settings.Confirm)
	if pageByPage && settings.SkipIf == "" {
		size = min(size, settings.Limit)
	}
	if pageByPage || settings.OrderBy != "" {
		jobs = 1
	}
	if len(at.Ranges) == 0 {
		at.Ranges = ranges.OfIDs(ranges.Worthwhile(r.at.Run.Estimate, size, jobs))
	}
	if pageByPage {
		return readOne(ctx, r.client.Pager(size), scan, at.Ranges[0])
	}
	if s.walker == nil {
		wake := make(chan struct{}, 1)
		walk := ranges.Walk{Pager: r.client.Pager(size), Scan: scan, Ranges: at.Ranges, Jobs: jobs, Window: settings.BackfillWindow, Wake: func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		}}
		s.walker, s.wake = walk.Start(ctx), wake
	}
	for {
		if reads, err := s.walker.Take(); len(reads) > 0 || err != nil {
			return reads, err
		}
		<-s.wake // the walker also wakes when ctx ends
	}
}

func readOne(ctx context.Context, pager *servicenow.Pager, scan servicenow.Scan, r cursor.Range) ([]ranges.Read, error) {
	scan.From, scan.Until = r.From, r.Until
	page, err := pager.Page(ctx, scan, r.After)
	if err != nil {
		return nil, err
	}
	read := ranges.Read{Page: page, Range: r}
	if !page.End {
		r.After = page.Next
		read.Rest = []cursor.Range{r}
	}
	return []ranges.Read{read}, nil
}

// complete reads what a page's rows lack, and returns the function that publishes them. It goes by the fetcher's queue,
// which keeps those that do not fit the transaction.
func (s *scanner) complete(ctx context.Context, rd *reader, page *servicenow.Page) (func(plan.Drafter, *servicenow.Page) error, error) {
	at, ids, job := s.run.at.Tables, page.IDs(), &fetchJob{reader: rd, pages: []*servicenow.Page{page}}
	return func(drafter plan.Drafter, _ *servicenow.Page) error {
		for _, id := range ids {
			at.Pending = append(at.Pending, ref{id, s.run.settings.Table})
		}
		return s.fetcher.write(drafter, []*fetchJob{job}, len(ids))
	}, job.complete(ctx, s.fetcher.pager)
}

func (s *scanner) writePage(ctx context.Context, drafter plan.Drafter, rd *reader, scan servicenow.Scan, page *servicenow.Page) error {
	for _, row := range page.Unreadable {
		s.rows.addUnreadable(rd, row)
	}
	if scan.Select == rd.listing {
		return s.fetcher.queue(ctx, scan.Select.Table, page.Rows)
	}
	for _, row := range page.Rows {
		if err := s.rows.add(drafter, rd, row); err != nil {
			return err
		}
	}
	return nil
}
