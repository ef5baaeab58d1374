package discovery

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// displayFallbacks are the columns that a reference shows where the dictionary marks none.
var displayFallbacks = []string{"name", "u_name", "number"}

// buildTable merges the classes of a table, which must have been read. The caller holds readLock.
func (c *Catalog) buildTable(meta *metadata, name string) (*Table, error) {
	lineage := meta.lineage(name)
	if root := lineage[len(lineage)-1]; meta.objects[root].parentHidden {
		c.stale.metadata = true
		return nil, grant(problem.Stopf("sys_db_object hides the table that %s extends", root), "sys_db_object")
	}
	why := map[string]string{}
	for _, class := range meta.classesFor(name) {
		if c.classes[class].partial {
			c.stale.add(meta.classesFor(name)...) // so that the next try sees a new grant
			c.stale.metadata = c.stale.metadata || meta.secretsPartial
			return nil, grant(problem.Stopf("sys_dictionary hides some or all columns of %s, so its secrets cannot be told", class), "sys_dictionary")
		}
		for _, e := range c.classes[class].entries {
			why[e.element] = cmp.Or(why[e.element], c.whySecret(meta, name, e.element), c.whyEntryIsSecret(meta, e))
		}
	}

	table := &Table{
		Name: name, Label: meta.objects[name].label, Ancestors: lineage[1:], Descendants: meta.descendants(name),
		Rotated: meta.rotatedAmong(lineage) != "", why: map[string]string{},
	}
	merged := map[string]entry{}
	for _, class := range slices.Backward(lineage) {
		for _, e := range c.classes[class].entries {
			merged[e.element] = e
			if e.display {
				table.display = e.element
			}
		}
		for _, element := range meta.overrides().columns[class] {
			table.display = element
		}
	}
	if _, ok := merged["sys_id"]; !ok {
		c.stale.add(lineage...)
		return nil, grant(problem.Stopf("sys_dictionary shows no sys_id column for %s", name), "sys_dictionary")
	}
	table.Unaudited, table.UnauditedClasses = meta.deleteAudit.gaps(table, merged[""])
	table.Columns = make([]Column, 0, len(merged))
	for _, element := range slices.Sorted(maps.Keys(merged)) {
		e := merged[element]
		if e.internalType == "journal_list" && c.encryptsJournal(meta, name, merged) {
			why[element] = "it shows the entries of an encrypted journal"
		}
		if why[element] == "" && c.droppedFromLive(meta, name, element) {
			why[element] = "the live table has dropped it, and it may have been secret there"
		}
		switch {
		case element == "":
		case why[element] != "":
			table.Secrets, table.why[element] = append(table.Secrets, element), why[element]
		case !e.inactive && isName(element):
			table.Columns = append(table.Columns, meta.column(e))
		}
	}
	c.markTextReferences(meta, table)
	for _, element := range displayFallbacks {
		if _, ok := merged[element]; ok && table.display == "" {
			table.display = element
		}
	}
	return table, nil
}

func (meta *metadata) column(e entry) Column {
	column := Column{Name: e.element, Label: e.label, Type: meta.types.reduce(e.internalType), Choice: e.choice}
	// A column that was retyped keeps the table that it once pointed to.
	if slices.Contains([]string{"reference", "glide_list", "domain_id", "GUID"}, column.Type) {
		column.Reference = e.reference
	}
	return column
}

// isName reports whether a name stays one name in a query or a list of fields.
func isName(name string) bool {
	return name != "" && !strings.ContainsAny(name, ",^=") && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' })
}
