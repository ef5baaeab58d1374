package share

import (
	"context"
	"fmt"
	"slices"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
	"github.com/nowstream/nowstream/producer"
)

// mostQueued is the most rows that one page may add to the cursor, as parents or to be fetched.
const mostQueued = 1000

// scanner holds the pages that were read ahead.
type scanner struct {
	walker *ranges.Walker
	wake   chan struct{}
	reads  []ranges.Read
}

func (s *scanner) stopWalking() {
	if s.walker != nil {
		s.walker.Stop()
	}
	for _, read := range s.reads {
		read.Page.Release()
	}
	*s = scanner{}
}

// await returns once there are reads.
func (s *scanner) await(ctx context.Context, walk ranges.Walk) (err error) {
	if s.walker == nil {
		wake := make(chan struct{}, 1)
		walk.Wake = func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
		s.walker, s.wake = walk.Start(ctx), wake
	}
	for {
		if s.reads, err = s.walker.Take(); len(s.reads) > 0 || err != nil {
			return err
		}
		<-s.wake // the walker also wakes when ctx ends
	}
}

func (t *tables) parts() []part {
	parts := slices.Clone(t.ordered)
	for _, archive := range t.Archives {
		parts = append(parts, part{table: archive})
	}
	return parts
}

// scan reads the next pages of the present part. It publishes their rows, or only lists them for fetchPending
// where each must first be told apart: by its class, from a live twin, or from what the topic has.
func (t *tables) scan(ctx context.Context) error {
	p := t.parts()[t.Part]
	rd, err := t.reader(ctx, p.table)
	if err != nil {
		return err
	}
	lists := t.settings.Children || p.table != t.settings.Table || t.checking() && !t.base().Hashed
	scan := servicenow.Scan{
		Select: rd.rows, Where: query.And(t.where(), p.where), By: p.by, Descending: p.descending,
		Bulk: true, Replica: !t.settings.SinceLast && !t.checking(),
	}
	if lists {
		scan.Select = rd.listing
	}
	queues := lists || len(t.relations) > 0
	if err := t.readAhead(ctx, scan, queues); err != nil {
		return err
	}
	if t.reads == nil { // the dictionary changed
		return nil
	}
	count := len(t.reads)
	if queues {
		count = 1
	}
	for _, read := range t.reads[:count] {
		if err := t.take(ctx, rd, scan, read.Page, lists); err != nil {
			return err
		}
		t.Ranges = ranges.Advance(t.Ranges, read)
		read.Page.Release()
	}
	t.reads = t.reads[count:]
	if len(t.Ranges) == 0 {
		t.Part++
	}
	if len(t.Ranges) == 0 || t.full() {
		t.stopWalking()
	}
	if lists {
		return t.commitIfDue(ctx)
	}
	return t.commitRows(ctx)
}

// readAhead fills t.reads with pages that the dictionary has been checked after, or leaves it nil.
func (t *tables) readAhead(ctx context.Context, scan servicenow.Scan, queues bool) error {
	if len(t.reads) > 0 {
		return nil
	}
	s := t.settings
	size, jobs := s.PageSize, t.jobs
	if queues {
		size = min(size, mostQueued)
	}
	// Reading ahead for a small limit would fetch far more than is wanted. A check must meet the same rows first.
	few := s.Limit > 0 && (s.Limit <= size || s.Confirm)
	if few && s.SkipIf == "" {
		size = min(size, s.Limit)
	}
	if few || s.OrderBy != "" {
		jobs = 1
	}
	if len(t.Ranges) == 0 {
		t.Ranges = ranges.OfIDs(ranges.Worthwhile(t.at.Run.Estimate, size, jobs))
	}
	walk := ranges.Walk{Pager: t.client.Pager(size), Scan: scan, Ranges: t.Ranges, Jobs: jobs, Window: s.BackfillWindow}
	var err error
	if few {
		t.reads, err = readOne(ctx, walk)
	} else {
		err = t.await(ctx, walk)
	}
	if err == nil {
		_, err = t.stillValid(ctx)
	}
	return err
}

func readOne(ctx context.Context, walk ranges.Walk) ([]ranges.Read, error) {
	r, scan := walk.Ranges[0], walk.Scan
	scan.From, scan.Until = r.From, r.Until
	page, err := walk.Pager.Page(ctx, scan, r.After)
	if err != nil {
		return nil, err
	}
	read := ranges.Read{Page: page, Range: r}
	if r.After = page.Next; !page.End {
		read.Rest = append(read.Rest, r)
	}
	return []ranges.Read{read}, nil
}

func (t *tables) take(ctx context.Context, rd *reader, scan servicenow.Scan, page *servicenow.Page, lists bool) error {
	t.notePage("scan", page)
	t.warnOfHidden(scan.Select.Table, page)
	if err := checkOrderedPage(scan.By, page); err != nil {
		return err
	}
	for _, row := range page.Unreadable {
		t.giveUp(rd, row)
	}
	if lists {
		return t.queue(ctx, scan.Select.Table, page.Rows)
	}
	for _, row := range page.Rows {
		if err := t.publish(ctx, rd, row); err != nil {
			return err
		}
	}
	return nil
}

func (t *tables) warnOfHidden(table string, page *servicenow.Page) {
	if page.Hidden > 0 {
		t.Status.Warn(fmt.Sprintf("ACLs hide rows of %s from this login, so the share lacks them", table))
	}
}

// queue adds listed rows to Pending.
func (t *tables) queue(ctx context.Context, table string, rows []servicenow.Row) error {
	var refs []ref
	for _, row := range rows {
		if t.checking() && !t.base().NeedsFingerprint(row) && t.readBack.holds(row.ID(), producer.Version(row.Time(), row.ModCount(), 0)) {
			t.Taken++
		} else {
			refs = append(refs, t.refTo(table, row))
		}
	}
	if table != t.settings.Table {
		// A restored row stays in its archive too. The live one counts, whether or not the filter matches it.
		live, _, err := t.locate(ctx, t.settings.Table, idsOf(refs))
		if err != nil {
			return err
		}
		restored := byID(live)
		refs = slices.DeleteFunc(refs, func(r ref) bool { return restored.has(r.ID) })
	}
	t.Pending = append(t.Pending, refs...)
	return nil
}

// refTo says where a listed row is fetched from.
func (t *tables) refTo(table string, row servicenow.Row) ref {
	if table == t.settings.Table {
		table = t.classOf(row.Get(classField))
	}
	return ref{row.ID(), table}
}
