package discovery

import (
	"context"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// Subject names the two fields in which an audit, history or journal row says what column it is about.
type Subject struct {
	Table  string // may be a dot-walk
	Column string
}

// auditTable is a table whose rows copy the values of other tables' columns.
type auditTable struct {
	subject Subject
	values  []string
}

var auditTables = map[string]auditTable{
	"sys_audit":         {Subject{"tablename", "fieldname"}, []string{"oldvalue", "newvalue"}},
	"sys_history_line":  {Subject{"set.table", "field"}, []string{"old", "new", "old_value", "new_value"}},
	"sys_journal_field": {Subject{"name", "element"}, []string{"value"}},
}

func auditKind(name string, ancestors []string) (auditTable, bool) {
	for _, class := range append([]string{name}, ancestors...) {
		if kind, ok := auditTables[strings.TrimPrefix(class, archivePrefix)]; ok {
			return kind, true
		}
	}
	return auditTable{}, false
}

func holdsAuditValue(table *Table, column string) bool {
	kind, _ := auditKind(table.Name, table.Ancestors)
	return slices.Contains(kind.values, column)
}

// Subjects is empty unless the table's rows copy values of other columns. A view has one for each such member.
func (t *Table) Subjects() []Subject {
	if kind, ok := auditKind(t.Name, t.Ancestors); ok {
		return []Subject{kind.subject}
	}
	var subjects []Subject
	for _, m := range t.Members {
		if kind, ok := auditKind(m.Table, m.Ancestors); ok {
			subjects = append(subjects, Subject{m.Prefix + "_" + kind.subject.Table, m.Prefix + "_" + kind.subject.Column})
		}
	}
	return subjects
}

// IsSecret reports whether a column is secret in a table, its ancestors or its descendants.
// If the table is empty or unknown, it reports whether any table has a secret column of that name.
func (c *Catalog) IsSecret(ctx context.Context, table, column string) (bool, error) {
	if c.outline.Load() == nil {
		if err := c.Load(ctx); err != nil {
			return false, err
		}
	}
	o := c.outline.Load()
	table, column = strings.ToLower(table), strings.ToLower(column)
	_, known := o.objects[table]
	switch {
	case column == rowXMLColumn && (!known || holdsRowXML(o.lineage(table))):
		return true, nil
	case o.secretsPartial && !known:
		return false, grant(problem.Stopf("sys_dictionary hides some secret columns, so it cannot be told whether %q is one", column), "sys_dictionary")
	case o.secretsPartial:
		described, err := c.Table(ctx, table)
		if err != nil || described.isSecret(column) {
			return err == nil, err
		}
	}
	if !o.secretNames[column] || !known {
		return o.secretNames[column], nil
	}
	return slices.ContainsFunc(o.secretsOf(table), func(e entry) bool { return e.element == column }), nil
}
