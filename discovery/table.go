// Package discovery knows which tables and columns an instance has, and which of them may be replicated.
//
// Its API may change in any release. Only the package connector is supported for use in other programs.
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
	// TextReference says that an archive holds the display value of a row of Reference, in place of its id.
	TextReference bool
	Rule          Rule // of its value; never Omit, since such a column is a secret
	// DisplayRule is that of the value which it shows from another row. It is zero until a plan fills it in.
	DisplayRule Rule
}

// Table is a table or a database view as the dictionary described it at one moment. It must not be changed.
type Table struct {
	Name        string
	Label       string
	Columns     []Column // those that may be published, sorted by name
	Secrets     []string // the columns that may not: see secretReason; sorted
	Ancestors   []string // the parent first
	Descendants []string // sorted
	Members     []Member // the tables that a view joins, in its order; empty for a table
	Rotated     bool     // the instance overwrites its oldest rows
	Unaudited   string   // why some or all deletes leave no row in sys_audit_delete; empty if all do
	// UnauditedClasses are the descendants that Unaudited is about. It is empty if it is about the table itself.
	UnauditedClasses []string

	display string            // the column that a reference to this table shows
	why     map[string]string // what makes each of the other Secrets secret
	omitted map[string]Rule   // the secrets that a privacy rule made
}

// Member is one of the tables that a view joins. The view calls its columns <Prefix>_<column>.
type Member struct {
	Table     string
	Prefix    string
	Ancestors []string
}

// Column finds one of the table's own publishable columns.
func (t *Table) Column(name string) (Column, bool) {
	i, ok := slices.BinarySearchFunc(t.Columns, name, func(c Column, name string) int { return strings.Compare(c.Name, name) })
	if !ok {
		return Column{}, false
	}
	return t.Columns[i], true
}

// IsView reports whether the table is a database view.
func (t *Table) IsView() bool { return len(t.Members) > 0 }

func (t *Table) isSecret(column string) bool {
	_, ok := slices.BinarySearch(t.Secrets, column)
	return ok
}
