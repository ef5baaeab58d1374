package discovery

import (
	"slices"
	"strings"
)

// liveLineage lists the table whose rows an archive holds, and then its ancestors. It is empty for any other table.
func (meta *metadata) liveLineage(name string) []string {
	live, isArchive := strings.CutPrefix(name, archivePrefix)
	if _, exists := meta.objects[live]; !isArchive || !exists {
		return nil
	}
	return meta.lineage(live)
}

// droppedFromLive reports whether an archive has kept a column that its live table no longer has. Nothing then tells
// whether that column had turned secret, so it stays in unless a rule publishes it. The caller holds readLock.
func (c *Catalog) droppedFromLive(meta *metadata, archive, column string) bool {
	lineage := meta.liveLineage(archive)
	// An archive has system columns of its own, such as sys_archived.
	if len(lineage) == 0 || strings.HasPrefix(column, "sys_") || c.publishes(meta, archive, column) {
		return false
	}
	return !slices.ContainsFunc(lineage, func(class string) bool {
		return slices.ContainsFunc(c.classes[class].entries, func(e entry) bool { return e.element == column })
	})
}

// markTextReferences finds the columns that point to a row in the live table and no longer do in its archive.
// A rule that retains references keeps their type. The caller holds readLock.
func (c *Catalog) markTextReferences(meta *metadata, archive *Table) {
	live := map[string]Column{}
	for _, class := range slices.Backward(meta.liveLineage(archive.Name)) {
		for _, e := range c.classes[class].entries {
			live[e.element] = meta.column(e)
		}
	}
	for i := range archive.Columns {
		column := &archive.Columns[i]
		if was := live[column.Name]; (was.Type == "reference" || was.Type == "glide_list") && was.Reference != "" && was.Type != column.Type {
			column.Reference, column.TextReference = was.Reference, true
		}
	}
}
