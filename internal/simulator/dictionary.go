package simulator

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

func (in *Instance) describeTable(t *table) {
	object := Row{
		"name": t.Name, "label": t.Label, "ws_access": strconv.FormatBool(!t.NoWebService),
		"is_extendable": strconv.FormatBool(t.Extendable),
	}
	if t.parent != nil {
		parent := in.find("sys_db_object", "name", t.parent.Name)[0]
		object["super_class"] = parent.id()
		if parent.get("is_extendable") != "true" {
			in.write(in.updating(parent, Row{"is_extendable": "true"}, nil))
		}
	}
	in.add("sys_db_object", object)

	collection := Row{"name": t.Name, "internal_type": "collection", "active": "true", "audit": strconv.FormatBool(t.Audit)}
	if t.NoAuditDelete {
		collection["attributes"] = "no_audit_delete=true"
	}
	in.add("sys_dictionary", collection)
	in.describeType("collection")
	if t.parent != nil {
		in.describeColumn(t, t.byName["sys_id"]) // a child repeats its key
	}
	for _, c := range t.own {
		in.describeColumn(t, c)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Choices)) {
		in.describeChoices(t, name, t.Choices[name])
	}
	if t.Rotated {
		in.add("sys_table_rotation", Row{"name": t.Name, "type": "rotate", "rotations": "8", "duration": "1970-01-08 00:00:00"})
	}
	if t.Extended {
		in.add("sys_table_rotation", Row{"name": t.Name, "type": "extend", "duration": "1970-01-31 00:00:00"})
	}
	if t.NumberPrefix != "" {
		in.add("sys_number", Row{"category": t.Name, "prefix": t.NumberPrefix, "number": "10000", "maximum_digits": "7"})
	}
}

func (in *Instance) describeColumn(t *table, c *column) {
	if c.Unlisted {
		return
	}
	entry := Row{
		"name": t.Name, "element": c.Name, "column_label": c.Label, "internal_type": c.Type, "reference": c.Reference,
		"reference_key": c.referenceKey, "max_length": strconv.Itoa(c.MaxLength), "default_value": c.Default, "active": "true",
		"display": strconv.FormatBool(c.Display), "primary": strconv.FormatBool(c.slot == idSlot),
	}
	if len(c.Choices) > 0 {
		entry["choice"] = "1"
		if c.Default != "" {
			entry["choice"] = "3"
		}
	}
	in.add("sys_dictionary", entry)
	in.describeType(c.Type)
	in.describeChoices(t, c.Name, c.Choices)
}

// AddFlowVariable adds an input of a flow. It is a row of sys_dictionary, in a class of its own, and no table's column.
func (in *Instance) AddFlowVariable(flowID, name, internalType string) (id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	const class = "sys_hub_flow_input"
	if in.tables[class] == nil {
		in.createTable(Table{Name: "var_dictionary", Extends: "sys_dictionary"})
		in.createTable(Table{Name: class, Extends: "var_dictionary"})
	}
	return in.add(class, Row{"name": "var__m_" + class + "_" + flowID, "element": name, "internal_type": internalType, "active": "true"})
}

func (in *Instance) describeChoices(t *table, element string, choices []Choice) {
	for i, choice := range choices {
		in.add("sys_choice", Row{
			"name": t.Name, "element": element, "value": choice.Value, "label": choice.Label, "language": "en",
			"sequence": strconv.Itoa(i),
		})
	}
}

var scalarTypes = map[string]string{
	"integer_time": "integer", "integer_date": "integer",
	"boolean": "boolean", "integer": "integer", "longint": "longint", "float": "float", "decimal": "decimal",
	"percent_complete": "decimal", "currency": "decimal", "price": "decimal", "glide_date": "date", "date": "date",
	"glide_date_time": "datetime", "due_date": "datetime", "datetime": "datetime", "glide_duration": "datetime",
	"glide_time": "datetime", "timer": "datetime", "GUID": "GUID", "reference": "GUID", "domain_id": "GUID",
	"document_id": "GUID",
}

func (in *Instance) describeType(name string) {
	if len(in.find("sys_glide_object", "name", name)) == 0 {
		in.add("sys_glide_object", Row{"name": name, "label": labelFor(name), "scalar_type": cmp.Or(scalarTypes[name], "string")})
	}
}

// describing returns the rows of sys_dictionary or sys_choice that are about one column.
func (in *Instance) describing(metadata, tableName, element string) []*record {
	return slices.DeleteFunc(in.find(metadata, "name", tableName), func(r *record) bool { return r.get("element") != element })
}

func (in *Instance) forgetColumn(t *table, name string) {
	in.remove(in.describing("sys_dictionary", t.Name, name))
	in.remove(in.describing("sys_choice", t.Name, name))
}

func (in *Instance) forgetTable(t *table) {
	for _, definition := range in.find("sys_db_view", "name", t.Name) {
		in.remove(in.find("sys_db_view_table", "view", definition.id()))
	}
	for _, metadata := range []string{"sys_db_object", "sys_dictionary", "sys_choice", "sys_table_rotation", "sys_db_view"} {
		in.remove(in.find(metadata, "name", t.Name))
	}
	in.remove(in.find("sys_number", "category", t.Name))
}

func (in *Instance) remove(rows []*record) {
	for _, r := range rows {
		in.store(r, nil)
	}
}

// find returns the rows of a platform table in which a column has a value. A test may have dropped the table.
func (in *Instance) find(tableName, name, value string) []*record {
	t := in.tables[tableName]
	if t == nil || t.byName[name] == nil {
		return nil
	}
	return t.rows.find(t.byName[name], value)
}
