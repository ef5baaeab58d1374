package stream

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// listedRows is the size at which a range is listed rather than halved again.
	listedRows = 1000
	// denseRanges is how many ranges a table is cut into where nearly every listedRows would differ.
	denseRanges = 32
	// batchedCountRows is the most rows whose count is quick enough to share a batch with other tables' polls.
	batchedCountRows = 20000
	// maxDifferences keeps the record of known differences small.
	maxDifferences = 256
)

// count compares the Aggregate API's count and sum of sys_mod_count with the ledger's. Where they differ, it halves
// the range of ids until listing it is cheap. A count is only a hint: what is published rests on the listing.
type count struct {
	// owed says that the cursor asks for this count.
	owed bool
	// listAll lists every id, where counts cannot show what is looked for.
	listAll bool
	// todo holds the ranges still to compare, the next one last.
	todo    []idRange
	request *countRequest
	// polled says that the tail has been polled since the whole table's count came.
	polled bool

	listing *comparison
	// counted is the instance's count of the range being listed, if it gave one.
	counted *cursor.Sums
}

// idRange is the ids from one up to another. An empty bound is open.
type idRange struct {
	from, until string
	// rows is about how many the ledger has.
	rows int64
}

func (r idRange) whole() bool { return r.from == "" && r.until == "" }

func (r idRange) contains(d cursor.KnownDifference) bool {
	return d.From >= r.from && (r.until == "" || d.Until != "" && d.Until <= r.until)
}

func (r idRange) overlaps(d cursor.KnownDifference) bool {
	return (r.until == "" || d.From < r.until) && (d.Until == "" || d.Until > r.from)
}

func (r idRange) where(v view) query.Query {
	where := v.scope()
	if r.from != "" {
		where = query.And(where, query.Where("sys_id", ">=", r.from))
	}
	if r.until != "" {
		where = query.And(where, query.Where("sys_id", "<", r.until))
	}
	return where
}

// countRequest runs beside the loop, since counting a large table can take a minute.
type countRequest struct {
	*glance[cursor.Sums]
	// before is the ledger's count of the whole table when the request was sent.
	before cursor.Sums
}

func newCount(v view) *count {
	return &count{
		owed: v.cursor.CountOwed, listAll: !v.plan.Counted || v.cursor.CountOwed && v.plan.Rows.CountField == "",
		todo: []idRange{{rows: v.cursor.Totals.Sums.Rows}},
	}
}

func (c *count) Next(ctx context.Context, v view) (*batch, error) {
	if c.listing != nil {
		return c.list(ctx, v)
	}
	b := v.newBatch(countPolicy)
	if len(c.todo) == 0 {
		b.last, b.storeCursor = true, c.owed
		b.advance = func(next *cursor.Cursor) { next.CountOwed = next.CountOwed && !c.owed }
		return b, nil
	}
	r := c.todo[len(c.todo)-1]
	if c.listAll {
		c.beginListing(v, r, nil)
		return b, nil
	}
	if c.request == nil {
		c.request = requestCount(ctx, v, r)
	}
	if !c.request.ended() {
		return nil, nil
	}
	return b, c.compare(v, r, b)
}

func requestCount(ctx context.Context, v view, r idRange) *countRequest {
	request := startGlance(ctx, v, func(ctx context.Context) (sums cursor.Sums, err error) {
		sums.Rows, sums.Edits, err = v.client.CountEdits(ctx, v.plan.Rows.Source, r.where(v), v.batchReads && r.rows <= batchedCountRows)
		return sums, err
	})
	return &countRequest{glance: request, before: v.cursor.Totals.Sums}
}

// compare decides what a range's count calls for. It changes only the search itself, so b needs no commit.
func (c *count) compare(v view, r idRange, b *batch) error {
	request := c.request
	if err := request.err; err != nil {
		c.request = nil
		if !problem.IsFatal(err) && !errors.Is(err, transport.ErrBadReply) {
			return err
		}
		v.log.Debug("the rows cannot be counted, so their ids are listed", "cause", err)
		c.beginListing(v, r, nil)
		return nil
	}
	// A zero may be the instance's way of denying a condition.
	if request.result.Rows == 0 {
		c.beginListing(v, r, &request.result)
		return nil
	}
	unexplained := request.result
	for _, known := range v.differences {
		if r.contains(known) {
			unexplained = unexplained.Plus(known.By, -1)
		}
	}
	if r.whole() && (unexplained == request.before || unexplained == v.cursor.Totals.Sums) {
		c.pop()
		return nil
	}
	if r.whole() && !c.polled {
		// Most often the difference is a change that the next poll brings anyway.
		b.pollFirst, c.polled = true, true
		return nil
	}
	own, middle := sumRange(v, r)
	if r.whole() && own != v.cursor.Totals.Sums {
		b.storeCursor, b.advance = true, v.ledger.Recount
	}
	gap := unexplained.Plus(own, -1)
	dense := own.Rows <= v.cursor.Totals.Sums.Rows/denseRanges && max(gap.Rows, -gap.Rows)*listedRows >= own.Rows
	bound := splitAt(v, r, middle)
	switch {
	case gap == cursor.Sums{}:
		c.pop()
	case own.Rows <= listedRows || dense || bound == "":
		c.beginListing(v, r, &request.result)
	default:
		c.pop()
		c.todo = append(c.todo, idRange{bound, r.until, own.Rows / 2}, idRange{r.from, bound, own.Rows / 2})
	}
	return nil
}

func (c *count) pop() { c.todo, c.request = c.todo[:len(c.todo)-1], nil }

// sumRange returns the ledger's count of a range, and an id near its middle on whose place all collations agree.
func sumRange(v view, r idRange) (sums cursor.Sums, middle string) {
	v.ledger.Scan(r.from, r.until, func(id []byte, entry *cursor.Entry) bool {
		sums = sums.Plus(v.cursor.Counted(entry), 1)
		if middle == "" && sums.Rows > r.rows/2 && string(id) > r.from && strings.Trim(string(id), "0123456789abcdef") == "" {
			middle = string(id)
		}
		return true
	})
	return sums, middle
}

// splitAt returns where to halve a range, or "" if it cannot be. A small known difference is not cut, since it would be lost.
func splitAt(v view, r idRange, middle string) string {
	for _, known := range v.differences {
		switch {
		case middle <= known.From || known.Until != "" && middle >= known.Until || !r.contains(known):
		case known.From > r.from:
			return known.From
		case known.Until != r.until:
			return known.Until
		case r.rows <= v.cursor.Totals.Sums.Rows/denseRanges:
			return ""
		}
	}
	return middle
}

func (c *count) beginListing(v view, r idRange, counted *cursor.Sums) {
	c.pop()
	c.counted = counted
	start := comparisonProgress{compared: r.from}
	c.listing = &comparison{
		policy: countPolicy, expected: expectedInScope, at: start, next: start,
		scan: servicenow.Scan{From: r.from, Until: r.until, Bulk: r.rows > 0, Quiet: v.batchReads && r.rows == 0},
	}
}

// list steps the listing. Once that is committed, what still differs is known, and is not searched for again.
func (c *count) list(ctx context.Context, v view) (*batch, error) {
	listed := c.listing.at
	if !listed.ended || listed.seen != nil || len(listed.differing) > 0 {
		b, err := c.listing.Next(ctx, v)
		if err == nil {
			b.last = false
		}
		return b, err
	}
	r := idRange{from: c.listing.scan.From, until: c.listing.scan.Until}
	known := cursor.KnownDifference{From: r.from, Until: r.until, Hidden: listed.hidden > 0}
	// The count is older than the listing. So a change between the two can cause another search, and never hide from one.
	if c.counted != nil && c.counted.Rows > 0 {
		own, _ := sumRange(v, r)
		known.By = c.counted.Plus(own, -1)
	}
	b := v.newBatch(countPolicy)
	if differences := withDifference(v.differences, r, known); !slices.Equal(differences, v.differences) {
		b.differences = &differences
	}
	c.listing = nil
	return b, nil
}

func (c *count) Committed(b *batch) {
	if c.listing != nil {
		c.listing.Committed(b)
	}
}

// withDifference replaces what was known about a range. The result is sorted, and its ranges do not overlap.
func withDifference(all []cursor.KnownDifference, r idRange, known cursor.KnownDifference) []cursor.KnownDifference {
	all = slices.DeleteFunc(slices.Clone(all), r.overlaps)
	if known.Hidden || known.By != (cursor.Sums{}) {
		all = append(all, known)
	}
	slices.SortFunc(all, func(a, b cursor.KnownDifference) int { return strings.Compare(a.From, b.From) })
	if len(all) <= maxDifferences {
		return all
	}
	var merged []cursor.KnownDifference
	for pair := range slices.Chunk(all, 2) {
		first := pair[0]
		if len(pair) == 2 {
			first.Until, first.By, first.Hidden = pair[1].Until, first.By.Plus(pair[1].By, 1), first.Hidden || pair[1].Hidden
		}
		merged = append(merged, first)
	}
	return merged
}
