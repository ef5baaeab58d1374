package discovery

// BaseTable returns the table at the top of a table's hierarchy, among whose classes a row can move and keep its sys_id.
// It asks the instance nothing: a view, or a table that has not been heard of, is its own base.
func (c *Catalog) BaseTable(table string) string {
	meta := c.metadata.Load()
	if meta == nil {
		return table
	}
	for range len(meta.objects) { // a cycle must not hang
		parent := meta.objects[table].parent
		if parent == "" {
			break
		}
		table = parent
	}
	return table
}
