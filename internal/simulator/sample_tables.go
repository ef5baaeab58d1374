package simulator

import (
	"slices"
	"strings"
)

// choicesOf reads entries of the form "value=Label", or "Label" where the value is its lower-case form.
func choicesOf(entries ...string) []Choice {
	var choices []Choice
	for _, entry := range entries {
		value, label, found := strings.Cut(entry, "=")
		if !found {
			value, label = strings.ToLower(entry), entry
		}
		choices = append(choices, Choice{value, label})
	}
	return choices
}

func choiceColumn(name, internalType, byDefault string, entries ...string) Column {
	return Column{Name: name, Type: internalType, Default: byDefault, Choices: choicesOf(entries...)}
}

var (
	activeColumn  = Column{Name: "active", Type: "boolean", Default: "true"}
	levels        = []string{"1=1 - High", "2=2 - Medium", "3=3 - Low"}
	incidentState = []string{"1=New", "2=In Progress", "3=On Hold", "6=Resolved", "7=Closed", "8=Canceled"}
	domainColumns = []Column{
		{Name: "sys_domain", Type: "domain_id", Label: "Domain", Reference: "sys_user_group", Default: "global"},
		{Name: "sys_domain_path", Type: "domain_path", Label: "Domain Path", Default: "/"},
	}
)

func sampleTables() []Table {
	return slices.Concat(foundationTables(), []Table{taskTable(), incidentTable()}, otherTaskTables(), internalTables())
}

func foundationTables() []Table {
	return []Table{
		{Name: "core_company", Label: "Company", Columns: columnsOf(
			"name", "city", "country", "website url", "customer boolean", "vendor boolean", "num_employees integer",
			"revenue_per_year currency")},
		{Name: "cmn_location", Label: "Location", Columns: columnsOf("name", "city", "country", "latitude float", "longitude float")},
		{Name: "sys_user", Label: "User", Audit: true, Extendable: true, Columns: slices.Concat(columnsOf(
			"user_name*", "name", "first_name", "last_name", "email email", "phone ph_number", "title", "vip boolean",
			"locked_out boolean", "company reference core_company", "location reference cmn_location",
			"manager reference sys_user", "last_login glide_date", "last_login_time glide_date_time", "time_zone",
			"user_password password", "u_api_secret password2", "u_national_id glide_encrypted"),
			[]Column{activeColumn}, domainColumns)},
		{Name: "sys_user_group", Label: "Group", Columns: append(columnsOf(
			"name", "description", "email email", "manager reference sys_user", "parent reference sys_user_group"), activeColumn)},
		{Name: "sys_user_grmember", Label: "Group Member", Columns: columnsOf("user reference sys_user", "group reference sys_user_group")},
		{Name: "cmdb_ci", Label: "Configuration Item", Audit: true, Extendable: true, Columns: append(columnsOf(
			"name", "asset_tag", "serial_number", "ip_address ip_addr", "cost float", "purchase_date glide_date",
			"company reference core_company", "location reference cmn_location", "owned_by reference sys_user",
			"support_group reference sys_user_group"),
			choiceColumn("operational_status", "integer", "1", "1=Operational", "2=Non-Operational", "6=Retired"))},
		{Name: "cmdb_ci_server", Label: "Server", Extends: "cmdb_ci", Columns: columnsOf("os", "cpu_count integer", "ram integer")},
	}
}

func taskTable() Table {
	return Table{Name: "task", NumberPrefix: "TASK", Audit: true, Extendable: true, Columns: slices.Concat(
		[]Column{
			{Name: "number", Display: true, Indexed: true},
			{Name: "short_description", MaxLength: 160},
			{Name: "description", MaxLength: 4000},
			{Name: "comments", Type: "journal_input", Label: "Additional comments"},
			{Name: "sys_tags", Unlisted: true},
			activeColumn,
			choiceColumn("state", "integer", "1", "-5=Pending", "1=Open", "2=Work in Progress", "3=Closed Complete", "4=Closed Incomplete"),
			choiceColumn("priority", "integer", "4", "1=1 - Critical", "2=2 - High", "3=3 - Moderate", "4=4 - Low", "5=5 - Planning"),
			choiceColumn("impact", "integer", "3", levels...),
			choiceColumn("urgency", "integer", "3", levels...),
			choiceColumn("escalation", "integer", "0", "0=Normal", "1=Moderate", "2=High", "3=Overdue"),
			choiceColumn("approval", "string", "not requested", "not requested=Not Yet Requested", "Requested", "Approved", "Rejected"),
			choiceColumn("contact_type", "string", "", "Email", "Phone", "Self-service", "Walk-in"),
			choiceColumn("upon_approval", "string", "proceed", "proceed=Proceed to Next Task", "do_nothing=Wait for a User"),
			choiceColumn("upon_reject", "string", "cancel", "cancel=Cancel all future Tasks", "goto=Go to a previous Task"),
		},
		columnsOf(
			"activity_due due_date", "additional_assignee_list glide_list sys_user", "approval_history journal",
			"approval_set glide_date_time", "assigned_to reference sys_user", "assignment_group reference sys_user_group",
			"business_duration glide_duration", "business_service reference cmdb_ci", "calendar_duration glide_duration",
			"close_notes", "closed_at glide_date_time", "closed_by reference sys_user", "cmdb_ci reference cmdb_ci",
			"comments_and_work_notes journal_list", "company reference core_company", "correlation_display", "correlation_id",
			"due_date glide_date_time", "expected_start glide_date_time", "follow_up glide_date_time",
			"group_list glide_list sys_user_group", "knowledge boolean", "location reference cmn_location", "made_sla boolean",
			"opened_at glide_date_time", "opened_by reference sys_user", "order integer", "parent reference task",
			"reassignment_count integer", "route_reason integer", "service_offering reference cmdb_ci", "sla_due due_date",
			"task_effective_number", "time_worked timer", "universal_request reference task", "user_input user_input",
			"watch_list glide_list sys_user", "work_end glide_date_time", "work_notes journal_input",
			"work_notes_list glide_list sys_user", "work_start glide_date_time"),
		domainColumns)}
}

func incidentTable() Table {
	return Table{
		Name: "incident", Extends: "task", NumberPrefix: "INC", Audit: true,
		Choices: map[string][]Choice{"state": choicesOf(incidentState...)},
		Columns: append(columnsOf(
			"business_impact", "business_stc integer", "calendar_stc integer", "caller_id reference sys_user", "cause",
			"caused_by reference change_request", "child_incidents integer", "origin_id document_id", "origin_table table_name",
			"parent_incident reference incident", "problem_id reference problem", "reopen_count integer",
			"reopened_by reference sys_user", "reopened_time glide_date_time", "resolved_at glide_date_time",
			"resolved_by reference sys_user", "rfc reference change_request", "subcategory",
			"u_cost currency", "u_review_date glide_date", "u_hours_lost decimal"),
			choiceColumn("category", "string", "inquiry", "inquiry=Inquiry / Help", "Software", "Hardware", "Network", "Database"),
			choiceColumn("close_code", "string", "", "Duplicate", "Known error", "Solution provided", "Workaround provided"),
			choiceColumn("hold_reason", "integer", "", "1=Awaiting Caller", "4=Awaiting Vendor", "5=Awaiting Change"),
			choiceColumn("incident_state", "integer", "1", incidentState...),
			choiceColumn("notify", "integer", "1", "1=Do Not Notify", "2=Send Email", "3=Telephone"),
			choiceColumn("severity", "integer", "3", levels...)),
	}
}

func otherTaskTables() []Table {
	return []Table{
		{
			Name: "problem", Extends: "task", NumberPrefix: "PRB", Audit: true,
			Choices: map[string][]Choice{"state": choicesOf("101=New", "102=Assess", "103=Root Cause Analysis", "106=Resolved", "107=Closed")},
			Columns: columnsOf("known_error boolean", "major_problem boolean", "cause_notes html", "workaround html", "related_incidents integer"),
		},
		{
			Name: "change_request", Label: "Change Request", Extends: "task", NumberPrefix: "CHG", Audit: true,
			Choices: map[string][]Choice{"state": choicesOf("-5=New", "-4=Assess", "-2=Scheduled", "-1=Implement", "0=Review", "3=Closed")},
			Columns: append(columnsOf(
				"start_date glide_date_time", "end_date glide_date_time", "cab_required boolean", "cab_date glide_date",
				"requested_by reference sys_user", "justification", "backout_plan"),
				choiceColumn("type", "string", "normal", "Normal", "Standard", "Emergency"),
				choiceColumn("risk", "integer", "3", "2=High", "3=Moderate", "4=Low")),
		},
	}
}

// internalTables are of the kinds that are not worth replicating, one or two for each reason.
func internalTables() []Table {
	return []Table{
		{Name: "sys_metadata", Label: "Application File", Extendable: true, Columns: columnsOf("sys_name")},
		{Name: "sys_script", Label: "Business Rule", Extends: "sys_metadata", Columns: columnsOf("name", "script script")},
		{Name: "sc_cat_item", Label: "Catalog Item", Extends: "sys_metadata", Columns: columnsOf("name", "price price")},
		{Name: "sys_properties", Label: "System Property", Columns: columnsOf("name", "value")},
		{Name: "syslog", Label: "Log Entry", Rotated: true, CreatedOnly: true, Columns: columnsOf("level integer", "source", "message")},
		{Name: "syslog_transaction", Label: "Transaction Log Entry", Extends: "syslog", Columns: columnsOf("url url", "response_time integer")},
		{Name: "ecc_queue", Label: "Queue", Columns: columnsOf("agent", "topic", "payload")},
		{Name: "wf_context", Label: "Workflow context", Columns: columnsOf("name", "state")},
		{Name: "pa_scores", Label: "Score", NoTimestamps: true, Columns: columnsOf("indicator", "value decimal")},
		{Name: "u_scratchpad", NoWebService: true, Columns: columnsOf("u_note")},
	}
}

var sampleView = View{Name: "incident_caller", Label: "Incident with Caller", Members: []ViewMember{
	{Table: "incident", Prefix: "inc"},
	{Table: "sys_user", Prefix: "usr", Where: "usr_sys_id = inc_caller_id", LeftJoin: true},
}}
