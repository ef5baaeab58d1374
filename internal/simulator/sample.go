package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"
)

// Sample sizes the data that Seed makes. Problems and changes each number a tenth of the incidents.
type Sample struct {
	Incidents int // default 200; for more than some thousands, add them with Generate
	Users     int // default 40
}

// quietPeriod separates the newest made-up row from the present, so that none looks like a live change.
const quietPeriod = time.Hour

// CreateSampleTables adds the tables that Seed fills, and leaves them empty.
func (in *Instance) CreateSampleTables() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.longAgo(in.createSampleTables)
}

func (in *Instance) createSampleTables() {
	for _, spec := range sampleTables() {
		in.createTable(spec)
	}
	in.createView(sampleView)
	for _, name := range []string{"task", "incident", "problem", "change_request", "sys_user", "sys_user.user_password"} {
		for _, operation := range []string{"read", "write"} {
			in.add("sys_security_acl", Row{
				"name": name, "operation": operation, "type": "record", "active": "true", "admin_overrides": "true",
				"description": "Allow " + operation + " for " + name + " to users with the role itil.",
			})
		}
	}
}

// Seed adds a small company's service desk: task and its children incident, problem and change_request, with users,
// groups, companies, configuration items, work notes, audit rows and attachments from the last 18 months, the view
// incident_caller, some internal tables, and the endpoint at ExamplePath. Call it once.
func (in *Instance) Seed(sample Sample) {
	for _, a := range in.seed(cmp.Or(sample.Incidents, 200), cmp.Or(sample.Users, 40)) {
		in.Attach(a.Attachment, WithTime(a.at))
	}
	in.Mount("GET "+ExamplePath, exampleEndpoint{})
}

type datedAttachment struct {
	Attachment
	at time.Time
}

func (in *Instance) seed(incidents, users int) []datedAttachment {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.longAgo(func() {
		if in.tables["task"] == nil {
			in.createSampleTables()
		}
		in.seedFoundation(users)
	})
	in.seedTasks("problem", max(incidents/10, 1))
	in.seedTasks("change_request", max(incidents/10, 1))
	var attachments []datedAttachment
	for i, r := range in.seedTasks("incident", incidents) {
		if created, err := time.Parse(time.DateTime, r.own[createdSlot]); err == nil && i%20 == 0 {
			attachments = append(attachments, datedAttachment{Attachment{
				Table: "incident", RowID: r.id(), FileName: "client.log", ContentType: "text/plain",
				Content: fmt.Appendf(nil, "%s ERROR %s\n", r.own[createdSlot], r.get("short_description")),
			}, created})
		}
	}
	return attachments
}

func (in *Instance) addMadeUp(tableName string, values Row) string {
	row := in.madeUpRow(in.tables[tableName], in.writeTime())
	maps.Copy(row, values)
	return in.add(tableName, row)
}

func (in *Instance) seedFoundation(users int) {
	for _, city := range cities {
		in.addMadeUp("cmn_location", Row{"name": city + " office", "city": city, "country": ""})
	}
	for _, name := range companies {
		in.addMadeUp("core_company", Row{"name": name, "city": pick(in, cities), "country": ""})
	}
	for i := range users {
		in.seedUser(i)
	}
	for _, team := range teams {
		group := in.addMadeUp("sys_user_group", Row{
			"name": team, "description": "The " + team + " team", "active": "true", "parent": "",
			"email": strings.ToLower(strings.ReplaceAll(team, " ", ".")) + "@example.com",
		})
		for range 3 {
			in.addMadeUp("sys_user_grmember", Row{"group": group})
		}
	}
	for i, system := range systems {
		tags := Row{"name": system, "asset_tag": fmt.Sprintf("P%07d", 2*i), "serial_number": in.newID()[:10]}
		in.addMadeUp("cmdb_ci", tags)
		in.addMadeUp("cmdb_ci_server", Row{
			"name": fmt.Sprintf("srv-%02d", i+1), "asset_tag": fmt.Sprintf("P%07d", 2*i+1), "serial_number": in.newID()[:10],
			"os": "Linux", "cpu_count": "8", "ram": "32768",
		})
	}
	for _, internal := range internalTables() {
		for range 3 {
			in.addMadeUp(internal.Name, nil)
		}
	}
}

func (in *Instance) seedUser(i int) {
	first, last := firstNames[i%len(firstNames)], lastNames[i%len(lastNames)]
	login := strings.Map(func(r rune) rune {
		if r == '.' || 'a' <= r && r <= 'z' {
			return r
		}
		return -1
	}, strings.ToLower(first+"."+last))
	if round := i / (len(firstNames) * len(lastNames)); round > 0 {
		login += fmt.Sprint(round)
	}
	id := in.addMadeUp("sys_user", Row{
		"user_name": login, "name": first + " " + last, "first_name": first, "last_name": last, "email": login + "@example.com",
		"title": pick(in, []string{"Engineer", "Analyst", "Manager", "Accountant"}), "active": "true", "locked_out": "false",
		"time_zone": "",
	})
	if i%10 == 0 { // leaves audit and history rows that hold secrets
		users := in.tables["sys_user"]
		password := in.madeUpValue(users, users.byName["user_password"], in.writeTime())
		in.write(in.updating(users.rows.get(id), Row{"user_password": password}, nil))
	}
}

// seedTasks creates rows oldest first, each with up to two later work notes.
func (in *Instance) seedTasks(tableName string, n int) []*record {
	t, end := in.tables[tableName], in.Now().Add(-quietPeriod)
	step := end.Sub(end.AddDate(0, -18, 0)) / time.Duration(n)
	var rows []*record
	for i := range n {
		at := end.Add(-time.Duration(n-i)*step + time.Duration(in.random.Int64N(int64(step))))
		values := in.madeUpRow(t, at)
		values["number"] = t.nextNumber()
		values["task_effective_number"] = values["number"]
		id := in.add(tableName, values, WithTime(at), in.someAuthor())
		for range in.random.IntN(3) {
			if at = at.Add(time.Duration(1+in.random.IntN(600)) * time.Minute); at.Before(end) {
				edit := Row{pick(in, []string{"work_notes", "comments"}): pick(in, notes), "assigned_to": in.someRow("sys_user").id()}
				in.write(in.updating(t.rows.get(id), edit, []WriteOption{WithTime(at), in.someAuthor()}))
			}
		}
		rows = append(rows, t.rows.get(id))
	}
	return rows
}
