package config

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
)

func TestMatchTable(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"inc%", "incident"}: true, {"INC*", "inc"}: true, {"%", "a$b"}: true, {"%_task", "sc_task"}: true, {"u_%_log", "u_a_b_log"}: true,
		{"task", "task"}: true, {"task", "task_sla"}: false, {"inc%", "zinc"}: false, {"u_%", "ua"}: false,
	} {
		equal(t, fmt.Sprint(pair), MatchTable(pair[0], pair[1]), want)
	}
}

func TestStreamLookup(t *testing.T) {
	c := mustParse(t, `
exclude_tables: [incident, "%_old"]
streams: [{table: inc%, page_size: 1}, {table: "%", page_size: 2}, {table: incident, page_size: 3}, {table: task, name: Open}]`, nil)
	for name, want := range (variables{
		"incident": "incident incident 3", "Incident_Task": "incident_task incident_task 1", "problem": "problem problem 2",
		"open": "Open task 1000", "inc_old": "", "inc%": "", "a/b": "", "": "",
	}) {
		got := ""
		if s, ok := c.Stream(name); ok {
			got = fmt.Sprintf("%s %s %d", s.Name, s.Table, s.PageSize)
			s.Actions[0] = "changed"
		}
		equal(t, name, got, want)
	}
	for _, s := range c.Streams {
		equal(t, "a copy's change reached "+s.Table, s.Publishes(Insert), true)
	}
}

func TestTopicName(t *testing.T) {
	s := Stream{Table: "cmdb$par1", Name: "a-b", Topic: "{instance}.{table}.{stream}"}
	equal(t, "topic", s.TopicName("café"), "caf_.cmdb_par1.a-b")
}

func TestSharesStartFromDefaults(t *testing.T) {
	c := mustParse(t, `
defaults: {topic: "live.{table}", mode: incremental, actions: update, changed_only: true, delete_format: both, page_size: 5}
profiles: {hr: {username: hr}}
shares: [{name: Q1, table: incident, key_field: number, with: [journal]}]`, nil)
	named, bare := c.Share("q1"), c.Share("Problem")
	equal(t, "named", fmt.Sprintln(named.TopicName(""), named.Table, named.Mode, named.PageSize, named.Publishes(Insert), named.ChangedOnly),
		"servicenow.share.Q1 incident initial 5 true false\n")
	equal(t, "bare", fmt.Sprintln(bare.TopicName(""), bare.Mode, bare.PageSize, bare.Jobs), "servicenow.share.problem initial 5 0\n")

	named.With[0], named.OrderBy, named.Filter = "Audit,history", "Opened_At DESC", "active=true^EQ"
	wantProblems(t, c.CheckShare(&named))
	wantProblems(t, c.CheckShare(&named))
	equal(t, "flags", fmt.Sprintln(named.With, named.OrderBy, named.Filter), "[audit history] -opened_at active=true\n")
	equal(t, "the configured share", c.Share("q1").With, []string{"journal"})

	named.Jobs, named.As = 17, "hr"
	wantProblems(t, c.CheckShare(&named), "jobs is 17", "order_by cannot go with jobs", "NOWSTREAM_PROFILES_HR_PASSWORD")
}

func TestEndpointShareRefusesTableOptions(t *testing.T) {
	c := mustParse(t, "{schema_registry: {url: 'http://r'}, defaults: {format: avro, filter: a=1}}", nil)
	s, r := c.newEndpointShare(), newReport()
	s.Name, s.KeyField = "orders", "orderID"
	c.checkEndpointShare(&s, r)
	wantProblems(t, r.err())
	equal(t, "key_field", s.KeyField, "orderID")

	s.Table, s.Jobs, s.Confirm, s.Format = "incident", 2, true, Avro
	c.checkEndpointShare(&s, r)
	wantProblems(t, r.err(), "table is for tables", "jobs is for tables", "confirm is for tables", "use format: json")
}

func TestFlatRoundTrip(t *testing.T) {
	c := mustParse(t, `
defaults: {mask_key: k, filter: active=true, headers: [state], reconcile_interval: 1d, rename: {a: b}, set: {old: "1"}}
streams:
  - plain
  - {table: cleared, filter: "", headers: [], reconcile_interval: off, rename: {}, key_separator: ""}
  - table: incident
    name: Urgent
    start: 2020-02-01 17:00:00.5
    backfill_window: 22:00-06:00
    poll_interval: 1500ms
    lookback: 0s
    active: false
    set: {label: 'join([a, b], ",")'}
    mask: {caller_id.email: hash}`, nil)
	for _, want := range c.Streams {
		got, err := c.StreamFromFlat(want.Name, want.Flat())
		wantProblems(t, err)
		equal(t, want.Name, got, want)
	}
	flat := c.Streams[2].Flat()
	equal(t, "spellings", []string{flat["mask.caller_id.email"], flat["actions"], flat["reconcile_interval"], flat["start"]},
		[]string{"hash", "insert,update,delete", "1d", "2020-02-01T17:00:00.5Z"})
}

func TestStreamFromFlatTellsEachKey(t *testing.T) {
	c := Default()
	s, err := c.StreamFromFlat("", variables{"table": "Incident", "name": "x", "connector.class": "y", "tasks.max": "1", "page_size": ""})
	wantProblems(t, err)
	equal(t, "stream", s, c.Defaults.For("incident"))

	_, err = c.StreamFromFlat("a b", variables{
		"kafka.topic": "t", "lookback": "5", "mask_key": canary, "mask_key_file": "/k", "mask.a": "hash", "page.size": "1", "servicenow.url": "u",
	})
	wantProblems(t, err, "did you mean topic?", "no unit", "no URL, path or credential", "no URL, path or credential", "did you mean page_size?",
		"no URL, path or credential", "has no table", `name "a b"`, "needs a key")
	var keys []string
	for _, p := range problem.List(err) {
		if setting, ok := errors.AsType[*SettingError](p); ok {
			keys = append(keys, setting.Key)
		}
	}
	equal(t, "keys", keys, []string{"kafka.topic", "lookback", "mask_key", "mask_key_file", "page.size", "servicenow.url", "table", "name", "mask.a"})

	_, err = c.StreamFromFlat("all", variables{"table": "%"})
	wantProblems(t, err, "reads one table")
}

func TestStreamSettingsDescribeWhatFlatTakes(t *testing.T) {
	flat, described := variables{}, map[string]Setting{}
	for _, s := range StreamSettings() {
		flat[s.Key], described[s.Key] = s.Default, s
		if s.Documentation == "" || s.Required != (s.Key == "table") {
			t.Errorf("%+v", s)
		}
	}
	flat["table"] = "incident"
	s, err := Default().StreamFromFlat("incident", flat)
	wantProblems(t, err)
	equal(t, "page_size", fmt.Sprintln(s.PageSize, described["page_size"].Type, described["references"].Choices), "1000 INT [record id]\n")
}
