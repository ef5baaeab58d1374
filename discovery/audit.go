package discovery

import (
	"context"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// Subject names the fields in which an audit, history or journal row copies the value of another column.
type Subject struct {
	Table  string // may be a dot-walk
	Column string
	Values []string
}

var auditTables = map[string]Subject{
	"sys_audit":         {"tablename", "fieldname", []string{"oldvalue", "newvalue"}},
	"sys_history_line":  {"set.table", "field", []string{"old", "new", "old_value", "new_value"}},
	"sys_journal_field": {"name", "element", []string{"value"}},
}

// Subjects is empty unless the table's rows copy values of other columns. A view has one for each such member.
func (t *Table) Subjects() []Subject {
	subjects := subjectsOf(t.Name, t.Ancestors, "")
	for _, m := range t.Members {
		subjects = append(subjects, subjectsOf(m.Table, m.Ancestors, m.Prefix+"_")...)
	}
	return subjects
}

func subjectsOf(table string, ancestors []string, prefix string) []Subject {
	for _, class := range append([]string{table}, ancestors...) {
		if plain, ok := auditTables[strings.TrimPrefix(class, archivePrefix)]; ok {
			subject := Subject{Table: prefix + plain.Table, Column: prefix + plain.Column}
			for _, value := range plain.Values {
				subject.Values = append(subject.Values, prefix+value)
			}
			return []Subject{subject}
		}
	}
	return nil
}

func holdsAuditValue(table *Table, column string) bool {
	return slices.ContainsFunc(table.Subjects(), func(s Subject) bool { return slices.Contains(s.Values, column) })
}

// IsSecret reports whether a column is secret in a table, its ancestors or its descendants.
// If the table is empty or unknown, it reports whether any table has a secret column of that name.
func (c *Catalog) IsSecret(ctx context.Context, table, column string) (bool, error) {
	if c.metadata.Load() == nil {
		if err := c.Load(ctx); err != nil {
			return false, err
		}
	}
	meta := c.metadata.Load()
	table, column = strings.ToLower(table), strings.ToLower(column)
	_, known := meta.objects[table]
	switch {
	// An audit row does not say which variable an answer is to, and it may be a masked one.
	case c.whySecret(meta, table, column) != "", meta.holdsAnswers(table, column):
		return true, nil
	case meta.secretsPartial && !known:
		return false, grant(problem.Stopf("sys_dictionary hides some secret columns, so it cannot be told whether %q is one", column), "sys_dictionary")
	case meta.secretsPartial:
		described, err := c.Table(ctx, table)
		return err == nil && described.isSecret(column), err
	}
	return false, nil
}
