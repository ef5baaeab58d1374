package discovery

import (
	"cmp"
	"slices"
	"strings"
)

// whySecret says what makes a column secret anywhere in a table's hierarchy, and is empty if the metadata knows
// of nothing. If the table is unknown, any column of that name counts.
func (c *Catalog) whySecret(meta *metadata, table, column string) string {
	_, known := meta.objects[table]
	if column == rowXMLColumn && (!known || holdsRowXML(meta.lineage(table))) {
		return "it holds whole rows as XML"
	}
	if meta.secretNames[column] {
		if !known {
			return "a column of that name has a secret type"
		}
		for _, e := range meta.secretsOf(table) {
			if e.element == column {
				return meta.types.whySecret(e.internalType)
			}
		}
	}
	if product := c.encryptedBy(meta, table, column); product != "" {
		return "it is under " + product
	}
	return ""
}

// whyEntryIsSecret says what a column's own entry adds to whySecret.
func (c *Catalog) whyEntryIsSecret(meta *metadata, e entry) string {
	if e.reference != "" && e.referenceKey != "" && c.whySecret(meta, e.reference, e.referenceKey) != "" {
		return "it holds the secret " + e.reference + "." + e.referenceKey + " in place of an id"
	}
	return meta.types.whySecret(e.internalType)
}

// encryptsJournal reports whether a table's rows may have encrypted journal entries, which a journal_list shows
// among the others. A column that is not among the table's own is a child's, of unknown type.
func (c *Catalog) encryptsJournal(meta *metadata, table string, own map[string]entry) bool {
	for _, column := range meta.encryptedColumns {
		if e, ok := own[column]; (!ok || strings.HasPrefix(e.internalType, "journal")) && c.encryptedBy(meta, table, column) != "" {
			return true
		}
	}
	return false
}

// secretReason says why a column is among Secrets.
func (t *Table) secretReason(column string) string {
	return cmp.Or(t.why[column], t.omitted[column].Why)
}

// keyedTables lists the tables whose columns some loaded reference holds in place of an id. The caller holds readLock.
func (c *Catalog) keyedTables(meta *metadata) []string {
	var names []string
	for _, class := range c.classes {
		for _, e := range class.entries {
			if e.reference != "" && e.referenceKey != "" && !slices.Contains(names, e.reference) {
				names = append(names, meta.lineage(e.reference)...)
			}
		}
	}
	return names
}
