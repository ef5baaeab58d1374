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

// buildTable merges the classes of a table, which must have been read. The caller has the turn.
func (c *Catalog) buildTable(o *outline, name string) (*Table, error) {
	lineage := o.lineage(name)
	if root := lineage[len(lineage)-1]; o.objects[root].parentHidden {
		c.stale.outline = true
		return nil, grant(problem.Stopf("sys_db_object hides the table that %s extends", root), "sys_db_object")
	}
	why := map[string]string{}
	for _, class := range o.classesFor(name) {
		if c.classes[class].partial {
			c.stale.add(o.classesFor(name)...) // so that the next try sees a new grant
			c.stale.outline = c.stale.outline || o.secretsPartial
			return nil, grant(problem.Stopf("sys_dictionary hides some or all columns of %s, so its secrets cannot be told", class), "sys_dictionary")
		}
		for _, e := range c.classes[class].entries {
			why[e.element] = cmp.Or(why[e.element], c.whySecret(o, name, e.element), c.whyEntryIsSecret(o, e))
		}
	}

	table := &Table{
		Name: name, Label: o.objects[name].label, Ancestors: lineage[1:], Descendants: o.descendants(name),
		Rotated: o.rotatedAmong(lineage) != "", why: map[string]string{},
	}
	merged := map[string]entry{}
	for _, class := range slices.Backward(lineage) {
		for _, e := range c.classes[class].entries {
			merged[e.element] = e
			if e.display {
				table.display = e.element
			}
		}
		for _, element := range o.overrides().columns[class] {
			table.display = element
		}
	}
	if _, ok := merged["sys_id"]; !ok {
		c.stale.add(lineage...)
		return nil, grant(problem.Stopf("sys_dictionary shows no sys_id column for %s", name), "sys_dictionary")
	}
	table.Unaudited, table.UnauditedClasses = o.deleteAudit.gaps(table, merged[""])
	table.Columns = make([]Column, 0, len(merged))
	for _, element := range slices.Sorted(maps.Keys(merged)) {
		e := merged[element]
		if e.internalType == "journal_list" && c.encryptsJournal(o, name, merged) {
			why[element] = "it shows the entries of an encrypted journal"
		}
		switch {
		case element == "":
		case why[element] != "":
			table.Secrets, table.why[element] = append(table.Secrets, element), why[element]
		case !e.inactive && isName(element):
			table.Columns = append(table.Columns, o.column(e))
		}
	}
	c.markTextReferences(o, table)
	for _, element := range displayFallbacks {
		if _, ok := merged[element]; ok && table.display == "" {
			table.display = element
		}
	}
	return table, nil
}

func (o *outline) column(e entry) Column {
	column := Column{Name: e.element, Label: e.label, Type: o.types.reduce(e.internalType), Choice: e.choice}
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
