package simulator

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/simulator/encoded"
)

// A selection is an encoded query bound to a table and a caller.
type selection struct {
	table    *table
	rows     *rowSet
	branches []branch
	order    []sortKey
	scope    func(*record) bool
	examined int
}

type (
	branch []group     // all must match
	group  []condition // any must match
)

type condition struct {
	path
	operator encoded.Operator
	values   []string
	matches  func(*record) bool
}

type sortKey struct {
	path
	descending bool
}

func (b branch) matches(r *record) bool {
	for _, g := range b {
		if !g.matches(r) {
			return false
		}
	}
	return true
}

func (g group) matches(r *record) bool {
	for i := range g {
		if g[i].matches(r) {
			return true
		}
	}
	return false
}

// A binder turns terms into conditions and notes what it could not.
type binder struct {
	*call
	invalid, refused, emptied bool
	rangeFaults               map[*Injected]bool // so that each is drawn once in a request
}

// selectFrom binds the request's sysparm_query, or returns the refusal.
func (c *call) selectFrom(t *table) (*selection, *reply) {
	b := binder{call: c, rangeFaults: map[*Injected]bool{}}
	query := encoded.Parse(c.params.Get("sysparm_query"))
	s := &selection{table: t, rows: c.rowsOf(t), scope: c.scope(t)}
	for _, parsed := range query.Branches {
		bound := b.groups(t, parsed.Groups)
		for _, related := range parsed.Related {
			bound = append(bound, b.related(t, related)...)
		}
		s.branches = append(s.branches, bound)
	}
	for _, sort := range query.Order {
		if p, ok := c.in.resolve(t, sort.Field); ok && b.permits(p, true, true) {
			s.order = append(s.order, sortKey{p, sort.Descending})
		}
	}
	if b.refused {
		return nil, failure(403, "Insufficient rights to query records", "Field(s) present in the query do not have permission to be read")
	}
	if b.emptied || b.invalid && c.behavior.InvalidQueryReturnsNoRows {
		s.branches = nil
	}
	return s, nil
}

func (b *binder) groups(t *table, parsed []encoded.Group) branch {
	var bound branch
	for _, terms := range parsed {
		var g group
		for _, term := range terms {
			if c, ok := b.term(t, term); ok {
				g = append(g, c)
			}
		}
		if len(g) > 0 {
			bound = append(bound, g)
		}
	}
	return bound
}

// permits applies the query ACLs to a term or a sort key.
func (b *binder) permits(p path, isRange, isSort bool) bool {
	if b.access.hidesColumn(p.table, p.column) {
		b.refused = true
	}
	if !isRange {
		return true
	}
	if p.table.view != nil && p.Name == "sys_id" {
		return false // a view's ids are made up after the query has run
	}
	b.refused = b.refused || b.rangeFault(RangeRefused, p.Name)
	b.emptied = b.emptied || !isSort && b.rangeFault(RangeEmpty, p.Name)
	return !b.rangeFault(RangeIgnored, p.Name)
}

func (b *binder) term(t *table, term encoded.Term) (condition, bool) {
	p, known := b.in.resolve(t, term.Field)
	if !known || term.Operator == "" {
		b.invalid = true
		return condition{}, false
	}
	if !b.permits(p, term.Operator.IsRange(), false) {
		return condition{}, false
	}
	c := condition{path: p, operator: term.Operator}
	switch term.Operator {
	case encoded.SameAs, encoded.NotSameAs, encoded.MoreThan, encoded.LessThan,
		encoded.GreaterThanField, encoded.LessThanField, encoded.GreaterOrEqualField, encoded.LessOrEqualField:
		name, rest, _ := strings.Cut(term.Value, "@")
		other, known := b.in.resolve(t, name)
		b.invalid = b.invalid || !known
		test := b.fieldTest(p.column, term.Operator, rest)
		c.matches = func(r *record) bool { return test(p.value(r), other.value(r)) }
		return c, known
	case encoded.Relative, encoded.DatePart:
		test, known := b.timeTest(term)
		c.matches = func(r *record) bool { return test(p.value(r)) }
		return c, known
	case encoded.On, encoded.NotOn:
		c.operator = encoded.Between
		_, term.Value, _ = strings.Cut(term.Value, "@") // the label
	case encoded.Contains:
		c.operator = encoded.Like
	case encoded.InstanceOf:
		c.matches = func(r *record) bool { return b.in.tables[p.value(r)].isA(term.Value) }
		return c, true
	case encoded.Dynamic:
		if term.Value != dynamicMe {
			return c, false
		}
		c.operator, term.Value = encoded.Equal, b.userID()
	}
	if c.values, known = b.operands(p.column, c.operator, term.Value); !known {
		return c, false
	}
	test := valueTest(p.column, c.operator, c.values)
	switch {
	case term.Operator == encoded.NotOn:
		c.operator, c.values = encoded.NotOn, nil // which no index serves
		c.matches = func(r *record) bool { return p.value(r) != "" && !test(p.value(r)) }
	case term.Operator == encoded.In && term.Value == "":
		c.matches = func(*record) bool { return false }
	case searches(c.operator) && p.isReference() && p.referenceKey == "":
		c.matches = func(r *record) bool { return test(b.displayValue(p.column, p.holder(r), p.value(r))) }
	default:
		c.matches = func(r *record) bool { return test(p.value(r)) }
	}
	return c, true
}

// searches reports whether an operator looks for a part of a text. In a reference, that is the display value.
func searches(operator encoded.Operator) bool {
	return operator == encoded.Like || operator == encoded.NotLike || operator == encoded.StartsWith || operator == encoded.EndsWith
}

func (b *binder) operands(c *column, operator encoded.Operator, text string) ([]string, bool) {
	literals := []string{text}
	switch {
	case text == "" && (searches(operator) || operator == encoded.NotIn):
		return nil, false
	case operator == encoded.Between:
		if literals = strings.SplitN(text, "@", 2); len(literals) < 2 {
			return nil, false
		}
	case (operator == encoded.In || operator == encoded.NotIn) && !strings.HasPrefix(text, scriptPrefix):
		literals = strings.Split(text, ",")
	case searches(operator):
		if !strings.HasPrefix(text, scriptPrefix) {
			return literals, true
		}
	}
	for i, literal := range literals {
		var ok bool
		if literals[i], ok = b.evaluate(c, literal); !ok {
			return nil, false
		}
	}
	if operator != encoded.Between {
		slices.SortFunc(literals, c.compare)
		literals = slices.CompactFunc(literals, func(x, y string) bool { return c.compare(x, y) == 0 })
	}
	return literals, true
}

// valueTest treats an empty value as SQL does a null: it is neither above, below nor unequal to anything.
func valueTest(c *column, operator encoded.Operator, operands []string) func(string) bool {
	operand, folded := operands[0], strings.ToLower(operands[0])
	listed := func(value string) bool {
		_, found := slices.BinarySearchFunc(operands, value, c.compare)
		return found
	}
	switch operator {
	case encoded.Equal, encoded.In:
		return listed
	case encoded.NotEqual, encoded.NotIn:
		return func(v string) bool { return v != "" && !listed(v) }
	case encoded.Less:
		return func(v string) bool { return v != "" && c.compare(v, operand) < 0 }
	case encoded.LessOrEqual:
		return func(v string) bool { return v != "" && c.compare(v, operand) <= 0 }
	case encoded.Greater:
		return func(v string) bool { return v != "" && c.compare(v, operand) > 0 }
	case encoded.GreaterOrEqual:
		return func(v string) bool { return v != "" && c.compare(v, operand) >= 0 }
	case encoded.Between:
		return func(v string) bool { return v != "" && c.compare(v, operand) >= 0 && c.compare(v, operands[1]) <= 0 }
	case encoded.Like:
		return func(v string) bool { return v != "" && strings.Contains(strings.ToLower(v), folded) }
	case encoded.NotLike:
		return func(v string) bool { return v != "" && !strings.Contains(strings.ToLower(v), folded) }
	case encoded.StartsWith:
		return func(v string) bool { return v != "" && strings.HasPrefix(strings.ToLower(v), folded) }
	case encoded.EndsWith:
		return func(v string) bool { return v != "" && strings.HasSuffix(strings.ToLower(v), folded) }
	case encoded.IsEmpty, encoded.EmptyString:
		return func(v string) bool { return v == "" }
	case encoded.IsNotEmpty:
		return func(v string) bool { return v != "" }
	}
	return func(string) bool { return true }
}

var countColumn = &column{ordering: byNumber}

// related binds an RLQUERY block as a branch of one group, or of none if it is invalid.
func (b *binder) related(t *table, parsed encoded.Related) branch {
	tableName, columnName, _ := strings.Cut(parsed.Count.Field, ".")
	other := b.in.tables[tableName]
	if other == nil || other.view != nil || other.byName[columnName] == nil || parsed.Count.Operator == encoded.Between {
		b.invalid = true
		return nil
	}
	inner := b.groups(other, parsed.Groups)
	enough := valueTest(countColumn, parsed.Count.Operator, []string{parsed.Count.Value})
	return branch{{{path: path{table: t, column: countColumn}, matches: func(r *record) bool {
		pointing := other.rows.find(other.byName[columnName], r.id())
		return enough(strconv.Itoa(len(slices.DeleteFunc(pointing, func(r *record) bool { return !inner.matches(r) }))))
	}}}}
}
