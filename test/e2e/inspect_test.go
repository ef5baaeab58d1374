package e2e_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

type payload struct {
	Topic, Key string
	Headers    map[string]string
	Value      json.RawMessage
	Size       int
	ValueSize  int `json:"value_size"`
}

func TestPayloadIsWhatGetsPublished(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	config := s.File("nowstream.yaml", `
streams:
  - table: incident
    key_prefix: instance
    headers: [caller_id]
    rename: {short_description: title}
    mask: {description: blank}
  - {table: problem, format: avro}
`)
	shown := map[string]payload{}
	for _, table := range []string{"incident", "problem"} {
		shown[table] = e2e.Decode[payload](s.With("KAFKA_BROKERS=").Run("payload", table, s.Instance.IDs(table)[3], "--json", "-c", config))
	}
	equal(t, "versions registered", s.Run("schema", "problem", "--versions", "--json", "-c", config).Stdout(), "[]\n")

	s.Run("run", "--once", "-c", config)
	for table, got := range shown {
		published := lastAbout(s, table, s.Instance.IDs(table)[3])
		equal(t, "topic", got.Topic, s.Topic(table))
		equal(t, "key", got.Key, published.Key)
		equal(t, "the value's size", got.ValueSize, len(published.Raw))
		size := len(published.Key) + len(published.Raw)
		for name, value := range published.Headers {
			size += len(name) + len(value)
		}
		equal(t, "size", got.Size, size)
		if got.Headers["collection_timestamp_ms"] = published.Headers["collection_timestamp_ms"]; !maps.Equal(got.Headers, published.Headers) {
			t.Errorf("headers: got %v, want %v", got.Headers, published.Headers)
		}
	}
	var value bytes.Buffer
	must(t, json.Compact(&value, shown["incident"].Value))
	equal(t, "value", value.String(), string(lastAbout(s, "incident", s.Instance.IDs("incident")[3]).Raw))
}

func TestPayloadSpellsOutAvro(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "u_kinds").With("NOWSTREAM_FORMAT=avro")
	s.Instance.CreateTable(simulator.Table{Name: "u_kinds", Columns: []simulator.Column{
		{Name: "u_amount", Type: "decimal"}, {Name: "u_at", Type: "glide_date_time"}, {Name: "u_count", Type: "integer"},
		{Name: "u_empty"}, {Name: "u_opens", Type: "glide_time"}, {Name: "u_owner", Reference: "sys_user"},
	}})
	owner := s.Instance.Rows("sys_user")[0]
	s.Instance.Insert("u_kinds", simulator.Row{
		"u_amount": "100.25", "u_at": "2025-03-09 14:05:07", "u_count": "7", "u_opens": "1970-01-01 08:30:00", "u_owner": owner["sys_id"],
	})
	s.Run("payload", "u_kinds").Says("(avro)", `"u_amount": 100.25,`, `"u_at": "2025-03-09T14:05:07Z"`, `"u_count": 7,`, `"u_empty": null`,
		`"u_opens": "08:30:00"`, "\"u_owner\": {\n    \"display_value\": \""+owner["name"]+`"`)
}

func TestPayloadShowsNothingThatAStreamWouldNot(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	s.Run("payload", "sys_user").Says("default settings", `"user_name"`)
	audit := s.Instance.Insert("sys_audit", simulator.Row{"tablename": "sys_user", "fieldname": "user_password", "newvalue": simulator.SecretMarker + "new"})
	s.Start("payload", "sys_audit", audit).Exits(1).Says("secret column")

	last := s.Instance.Rows("incident")[49]
	skipping := s.With(`NOWSTREAM_SKIP_IF=number != "` + last["number"] + `"`)
	equal(t, "the only row that is not skipped", e2e.Decode[payload](skipping.Run("payload", "incident", "--json")).Key, last["sys_id"])
	skipping.Start("payload", "incident", s.Instance.IDs("incident")[0]).Exits(1).Says("skip_if")

	refused(t, s.With("NOWSTREAM_FILTER=number=none").Start("payload", "incident"), 1, `no row`)
	refused(t, s.With("NOWSTREAM_FILTER=number=none").Start("payload", "incident", last["sys_id"]), 1, `no row`)
	refused(t, s.Start("payload", "incident", "x^ORactive=true"), 1, `no row`)
	refused(t, s.Start("payload", "incidnet"), 2, `incidnet`)
}

func TestTextFromTheInstanceStaysText(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\u009b31m\u202e\r\x7f\nforged"
	s := e2e.Seeded(t, "u_odd").With("NOWSTREAM_HEADERS=u_text", "NOWSTREAM_KEY_FIELD=u_text")
	s.Instance.CreateTable(simulator.Table{Name: "u_odd", Label: hostile, Columns: []simulator.Column{{Name: "u_text"}}})
	s.Instance.Insert("u_odd", simulator.Row{"u_text": hostile})
	for _, args := range [][]string{{"payload", "u_odd"}, {"payload", "u_odd", "--json"}, {"preview", "u_odd"}, {"payload", hostile}} {
		p := s.Start(args...)
		p.Wait()
		if output := p.Says("forged").Stdout() + p.Stderr(); strings.ContainsAny(output, "\x1b\u009b\u202e\r\x7f") || strings.Contains(output, "\nforged") {
			t.Errorf("%q prints %q", args, output)
		}
	}
	equal(t, "the key in JSON", e2e.Decode[payload](s.Run("payload", "u_odd", "--json")).Key, hostile)
}

func TestSchema(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "sys_user").With("KAFKA_BROKERS=", "SCHEMA_REGISTRY_URL=")
	p := s.Run("schema", "sys_user")
	schema := e2e.Decode[struct{ Type, Name string }](p.Says(`"user_name"`, "timestamp-millis"))
	matches(t, schema.Type+" "+schema.Name, `^record (servicenow\.)?sys_user$`)
	equal(t, "has the password", strings.Contains(p.Stdout(), "user_password"), false)
	refused(t, s.Start("schema", "sys_user", "--versions"), 2, `SCHEMA_REGISTRY_URL`)
}

func TestDiscover(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t).With("KAFKA_BROKERS=", "NOWSTREAM_EXCLUDE_TABLES=problem")
	listed := strings.Fields(s.Run("discover").Stdout())
	for table, want := range map[string]bool{"incident": true, "sys_user": true, "syslog": false, "problem": false} {
		equal(t, table+" is listed", slices.Contains(listed, table), want)
	}
	var included []string
	for _, table := range e2e.Decode[[]struct {
		Name, Reason string
		Included     bool
	}](s.Run("discover", "--all", "--json")) {
		if table.Included {
			included = append(included, table.Name)
		} else if table.Reason == "" {
			t.Errorf("%s is left out for no reason", table.Name)
		}
	}
	equal(t, "included in JSON", strings.Join(included, " "), strings.Join(listed, " "))
	matches(t, s.Run("discover", "--all").Stdout(), `^problem +no +.*exclude_tables(.|\n)*^syslog +no +\w+`)
}

func TestPreview(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t).With("KAFKA_BROKERS=")
	type report struct {
		Rows   int
		Months []struct{ Month string }
	}
	whole := e2e.Decode[report](s.Run("preview", "task", "--json"))
	equal(t, "rows", whole.Rows, s.Instance.Count("task"))
	equal(t, "months", len(whole.Months), 12)
	equal(t, "filtered rows", e2e.Decode[report](s.Run("preview", "task", "--filter", "sys_class_name=incident", "--json")).Rows, 50)
	s.Run("preview", "TASK").Says("change_request", whole.Months[0].Month)
	refused(t, s.Start("preview", "task", "--filter", "priorty=1"), 2, `priorty`)
}

func TestCheckListsEveryProblemAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "problem")
	equal(t, "ok", e2e.Decode[struct{ OK bool }](s.Run("check", "--json")).OK, true)
	s.Instance.DenyTable("problem")
	s.Instance.DenyTable("sys_audit_delete")
	s.With("KAFKA_BROKERS=").Start("check").Exits(1).Says("stream problem", "sys_audit_delete", "KAFKA_BROKERS")
	s.Run("status").Says("no worker has run", "UNASSIGNED")
}

func TestAnImportedConfigurationRuns(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	old, err := json.Marshal(map[string]string{
		"connector.class": "io.confluent.connect.servicenow.ServiceNowSourceConnector", "tasks.max": "1",
		"servicenow.url": s.InstanceURL, "servicenow.user": simulator.DefaultUsername, "servicenow.password": simulator.DefaultPassword,
		"servicenow.table": "incident", "servicenow.since": "2020-01-01", "kafka.topic": s.Topic("old"),
	})
	must(t, err)
	file := s.File("connector.json", string(old))
	imported := s.Run("import", "confluent", file)
	matches(t, imported.Stderr(), `SERVICENOW_PASSWORD`)
	equal(t, "the YAML in JSON", e2e.Decode[struct{ YAML string }](s.Run("import", "confluent", file, "--json")).YAML, imported.Stdout())

	s.With("NOWSTREAM_TOPIC=").Run("run", "--once", "--config", s.File("nowstream.yaml", imported.Stdout()))
	equal(t, "messages", len(s.Messages(s.Topic("old"))), 50)
	refused(t, s.Start("import", "confluent", s.File("huge.json", strings.Repeat(" ", 2<<20))), 2, `MB|MiB|bytes`)
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	run := func(args ...string) *e2e.Process { return e2e.Start(t, nil, args...).Exits(0) }
	build := e2e.Decode[struct{ Version, Go, Platform string }](run("version", "--json"))
	equal(t, "platform", build.Platform, runtime.GOOS+"/"+runtime.GOARCH)
	matches(t, run("version").Stdout(), `^nowstream \S+ \(commit `)
	run("--version").Says(build.Version, build.Go)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		run("completion", shell).Says("__complete")
	}
	matches(t, run("__complete", "offsets", "re").Stdout(), `^reset\t`)
}
