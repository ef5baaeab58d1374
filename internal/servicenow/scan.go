package servicenow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// Scan describes an ordered walk over the rows that match Where.
type Scan struct {
	Select *Selection
	Where  query.Query
	// By is a selected column to order by before the id; empty orders by id alone. Where the instance puts
	// empty values is unknown, so a bound or Where must rule them out.
	By         string
	Descending bool
	// From (inclusive) and Until (exclusive) bound the first column of the order. Either may be empty.
	From, Until string
	// Bulk yields connections to live reads.
	Bulk bool
	// Replica lets query_category route the read to a replica, which may be stale.
	Replica bool
	// Quiet says that few rows or none are expected, so the pager first asks for versions only, in a batch with other tables.
	Quiet bool
}

func (s Scan) order() []string {
	if s.By == "" {
		return s.Select.idFields()
	}
	return append([]string{s.By}, s.Select.idFields()...)
}

// beyond is the condition for the rows that follow a position. Two rows that share a second,
// (12:00:00, a) and (12:00:00, b), are told apart by the second branch:
//
//	sys_updated_on>12:00:00 ^NQ sys_updated_on=12:00:00^sys_id>a
func (s Scan) beyond(after Position) query.Query {
	order := s.order()
	var bounds, equal query.Query
	if s.From != "" && (after == nil || s.Descending) {
		bounds = query.Where(order[0], ">=", s.From)
	}
	if s.Until != "" {
		bounds = query.And(bounds, query.Where(order[0], "<", s.Until))
	}
	var branches []query.Query
	for i, value := range after {
		past := query.Where(order[i], ">", value)
		if i == 0 && s.Descending {
			past = query.Where(order[i], "<", value)
		} else if value == "" {
			past = query.Where(order[i], "ISNOTEMPTY", "")
		}
		branches = append(branches, query.And(equal, past))
		equal = query.And(equal, query.Equal(order[i], value))
	}
	return query.And(s.Where, query.Or(branches...), bounds)
}

// sorted appends the scan's order to a condition.
func (s Scan) sorted(where query.Query) string {
	terms := []string{where.String()}
	if where.IsZero() {
		terms = nil
	}
	for i, field := range s.order() {
		if i == 0 && s.Descending {
			field = "DESC" + field
		}
		terms = append(terms, "ORDERBY"+field)
	}
	return strings.Join(terms, "^")
}

// position returns the row's place, or nil if the row hides a column of the order
// or has a value there that a query cannot hold.
func (s Scan) position(row Row) Position {
	var at Position
	for _, field := range s.order() {
		i := row.buffer.selection.Index(field)
		if !row.Has(i) || !query.Literal(string(row.Value(i))) {
			return nil
		}
		at = append(at, string(row.Value(i)))
	}
	return at
}

// setNext finds the page's last position, if it has one, and leaves the rows past it to the page that follows.
func (s Scan) setNext(page *Page) {
	for i, row := range slices.Backward(page.Rows) {
		page.Next = s.position(row)
		if page.Next != nil {
			if !page.End {
				page.Rows = page.Rows[:i+1]
			}
			return
		}
	}
}

const rangeRemedy = "grant the user the query_range and query_match ACLs on %s, for its id, timestamp and filter fields"

// check catches an instance that dropped a condition or the order, which it does in silence.
func (s Scan) check(rows []Row, after Position) error {
	first := s.order()[0]
	field, timed := -1, s.By != "" && s.By == s.Select.TimeField
	afterID := ""
	if after != nil {
		afterID = joinID(after[len(after)-len(s.Select.idFields()):])
	}
	floor := s.From
	if after != nil && !s.Descending {
		floor = after[0]
	}
	for _, row := range rows {
		if row.id == afterID && slices.Equal(s.position(row), after) {
			return s.ignored("the cursor's own row came back")
		}
		if field < 0 {
			field = row.buffer.selection.Index(first)
		}
		value := row.Value(field)
		if ordered := timed && len(value) > 0 || s.By == "" && lowerHex(value); !ordered || s.Descending {
			continue
		}
		if (timed || lowerHex(floor)) && string(value) < floor || s.Until != "" && string(value) >= s.Until {
			return s.ignored(fmt.Sprintf("row %.64q has %s %.64q, outside the range or order that was asked for", row.id, first, value))
		}
		if timed && string(value) != floor {
			floor = string(value)
		}
	}
	return nil
}

func (s Scan) ignored(evidence string) error {
	return problem.Stopf("the instance ignores range conditions on %s, or reads times in another zone: %s", s.Select.Table, evidence).
		Remedyf(rangeRemedy+", and set the user's time zone to GMT", s.Select.Table).OnTable(s.Select.Table)
}

// lowerHex picks out the only ids that are ever compared here: those on whose order all collations agree.
func lowerHex[Text string | []byte](id Text) bool {
	for i := range len(id) {
		if c := id[i]; (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(id) > 0
}
