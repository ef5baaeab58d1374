package discovery

import (
	"maps"
	"slices"
	"strings"
)

var secretTypes = []string{"glide_encrypted", "password", "password2"}

// knownTypes have a raw form that is known, so they are not reduced to their scalar type.
var knownTypes = strings.Fields(`
	GUID auto_increment boolean calendar_date_time char choice conditions currency date datetime decimal document_id domain_id
	domain_path due_date email field_list field_name float glide_date glide_date_time glide_duration glide_list
	glide_time glide_utc_time glide_var html image integer integer_date ip_addr journal journal_input journal_list
	json longint multi_two_lines order_index percent_complete ph_number phone_number_e164 price reference schedule_date_time
	script script_plain string sys_class_name table_name timer translated_field translated_html translated_text url
	user_image user_input user_roles variables xml`)

// scalarTypes maps each type of sys_glide_object, as the instance spells it, to the type that it extends.
type scalarTypes map[string]string

// reduce gives the type under which a column is published.
func (s scalarTypes) reduce(internal string) string {
	for _, name := range []string{internal, s[internal]} {
		if i := indexFold(knownTypes, name); i >= 0 {
			return knownTypes[i]
		}
	}
	if scalar := s[internal]; scalar != "" {
		return scalar
	}
	return internal
}

func (s scalarTypes) isSecret(internal string) bool {
	return indexFold(secretTypes, internal) >= 0 || indexFold(secretTypes, s[internal]) >= 0
}

// secretSpellings lists the secret types and those that extend them, for a query.
func (s scalarTypes) secretSpellings() []string {
	names := slices.Clone(secretTypes)
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s.isSecret(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// rowXMLTables keep whole rows of other tables, secrets included, in the column rowXMLColumn.
var rowXMLTables = []string{
	"sys_archive_log", "sys_audit_delete", "sys_update_preview_xml", "sys_update_version", "sys_update_xml",
	"sys_upgrade_history_log",
}

const rowXMLColumn = "payload"

// archivePrefix starts the name of the table that holds another table's archived rows.
const archivePrefix = "ar_"

func holdsRowXML(lineage []string) bool {
	return slices.ContainsFunc(lineage, func(name string) bool {
		return slices.Contains(rowXMLTables, strings.TrimPrefix(name, archivePrefix))
	})
}
