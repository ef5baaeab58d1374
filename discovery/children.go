package discovery

import (
	"context"
	"maps"
	"slices"

	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// Has reports whether the table has a column of that name, be it secret.
func (t *Table) Has(column string) bool {
	_, ok := t.Column(column)
	return ok || t.isSecret(column)
}

// Under returns a class as it is published among the rows of a table that it extends. What is hidden in that table
// stays hidden in the class, since a row keeps its inherited values when it changes class.
func (t *Table) Under(base *Table) *Table {
	class := *t
	class.Columns, class.why, class.omitted = nil, maps.Clone(t.why), map[string]Rule{}
	maps.Copy(class.why, base.why)
	maps.Copy(class.omitted, t.omitted)
	maps.Copy(class.omitted, base.omitted)
	class.Secrets = sortedSet(slices.Concat(t.Secrets, base.Secrets))
	for _, column := range t.Columns {
		if inherited, _ := base.Column(column.Name); !base.isSecret(column.Name) {
			column.Rule = column.Rule.or(inherited.Rule)
			class.Columns = append(class.Columns, column)
		}
	}
	return &class
}

// Serves reports whether a table is known, and open to web services. It asks the instance nothing.
func (c *Catalog) Serves(table string) bool { return c.metadata.Load().objects[table].webServices }

// DescendantHas reports whether a class that extends the table declares a column, without reading each class's dictionary.
func (c *Catalog) DescendantHas(ctx context.Context, table *Table, column string) (bool, error) {
	if len(table.Descendants) == 0 || !query.Literal(column) {
		return false, nil
	}
	entries, _, err := c.readEntries(ctx, c.metadata.Load(), query.Equal("element", column))
	return slices.ContainsFunc(table.Descendants, func(class string) bool { return len(entries[class]) > 0 }), err
}
