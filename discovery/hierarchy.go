package discovery

import "slices"

// Lineage returns a table and those that it extends, the base table last. A row keeps its sys_id among the classes of a base table.
// It asks the instance nothing: a view, or a table that has not been heard of, extends none.
func (c *Catalog) Lineage(table string) []string {
	lineage, meta := []string{table}, c.metadata.Load()
	for meta != nil {
		table = meta.objects[table].parent
		if table == "" || slices.Contains(lineage, table) {
			break
		}
		lineage = append(lineage, table)
	}
	return lineage
}

// HasHeardOf reports whether a table existed when the tables were last listed. It asks the instance nothing.
func (c *Catalog) HasHeardOf(table string) bool {
	meta := c.metadata.Load()
	if meta == nil {
		return false
	}
	_, listed := meta.objects[table]
	return listed
}
