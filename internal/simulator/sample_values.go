package simulator

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// SecretMarker starts every password, password2 and glide_encrypted value that the simulator makes up, so that a test
// can search any output for a leak.
const SecretMarker = "SECRET-"

var (
	firstNames = strings.Fields("Ann Bruno Chidi Dana Emeka Farah Goran Hana Inès Jonas Keiko Luis Mira Noor Óscar Priya")
	lastNames  = strings.Fields("Lee Okafor Novak Haddad Lindqvist Moreau Tanaka Silva O'Neill Müller Rao Kowalski Adeyemi")
	companies  = []string{"Acme Europe", "Acme Americas", "Acme Asia Pacific", "Harbor Freight Lines", "Bluepeak Hosting"}
	cities     = []string{"Berlin", "Chicago", "Lagos", "São Paulo", "Singapore", "Sydney"}
	teams      = []string{"Service Desk", "Network", "Database", "Hardware", "Software", "Security", "Field Services"}
	systems    = []string{"VPN", "Email", "Payroll", "Wi-Fi", "CRM", "File share", "Build server", "Badge reader", "Warehouse scanner"}
	symptoms   = []string{
		"is unreachable", "is very slow", "rejects valid logins", "drops the connection every few minutes",
		`shows "error 500"`, "stopped syncing", "fails after the latest update",
	}
	details = []string{
		"It began this morning and affects the whole team. Restarting made no difference, and a second laptop behaves the same way.",
		"The caller has tried from home and from the office.\nA screenshot and the log from C:\\Temp were sent to the service desk.",
		"Monitoring raised the first alert overnight. Several people have called since, and month-end work is waiting on it.",
	}
	notes = []string{
		"Reproduced; collecting logs.", "Asked the caller for the exact time it failed.", "Restarted the service and watching it.",
		"Passed to the vendor.", "Rolled back last night's change.", "The caller confirms that it works again.",
	}
)

func pick[T any](in *Instance, from []T) T { return from[in.random.IntN(len(from))] }

func (in *Instance) digits(below int) string { return strconv.Itoa(in.random.IntN(below)) }

// someRow returns nil if the table is empty or missing.
func (in *Instance) someRow(tableName string) *record {
	t := in.tables[tableName]
	if t == nil || t.rows.primary.tree.Len() == 0 {
		return nil
	}
	return t.rows.primary.at(in.random.IntN(t.rows.primary.tree.Len()))
}

// madeUpRow returns values for a new row of any table. As on a real instance, most of a task's columns stay empty.
func (in *Instance) madeUpRow(t *table, created time.Time) Row {
	if t.isA("task") && t.byName["task_effective_number"] != nil {
		return in.madeUpTask(t, created)
	}
	row := Row{}
	for _, c := range t.columns {
		if _, fixed := fixedSlots[c.Name]; !fixed && !strings.HasPrefix(c.Name, "sys_") && !c.isJournal() {
			row[c.Name] = in.madeUpValue(t, c, created)
		}
	}
	return row
}

func (in *Instance) madeUpValue(t *table, c *column, created time.Time) string {
	if choices := choicesFor(c, &record{class: t}); len(choices) > 0 {
		return pick(in, choices).Value
	}
	if c.Reference != "" {
		if target := in.someRow(c.Reference); target != nil {
			return target.id()
		}
		return ""
	}
	switch c.Type {
	case "boolean":
		return strconv.FormatBool(in.random.IntN(4) == 0)
	case "integer", "longint":
		return in.digits(5000)
	case "decimal", "float", "percent_complete", "currency", "price":
		return in.digits(90) + ".25"
	case "glide_date_time", "due_date":
		return Timestamp(created)
	case "glide_date":
		return created.Format(time.DateOnly)
	case "glide_duration", "timer", "glide_time":
		return Timestamp(time.Unix(in.random.Int64N(86400), 0))
	case "password", "password2", "glide_encrypted":
		return SecretMarker + c.Type + "-" + in.newID()[:12]
	case "GUID", "document_id":
		return in.newID()
	case "ip_addr":
		return "192.0.2." + in.digits(255)
	case "url":
		return "https://www.example.com/" + in.digits(1000)
	case "ph_number":
		return fmt.Sprintf("+1 202 555 01%02d", in.random.IntN(100))
	}
	return pick(in, systems) + " " + in.digits(1000)
}

func (in *Instance) madeUpTask(t *table, created time.Time) Row {
	row := Row{
		"short_description": pick(in, systems) + " " + pick(in, symptoms), "description": pick(in, details),
		"opened_at": Timestamp(created), "reassignment_count": in.digits(3), "made_sla": "true", "child_incidents": "0",
		"reopen_count": "0", "due_date": Timestamp(created.AddDate(0, 0, 3)),
	}
	fill := func(names ...string) {
		for _, name := range names {
			if c := t.byName[name]; c != nil {
				row[name] = in.madeUpValue(t, c, created)
			}
		}
	}
	fill("priority", "impact", "urgency", "contact_type", "category", "caller_id", "opened_by", "assigned_to",
		"assignment_group", "company", "location", "cmdb_ci", "u_cost", "type", "risk", "requested_by", "start_date", "known_error")
	states := choicesFor(t.byName["state"], &record{class: t})
	if len(states) == 0 {
		return row
	}
	row["state"] = states[0].Value
	if age := in.Now().Sub(created); age > time.Minute {
		fill("state")
	}
	if in.Now().Sub(created) > 30*24*time.Hour && in.random.IntN(10) > 0 {
		took := time.Duration(600+in.random.IntN(3*86400)) * time.Second
		fill("closed_by", "resolved_by", "close_code", "u_review_date", "u_hours_lost", "business_duration")
		row["state"], row["active"], row["close_notes"] = closedState(states), "false", pick(in, notes)
		row["closed_at"], row["resolved_at"] = Timestamp(created.Add(took)), Timestamp(created.Add(took))
		row["calendar_duration"], row["calendar_stc"] = Timestamp(time.Unix(0, 0).Add(took)), strconv.Itoa(int(took.Seconds()))
	}
	row["incident_state"] = row["state"]
	return row
}

func closedState(states []Choice) string {
	for _, state := range states {
		if strings.HasPrefix(state.Label, "Closed") {
			return state.Value
		}
	}
	return states[0].Value
}

// madeUpEdit returns what someone might change in a row.
func (in *Instance) madeUpEdit(t *table) Row {
	var editable []*column
	for _, c := range t.columns {
		usual := c.Name == "state" || c.Name == "priority" || c.Name == "assigned_to" || c.Name == "assignment_group"
		if _, fixed := fixedSlots[c.Name]; usual || !t.isA("task") && !fixed && !strings.HasPrefix(c.Name, "sys_") {
			editable = append(editable, c)
		}
	}
	if len(editable) == 0 {
		return nil
	}
	c := pick(in, editable)
	edit := Row{c.Name: in.madeUpValue(t, c, in.writeTime())}
	if c.Name == "state" {
		edit["incident_state"] = edit["state"]
	}
	return edit
}

func (in *Instance) someAuthor() WriteOption {
	if user := in.someRow("sys_user"); user != nil && user.get("user_name") != "" {
		return WithUser(user.get("user_name"))
	}
	return WithUser("system")
}
