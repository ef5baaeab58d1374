package discovery

import (
	"cmp"
	"slices"
	"strings"
)

// whySecret says what makes a column secret anywhere in a table's hierarchy, and is empty if the outline knows
// of nothing. If the table is unknown, any column of that name counts.
func (c *Catalog) whySecret(o *outline, table, column string) string {
	_, known := o.objects[table]
	if column == rowXMLColumn && (!known || holdsRowXML(o.lineage(table))) {
		return "it holds whole rows as XML"
	}
	if o.secretNames[column] {
		if !known {
			return "a column of that name has a secret type"
		}
		for _, e := range o.secretsOf(table) {
			if e.element == column {
				return o.types.whySecret(e.internalType)
			}
		}
	}
	if product := c.encryptedBy(o, table, column); product != "" {
		return "it is under " + product
	}
	return ""
}

// whyEntryIsSecret says what a column's own entry adds to whySecret.
func (c *Catalog) whyEntryIsSecret(o *outline, e entry) string {
	if e.reference != "" && e.referenceKey != "" && c.whySecret(o, e.reference, e.referenceKey) != "" {
		return "it holds the secret " + e.reference + "." + e.referenceKey + " in place of an id"
	}
	return o.types.whySecret(e.internalType)
}

// encryptsJournal reports whether a table's rows may have encrypted journal entries, which a journal_list shows
// among the others. A column that is not among the table's own is a child's, of unknown type.
func (c *Catalog) encryptsJournal(o *outline, table string, own map[string]entry) bool {
	for _, column := range o.encryptedColumns {
		if e, ok := own[column]; (!ok || strings.HasPrefix(e.internalType, "journal")) && c.encryptedBy(o, table, column) != "" {
			return true
		}
	}
	return false
}

// WhySecret says why a column is among Secrets.
func (t *Table) WhySecret(column string) string { return cmp.Or(t.why[column], t.omitted[column].Why) }

// keyedTables lists the tables whose columns some loaded reference holds in place of an id. The caller has the turn.
func (c *Catalog) keyedTables(o *outline) []string {
	var names []string
	for _, class := range c.classes {
		for _, e := range class.entries {
			if e.reference != "" && e.referenceKey != "" && !slices.Contains(names, e.reference) {
				names = append(names, o.lineage(e.reference)...)
			}
		}
	}
	return names
}
