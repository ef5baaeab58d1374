package config

import (
	"strings"
	"testing"
)

func TestMistakesNameTheirCause(t *testing.T) {
	for text, want := range (variables{
		"page_size: 5":                       `unknown key "page_size"…belongs under defaults, under streams or under shares`,
		"tables: [incident]":                 "list the tables under streams",
		"servicenow: {user: a}":              `unknown key "servicenow.user"; did you mean username?`,
		"servicenow: {Password_File: a}":     "did you mean password_file?",
		"name: a\nname: b":                   `line 2: "name" is already set on line 1`,
		"name: a\n---\nname: b":              "a second YAML document",
		"streams:\n  - table: %":             "not valid YAML: line 2…put quotes",
		"kafka:\n\tbrokers: a":               "indent with spaces",
		"name: caf\xe9":                      "save the file as UTF-8",
		"SERVICENOW_URL=acme":                "line 1: expected a block",
		"defaults: {topic: {table}}":         "topic takes a single value…put quotes",
		"defaults: {table: a}":               "defaults cannot hold table",
		"defaults: {active: maybe}":          "neither true nor false",
		"defaults: {page_size: '1,000'}":     "not a whole number",
		"defaults: {page_size: 10001}":       "use 1 to 10000",
		"defaults: {poll_interval: 0s}":      "use 1ms or more",
		"defaults: {lookback: -1m}":          "use 0s or more",
		"defaults: {lookback: ten minutes}":  "not a duration",
		"defaults: {start: 01/02/2020}":      "ambiguous",
		"defaults: {filter: active is true}": "filter: …operator",
		"defaults: {actions: []}":            "nothing would be published",
		"defaults: {actions: [upsert]}":      `an item of actions is "upsert"; use insert, update or delete`,
		"defaults: {mask: {a: md5}}":         `mask.a is "md5"; use blank or hash`,
		"defaults: {headers: [Action]}":      `the header "action" would replace`,
		"defaults: {fields: [Short text]}":   "use the name and not the label",
		"defaults: {key_field: a^b}":         "not a field's name",
		"defaults: {exclude_fields: sys_id}": "every message needs",
		"defaults: {topic: 'a.{tabel}'}":     "placeholders",
		"defaults: {rename: {a: c, b: c}}":   `both "a" and "b" become "c"`,
		"defaults: {rename: {a: b, A: c}}":   "names a twice",
		"defaults: {set: {a: }}":             "lacks a name or an expression",
		"name: my stream":                    "cannot begin the names of Kafka topics",
		"worker_id: a/b":                     "cannot name a worker",
		"listen: 8083":                       "127.0.0.1:8083",
		"exclude_tables: [a^b]":              "neither a table's name nor a pattern",
		"kafka: {partitions: 0}":             "-1 for the broker's default",
		"kafka: {brokers: 'a:1 b:2'}":        "commas between several",
		"kafka: {brokers: 'SASL_SSL://a:1'}": "TLS is off",

		"servicenow: {url: 'http://acme.service-now.com'}":                                   "unencrypted…allow_http",
		"servicenow: {token_url: 'http://idp.example.com'}":                                  "unencrypted",
		"servicenow: {url: 'ftp://acme'}":                                                    "not a web address",
		"servicenow: {url: 'https://gw.example.com/snow'}":                                   "gateway…api_path",
		"servicenow: {api_path: 'https://gw/api'}":                                           "not a path",
		"servicenow: {password: a, password_file: b}":                                        "both servicenow.password and servicenow.password_file",
		"servicenow: {password: '${PASSWORD}'}":                                              "not expanded",
		"schema_registry: {url: 'localhost:8081'}":                                           "not a web address",
		"schema_registry: {token: a, username: b}":                                           "both a token and a basic login",
		"streams: [{name: a}]":                                                               "a stream has no table",
		"streams: [Change Request]":                                                          "not the label",
		"streams: [{table: a, name: ../b}]":                                                  "letters, digits and ._$-",
		"streams: [{table: a, name: '..'}]":                                                  "letters, digits and ._$-",
		"streams: [{table: inc%, name: a}]":                                                  "cannot have a name",
		"streams: [a, {table: b, name: A}]":                                                  `two streams named "a"`,
		"streams: [inc%, inc*]":                                                              `two streams named "inc%"`,
		"streams: [{table: a, format: avro}]":                                                "SCHEMA_REGISTRY_URL",
		"streams: [{table: a, key_prefix: custom}]":                                          "set key_custom_prefix",
		"streams: [{table: a, key_custom_prefix: p}]":                                        "would be ignored",
		"streams: [{table: a, mask: {b: hash}}]":                                             "mask_key",
		"streams: [{table: a, topic: nowstream.ledger}]":                                     "the connector's own records",
		"streams: [{table: a, mode: initial, actions: update}]":                              "publishes only inserts",
		"streams: [{table: a, filter: b=1, on_filter_exit: delete, actions: insert}]":        "add delete to actions",
		"{servicenow: {url: itsm.example.com}, streams: [{table: a, key_prefix: instance}]}": "SERVICENOW_INSTANCE_NAME",
		"streams: [{table: a, topic: " + strings.Repeat("t", 250) + "}]":                     "limit of 249",
		"defaults: {key_custom_prefix: " + strings.Repeat("é", 101) + "}":                    "has 101 characters",
		"shares: [a, a]": `two shares named "a"`,
		"shares: [inc%]": "exports one table",
		"shares: [{table: a, mode: incremental}]":            "its mode is initial",
		"shares: [{table: a, jobs: 17}]":                     "use 0 to 16",
		"shares: [{table: a, limit: -1}]":                    "use 1 or more",
		"shares: [{table: a, with: comments}]":               "use journal, changes",
		"shares: [{table: a, related: task_sla}]":            "TABLE.FIELD",
		"shares: [{table: a, topics: [a b]}]":                "cannot name a Kafka topic",
		"shares: [{table: a, order_by: 'b,c'}]":              "not one column",
		"shares: [{table: a, order_by: b, jobs: 2}]":         "order_by cannot go with jobs",
		"shares: [{table: a, order_by: b, ids: c}]":          "order_by cannot go with ids",
		"shares: [{table: a, order_by: b, topics: [c, d]}]":  "order_by cannot go with several topics",
		"shares: [{table: a, limit: 1, since_last: true}]":   "limit cannot go with since_last",
		"{profiles: {hr: {}}, shares: [{table: a, as: it}]}": `no profile "it"…or use hr`,
		"shares: [{table: a, schedule: daily}]":              "not a cron schedule",
		"shares: [{table: a, schedule: TZ=UTC}]":             "only a time zone",
		"shares: [{table: a, schedule: 0 0 30 2 *}]":         "never comes",
		"shares: [{table: a, worker: w}]":                    "set schedule",
	}) {
		t.Run(text, func(t *testing.T) {
			_, err := Parse([]byte(text), nil)
			wantProblems(t, err, want)
		})
	}
}

func TestSoundCombinationsLoad(t *testing.T) {
	for _, text := range []string{
		"{servicenow: {url: acme}, streams: [{table: a, key_prefix: instance}]}",
		"{servicenow: {url: itsm.example.com, instance_name: acme}, streams: [{table: a, key_prefix: instance}]}",
		"servicenow: {url: 'http://simulator:8080', allow_http: true}",
		"servicenow: {url: 'https://gw.example.com/snow', api_path: snow/api/now/}",
		"{defaults: {key_prefix: custom}, streams: [{table: a, key_custom_prefix: " + strings.Repeat("é", 100) + "}]}",
		"{defaults: {key_prefix: custom, key_custom_prefix: p}, streams: [{table: a, key_prefix: none}]}",
		"{worker_id: '[::1]:8083', listen: ':0', streams: [cmdb$par1, incident, inc%, '%'], shares: [incident]}",
		"shares: [{table: a, order_by: b, jobs: 1, limit: 5, schedule: CRON_TZ=Europe/Berlin 0 6 1 * *, worker: w}]",
	} {
		if _, err := Parse([]byte(text), nil); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestRequireSaysWhatIsMissing(t *testing.T) {
	wantProblems(t, Default().Require())
	wantProblems(t, Default().Require(NeedInstance, NeedKafka, NeedStreams),
		"set SERVICENOW_URL, or servicenow.url in the file", "SERVICENOW_USERNAME", "SERVICENOW_PASSWORD", "KAFKA_BROKERS", "NOWSTREAM_TABLES")

	reachable := variables{"SERVICENOW_URL": "acme", "KAFKA_BROKERS": "localhost"}
	for login, want := range map[string][]string{
		"username: u, password: p":                     nil,
		"username: u, password: p, client_id: c":       nil,
		"client_id: c, client_secret: s":               nil,
		"client_id: c, refresh_token: r":               nil,
		"client_id: c, jwt: {key_file: k, subject: s}": nil,
		"api_key: k":            nil,
		"extra_headers: {A: b}": nil,
		"username: u":           {"SERVICENOW_PASSWORD"},
		"client_id: c":          {"SERVICENOW_CLIENT_SECRET"},
		"username: u, client_id: c, client_secret: s":          {"SERVICENOW_PASSWORD"},
		"refresh_token: r":                                     {"SERVICENOW_CLIENT_ID"},
		"jwt: {key_id: k}":                                     {"SERVICENOW_JWT_KEY_FILE", "SERVICENOW_JWT_SUBJECT", "SERVICENOW_CLIENT_ID"},
		"username: u, password: p, api_key: k":                 {"different ways to log in"},
		"username: u, password_file: testdata/absent":          {"servicenow.password_file…testdata/absent"},
		"api_key: k, tls: {ca_file: testdata/absent}":          {"servicenow.tls: ca_file…testdata/absent"},
		"api_key: k, extra_headers: {A_file: testdata/absent}": {"servicenow.extra_headers.A_file"},
	} {
		t.Run(login, func(t *testing.T) {
			wantProblems(t, mustParse(t, "servicenow: {"+login+"}", reachable).Require(NeedInstance), want...)
		})
	}
	for text, want := range map[string][]string{
		"kafka: {sasl: {mechanism: aws_msk_iam}}":                                      nil,
		"kafka: {sasl: {mechanism: oauthbearer, token: t}}":                            nil,
		"kafka: {sasl: {username: u, password: p}}":                                    {"KAFKA_SASL_MECHANISM"},
		"kafka: {sasl: {mechanism: plain, username: u}}":                               {"KAFKA_SASL_PASSWORD"},
		"kafka: {sasl: {mechanism: plain, username: u, password_file: testdata/none}}": {"kafka.sasl.password_file"},
		"kafka: {sasl: {mechanism: oauthbearer, client_id: c, client_secret: s}}":      {"KAFKA_SASL_TOKEN_URL"},
		"schema_registry: {username: u}":                                               {"SCHEMA_REGISTRY_PASSWORD"},
	} {
		t.Run(text, func(t *testing.T) { wantProblems(t, mustParse(t, text, reachable).Require(NeedKafka), want...) })
	}
}
