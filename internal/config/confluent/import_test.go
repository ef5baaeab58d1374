package confluent

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

// transcript returns the YAML with the notes as comments, once it has loaded and shown no secret.
func transcript(t *testing.T, file string) string {
	t.Helper()
	yaml, notes, err := Import([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := config.Parse(yaml, nil); err != nil {
		t.Errorf("the result does not load: %v", err)
	}
	text := string(yaml) + "\n# " + strings.Join(notes, "\n# ") + "\n"
	if strings.Contains(strings.ToUpper(text), "SECRET-") {
		t.Errorf("a secret was copied:\n%s", text)
	}
	return text
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestImport(t *testing.T) {
	for source, expected := range map[string]string{"testdata/v1.properties": "testdata/v1.yaml", "testdata/v2.json": "testdata/v2.yaml"} {
		file := read(t, source)
		if *update {
			if err := os.WriteFile(expected, []byte(transcript(t, file)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		for _, saved := range []string{file, "\ufeff\r\n" + strings.ReplaceAll(file, "\n", "\r\n")} {
			if got := transcript(t, saved); got != read(t, expected) {
				t.Errorf("%s differs from %s:\n%s", source, expected, got)
			}
		}
	}
}

func TestEveryFormGivesTheSame(t *testing.T) {
	const options = `"servicenow.table": "incident", "poll.interval.s": 5, "kafka.topic": null`
	want := transcript(t, "name = n\nservicenow.table: incident\npoll.interval.s=5 \nkafka.topic=\n")
	for _, file := range []string{`{"name": "n", ` + options + `}`, `{"name": "n", "config": {` + options + `}, "tasks": [{"task": 0}], "type": "source"}`} {
		if got := transcript(t, file); got != want {
			t.Errorf("%s gave\n%s\nwant\n%s", file, got, want)
		}
	}
}

func TestOptions(t *testing.T) {
	for options, wanted := range map[string][]string{
		"table1.query.domain=false\ntable1.query.category=replica":                                    {"query_no_domain: true", "query_category: replica"},
		"table1.query.domain=false\ntable2.name=task":                                                 {"differs between tables"},
		"tables.num=1\ntable2.name=task":                                                              {"table2.* was left out"},
		"servicenow.table=v\nservicenow.view.variable.prefix=inc_":                                    {"timestamp_field: inc_sys_updated_on"},
		"auth.type=BASIC\nconnection.user=u\noauth2.client.id=SECRET-1":                               {"username: u"},
		"servicenow.url=https://u:SECRET-1@acme.service-now.com?SECRET-2":                             {"url: https://acme.service-now.com\n", "lost its login"},
		"connection.user=${file:/secrets:user}":                                                       {"connection.user comes from a config provider"},
		"output.data.format=PROTOBUF":                                                                 {"format: protobuf", "is a placeholder"},
		"output.data.format=JSON_SR":                                                                  {"format: json_schema"},
		"value.converter=org.apache.kafka.connect.json.JsonConverter":                                 {"format: connect_json"},
		"table1.start.timestamp=${file:/run/start:at}":                                                {"active: false", "set start from"},
		"value.converter=x.AvroConverter\nvalue.converter.schema.registry.url=http://r:8081,http://s": {"format: avro", "url: http://r:8081\n"},
		"max.retries=0\ntopic.creation.default.partitions=6":                                          {"retries: 0", "partitions: 6"},
		"some.password=SECRET-1\nSECRET-2 and more":                                                   {"some.password: not imported", "not named like options"},
		"table1.pagination.query=a=1^ORsys_updated_on>${offset}":                                      {"active: false", "cannot be parted"},
		"table1.pagination.query=sys_updated_on>${offset}^ORa=1":                                      {"active: false", "cannot be parted"},
		"table1.pagination.query=sysparm_query=a=1&sysparm_offset=${offset}":                          {"filter: a=1\n"},
		"transforms=f\ntransforms.f.type=io.confluent.Filter$Value":                                   {"active: false", `"Filter$Value"`},
		"csfle.enabled=true": {"active: false"},
		"table1.allowlisted.fields=a,b\ntransforms=t\ntransforms.t.type=ReplaceField$Value\ntransforms.t.whitelist=b,c": {"fields: [b]"},
	} {
		got := transcript(t, "table1.name=incident\n"+options)
		for _, want := range wanted {
			if !strings.Contains(got, want) {
				t.Errorf("%q gave no %q:\n%s", options, want, got)
			}
		}
	}
}

func TestACustomQueryKeepsItsRowsOrIsHeldBack(t *testing.T) {
	const heldBack = "active: false"
	for options, want := range map[string]string{
		"resolved_at>${offset}^ORDERBYresolved_at\ntable1.pagination.query.field=resolved_at": "filter: resolved_atISNOTEMPTY",
		"priority=1^resolved_at>=${offset}":                                                   "filter: priority=1^resolved_atISNOTEMPTY",
		"sys_id>${offset}^name=a^^b^ORDERBYsys_id":                                            "filter: name=a^^b",
		"sys_created_on>${offset}":                                                            "timestamp_field: sys_created_on",
		"sysparm_query=sys_id>${offset}&sysparm_fields=number,state":                          "fields: [number, state]",
		"sysparm_fields=number&sysparm_limit=50&sysparm_query=a=1":                            "filter: a=1\n    fields: [number]",
		"a=1;sysparm_fields=number\ntable1.request.parameters.separator=;":                    "filter: a=1\n    fields: [number]",
		"\ntable1.timestamp.field=resolved_at":                                                "filter: resolved_atISNOTEMPTY\n    timestamp_field: resolved_at",
		"resolved_at>${offset}\ntable1.start.timestamp=2025-01-01 00:00:00":                   heldBack,
		"sys_updated_on<${offset}":                                                            heldBack,
		"number=INC${offset}":                                                                 heldBack,
		"sysparm_offset=${offset}&active=true":                                                heldBack,
		"sysparm_query=sys_id>${offset}&sysparm_view=mobile":                                  heldBack,
		"nameNOTLIKEx^sys_id>${offset}":                                                       heldBack,
	} {
		text := transcript(t, "table1.name=incident\ntable1.pagination.query="+options)
		got, _, _ := strings.Cut(text, "\n# ")
		if !strings.HasSuffix(got, "- table: incident\n    "+want+"\n") && (want != heldBack || !strings.Contains(got, heldBack)) {
			t.Errorf("%q gave no %q:\n%s", options, want, got)
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"": "names no table",
		"{\n\"servicenow.password\": SECRET-1\n}": "line 2 is not valid JSON",
		"// prod\n{}":                     "line 1 is not valid JSON",
		`[{"name": "a"}]`:                 "not an object",
		`{"config": "SECRET-1"}`:          "not an object",
		`servicenow.password=SECRET-1\uZ`: "neither JSON nor Java properties",
		"connector.class=ServiceNowSink\nservicenow.table=a":    "ServiceNow Source connector",
		"servicenow.table=a\nservicenow.since=01/02/2020":       "servicenow.since: \"01/02/2020\" is ambiguous",
		"servicenow.table=a\nbatch.max.rows=many":               "batch.max.rows is \"many\"",
		"servicenow.table=a\nkafka.topic=a b":                   "once imported, topic \"a b\"",
		"servicenow.table=a\nservicenow.url=https://u:SECRET-1": "not a web address",
		strings.Repeat("#", MaxFileBytes+1):                     "limit of 1 MB",
	} {
		_, _, err := Import([]byte(file))
		if !problem.IsUsage(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.80q: %v, want %q", file, err, want)
		}
	}
}
