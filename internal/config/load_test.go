package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func TestDefaultsAreTheDocumentedOnes(t *testing.T) {
	equal(t, "the defaults", Default(), &Config{
		Name: "nowstream", Listen: "127.0.0.1:8083", ReconcileBudget: 5, LogLevel: "info", DetailPages: 5, DetailItems: 1000, DiscoveryInterval: 10 * time.Minute,
		ServiceNow: ServiceNow{MaxConnections: 4, Timeout: 90 * time.Second, Retries: 5, BatchAPI: true, Gzip: true, APIPath: "/api/now"},
		Kafka: Kafka{
			Delivery: ExactlyOnce, Compression: "snappy", CreateTopics: true, Partitions: -1, ReplicationFactor: -1,
			StatePartitions: 12, MaxMessageBytes: 1000012, MaxRequestBytes: 100 << 20,
		},
		SchemaRegistry: SchemaRegistry{AutoRegister: true},
		Defaults: Stream{
			Active: true, Topic: "servicenow.{table}", Mode: InitialAndIncremental,
			Actions: []string{Insert, Update, Delete}, KeyField: "sys_id", KeyPrefix: PrefixNone, Format: JSON, Envelope: EnvelopeNone, Values: Typed,
			References: ReferenceRecord, Subject: SubjectTopic, PageSize: 1000, PollInterval: 5 * time.Second,
			Lookback: 10 * time.Minute, SweepInterval: time.Minute, ReconcileInterval: 24 * time.Hour, ReconcileMaxDeletePercent: 20,
		},
	})
	for _, text := range []string{"", "# nothing\n", "---\n", "listen:\nkafka:\n  tls: {}\ndefaults: {}\nstreams:\n"} {
		equal(t, fmt.Sprintf("Parse(%q)", text), mustParse(t, text, nil), Default())
	}
}

func TestFiveVariablesAreEnough(t *testing.T) {
	for name, value := range (variables{
		"SERVICENOW_URL": "https://acme.service-now.com", "SERVICENOW_USERNAME": "kafka\r", "SERVICENOW_PASSWORD": " p,w \r",
		"KAFKA_BROKERS": "a:9092, PLAINTEXT://b", "NOWSTREAM_TABLES": "Incident, sys_user,,incident", "NOWSTREAM_UNKNOWN": "1",
	}) {
		t.Setenv(name, value)
	}
	c, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	wantProblems(t, c.Require(NeedInstance, NeedKafka, NeedStreams))
	equal(t, "login", c.ServiceNow.Login, Login{Username: "kafka", Password: NewSecret(" p,w ")})
	equal(t, "brokers", c.Kafka.Brokers, []string{"a:9092", "b:9092"})
	equal(t, "streams", c.Streams, []Stream{c.Defaults.For("incident"), c.Defaults.For("sys_user")})
	equal(t, "ListenSet", c.ListenSet, false)
}

func TestWhichValueWins(t *testing.T) {
	c := mustParse(t, `
streams:
  - incident
  - {table: problem, page_size: 3, filter: "", reconcile_interval: off, headers: []}
defaults: {page_size: 1, poll_interval: 1d, filter: active=true, reconcile_interval: 1h, headers: [state]}
servicenow: {password: old, username: file}
profiles: {hr-team: {username: hr}}
`, variables{
		"NOWSTREAM_PAGE_SIZE": "2", "NOWSTREAM_NAME": "prod", "NOWSTREAM_LISTEN": "OFF", "SERVICENOW_USERNAME": "", "NOWSTREAM_TABLE": "x",
		"SERVICENOW_PASSWORD_FILE": "/p", "KAFKA_TLS_ENABLED": "Yes", "SERVICENOW_JWT_KEY_FILE": "/k", "NOWSTREAM_PROFILES_HR_TEAM_PASSWORD": "pw",
		"KAFKA_TOPIC_CONFIG": `{"cleanup.policy": "compact,delete"}`, "SERVICENOW_EXTRA_HEADERS": "A=b=c, D_file=/d",
	})
	first, second := c.Streams[0], c.Streams[1]
	equal(t, "inherited", fmt.Sprint(first.Name, first.PageSize, first.PollInterval, first.Filter, first.Headers), "incident2 24h0m0sactive=true[state]")
	equal(t, "own", fmt.Sprint(second.PageSize, second.Filter, second.ReconcileInterval, second.Headers), "30s []")
	equal(t, "top level", fmt.Sprint(c.Name, c.Listen, c.ListenSet, c.Kafka.TLS.Enabled), "prodofftrue true")
	equal(t, "login", c.ServiceNow.Login, Login{Username: "file", Password: NewFileSecret("/p"), JWT: JWT{KeyFile: "/k"}})
	equal(t, "profile", c.Profiles["hr-team"], Login{Username: "hr", Password: NewSecret("pw")})
	equal(t, "topic_config", c.Kafka.TopicConfig, variables{"cleanup.policy": "compact,delete"})
	equal(t, "extra_headers", c.ServiceNow.ExtraHeaders, map[string]Secret{"A": NewSecret("b=c"), "D": NewFileSecret("/d")})
}

func TestTablesVariableSelectsAndAdds(t *testing.T) {
	c := mustParse(t, "streams: [{table: incident, page_size: 7}, {table: task, name: Open, page_size: 8}, problem]",
		variables{"NOWSTREAM_TABLES": "sys_user,open,incident"})
	var got []string
	for _, s := range c.Streams {
		got = append(got, fmt.Sprint(s.Name, ":", s.PageSize))
	}
	equal(t, "streams", got, []string{"incident:7", "Open:8", "sys_user:1000"})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `
schema_registry: {url: "http://r:8081"}
kafka: {sasl: {mechanism: SCRAM-SHA-256}, delivery: at_least_once}
streams:
  - table: incident
    format: avro
    actions: [insert, update]
    fields: [number, caller_id.email]
    filter: active=true^priority=1
    start: 2020-02-01T17:00:00Z
    lookback: 90m
    set: {Loud: "'007'"}
    mask: {email: blank, Loud: blank}
`
	const typed = `---
schema_registry: {url: "http://r:8081/"}
kafka: {sasl: {mechanism: scram_sha_256}, delivery: At-Least-Once}
streams:
  - <<: [{format: Avro}, {format: json, lookback: 1s}]
    table: " Incident"
    actions: Insert, UPDATE, insert
    fields: [Number, "Caller_ID.email, number"]
    filter: active%3Dtrue%5Epriority%3D1%5EORDERBYnumber%5EEQ
    start: 2020-FEB-01 17:00:00
    lookback: 1h 30m
    set: {Loud: "'007'"}
    mask: {EMail: Blank, Loud: BLANK}
---
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(typed)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range (variables{"typed": typed, "CRLF and BOM": "\ufeff" + strings.ReplaceAll(typed, "\n", "\r\n"), "UTF-16": utf16}) {
		c, err := Load(tempFile(t, text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		equal(t, name, c, mustParse(t, clean, nil))
	}
}

func TestTextStaysAsTyped(t *testing.T) {
	c := mustParse(t, `{servicenow: {username: 007, password: 1e3}, defaults: {key_separator: " "}, streams: [{table: a, key_separator: ""}, b]}`, nil)
	equal(t, "login", c.ServiceNow.Login, Login{Username: "007", Password: NewSecret("1e3")})
	equal(t, "separators", []string{*c.Streams[0].KeySeparator, *c.Streams[1].KeySeparator}, []string{"", " "})
}

func TestInstanceAddresses(t *testing.T) {
	const acme = "https://acme.service-now.com acme"
	for address, want := range (variables{
		"acme": acme, "Acme.Service-Now.com": acme, "https://acme.service-now.com/": acme, "HTTPS://acme.service-now.com:443/any/path?x=1#y": acme,
		"https://itsm.example.com/nav_to.do?uri=x": "https://itsm.example.com itsm",
		"https://itsm.example.com/api/now/table":   "https://itsm.example.com itsm",
		"localhost:8080":                           "http://localhost:8080 localhost",
		"http://127.0.0.1:8080/":                   "http://127.0.0.1:8080 127",
	}) {
		s := mustParse(t, "", variables{"SERVICENOW_URL": address}).ServiceNow
		equal(t, address, s.URL+" "+s.InstanceName, want)
	}
}

func TestProblemsComeTogetherInOrder(t *testing.T) {
	path := tempFile(t, `defaults:
  page_size: 0
streams:
  - table: incident
    poll_intreval: 5s
  - problem
  - task
kafka:
  delivery: twice
`)
	t.Setenv("SERVICENOW_TIMEOUT", "30")
	_, err := Load(path)
	wantProblems(t, err,
		"SERVICENOW_TIMEOUT: servicenow.timeout: 30 has no unit; write 30s for seconds",
		path+": line 2: page_size is 0; use 1 to 10000",
		path+`: line 5: unknown key "poll_intreval"; did you mean poll_interval?`,
		path+`: line 9: kafka.delivery is "twice"; use exactly_once or at_least_once`)
}

func TestOversizedInputIsRefused(t *testing.T) {
	large := strings.Repeat("#", maxConfigBytes+1)
	_, err := Parse([]byte(large), nil)
	wantProblems(t, err, "limit of 4 MB")
	_, err = Load(tempFile(t, large))
	wantProblems(t, err, "limit of 4 MB")
	_, err = Load(t.TempDir())
	wantProblems(t, err, "read the configuration")

	_, err = Parse([]byte("defaults: &a {<<: ["+strings.Repeat("*a, ", 20)+"]}"), nil)
	wantProblems(t, err, "expands to more than")

	var unknown strings.Builder
	for i := range 150 {
		fmt.Fprintf(&unknown, "key%d: 1\n", i)
	}
	if _, err = Parse([]byte(unknown.String()), nil); err == nil || !strings.Contains(err.Error(), "50 more problems") {
		t.Errorf("150 unknown keys: %v", err)
	}
}

// A block that is added later, such as an endpoint's, needs only tags.
func TestAnyShapeOfBlockIsReadFromItsTags(t *testing.T) {
	type rule struct {
		Statuses []int  `yaml:"statuses"`
		Then     string `yaml:"then" default:"fail" choices:"fail,retry"`
		Tries    int    `yaml:"tries" default:"2" max:"3"`
	}
	var got struct {
		One   *rule           `yaml:"one"`
		List  []rule          `yaml:"list"`
		Named map[string]rule `yaml:"named"`
	}
	root, err := parseYAML([]byte(`{one: {statuses: [404, "409,410"]}, list: [{then: Retry}], named: {a: {then: RETRY, tries: 4}}}`))
	if err != nil {
		t.Fatal(err)
	}
	d := decoder{report: newReport(), locate: func(int) origin { return origin{} }}
	d.block(reflect.ValueOf(&got).Elem(), d.entries(root, "", 0), "")
	d.checkTags(reflect.ValueOf(&got).Elem(), "")
	equal(t, "blocks", fmt.Sprint(*got.One, got.List, got.Named), "{[404 409 410] fail 2} [{[] retry 2}] map[a:{[] retry 4}]")
	wantProblems(t, d.err(), "named.a.tries is 4; use 3 or less")
}
