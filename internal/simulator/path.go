package simulator

import "strings"

// A path is a column, or a dot-walk that ends in one.
type path struct {
	*column
	table *table // that has the last column
	hops  []hop
}

// A hop follows a reference or, with no column, takes the row as one of a child class (ref_<class>).
type hop struct {
	from *column
	to   *table
}

// resolve reports false for a name that is unknown at any step.
func (in *Instance) resolve(t *table, name string) (path, bool) {
	p := path{table: t}
	for {
		if p.column = p.table.byName[name]; p.column != nil {
			return p, true
		}
		first, rest, walks := strings.Cut(name, ".")
		from := p.table.byName[first]
		if class, casts := strings.CutPrefix(first, "ref_"); casts && walks && from == nil && in.tables[class].isA(p.table.Name) {
			p.table, name = in.tables[class], rest
			p.hops = append(p.hops, hop{to: p.table})
			continue
		}
		if !walks || from == nil || !from.isReference() || in.tables[from.Reference] == nil {
			return path{}, false
		}
		p.table, name = in.tables[from.Reference], rest
		p.hops = append(p.hops, hop{from, p.table})
	}
}

// holder returns the row that has the last column, or nil where a reference is empty or dangles, or the row is of another class.
func (p *path) holder(r *record) *record {
	for _, h := range p.hops {
		if h.from != nil {
			r = h.to.referredTo(h.from, h.from.of(r))
		} else if r != nil && !r.class.isA(h.to.Name) {
			r = nil
		}
	}
	return r
}

func (p *path) value(r *record) string { return p.of(p.holder(r)) }

func (p *path) is(c *column) bool { return len(p.hops) == 0 && p.column == c }

// referredTo returns the row of t, which may be nil, that a reference's value names.
func (t *table) referredTo(from *column, value string) *record {
	if t == nil || value == "" {
		return nil
	}
	if key := t.byName[from.referenceKey]; key != nil {
		if rows := t.rows.find(key, value); len(rows) > 0 {
			return rows[0]
		}
		return nil
	}
	return t.rows.get(value)
}
