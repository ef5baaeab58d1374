package simulator

import (
	"slices"
	"sort"
	"sync"

	"github.com/tidwall/btree"
)

// A rowSet holds a table's rows, its descendants' included. Any column gets an index when first asked for one.
type rowSet struct {
	primary *index

	building  sync.Mutex // readers share the instance's lock, and may each want an index
	secondary map[*column]*index
}

// An index orders rows by one column, then by id.
type index struct {
	column, id *column
	tree       *btree.BTreeG[*record]
}

// newRowSet takes over rows.
func newRowSet(id *column, rows []*record) *rowSet {
	return &rowSet{primary: newIndex(id, id, rows)}
}

func indexOrder(c, id *column) func(a, b *record) int {
	return func(a, b *record) int {
		if order := c.compare(c.of(a), c.of(b)); order != 0 {
			return order
		}
		return id.compare(a.id(), b.id())
	}
}

func newIndex(c, id *column, rows []*record) *index {
	compare := indexOrder(c, id)
	tree := btree.NewBTreeGOptions(func(a, b *record) bool { return compare(a, b) < 0 }, btree.Options{NoLocks: true})
	slices.SortFunc(rows, compare)
	for _, r := range rows {
		tree.Load(r)
	}
	return &index{column: c, id: id, tree: tree}
}

func (s *rowSet) index(c *column) *index {
	if c.slot == idSlot && c.base == nil {
		return s.primary
	}
	s.building.Lock()
	defer s.building.Unlock()
	if s.secondary[c] == nil {
		if s.secondary == nil {
			s.secondary = map[*column]*index{}
		}
		s.secondary[c] = newIndex(c, s.primary.id, s.all())
	}
	return s.secondary[c]
}

func (s *rowSet) all() []*record { return s.primary.tree.Items() }

func (s *rowSet) get(id string) *record {
	r, _ := s.primary.tree.Get(&record{own: [ownSlots]string{idSlot: id}})
	return r
}

// find returns the rows in which a column has a value.
func (s *rowSet) find(c *column, value string) []*record {
	var rows []*record
	x := s.index(c)
	x.scan(span{x.start(value), x.tree.Len()}, false, func(r *record) bool {
		if c.compare(c.of(r), value) != 0 {
			return false
		}
		rows = append(rows, r)
		return true
	})
	return rows
}

// replace swaps one version for another. Either may be nil.
func (s *rowSet) replace(old, next *record) {
	s.primary.replace(old, next)
	for _, x := range s.secondary {
		x.replace(old, next)
	}
}

// frozen returns a copy that later writes do not reach. It needs the write lock.
func (s *rowSet) frozen() *rowSet {
	primary := *s.primary
	primary.tree = primary.tree.Copy()
	return &rowSet{primary: &primary}
}

func (x *index) replace(old, next *record) {
	if old != nil {
		x.tree.Delete(old)
	}
	if next != nil {
		x.tree.Set(next)
	}
}

// A span is the half-open range of an index's positions.
type span struct{ from, to int }

func (s span) size() int { return max(s.to-s.from, 0) }

func (s span) within(other span) span { return span{max(s.from, other.from), min(s.to, other.to)} }

func (x *index) whole() span { return span{0, x.tree.Len()} }

func (x *index) at(position int) *record {
	r, _ := x.tree.GetAt(position)
	return r
}

// search returns the first position of a span at which a condition, false before and true after, holds.
func (x *index) search(s span, reached func(*record) bool) int {
	return s.from + sort.Search(s.size(), func(i int) bool { return reached(x.at(s.from + i)) })
}

func (x *index) start(value string) int {
	return x.search(x.whole(), func(r *record) bool { return x.column.compare(x.column.of(r), value) >= 0 })
}

func (x *index) equal(value string) span {
	end := x.search(x.whole(), func(r *record) bool { return x.column.compare(x.column.of(r), value) > 0 })
	return span{x.start(value), end}
}

// scan visits a span's rows until visit returns false.
func (x *index) scan(s span, descending bool, visit func(*record) bool) {
	left := s.size()
	step := func(r *record) bool {
		left--
		return visit(r) && left > 0
	}
	switch {
	case left == 0:
	case descending:
		x.tree.Descend(x.at(s.to-1), step)
	default:
		x.tree.Ascend(x.at(s.from), step)
	}
}
