// Package discovery knows which tables and columns an instance has, and which of them may be replicated.
package discovery

import (
	"slices"
	"strings"
)

// Column is a column that may be published.
type Column struct {
	Name      string // as it is asked for; a dot-walk keeps its dots
	Label     string
	Type      string // internal_type; for an unknown type, its sys_glide_object scalar type
	Reference string // the table that it points to, if any
	Choice    bool
}

// Table is a table or a database view as the dictionary described it at one moment. It must not be changed.
type Table struct {
	Name    string
	Label   string
	Columns []Column // those that may be published, sorted by name
}

// Column finds one of the table's own publishable columns.
func (t *Table) Column(name string) (Column, bool) {
	i, ok := slices.BinarySearchFunc(t.Columns, name, func(c Column, name string) int { return strings.Compare(c.Name, name) })
	if !ok {
		return Column{}, false
	}
	return t.Columns[i], true
}
