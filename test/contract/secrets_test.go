package contract

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

func (in *instance) hasTable(name string) bool {
	return len(in.list("sys_db_object", "name="+name)) > 0
}

// namesColumn demands that two fields of a row hold the names of a table and of a column.
func (in *instance) namesColumn(listing, table, column string) error {
	return demand(table != "" && column != "" && in.hasTable(table) && len(in.list("sys_dictionary", "element="+column)) > 0,
		"a row of %s names no column: table %q, column %q", listing, table, column)
}

func encryptionSettings(in *instance) error {
	var errs []error
	for _, listing := range []string{"sys_platform_encryption_configuration", "sys_encryption_configuration"} {
		if in.hasTable(listing) {
			for _, r := range in.list(listing, "columnISNOTEMPTY", "fields=sys_id,table,column", "limit=3") {
				errs = append(errs, in.namesColumn(listing, r["table"], r["column"]))
			}
		}
	}
	if len(errs) == 0 {
		return fmt.Errorf("%w: no column is encrypted", errUndecided)
	}
	return errors.Join(errs...)
}

func displayOverrides(in *instance) error {
	const listing = "sys_dictionary_override"
	rows := in.list(listing, "display_override=true", "fields=name,element,display_override", "limit=3")
	if len(rows) == 0 {
		return fmt.Errorf("%w: no display column is overridden", errUndecided)
	}
	if slices.ContainsFunc(rows, func(r row) bool { return r["display_override"] != "true" }) {
		return errors.New(listing + " gave a row that has no display_override")
	}
	return in.namesColumn(listing, rows[0]["name"], rows[0]["element"])
}

func answerTypes(in *instance) error {
	var errs []error
	for table, variable := range map[string]string{
		"sc_item_option": "item_option_new", "question_answer": "question", "sc_multi_row_question_answer": "item_option_new",
	} {
		if !in.hasTable(table) {
			continue
		}
		// Some answers outlive their variable.
		if rows := in.list(table, variable+"ISNOTEMPTY", "fields=sys_id,"+variable+".type"); len(rows) > 0 {
			errs = append(errs, demand(slices.ContainsFunc(rows, func(r row) bool {
				_, err := strconv.Atoi(r[variable+".type"])
				return err == nil
			}), "%s shows no type under %s.type", table, variable))
		}
	}
	if len(errs) == 0 {
		return fmt.Errorf("%w: no catalog variable has an answer", errUndecided)
	}
	return errors.Join(errs...)
}
