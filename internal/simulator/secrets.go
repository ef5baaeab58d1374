package simulator

import "slices"

// Encryption is a product that encrypts ordinary columns, named by the table that configures it.
type Encryption string

// The dictionary shows no trace of either.
const (
	FieldEncryption Encryption = "sys_platform_encryption_configuration"
	EdgeEncryption  Encryption = "sys_encryption_configuration"
)

// MaskedVariable is the type of a catalog variable whose answer the form hides.
const MaskedVariable = "25"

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

// CreateVariableTables adds the tables that hold catalog variables and their answers. A masked answer is stored
// as plain text, as on an instance that has its encryption switched off, and answers are audited.
func (in *Instance) CreateVariableTables() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, spec := range []Table{
		{Name: "question", Extendable: true, Columns: append(columnsOf("name", "type integer"), Column{Name: "question_text", Display: true})},
		{Name: "item_option_new", Label: "Variable", Extends: "question", Columns: columnsOf("mask_use_encryption boolean")},
		{Name: "sc_item_option", Label: "Options", Audit: true, Columns: columnsOf("item_option_new reference item_option_new", "value", "order integer")},
		{Name: "sc_item_option_mtom", Label: "Variable Ownership", Columns: columnsOf(
			"request_item* reference sc_req_item", "sc_item_option* reference sc_item_option")},
		{Name: "question_answer", Audit: true, Columns: columnsOf("question reference question", "value", "table_name", "table_sys_id* document_id")},
		{Name: "sc_multi_row_question_answer", Audit: true, Columns: columnsOf(
			"parent_id* document_id", "parent_table_name table_name", "item_option_new reference item_option_new", "row_index", "value",
			"sc_item_option reference sc_item_option", "question_answer reference question_answer")},
	} {
		in.createTable(spec)
	}
}
