package contract

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// showsFields demands that some rows of a table show each of the fields. Single rows may lack one, since answers outlive their variables.
func (in *instance) showsFields(table string, fields ...string) ([]row, error) {
	if !in.hasTable(table) {
		return nil, fmt.Errorf("%w: there is no %s", errUndecided, table)
	}
	rows := in.list(table, "", "fields=sys_id,"+strings.Join(fields, ","))
	if len(rows) == 0 {
		return nil, fmt.Errorf("%w: %s shows no row", errUndecided, table)
	}
	var errs []error
	for _, field := range fields {
		errs = append(errs, demand(slices.ContainsFunc(rows, func(r row) bool { return r[field] != "" }), "no row of %s shows %s", table, field))
	}
	return rows, errors.Join(errs...)
}

func itemAnswers(in *instance) error {
	const variable = "sc_item_option.item_option_new"
	_, err := in.showsFields("sc_item_option_mtom", "request_item", "sc_item_option.value", variable, variable+".name", variable+".type")
	return err
}

func producerAnswers(in *instance) error {
	_, err := in.showsFields("question_answer", "table_name", "table_sys_id", "value", "question.name")
	return err
}

func cellAnswers(in *instance) error {
	rows, err := in.showsFields("sc_multi_row_question_answer", "parent_id", "row_index", "value", "item_option_new.name", "variable_set.internal_name")
	if err != nil {
		return err
	}
	return demand(!slices.ContainsFunc(rows, func(r row) bool {
		_, err := strconv.ParseInt(r["row_index"], 10, 64)
		return err != nil
	}), "a row_index is no number, so the rows of a set may come in another order than on the form")
}

func stampedAnswers(in *instance) error {
	var errs []error
	for _, table := range []string{"sc_item_option", "sc_item_option_mtom", "question_answer", "sc_multi_row_question_answer"} {
		rows, err := in.showsFields(table, "sys_updated_on", "sys_mod_count")
		if errors.Is(err, errUndecided) {
			continue
		}
		if err == nil {
			query := "sys_id=" + rows[0]["sys_id"] + "^sys_updated_on>=" + rows[0]["sys_updated_on"]
			err = same(table+" "+query, idsOf(in.list(table, query)), idsOf(rows[:1]))
		}
		errs = append(errs, err)
	}
	if len(errs) == 0 {
		return fmt.Errorf("%w: no catalog variable has an answer", errUndecided)
	}
	return errors.Join(errs...)
}

// deletedAnswers shows nothing of the copy, which may hold a masked answer.
func deletedAnswers(in *instance) error {
	recent := "sys_created_on>=" + time.Now().UTC().AddDate(0, 0, -7).Format(time.DateTime)
	var errs []error
	for table, link := range map[string]string{"sc_item_option_mtom": "request_item", "question_answer": "table_sys_id", "sc_multi_row_question_answer": "parent_id"} {
		for _, r := range in.list("sys_audit_delete", recent+"^tablename="+table, "fields=sys_id,payload", "limit=1") {
			errs = append(errs, demand(strings.Contains(r["payload"], "<"+link), "the payload of a deleted row of %s has no element %s", table, link))
		}
	}
	if len(errs) == 0 {
		return fmt.Errorf("%w: no answer has an audited delete from the last week", errUndecided)
	}
	return errors.Join(errs...)
}

func rowsOfClasses(in *instance) error {
	var parent string
	for _, r := range in.list("sys_db_object", "name="+in.table, "fields=super_class.name") {
		parent = r["super_class.name"]
	}
	if parent == "" {
		return fmt.Errorf("%w: %s extends no table", errUndecided, in.table)
	}
	const fields = "fields=sys_id,sys_class_name"
	inParent := in.list(parent, in.first(), fields)
	if len(inParent) == 0 || inParent[0]["sys_class_name"] == "" {
		return fmt.Errorf("%s does not show the class of a row of %s", parent, in.table)
	}
	class := inParent[0]["sys_class_name"]
	inClass := in.list(class, in.first(), fields)
	return demand(len(inClass) == 1 && inClass[0]["sys_class_name"] == class, "%s does not serve a row that %s says is of that class", class, parent)
}
