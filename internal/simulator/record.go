package simulator

import (
	"slices"
)

// Row holds raw values by column name.
type Row map[string]string

// Record is a stored row as a predicate sees it.
type Record struct{ stored *record }

// ID returns the row's sys_id.
func (r Record) ID() string { return r.stored.id() }

// Get returns a raw value, or "" if the row's class has no such column.
func (r Record) Get(column string) string { return r.stored.get(column) }

// The columns that differ in every row have fixed slots, so that generated rows can share all the others.
const (
	idSlot = iota
	createdSlot
	updatedSlot
	modCountSlot
	numberSlot
	ownSlots

	classSlot = -1 // sys_class_name is not stored
)

var fixedSlots = map[string]int{
	"sys_id": idSlot, "sys_created_on": createdSlot, "sys_updated_on": updatedSlot, "sys_mod_count": modCountSlot,
	"number": numberSlot, "sys_class_name": classSlot,
}

// A record is one version of a row, and never changes once stored.
type record struct {
	class   *table
	own     [ownSlots]string
	shared  []string
	members []*record // of a view's row; nil where a left join found nothing
}

func (r *record) id() string { return r.own[idSlot] }

func (r *record) get(name string) string {
	if c := r.class.byName[name]; c != nil {
		return c.of(r)
	}
	return ""
}

// set ignores a column that the row's class lacks, since tables differ in their system columns.
func (r *record) set(name, value string) {
	c := r.class.byName[name]
	switch {
	case c == nil || c.slot == classSlot || c.isJournal():
	case c.slot < ownSlots:
		r.own[c.slot] = value
	default:
		if missing := c.slot - ownSlots + 1 - len(r.shared); missing > 0 {
			r.shared = append(r.shared, make([]string, missing)...)
		}
		r.shared[c.slot-ownSlots] = value
	}
}

func (r *record) clone() *record {
	return &record{class: r.class, own: r.own, shared: slices.Clone(r.shared)}
}

func (r *record) row(columns []*column) Row {
	row := make(Row, len(columns))
	for _, c := range columns {
		row[c.Name] = c.of(r)
	}
	return row
}

func (r *record) displayValue() string {
	if r == nil {
		return ""
	}
	return r.class.display.of(r)
}
