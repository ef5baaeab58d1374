package simulator

import (
	"fmt"
	"strconv"
	"time"
)

// MaskedVariable is the type of a catalog variable whose answer the form hides.
const MaskedVariable = "25"

// CreateVariableTables adds the tables that hold catalog variables and their answers, and sc_req_item if there is a task to extend.
// A masked answer is stored as plain text, as on an instance that has its encryption switched off, and answers are audited.
// No write to an answer stamps the row that it belongs to.
func (in *Instance) CreateVariableTables() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.createVariableTables()
}

func (in *Instance) createVariableTables() {
	if in.tables["task"] != nil {
		in.createTable(Table{
			Name: "sc_req_item", Label: "Requested Item", Extends: "task", NumberPrefix: "RITM", Audit: true,
			Columns: columnsOf("cat_item reference sc_cat_item", "quantity integer", "requested_for reference sys_user"),
		})
	}
	for _, spec := range []Table{
		{Name: "question", Extendable: true, Columns: append(columnsOf("name", "type* integer"), Column{Name: "question_text", Display: true})},
		{Name: "item_option_new_set", Label: "Variable Set", Columns: columnsOf("internal_name", "title")},
		{Name: "item_option_new", Label: "Variable", Extends: "question", Columns: columnsOf(
			"mask_use_encryption boolean", "variable_set reference item_option_new_set")},
		{Name: "sc_item_option", Label: "Options", Audit: true, Columns: columnsOf("item_option_new* reference item_option_new", "value", "order integer")},
		{Name: "sc_item_option_mtom", Label: "Variable Ownership", Columns: columnsOf(
			"request_item* reference sc_req_item", "sc_item_option* reference sc_item_option")},
		{Name: "question_answer", Audit: true, Columns: columnsOf("question* reference question", "value", "table_name", "table_sys_id* document_id")},
		{Name: "sc_multi_row_question_answer", Audit: true, Columns: columnsOf(
			"parent_id* document_id", "parent_table_name table_name", "variable_set reference item_option_new_set",
			"item_option_new* reference item_option_new", "row_index", "value",
			"sc_item_option reference sc_item_option", "question_answer reference question_answer")},
	} {
		in.createTable(spec)
	}
}

// Answer is an answer to a variable. With a Set, it is a cell in the row of that multi-row set that has the Index.
type Answer struct {
	Table, RowID    string // the row that it belongs to
	Variable, Value string
	Set             string
	Index           int
}

// Answer stores an answer as ordering an item, or submitting a record producer, does. It returns the table and the id
// of the record that holds the value.
func (in *Instance) Answer(a Answer, options ...WriteOption) (table, id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.answer(a, options...)
}

func (in *Instance) answer(a Answer, options ...WriteOption) (table, id string) {
	switch {
	case a.Set != "":
		return "sc_multi_row_question_answer", in.add("sc_multi_row_question_answer", Row{
			"parent_id": a.RowID, "parent_table_name": a.Table, "variable_set": a.Set, "item_option_new": a.Variable,
			"row_index": strconv.Itoa(a.Index), "value": a.Value,
		}, options...)
	case a.Table == "sc_req_item":
		id = in.add("sc_item_option", Row{"item_option_new": a.Variable, "value": a.Value}, options...)
		in.add("sc_item_option_mtom", Row{"request_item": a.RowID, "sc_item_option": id}, options...)
		return "sc_item_option", id
	}
	return "question_answer", in.add("question_answer", Row{"question": a.Variable, "value": a.Value, "table_name": a.Table, "table_sys_id": a.RowID}, options...)
}

// SeedCatalog follows Seed. It adds requested items with their answers, a multi-row set and a masked variable among them,
// answers to a record producer for some incidents, and Linux servers as a third level of the CMDB.
func (in *Instance) SeedCatalog() {
	const items, produced, servers = 12, 5, 4
	in.mu.Lock()
	defer in.mu.Unlock()
	variables, set := map[string]string{}, ""
	in.longAgo(func() {
		in.createVariableTables()
		for _, v := range [][2]string{
			{"model", "5"}, {"needed_by", "9"}, {"justification", "2"}, {"disk_passphrase", MaskedVariable}, {"accessory", "6"}, {"count", "6"}, {"floor", "6"},
		} {
			variables[v[0]] = in.add("item_option_new", Row{"name": v[0], "type": v[1], "question_text": labelFor(v[0])})
		}
		set = in.add("item_option_new_set", Row{"internal_name": "accessories", "title": "Accessories"})
		in.createTable(Table{Name: "cmdb_ci_linux_server", Label: "Linux Server", Extends: "cmdb_ci_server", Columns: columnsOf("kernel_release")})
		for i := range servers {
			in.addMadeUp("cmdb_ci_linux_server", Row{"name": fmt.Sprintf("lnx-%02d", i+1), "os": "Linux", "kernel_release": "6.1.0"})
		}
	})
	answer := func(r *record, a Answer) {
		created, _ := time.Parse(time.DateTime, r.own[createdSlot]) // a seeded row has one
		a.Table, a.RowID, a.Variable = r.class.Name, r.id(), variables[a.Variable]
		in.answer(a, WithTime(created))
	}
	for _, r := range in.seedTasks("sc_req_item", items) {
		answer(r, Answer{Variable: "model", Value: pick(in, []string{"standard", "developer"})})
		answer(r, Answer{Variable: "needed_by", Value: r.own[createdSlot][:len(time.DateOnly)]})
		answer(r, Answer{Variable: "justification", Value: pick(in, []string{"New starter", "The old one is broken"})})
		answer(r, Answer{Variable: "disk_passphrase", Value: SecretMarker + in.newID()})
		for i, accessory := range []string{"Dock", "Monitor"} {
			answer(r, Answer{Variable: "accessory", Value: accessory, Set: set, Index: i + 1})
			answer(r, Answer{Variable: "count", Value: strconv.Itoa(i + 1), Set: set, Index: i + 1})
		}
	}
	incidents := in.tables["incident"].rows.all()
	for i, r := range incidents[:min(produced, len(incidents))] {
		answer(r, Answer{Variable: "floor", Value: strconv.Itoa(i + 1)})
	}
}
