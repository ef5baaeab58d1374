// Package ranges reads a whole table in parallel, as ranges of ids or of time that each keep their own position.
package ranges

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// These bound a new range, in pages. A narrower one is not worth its request, and rows are seldom as dense
// far ahead as they are here.
const narrowestCut, widestCut = 0.3, 16

// OfIDs divides all ids into count ranges. The bounds are lower-case hex digits, which every collation
// orders alike, so each id, however odd, falls into exactly one range.
func OfIDs(count int) []cursor.Range {
	return divide(idAxis{}, cursor.Range{}, 0, math.MaxUint64/uint64(count), count-1)
}

// OfTime divides the time from one moment up to another into at most count ranges.
func OfTime(from, until time.Time, count int) []cursor.Range {
	whole := cursor.Range{From: query.Time(from), Until: query.Time(until)}
	width := (until.Unix() - from.Unix()) / int64(count)
	if width < 1 || from.Unix() < 0 {
		return []cursor.Range{whole}
	}
	return divide(timeAxis{}, whole, uint64(from.Unix()), uint64(width), count-1)
}

// Worthwhile returns how many ranges to begin with: one for each job, unless there are fewer pages.
func Worthwhile(rows int64, pageSize, jobs int) int {
	return int(max(1, min(rows/int64(pageSize), int64(jobs))))
}

// Advance returns the ranges that are left once a read is committed. It may reuse the slice.
func Advance(ranges []cursor.Range, read Read) []cursor.Range {
	at := slices.IndexFunc(ranges, func(r cursor.Range) bool { return r.From == read.Range.From })
	return slices.Replace(ranges, at, at+1, read.Rest...)
}

// divide cuts a range at origin+width, origin+2*width and so on. The first part keeps the position.
func divide(a axis, r cursor.Range, origin, width uint64, cuts int) []cursor.Range {
	var parts []cursor.Range
	for i := 1; i <= cuts; i++ {
		bound := a.bound(origin + uint64(i)*width)
		parts = append(parts, cursor.Range{From: r.From, Until: bound, After: r.After})
		r = cursor.Range{From: bound, Until: r.Until}
	}
	return append(parts, r)
}

// remainder is the unread part of a range. Its pages are a guess, and zero if none can be made.
type remainder struct {
	cursor.Range
	pages float64

	axis      axis
	here      uint64
	pageWidth float64
}

// remainderOf judges the size of what is left of r by the page just read.
func remainderOf(scan servicenow.Scan, r cursor.Range, page *servicenow.Page) remainder {
	var a axis = idAxis{}
	if scan.By != "" {
		a = timeAxis{}
	}
	if len(page.Rows) < 2 || scan.Descending || scan.By != "" && scan.By != scan.Select.TimeField {
		return remainder{Range: r}
	}
	first, firstOK := a.coordinate(firstOf(scan, page.Rows[0]))
	here, hereOK := a.coordinate(r.After[0])
	end, endOK := a.coordinate(r.Until)
	if r.Until == "" && scan.By == "" {
		end, endOK = math.MaxUint64, true
	}
	if !firstOK || !hereOK || !endOK || here <= first || end <= here {
		return remainder{Range: r}
	}
	pageWidth := float64(here - first)
	return remainder{Range: r, pages: float64(end-here) / pageWidth, axis: a, here: here, pageWidth: pageWidth}
}

// split makes at most so many cuts. Every part but the last holds pagesEach, which is at most widestCut.
func (r remainder) split(cuts int) (parts []cursor.Range, pagesEach float64) {
	cuts = int(min(float64(cuts), r.pages/narrowestCut-1))
	if cuts < 1 {
		return []cursor.Range{r.Range}, 0
	}
	pagesEach = min(r.pages/float64(cuts+1), widestCut)
	width := uint64(pagesEach * r.pageWidth)
	if width < 1 {
		return []cursor.Range{r.Range}, 0
	}
	return divide(r.axis, r.Range, r.here, width, cuts), pagesEach
}

func firstOf(scan servicenow.Scan, row servicenow.Row) string {
	if scan.By == "" {
		return row.ID()
	}
	return row.Get(scan.By)
}

// axis lays the values of the ordering column along a line.
type axis interface {
	coordinate(value string) (uint64, bool)
	bound(coordinate uint64) string
}

type idAxis struct{}

// coordinate places only ids that begin with lower-case hex digits. Where the instance puts others is unknown.
func (idAxis) coordinate(id string) (uint64, bool) {
	if len(id) < 16 || strings.ContainsAny(id[:16], "ABCDEF") {
		return 0, false
	}
	at, err := strconv.ParseUint(id[:16], 16, 64)
	return at, err == nil
}

func (idAxis) bound(at uint64) string { return fmt.Sprintf("%016x", at) }

type timeAxis struct{}

func (timeAxis) coordinate(value string) (uint64, bool) {
	t, err := time.Parse(query.TimeLayout, value)
	return uint64(t.Unix()), err == nil && t.Unix() >= 0
}

func (timeAxis) bound(at uint64) string { return query.Time(time.Unix(int64(at), 0)) }
