package simulator

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// View defines a database view. Its columns are its members', named <prefix>_<column>.
type View struct {
	Name    string
	Label   string
	Members []ViewMember
}

// ViewMember is one table of a view. Every member but the first has a Where.
type ViewMember struct {
	Table    string
	Prefix   string
	Where    string // one of this member's columns and one of an earlier member's, as in "usr_sys_id = inc_caller_id"
	LeftJoin bool
	Inactive bool     // takes no part in the view
	Fields   []string // the only columns that the view takes, sys_id and those of the join not excepted; default all
}

type view struct {
	View
	joining sync.Mutex
	joined  *table
	sources []viewSource
}

// A viewSource is what a join was computed from.
type viewSource struct {
	table   *table
	writes  int
	columns **column // a schema is replaced whole, so its address tells whether it changed
}

// CreateView adds a view and its rows in sys_db_view and sys_db_view_table. Like a real one, it has no dictionary rows.
func (in *Instance) CreateView(spec View) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.createView(spec)
}

func (in *Instance) createView(spec View) {
	for _, member := range spec.Members {
		in.mustWritable(member.Table, nil)
	}
	t := in.defineTable(Table{Name: spec.Name, Label: spec.Label, NoTimestamps: true})
	t.view = &view{View: spec}
	t.view.Members = slices.DeleteFunc(slices.Clone(spec.Members), func(m ViewMember) bool { return m.Inactive })
	joined := in.current(t)
	id := in.add("sys_db_view", Row{"name": t.Name, "label": t.Label})
	for i, member := range t.view.Members {
		if own, _ := joined.joinColumns(i); i > 0 && own == nil {
			panic("simulator: view " + spec.Name + " cannot join on " + strconv.Quote(member.Where))
		}
	}
	for i, member := range spec.Members {
		memberID := in.add("sys_db_view_table", Row{
			"view": id, "table": member.Table, "variable_prefix": member.Prefix, "where_clause": member.Where,
			"left_join": strconv.FormatBool(member.LeftJoin), "order": strconv.Itoa(100 * (i + 1)), "active": strconv.FormatBool(!member.Inactive),
		})
		for _, field := range member.Fields {
			in.add("sys_db_view_table_field", Row{"view_table": memberID, "field": field})
		}
	}
}

// current returns a table itself, and for a view a table that holds the join as it is now.
func (in *Instance) current(t *table) *table {
	v := t.view
	if v == nil {
		return t
	}
	var sources []viewSource
	for _, member := range v.Members {
		source := in.tables[member.Table]
		if source == nil {
			return t // a dropped member leaves the view empty
		}
		sources = append(sources, viewSource{source, source.writes, &source.columns[0]})
	}
	v.joining.Lock()
	defer v.joining.Unlock()
	if !slices.Equal(sources, v.sources) {
		v.joined, v.sources = in.join(t, sources), sources
	}
	return v.joined
}

func (in *Instance) join(t *table, sources []viewSource) *table {
	joined := &table{Table: t.Table, view: t.view}
	columns := slices.Clone(t.own)
	for i, source := range sources {
		for _, base := range source.table.columns {
			if !listedOrAny(t.view.Members[i].Fields, base.Name) {
				continue
			}
			spec := base.Column
			spec.Name, spec.Display = t.view.Members[i].Prefix+"_"+base.Name, false
			c := in.newColumn(spec, ownSlots)
			c.base, c.member = base, i
			columns = append(columns, c)
		}
	}
	joined.setColumns(columns)

	rows := []*record{{}}
	for i, source := range sources {
		own, earlier := joined.joinColumns(i)
		var longer []*record
		for _, r := range rows {
			var partners []*record
			if i == 0 {
				partners = source.table.rows.all()
			} else if own != nil && earlier.of(r) != "" {
				partners = source.table.rows.find(own.base, earlier.of(r))
			}
			if len(partners) == 0 && i > 0 && t.view.Members[i].LeftJoin {
				partners = []*record{nil}
			}
			for _, partner := range partners {
				longer = append(longer, &record{class: joined, members: append(slices.Clip(r.members), partner)})
			}
		}
		rows = longer
	}
	for _, r := range rows {
		r.own[idSlot] = syntheticID(r.members)
	}
	joined.rows = newRowSet(&column{Column: t.own[0].Column, ordering: byByte}, rows)
	return joined
}

// joinColumns returns the two sides of a member's Where, or nils if it does not have the one form that is understood.
func (t *table) joinColumns(member int) (own, earlier *column) {
	left, right, _ := strings.Cut(t.view.Members[member].Where, "=")
	own, earlier = t.byName[strings.TrimSpace(left)], t.byName[strings.TrimSpace(right)]
	if own == nil || earlier == nil {
		return nil, nil
	}
	if own.member < earlier.member {
		own, earlier = earlier, own
	}
	if own.member != member || earlier.member == member {
		return nil, nil
	}
	return own, earlier
}

func syntheticID(members []*record) string {
	id := []byte("__ENC__")
	for i, member := range members {
		if i > 0 {
			id = append(id, '-')
		}
		id = base64.StdEncoding.AppendEncode(id, []byte(cmp.Or(member, &record{}).id()))
	}
	return string(id)
}
