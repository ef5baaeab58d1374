package simulator

import "slices"

// Encryption is a product that encrypts ordinary columns, named by the table that configures it.
type Encryption string

// The dictionary shows no trace of either.
const (
	FieldEncryption Encryption = "sys_platform_encryption_configuration"
	EdgeEncryption  Encryption = "sys_encryption_configuration"
)

func (e Encryption) table() Table {
	return Table{Name: string(e), Extendable: true, Columns: columnsOf("table* table_name", "column field_name", "type", "active boolean")}
}

// Encrypt configures the encryption of a column, in the table and its descendants, and returns the configuration's id.
// The first use of EdgeEncryption installs its plugin. Every user reads clear text, as one does who has access to
// the module or comes through the proxy; HideColumns stands for a user of Field Encryption who has not.
func (in *Instance) Encrypt(tableName, column string, with Encryption, options ...WriteOption) string {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.mustTable(tableName).mustColumn(column)
	if in.tables[string(with)] == nil {
		in.createTable(with.table())
	}
	return in.add(string(with), Row{"table": tableName, "column": column, "type": "column", "active": "true"}, options...)
}

// isFieldEncrypted picks out the columns that are never audited.
func (in *Instance) isFieldEncrypted(t *table, column string) bool {
	for ; t != nil; t = t.parent {
		if slices.ContainsFunc(in.find(string(FieldEncryption), "table", t.Name), func(r *record) bool {
			return r.get("column") == column && r.get("active") == "true"
		}) {
			return true
		}
	}
	return false
}

// OverrideDisplay makes an inherited column the display value of a table's rows. Only sys_dictionary_override says so.
func (in *Instance) OverrideDisplay(tableName, column string, options ...WriteOption) {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.mustTable(tableName)
	base, _ := t.mustOwner(column)
	t.displayOverride = column
	in.setColumns(t, t.own)
	in.add("sys_dictionary_override", Row{"name": t.Name, "base_table": base.Name, "element": column, "display_override": "true"}, options...)
}

// overriddenDisplay is the column that the nearest override names, unless a nearer class marks one of its own.
func (t *table) overriddenDisplay(own []*column) string {
	switch {
	case t.displayOverride != "":
		return t.displayOverride
	case t.parent == nil || slices.ContainsFunc(own, func(c *column) bool { return c.Display }):
		return ""
	}
	return t.parent.overriddenDisplay(t.parent.own)
}
