package discovery

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/query"
)

type columnName struct{ table, column string }

// finding is the outcome of looking a column up. It holds until it expires or the revision changes.
type finding struct {
	ordinary bool
	expires  time.Time
}

// isOrdinary reports whether the dictionary has a column, in a table's hierarchy, and gives it no secret type.
// One that it lacks may be a secret column that has since been dropped.
func (c *Catalog) isOrdinary(ctx context.Context, table, column string) (bool, error) {
	if !isName(table) || !isName(column) || !query.Literal(table) || !query.Literal(column) {
		return false, nil
	}
	name := columnName{table, column}
	c.mu.Lock()
	found := c.findings[name]
	c.mu.Unlock()
	if time.Now().Before(found.expires) {
		return found.ordinary, nil
	}
	if err := c.lock(ctx); err != nil {
		return false, err
	}
	defer c.unlock()
	entries, err := c.findEntries(ctx, name)
	if err != nil {
		return false, err
	}
	meta := c.metadata.Load()
	ordinary := len(entries) > 0 && c.whySecret(meta, table, column) == "" &&
		!slices.ContainsFunc(entries, func(e entry) bool { return c.whyEntryIsSecret(meta, e) != "" })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.findings[name] = finding{ordinary, time.Now().Add(reviewInterval)}
	return ordinary, nil
}

// findEntries returns a column's entries in a table's hierarchy. The caller holds readLock.
func (c *Catalog) findEntries(ctx context.Context, name columnName) ([]entry, error) {
	var found []entry
	if _, known := c.metadata.Load().objects[name.table]; known {
		if err := c.load(ctx, name.table); err != nil {
			return nil, err
		}
		for _, class := range c.metadata.Load().lineage(name.table) {
			for _, e := range c.classes[class].entries {
				if e.element == name.column {
					found = append(found, e)
				}
			}
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	// It may be a child's column, or have come with an update set, whose old timestamps no check lists.
	meta := c.metadata.Load()
	where, hierarchy := query.Equal("element", name.column), meta.hierarchy(name.table)
	if len(chunks(hierarchy)) == 1 {
		where = query.And(where, query.In("name", hierarchy...))
	}
	declared, _, err := c.readEntries(ctx, meta, where)
	if err != nil {
		return nil, err
	}
	for _, class := range hierarchy {
		found = append(found, declared[class]...)
		if len(declared[class]) > 0 {
			_, known := meta.objects[class]
			c.stale.metadata = c.stale.metadata || !known
			c.stale.add(class)
		}
	}
	return found, c.load(ctx)
}
