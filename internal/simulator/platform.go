package simulator

// platformTables describe the instance and record what happens in it.
func platformTables() []Table {
	byName := func(name, target string) Column { return Column{Name: name, Reference: target, referenceKey: "name"} }
	metadata := func(name, label string, columns []Column) Table {
		return Table{Name: name, Label: label, Columns: columns, Extendable: true}
	}
	return []Table{
		metadata("sys_db_object", "Table", append(columnsOf(
			"name*", "super_class reference sys_db_object", "is_extendable boolean", "ws_access boolean",
			"extension_model", "scriptable_table boolean"), Column{Name: "label", Display: true})),
		metadata("sys_dictionary", "Dictionary Entry", append(columnsOf(
			"name* table_name", "element", "column_label", "reference_key", "max_length integer", "choice integer",
			"choice_table table_name", "choice_field", "dependent", "attributes", "active boolean", "display boolean",
			"primary boolean", "virtual boolean", "audit boolean", "function_field boolean", "mandatory boolean",
			"read_only boolean", "default_value"),
			Column{Name: "internal_type", Reference: "sys_glide_object", referenceKey: "name", Indexed: true},
			byName("reference", "sys_db_object"))),
		metadata("sys_dictionary_override", "Dictionary Entry Override", columnsOf(
			"name* table_name", "base_table table_name", "element", "default_value", "default_value_override boolean",
			"attributes", "attributes_override boolean", "display_override* boolean")),
		FieldEncryption.table(),
		metadata("sys_glide_object", "Field class", append(columnsOf("name*", "scalar_type"), Column{Name: "label", Display: true})),
		metadata("sys_number", "Number", append(columnsOf("prefix", "number integer", "maximum_digits integer"),
			byName("category", "sys_db_object"))),
		metadata("sys_security_acl", "Access Control", columnsOf(
			"name*", "operation", "type", "active boolean", "admin_overrides boolean", "description", "condition conditions",
			"script script")),
		metadata("sys_db_view", "Database View", columnsOf("name*", "label", "plural", "description")),
		metadata("sys_db_view_table", "View Table", columnsOf(
			"view* reference sys_db_view", "table table_name", "variable_prefix", "where_clause", "left_join boolean",
			"order integer", "active boolean")),
		metadata("sys_db_view_table_field", "View Field", columnsOf("view_table* reference sys_db_view_table", "field field_name")),
		{Name: "sys_choice", Label: "Choice", Columns: columnsOf(
			"name* table_name", "element", "value", "label", "language", "inactive boolean", "sequence integer", "dependent_value")},
		{Name: "sys_table_rotation", Label: "Table Rotation", Columns: columnsOf(
			"name* table_name", "type", "rotations integer", "duration glide_duration")},
		{Name: "sys_audit_delete", Label: "Audit Deleted Record", Columns: columnsOf(
			"tablename", "documentkey* char", "display_value", "payload")},
		{Name: "sys_audit", Label: "Sys Audit", CreatedOnly: true, Columns: columnsOf(
			"tablename", "documentkey* char", "fieldname", "oldvalue", "newvalue", "user", "reason",
			"record_checkpoint integer", "internal_checkpoint")},
		{Name: "sys_journal_field", Label: "Journal Entry", CreatedOnly: true, Columns: columnsOf(
			"name", "element", "element_id* char", "value")},
		{Name: "sys_history_set", Label: "Record History", Columns: columnsOf("id* document_id", "table table_name")},
		{Name: "sys_history_line", Label: "History", CreatedOnly: true, Columns: columnsOf(
			"set* reference sys_history_set", "field", "label", "old", "new", "old_value", "new_value", "type",
			"update integer", "update_time glide_date_time", "user_name", "audit_sysid")},
		{Name: "sys_archive_log", Label: "Archive Log", Columns: columnsOf(
			"id* document_id", "from_table table_name", "to_table table_name", "restored glide_date_time", "payload")},
		{Name: "sys_attachment", Label: "Attachment", Columns: columnsOf(
			"file_name", "content_type", "size_bytes integer", "size_compressed integer", "compressed boolean",
			"chunk_size_bytes integer", "table_name", "table_sys_id* char", "state", "hash", "image_width integer",
			"image_height integer", "average_image_color")},
	}
}

// createPlatformTables defines them all first, since they describe each other.
func (in *Instance) createPlatformTables() {
	var tables []*table
	for _, spec := range platformTables() {
		tables = append(tables, in.defineTable(spec))
	}
	for _, t := range tables {
		in.describeTable(t)
	}
}
