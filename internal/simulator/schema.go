package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Table defines a table. Only Name is required; the system columns are added.
type Table struct {
	Name    string
	Label   string
	Extends string
	Columns []Column
	Choices map[string][]Choice // replace the lists of inherited columns

	// These four apply to a table that extends none.
	CreatedOnly  bool // no sys_updated_on, sys_updated_by or sys_mod_count
	NoModCount   bool
	NoTimestamps bool // sys_id is the only system column
	Extendable   bool // has sys_class_name even before another table extends it

	NumberPrefix  string // fills the number column of new rows, as in INC0010001
	Audit         bool   // edits write sys_audit and history rows
	NoAuditDelete bool   // the no_audit_delete attribute
	NoWebService  bool   // ws_access is false, so requests get 403
	Rotated       bool   // listed in sys_table_rotation
	Extended      bool   // listed there too, though its shards are only ever added to
}

type table struct {
	Table
	parent   *table
	view     *view
	archives string // of an ar_ table: the class that its rows keep
	// displayOverride is the inherited column that sys_dictionary_override makes the display value.
	displayOverride string
	schema
	rows    *rowSet
	replica *rowSet // what categorised queries see, while the replica is frozen
	writes  int     // tells a view when to join again

	lastNumber int
	slots      int                // on a root: how many the hierarchy has handed out
	deleted    map[string]*record // on a root: last versions, for Undelete
}

// A schema is replaced whole and never edited.
type schema struct {
	own     []*column
	columns []*column // ancestors' first
	byName  map[string]*column
	display *column
}

// CreateTable adds a table and its dictionary rows.
func (in *Instance) CreateTable(spec Table) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.createTable(spec)
}

// DropTable removes a table, its descendants and their rows, leaving no audit rows.
func (in *Instance) DropTable(name string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.mustTable(name)
	in.dropPending(func(c *change) bool { return c.subject().class.isA(name) })
	if t.view == nil {
		for _, r := range t.rows.all() {
			in.store(r, nil)
		}
	}
	for _, member := range in.hierarchy(t) {
		in.forgetTable(member)
		delete(in.tables, member.Name)
	}
}

// AddColumn adds a column, empty in existing rows, without touching their system fields.
func (in *Instance) AddColumn(tableName string, spec Column) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.addColumn(in.mustTable(tableName), spec)
}

// DropColumn removes a column from the table, or the ancestor, that defines it.
func (in *Instance) DropColumn(tableName, name string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	t, c := in.mustTable(tableName).mustOwner(name)
	in.setColumns(t, slices.DeleteFunc(slices.Clone(t.own), func(other *column) bool { return other == c }))
	in.forgetColumn(t, name)
}

// RetypeColumn changes a column's internal_type and keeps its values.
func (in *Instance) RetypeColumn(tableName, name, internalType string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	t, old := in.mustTable(tableName).mustOwner(name)
	spec := old.Column
	spec.Type = internalType
	retyped, own := in.newColumn(spec, old.slot), slices.Clone(t.own)
	own[slices.Index(own, old)] = retyped
	in.setColumns(t, own)
	in.write(in.updating(in.describing("sys_dictionary", t.Name, name)[0], Row{"internal_type": internalType}, nil))
	in.describeType(internalType)
}

// Tables returns the names of all tables and views, sorted.
func (in *Instance) Tables() []string {
	in.mu.RLock()
	defer in.mu.RUnlock()
	return slices.Sorted(maps.Keys(in.tables))
}

// Columns returns a table's columns, inherited ones included.
func (in *Instance) Columns(tableName string) []Column {
	in.mu.RLock()
	defer in.mu.RUnlock()
	var specs []Column
	for _, c := range in.current(in.mustTable(tableName)).columns {
		specs = append(specs, c.Column)
	}
	return specs
}

func (in *Instance) createTable(spec Table) *table {
	t := in.defineTable(spec)
	in.describeTable(t)
	return t
}

func (in *Instance) defineTable(spec Table) *table {
	if in.tables[spec.Name] != nil {
		panic("simulator: table " + spec.Name + " exists")
	}
	spec.Label = cmp.Or(spec.Label, labelFor(spec.Name))
	t := &table{Table: spec, slots: ownSlots, lastNumber: 10000, deleted: map[string]*record{}}
	columns := spec.Columns
	if spec.Extends == "" {
		columns = append(systemColumns(spec), columns...)
	} else if t.parent = in.mustTable(spec.Extends); t.parent.byName[classColumn.Name] == nil {
		in.addColumn(t.root(), classColumn)
	}
	var own []*column
	for _, c := range columns {
		own = slices.DeleteFunc(own, func(earlier *column) bool { return earlier.Name == c.Name })
		own = append(own, in.newColumn(c, t.slotFor(c.Name)))
	}
	t.setColumns(own)
	t.rows = newRowSet(t.byName["sys_id"], nil)
	in.tables[t.Name] = t
	return t
}

var classColumn = Column{Name: "sys_class_name", Type: "sys_class_name", Label: "Class", MaxLength: 80}

func systemColumns(spec Table) []Column {
	columns := []Column{{Name: "sys_id", Type: "GUID", Label: "Sys ID", MaxLength: 32, Indexed: true}}
	if spec.Extendable {
		columns = append(columns, classColumn)
	}
	if spec.NoTimestamps {
		return columns
	}
	columns = append(columns,
		Column{Name: "sys_created_on", Type: "glide_date_time", Label: "Created", Indexed: true},
		Column{Name: "sys_created_by", Label: "Created by"})
	if spec.CreatedOnly {
		return columns
	}
	columns = append(columns,
		Column{Name: "sys_updated_on", Type: "glide_date_time", Label: "Updated", Indexed: true},
		Column{Name: "sys_updated_by", Label: "Updated by"})
	if spec.NoModCount {
		return columns
	}
	return append(columns, Column{Name: "sys_mod_count", Type: "integer", Label: "Updates"})
}

func (in *Instance) addColumn(t *table, spec Column) {
	if t.byName[spec.Name] != nil {
		panic(fmt.Sprintf("simulator: column %s.%s exists", t.Name, spec.Name))
	}
	c := in.newColumn(spec, t.slotFor(spec.Name))
	in.setColumns(t, append(slices.Clone(t.own), c))
	in.describeColumn(t, c)
}

func (in *Instance) setColumns(t *table, own []*column) {
	t.setColumns(own)
	for _, other := range in.tables {
		if other.parent == t {
			in.setColumns(other, other.own)
		}
	}
}

func (t *table) setColumns(own []*column) {
	s := schema{own: own, byName: map[string]*column{}}
	if t.parent != nil {
		s.columns = slices.DeleteFunc(slices.Clone(t.parent.columns), func(inherited *column) bool {
			return slices.ContainsFunc(own, func(c *column) bool { return c.Name == inherited.Name })
		})
	}
	s.columns = append(s.columns, own...)
	for _, c := range s.columns {
		s.byName[c.Name] = c
		if c.Display {
			s.display = c
		}
	}
	s.display = cmp.Or(s.byName[t.overriddenDisplay(own)], s.display, s.byName["name"], s.byName["number"], s.byName["sys_id"])
	t.schema = s
}

// slotFor gives a column that repeats an ancestor's the same storage.
func (t *table) slotFor(name string) int {
	if slot, fixed := fixedSlots[name]; fixed {
		return slot
	}
	if t.parent != nil && t.parent.byName[name] != nil {
		return t.parent.byName[name].slot
	}
	root := t.root()
	root.slots++
	return root.slots - 1
}

func (t *table) root() *table {
	for t.parent != nil {
		t = t.parent
	}
	return t
}

func (t *table) isA(name string) bool {
	for ; t != nil; t = t.parent {
		if t.Name == name {
			return true
		}
	}
	return false
}

// hierarchy returns a table and its descendants, by name.
func (in *Instance) hierarchy(t *table) []*table {
	var members []*table
	for _, other := range in.tables {
		if other.isA(t.Name) {
			members = append(members, other)
		}
	}
	slices.SortFunc(members, func(a, b *table) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func (in *Instance) mustTable(name string) *table {
	t := in.tables[name]
	if t == nil {
		panic("simulator: no table " + name)
	}
	return t
}

func (t *table) mustColumn(name string) *column {
	c := t.byName[name]
	if c == nil {
		panic(fmt.Sprintf("simulator: no column %s.%s", t.Name, name))
	}
	return c
}

func (t *table) mustOwner(name string) (*table, *column) {
	c := t.mustColumn(name)
	for !slices.Contains(t.own, c) {
		t = t.parent
	}
	return t, c
}

// columnsOf reads a compact list: each entry is "name", "name type" or "name type target". A * after the name indexes it.
func columnsOf(entries ...string) []Column {
	columns := make([]Column, len(entries))
	for i, entry := range entries {
		words := append(strings.Fields(entry), "", "")
		name, indexed := strings.CutSuffix(words[0], "*")
		columns[i] = Column{Name: name, Type: words[1], Reference: words[2], Indexed: indexed}
	}
	return columns
}
