package servicenow

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// maxIDs is more ids than a URL holds, and bounds the search for how many do fit.
	maxIDs = 512
	// suspectReads is how often a row must fail, each time beside a neighbour that loads, to be called unreadable.
	// Where neighbours fail now and then too, chance alone makes such runs, so it takes unsteadySuspectReads.
	suspectReads, unsteadySuspectReads = 8, 32
)

// suspectBackoff separates the reads of a row that may be unreadable.
var suspectBackoff = problem.Backoff{First: 50 * time.Millisecond, Max: 400 * time.Millisecond}

// ByID reads as many of the ids as fit one request, in their order, and returns the rest. Of the scan it
// uses neither order nor bounds, so an absent row is gone, hidden or outside Where, whatever ACLs deny.
func (p *Pager) ByID(ctx context.Context, scan Scan, ids []string) (page *Page, rest []string, err error) {
	for {
		part := ids[:min(len(ids), p.size.current(), maxIDs)]
		if fits := func(n int) bool { return p.client.Fits(p.client.request(idRequest(scan, part[:n]))) }; !fits(len(part)) {
			part = part[:max(1, sort.Search(len(part), func(n int) bool { return !fits(n + 1) }))]
		}
		page, err = p.readIDs(ctx, scan, part)
		if errors.Is(err, transport.ErrBadReply) && len(part) == 1 {
			page, err = p.readSuspect(ctx, scan, part[0])
		} else if errors.Is(err, transport.ErrBadReply) {
			if err := p.shrink(ctx, scan, len(part), err); err != nil {
				return nil, nil, err
			}
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		if p.size.served(page); page.clipped {
			page.Release()
			continue
		}
		return page, ids[len(part):], nil
	}
}

// EachByID visits the rows with the given ids, page by page, and releases each page afterwards.
func (p *Pager) EachByID(ctx context.Context, scan Scan, ids []string, visit func(*Page) error) error {
	for len(ids) > 0 {
		page, rest, err := p.ByID(ctx, scan, ids)
		if err != nil {
			return err
		}
		err = visit(page)
		page.Release()
		if err != nil {
			return err
		}
		ids = rest
	}
	return nil
}

func idRequest(scan Scan, ids []string) listRequest {
	return listRequest{
		scan: scan, selection: scan.Select, query: query.And(scan.Where, scan.Select.withIDs(ids...)).String(), limit: len(ids) + 1,
		shrinkable: true, batchable: scan.Quiet && len(ids) <= batchedLimit && scan.Select.versionsOnly(),
	}
}

// withIDs is the condition for the rows with the given ids.
func (s Source) withIDs(ids ...string) query.Query {
	fields := s.idFields()
	if len(fields) == 1 {
		return query.In(fields[0], ids...)
	}
	var rows []query.Query
	for _, id := range ids {
		var row query.Query
		for i, member := range splitID(id, len(fields)) {
			row = query.And(row, query.Equal(fields[i], member))
		}
		rows = append(rows, row)
	}
	return query.Or(rows...)
}

func (p *Pager) readIDs(ctx context.Context, scan Scan, ids []string) (*Page, error) {
	rank := make(map[string]int, len(ids))
	for i, id := range ids {
		members := splitID(id, len(scan.Select.idFields()))
		if id == "" || members == nil || slices.ContainsFunc(members, func(m string) bool { return !query.Literal(m) }) {
			return nil, problem.Usagef("%.80q cannot be the id of a row of %s", id, scan.Select.Table).
				Remedyf("give ids as the header nowstream.sys_id shows them").OnTable(scan.Select.Table)
		}
		rank[id] = i
	}
	request := idRequest(scan, ids)
	request.counted, request.account = p.client.omitsCount.Load(), p.account
	page, _, err := p.client.list(ctx, request)
	if err != nil {
		return nil, err
	}
	if page.objects > len(ids) {
		return nil, scan.ignored("a read by id returned other rows")
	}
	slices.SortStableFunc(page.Rows, func(a, b Row) int { return rank[a.id] - rank[b.id] })
	return page, nil
}

// readSuspect tells a row that the instance cannot render from an instance that is failing as a whole.
func (p *Pager) readSuspect(ctx context.Context, scan Scan, id string) (*Page, error) {
	// Neighbours that are broken themselves fail every time, so on a steady instance this number does not change.
	usualFailures, err := p.readNeighbour(ctx, scan, id)
	if err != nil {
		return nil, err
	}
	for attempt, needed := 0, suspectReads; attempt < needed; attempt++ {
		if err := problem.Sleep(ctx, suspectBackoff.Delay(attempt+1)); err != nil {
			return nil, err
		}
		if page, err := p.readIDs(ctx, scan, []string{id}); !errors.Is(err, transport.ErrBadReply) {
			return page, err
		}
		failures, err := p.readNeighbour(ctx, scan, id)
		if err != nil {
			return nil, err
		}
		if failures != usualFailures {
			needed = unsteadySuspectReads
		}
	}
	// The reason is published, and the instance's own words may quote a value that is masked.
	row := Unreadable{ID: id, ModCount: -1, Reason: "the instance cannot render this row: read it by its sys_id with the Table API to see why"}
	scan.Select = scan.Select.Versions()
	if listing, err := p.readIDs(ctx, scan, []string{id}); err == nil {
		defer listing.Release()
		if len(listing.Rows) == 0 {
			return &Page{}, nil
		}
		row.Time, row.ModCount = listing.Rows[0].Time(), listing.Rows[0].ModCount()
	}
	return &Page{Unreadable: []Unreadable{row}}, nil
}

// readNeighbour succeeds if some other row loads with the same columns. It tries a few, as they may be broken too,
// and each twice, so that chance seldom cuts a run of failures short. It returns how many reads failed first.
func (p *Pager) readNeighbour(ctx context.Context, scan Scan, id string) (failures int, err error) {
	fields := scan.Select.idFields()
	others := query.Where(fields[0], "!=", splitID(id, len(fields))[0])
	for _, offset := range []int{0, 1, 7, 0, 1, 7} {
		var page *Page
		page, _, err = p.client.list(ctx, listRequest{scan: scan, selection: scan.Select, query: others.String(), limit: 1, offset: offset, shrinkable: true})
		if err == nil {
			page.Release()
		}
		if !errors.Is(err, transport.ErrBadReply) {
			break
		}
		failures++
	}
	return failures, err
}
