package admin_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

func infoOf(name, settings string) string {
	return fmt.Sprintf(`{"name": %[1]q, "type": "source", "tasks": [{"connector": %[1]q, "task": 0}],
		"config": {"name": %[1]q, "connector.class": "nowstream.ServiceNowSourceConnector", %s}}`, name, settings)
}

func TestDefinitionsAreSharedChangedAndRemoved(t *testing.T) {
	owner, w := startPair(t, setup{})
	owner.keepActing()
	const create = `POST /connectors {"name": "p1", "config": {"tasks.max": 1, "table": "incident", "changed_only": true}}`
	first := infoOf("p1", `"tasks.max": "1", "table": "incident", "changed_only": "true"`)
	created := w.ask(create)
	created.is(201, first)
	equal(t, created.header.Get("Location"), "/connectors/p1")
	owner.ask("GET /connectors/p1").is(200, first)
	owner.ask(create).refuses(409, "Connector p1 already exists")

	w.ask(`PUT /connectors/p1/config {"table": "incident", "topic": "urgent", "filter": "priority=1"}`).
		is(200, infoOf("p1", `"table": "incident", "topic": "urgent", "filter": "priority=1"`))
	patched := infoOf("p1", `"table": "incident", "topic": "urgent", "page_size": "10"`)
	w.ask(`PATCH /connectors/p1/config {"filter": null, "page_size": "10"}`).is(200, patched)
	w.ask(`PATCH /connectors/p1/config {"page_size": "0"}`).refuses(400, "page_size")
	owner.ask("GET /connectors/p1").is(200, patched)
	owner.ask("GET /connectors/p1/topics").is(200, `{"p1": {"topics": ["urgent"]}}`)

	w.ask("PUT /connectors/p1/pause").has(202)
	w.ask("PUT /connectors/p1/config "+w.ask("GET /connectors/p1/config").body).is(200, patched)
	owner.ask("GET /connectors/p1/status").is(200, statusOf("p1", "PAUSED"))

	w.ask("DELETE /connectors/p1").isEmpty(204)
	w.ask("GET /connectors").is(200, `["incident", "sys_user"]`)
	w.ask("POST /connectors/ \ufeff"+patched+"\r\n").is(201, patched)
	owner.ask("GET /connectors/p1/status").is(200, statusOf("p1", "RUNNING"))
}

// Terraform's provider applies a definition again for as long as what it reads back differs from what it sent.
func TestADefinitionReadsBackAsItWasGiven(t *testing.T) {
	owner, w := startPair(t, setup{})
	const config = `{"name": "p1", "connector.class": "ServiceNowSource", "tasks.max": "1", "table": "incident",
		"key.converter": "org.apache.kafka.connect.storage.StringConverter", "errors.tolerance": "all"}`
	w.ask(`POST /connectors {"name": "p1", "config": `+config+`}`).has(201).at("config", config)
	owner.ask("GET /connectors/p1/config").is(200, config)
	w.ask(`PATCH /connectors/p1/config {"page_size": null}`).has(200).at("config", config)
}

func TestPutCreatesAndInitialStateHolds(t *testing.T) {
	w := start(t, setup{})
	w.ask(`PUT /connectors/p1/config {"table": "problem"}`).is(201, infoOf("p1", `"table": "problem"`))
	w.ask(`POST /connectors {"name": "p2", "config": {"table": "problem"}, "initial_state": "paused"}`).has(201)
	w.ask("GET /connectors/p2/status").is(200, statusOf("p2", "PAUSED"))
	w.ask(`POST /connectors {"config": {"name": "p3", "table": "problem"}, "initial_state": "STOPPED"}`).has(201).at("tasks", `[]`)
	w.ask("GET /connectors/p3/status").at("connector/state", `"STOPPED"`)
}

func TestAFileStreamsConfigMakesADefinition(t *testing.T) {
	w := start(t, setup{})
	config := strings.Replace(w.ask("GET /connectors/incident/config").body, `"name":"incident"`, `"name":"copy"`, 1)
	w.ask("PUT /connectors/copy/config "+config).has(201).at("config", config)
}

func TestConcurrentPatchesAllHold(t *testing.T) {
	w := start(t, setup{})
	w.ask(`PUT /connectors/p1/config {"table": "problem"}`).has(201)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() { w.ask(fmt.Sprintf(`PATCH /connectors/p1/config {"rename.a%d": "b%[1]d"}`, i)) })
	}
	all.Wait()
	equal(t, strings.Count(w.ask("GET /connectors/p1/config").body, "rename."), 8)
}

func TestStreamsFromTheFileAreReadOnly(t *testing.T) {
	owner, other := startPair(t, setup{})
	owner.set(status.Stream{Name: "from_a_pattern"})
	for _, w := range []*worker{owner, other} {
		for _, name := range []string{"incident", "INCIDENT", "from_a_pattern"} {
			w.ask(`POST /connectors {"name": "`+name+`", "config": {"table": "problem"}}`).refuses(409, "already exists")
			for _, line := range []string{`PUT /connectors/%s/config {"table": "problem"}`, `PATCH /connectors/%s/config {"page_size": 5}`, "DELETE /connectors/%s"} {
				w.ask(fmt.Sprintf(line, name)).refuses(400, "read-only", "SIGHUP")
			}
		}
	}
	equal(t, other.store.Names(cursor.KindDefinition), nil)
}

func TestBadDefinitionsStoreNothing(t *testing.T) {
	w := start(t, setup{})
	for config, words := range map[string][]string{
		`{}`:                    {"no table"},
		`{"table": "incidnet"}`: {"1 error(s)", "did you mean incident?"},
		`{"table": "inc%"}`:     {"pattern"},
		`{"table": "problem", "page_sise": "5", "format": "xml"}`:       {"2 error(s)", "page_size", "avro"},
		`{"table": "problem", "servicenow.url": "https://s3cret.test"}`: {"no URL, path or credential"},
		`{"table": "problem", "connection.password": "s3cret"}`:         {"no URL, path or credential"},
		`{"table": "problem", "mask_key_file": "/s3cret"}`:              {"no URL, path or credential"},
		`{"table": "problem", "connector.class": "JdbcSink"}`:           {"another plugin"},
		`{"table": "problem", "tasks.max": "s3cret"}`:                   {"tasks.max"},
		`{"table": "problem", "name": "p2"}`:                            {"make them the same"},
		`{"table": "problem", "fields": ["number"]}`:                    {"one string with commas"},
		`{"config": {"table": "problem"}}`:                              {"settings are flat"},
		`["problem"]`:                                                   {"unexpected array"},
		`{"table": `:                                                    {"cannot use the body"},
	} {
		w.ask("PUT /connectors/p1/config "+config).refuses(400, words...)
		w.ask(`POST /connectors {"name": "p1", "config": `+config+`}`).refuses(400, words...)
	}
	w.ask(`POST /connectors {"config": {"table": "problem"}}`).refuses(400, "no name")
	w.ask(`POST /connectors {"name": "p1", "config": {"table": "problem"}, "initial_state": "FAILED"}`).refuses(400, "PAUSED")
	w.ask(`PUT /connectors/a%2Fb/config {"table": "problem"}`).refuses(400, "not allowed")
	w.ask(`PUT /connectors/p1/config {"table": "unreachable"}`).refuses(500, "does not answer")
	w.ask(`PUT /connectors/p1/config {"filter": "`+strings.Repeat("x", 1<<20)+`"}`).refuses(413, "1048576")
	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, `"set.f%d": "1", `, i)
	}
	w.ask(`PUT /connectors/p1/config {`+many.String()+`"table": "problem"}`).refuses(400, "more than 1000 keys")
	equal(t, w.store.Names(cursor.KindDefinition), nil)
}

func TestPluginsAndValidation(t *testing.T) {
	w := start(t, setup{})
	w.ask("GET /connector-plugins").is(200, `[{"class": "nowstream.ServiceNowSourceConnector", "type": "source", "version": "devel"}]`)
	const table = `{"name": "table", "type": "STRING", "required": true, "default_value": null, "importance": "HIGH",
		"documentation": "A table or a database view.", "group": "Stream", "width": "MEDIUM", "display_name": "table", "dependents": [], "order": 1}`
	w.ask("GET /connector-plugins/ServiceNowSourceConnector/config").has(200).at("3", table)
	w.ask("GET /connector-plugins/JdbcSink/config").refuses(404)
	w.ask("PUT /connector-plugins/JdbcSink/config/validate {}").refuses(404, "nowstream.ServiceNowSourceConnector")

	const validate = "PUT /connector-plugins/nowstream.ServiceNowSourceConnector/config/validate "
	w.ask(validate+`{"name": "p1", "table": "problem"}`).has(200).
		at("name", `"nowstream.ServiceNowSourceConnector"`).at("error_count", `0`).at("groups", `["Common", "Stream"]`).
		at("configs/table/definition", table).
		at("configs/page_size/definition/default_value", `"500"`).
		at("configs/format/value", `{"name": "format", "value": "json", "recommended_values": ["json", "connect_json", "avro", "json_schema", "protobuf"], "errors": [], "visible": true}`)
	w.ask(validate+`{"table": "incidnet"}`).has(200).at("error_count", `1`).
		at("configs/table/value/errors", `["there is no table incidnet; did you mean incident?"]`)
	w.ask(validate+`{"table": "incident", "filter": "priorty=1"}`).has(200).
		at("configs/filter/value/errors", `["filter: there is no column priorty; did you mean priority?"]`)

	bad := w.ask(validate+`{"table": "problem", "page_size": "many", "password": "s3cret"}`).has(200).at("error_count", `2`).
		at("configs/page_size/value/value", `"many"`).at("configs/table/value/errors", `[]`)
	mentions(t, fmt.Sprint(bad.value("configs/page_size/value/errors")), "page_size")
	mentions(t, fmt.Sprint(bad.value("configs/password/value/errors")), "credential")
	equal(t, w.store.Names(cursor.KindDefinition), nil)
}
