package simulator

import (
	"math"
	"slices"

	"github.com/nowstream/nowstream/internal/simulator/encoded"
)

// A route is the parts of one index that hold every row a branch can match.
type route struct {
	index *index
	spans []span
	exact bool // and no other row
}

func (r route) size() int {
	total := 0
	for _, s := range r.spans {
		total += s.size()
	}
	return total
}

// first returns the first n matching rows in the query's order, ties broken by id.
func (s *selection) first(n int) []*record {
	var rows []*record
	sorted := len(s.branches) == 1 && s.tiesGoByID()
	for _, b := range s.branches {
		way, limit := s.narrowest(b), math.MaxInt
		if ordered, ok := s.inOrder(b); ok && worthWalking(ordered, way, n) {
			way, limit = ordered, n
		} else {
			sorted = false
		}
		rows = append(rows, s.walk(b, way, limit)...)
	}
	if !sorted {
		slices.SortFunc(rows, s.compare)
		rows = slices.Compact(rows)
	}
	return rows[:min(n, len(rows))]
}

// worthWalking compares reading in order until n rows match with reading all of the narrowest route and sorting it.
func worthWalking(ordered, narrowest route, n int) bool {
	all, candidates := float64(ordered.size()), float64(narrowest.size())
	return all <= candidates || float64(n)*all < candidates*candidates
}

func (s *selection) count() int {
	if len(s.branches) == 1 && s.scope == nil {
		if way := s.narrowest(s.branches[0]); way.exact {
			return way.size()
		}
	}
	total := 0
	for i, b := range s.branches {
		for _, r := range s.walk(b, s.narrowest(b), math.MaxInt) {
			if !slices.ContainsFunc(s.branches[:i], func(earlier branch) bool { return earlier.matches(r) }) {
				total++
			}
		}
	}
	return total
}

// walk stops at limit rows, or where an index's ties are not in the query's order, at the end of the last row's ties.
func (s *selection) walk(b branch, way route, limit int) []*record {
	var rows []*record
	descending, wholeTies, lead := s.descending(), !s.tiesGoByID(), way.index.column
	if descending {
		slices.Reverse(way.spans)
	}
	for _, part := range way.spans {
		if len(rows) >= limit {
			break
		}
		way.index.scan(part, descending, func(r *record) bool {
			if len(rows) >= limit && lead.compare(lead.of(r), lead.of(rows[limit-1])) != 0 {
				return false
			}
			s.examined++
			if b.matches(r) && (s.scope == nil || s.scope(r)) {
				rows = append(rows, r)
			}
			return len(rows) < limit || wholeTies
		})
	}
	return rows
}

// tiesGoByID reports whether the first sort key's index has the whole of the query's order.
func (s *selection) tiesGoByID() bool {
	id := s.table.byName["sys_id"]
	return len(s.order) < 2 || s.order[0].is(id) || s.order[1].is(id) && s.order[1].descending == s.order[0].descending
}

func (s *selection) descending() bool { return len(s.order) > 0 && s.order[0].descending }

func (s *selection) compare(a, b *record) int {
	for i := range s.order {
		key := &s.order[i]
		if order := key.compare(key.value(a), key.value(b)); order != 0 && key.descending {
			return -order
		} else if order != 0 {
			return order
		}
	}
	if s.descending() {
		a, b = b, a
	}
	return s.rows.primary.id.compare(a.id(), b.id())
}

// inOrder returns the route by the first sort key, unless that is a dot-walk.
func (s *selection) inOrder(b branch) (route, bool) {
	if len(s.order) == 0 {
		return s.routeBy(s.table.byName["sys_id"], b), true
	}
	if len(s.order[0].hops) > 0 {
		return route{}, false
	}
	return s.routeBy(s.order[0].column, b), true
}

func (s *selection) narrowest(b branch) route {
	best := route{s.rows.primary, []span{s.rows.primary.whole()}, len(b) == 0}
	for _, g := range b {
		if c := g[0]; len(g) == 1 && len(c.hops) == 0 && c.Indexed {
			if way := s.routeBy(c.column, b); way.size() <= best.size() {
				best = way
			}
		}
	}
	return best
}

func (s *selection) routeBy(lead *column, b branch) route {
	x := s.rows.index(lead)
	way := route{index: x, exact: true}
	bounds := x.whole()
	var list *condition
	for _, g := range b {
		c := &g[0]
		if len(g) > 1 || !c.is(lead) {
			way.exact = false
		} else if part, ok := x.bounds(c); ok {
			bounds = bounds.within(part)
		} else if c.operator == encoded.In && list == nil {
			list = c
		} else {
			way.exact = false
		}
	}
	if x != s.rows.primary && bounds.size() > 0 {
		bounds = s.trimTies(x, b, bounds)
	}
	if list == nil {
		way.spans = []span{bounds}
		return way
	}
	for _, value := range list.values {
		way.spans = append(way.spans, x.equal(value).within(bounds))
	}
	return way
}

// bounds returns the positions that a condition on the index's column matches, if they are one span.
func (x *index) bounds(c *condition) (span, bool) {
	end := x.whole().to
	filled := func(s span) span { return s.within(span{x.equal("").to, end}) }
	switch c.operator {
	case encoded.Equal:
		return x.equal(c.values[0]), true
	case encoded.IsEmpty:
		return x.equal(""), true
	case encoded.IsNotEmpty:
		return filled(x.whole()), true
	case encoded.Greater:
		return span{x.equal(c.values[0]).to, end}, true
	case encoded.GreaterOrEqual:
		return filled(span{x.equal(c.values[0]).from, end}), true
	case encoded.Less:
		return filled(span{0, x.equal(c.values[0]).from}), true
	case encoded.LessOrEqual:
		return filled(span{0, x.equal(c.values[0]).to}), true
	case encoded.Between:
		return filled(span{x.equal(c.values[0]).from, x.equal(c.values[1]).to}), true
	}
	return span{}, false
}

// trimTies skips the rows that share the range's first value and come before the cursor's id. It serves both keyset
// forms: among those rows, "time=T^id>S" and "time>=T^time>T^ORid>S" each come down to "id>S".
func (s *selection) trimTies(x *index, b branch, bounds span) span {
	first := x.at(bounds.from)
	ties := x.equal(x.column.of(first)).within(bounds)
	for _, g := range b {
		open := slices.DeleteFunc(slices.Clone(g), func(c condition) bool {
			return c.is(x.column) && c.values != nil && !c.matches(first)
		})
		if len(open) != 1 || !open[0].is(s.table.byName["sys_id"]) {
			continue
		}
		if c := open[0]; c.operator == encoded.Greater || c.operator == encoded.GreaterOrEqual {
			bounds.from = max(bounds.from, x.search(ties, c.matches))
		}
	}
	return bounds
}
