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
	glide_time glide_utc_time glide_var html image integer integer_date integer_time ip_addr journal journal_input journal_list
	json longint multi_two_lines order_index percent_complete ph_number phone_number_e164 price reference schedule_date_time
	script script_plain string sys_class_name table_name timer translated_field translated_html translated_text url
	user_image user_input user_roles variables xml`)

// otherStockTypes come with the platform and extend no secret type, which is known without sys_glide_object.
var otherStockTypes = strings.Fields(`
	approval_rules audio auto_number bootstrap_color breakdown_element catalog_preview collection color color_display
	composite_field composite_name compressed condition_string counter css currency2 data_array data_object data_structure
	day_of_week days_of_week documentation_field email_script expression external_names file_attachment formula
	glide_action_list glide_precise_time glyphicon graphql_schema html_script html_template icon index_name insert_timestamp int
	integer_time internal_type ip_address json_translations language long mask_code metric_absolute metric_counter metric_derive
	metric_gauge mid_config month_of_year multi_small name_values nds_icon nl_task_int1 phone_number properties radio records
	reference_name related_tags reminder_field_name repeat_count repeat_type replication_payload schedule_interval_count
	script_client script_server short_field_name short_table_name simple_name_values slushbucket snapshot_template_value
	source_id source_name source_table string_boolean string_full_utf8 sys_class_path sysevent_name sysrule_field_name
	template_value time translated tree_code tree_path variable_conditions variable_template_value version video week_of_month
	wide_text wiki_text wms_job workflow workflow_conditions`)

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

func (s scalarTypes) isSecret(internal string) bool { return s.whySecret(internal) != "" }

// whySecret follows a type through those that it extends. One that leads to no stock type may extend a secret one.
func (s scalarTypes) whySecret(internal string) string {
	name := internal
	for range len(s) + 1 { // in case they form a circle
		if indexFold(secretTypes, name) >= 0 {
			return "it has the type " + name
		}
		scalar := s[name]
		if scalar == "" || scalar == name {
			break
		}
		name = scalar
	}
	if indexFold(knownTypes, name) >= 0 || indexFold(otherStockTypes, name) >= 0 {
		return ""
	}
	return "sys_glide_object does not show what its type " + internal + " extends"
}

// isUnlisted picks out a custom type that sys_glide_object lacked, which secretSpellings therefore cannot name.
func (s scalarTypes) isUnlisted(internal string) bool {
	_, listed := s[internal]
	return !listed && s.isSecret(internal) && indexFold(secretTypes, internal) < 0
}

// openSpellings lists the types that are known not to be secret, for a query.
func (s scalarTypes) openSpellings() []string {
	return slices.DeleteFunc(sortedSet(slices.Concat(knownTypes, otherStockTypes, slices.Collect(maps.Keys(s)))), s.isSecret)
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
