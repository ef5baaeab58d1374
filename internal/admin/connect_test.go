package admin_test

import (
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
)

func statusOf(name, state string) string {
	s := `"state": "` + state + `", "worker_id": "one:8083"`
	return `{"name": "` + name + `", "type": "source", "connector": {` + s + `}, "tasks": [{"id": 0, ` + s + `}]}`
}

var broken = status.Stream{Name: "incident", State: status.Failed, Error: "403 for sys_audit_delete", Remedy: "grant read access"}

func TestEveryWorkerAnswersForAllStreams(t *testing.T) {
	owner, other := startPair(t, setup{})
	for _, w := range []*worker{owner, other} {
		w.ask("GET /connectors").is(200, `["incident", "sys_user"]`)
		w.ask("GET /connectors/").is(200, `["incident", "sys_user"]`)
		w.ask("GET /connectors/incident/status").is(200, statusOf("incident", "RUNNING"))
		w.ask("GET /connectors/incident/tasks/0/status").is(200, `{"id": 0, "state": "RUNNING", "worker_id": "one:8083"}`)
		w.ask("GET /connectors/incident/tasks/1/status").refuses(404, "incident-1")
		w.ask("GET /connectors/incident/topics").is(200, `{"incident": {"topics": ["servicenow.incident"]}}`)
		w.ask("PUT /connectors/incident/topics/reset").isEmpty(202)

		config := w.ask("GET /connectors/incident/config").has(200).
			at("name", `"incident"`).at("connector.class", `"nowstream.ServiceNowSourceConnector"`).
			at("fields", `"number,state"`).at("page_size", `"500"`).at("mask.number", `"hash"`).body
		info := `{"name": "incident", "type": "source", "tasks": [{"connector": "incident", "task": 0}], "config": ` + config + `}`
		w.ask("GET /connectors/incident").is(200, info)
		w.ask("GET /connectors/incident/tasks").is(200, `[{"id": {"connector": "incident", "task": 0}, "config": `+config+`}]`)
		w.ask("GET /connectors?expand=info").has(200).at("incident", `{"info": `+info+`}`)
		w.ask("GET /connectors?expand=status").has(200).at("sys_user", `{"status": `+statusOf("sys_user", "RUNNING")+`}`)
		w.ask("GET /connectors?expand=status&expand=info").has(200).at("incident", `{"info": `+info+`, "status": `+statusOf("incident", "RUNNING")+`}`)
	}

	owner.set(status.Stream{Name: "only_here"})
	other.ask("GET /connectors/only_here/status").is(200, statusOf("only_here", "RUNNING"))
	other.ask("GET /connectors/only_here/config").has(200).at("table", `"only_here"`)
}

func TestOwnStatusIsFresherThanTheRecord(t *testing.T) {
	w := start(t, setup{})
	w.mu.Lock()
	w.statuses["incident"] = broken
	w.mu.Unlock()
	w.ask("GET /status").has(200).at("streams/0/state", `"FAILED"`).at("streams/0/worker_id", `"one:8083"`)
}

func TestAWorkerDoesNotBelieveItsOwnOldRecord(t *testing.T) {
	before := start(t, setup{})
	restarted := start(t, setup{broker: before.broker, bystander: true, file: "  - table: problem"})
	restarted.ask("PUT /connectors/sys_user/pause").has(202)
	for name, state := range map[string]string{"incident": "UNASSIGNED", "problem": "UNASSIGNED", "sys_user": "PAUSED"} {
		restarted.ask("GET /connectors/"+name+"/status").has(200).at("connector", `{"state": "`+state+`", "worker_id": ""}`)
	}
}

func TestStreamsWithoutAnOwner(t *testing.T) {
	w := start(t, setup{bystander: true})
	removed := []status.Stream{{Name: "removed_long_ago", State: status.Running}}
	check(t, w.store.Publish(t.Context(), cursor.Report{Worker: "gone:8083", At: time.Now().Add(-time.Hour), Streams: removed}))
	w.ask("GET /connectors").is(200, `["incident", "sys_user"]`)
	w.ask("GET /connectors/incident/status").has(200).at("connector", `{"state": "UNASSIGNED", "worker_id": ""}`)
	w.ask("GET /connectors/incident/details").refuses(404, "has none")
}

func TestUnknownNamesAndMethods(t *testing.T) {
	w := start(t, setup{})
	for _, route := range admin.Routes() {
		if strings.Contains(route, "{name}") && route != "PUT /connectors/{name}/config" {
			w.ask(strings.NewReplacer("{name}", "nope", "{task}", "0").Replace(route)).refuses(404, "Connector nope not found")
		}
	}
	w.ask("GET /nowhere").refuses(404)
	w.ask("GET /ui/nothing.js").refuses(404)
	equal(t, w.ask("POST /connectors/incident/pause").refuses(405, "PUT").header.Get("Allow"), "PUT")
}

func TestPauseStopAndResume(t *testing.T) {
	owner, other := startPair(t, setup{})
	other.ask("PUT /connectors/incident/pause").isEmpty(202)
	owner.ask("GET /connectors/incident/status").is(200, statusOf("incident", "PAUSED"))
	restarted := start(t, setup{broker: owner.broker})
	restarted.ask("GET /connectors/incident/status").is(200, statusOf("incident", "PAUSED"))

	owner.ask("PUT /connectors/incident/stop").isEmpty(204)
	other.ask("GET /connectors/incident/status").has(200).at("connector/state", `"STOPPED"`).at("tasks", `[]`)
	other.ask("GET /connectors/incident").has(200).at("tasks", `[]`)
	other.ask("GET /connectors/incident/tasks").is(200, `[]`)
	other.ask("POST /connectors/incident/tasks/0/restart").refuses(404, "stopped")

	owner.ask("PUT /connectors/incident/resume").isEmpty(202)
	other.ask("GET /connectors/incident/status").is(200, statusOf("incident", "RUNNING"))
}

func TestInactiveStreamCannotBeResumed(t *testing.T) {
	w := start(t, setup{file: "  - {table: problem, active: false}"})
	w.ask("PUT /connectors/problem/resume").refuses(400, "set active to true")
	w.ask("DELETE /connectors/problem/offsets").has(200)
}

func TestRestart(t *testing.T) {
	owner, other := startPair(t, setup{})
	owner.keepActing()
	restart := []cursor.Request{{Stream: "incident", Action: cursor.Restart}}
	for _, path := range []string{"restart", "restart?includeTasks=false&onlyFailed=false", "tasks/0/restart"} {
		owner.set(broken)
		other.ask("GET /connectors/incident/status").has(200).at("connector/state", `"FAILED"`).
			at("tasks", `[{"id": 0, "state": "FAILED", "worker_id": "one:8083", "trace": "403 for sys_audit_delete; grant read access"}]`)
		other.ask("POST /connectors/incident/" + path).isEmpty(204)
		equal(t, owner.requests(), restart)
	}

	owner.ask("POST /connectors/incident/restart?includeTasks=true&onlyFailed=true").is(202, statusOf("incident", "RUNNING"))
	equal(t, owner.requests(), nil)
	owner.ask("POST /connectors/incident/restart?includeTasks=True").is(202, statusOf("incident", "RESTARTING"))
	equal(t, owner.requests(), restart)
	owner.set(broken)
	owner.ask("POST /connectors/incident/restart?onlyFailed=true").is(202, statusOf("incident", "RESTARTING"))
	equal(t, owner.requests(), restart)
	owner.ask("POST /connectors/incident/restart?onlyFailed=maybe").refuses(400, "true or false")
}

func TestRequestOutwaitsAnAbsentOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, setup{bystander: true, network: &sandbox.Network{}})
		w.ask("PUT /connectors/incident/stop").isEmpty(204)
		mentions(t, w.ask("DELETE /connectors/incident/offsets").has(202).body, "waits in Kafka")
		mentions(t, w.ask("POST /connectors/incident/restart").has(202).body, "waits in Kafka")
		w.ask("GET /status").has(200).at("streams/0/requests", `["reset", "restart"]`).at("streams/0/target", `"STOPPED"`)
		owner := start(t, setup{broker: w.broker, network: w.network})
		equal(t, owner.requests(), []cursor.Request{{Stream: "incident", Action: cursor.Reset}, {Stream: "incident", Action: cursor.Restart}})
	})
}

func TestReadsOutliveKafka(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, setup{network: &sandbox.Network{}})
		w.broker.Stop()
		w.ask("GET /health").has(500).at("status", `"unhealthy"`)
		w.ask("GET /connectors/incident/status").is(200, statusOf("incident", "RUNNING"))
		mentions(t, w.ask("GET /status").has(200).body, `"error":"nowstream.offsets cannot be read: `)
		if body := w.ask("GET /status").body + w.ask("GET /health").body; strings.Contains(body, "deadline") {
			t.Errorf("these are no plain words: %s", body)
		}
		w.ask("GET /metrics").has(200)
		w.ask("GET /connectors/incident/offsets").refuses(500, "nowstream.offsets")
		asked := time.Now()
		w.ask("PUT /connectors/incident/pause").refuses(500, "nothing was changed", "nowstream.offsets", "no broker answers")
		if took := time.Since(asked); took > 6*time.Second {
			t.Errorf("the refusal took %s", took)
		}
	})
}

func TestAWorkerThatCannotStartSaysWhy(t *testing.T) {
	w := start(t, setup{cannotStart: errors.New("no broker answers")})
	w.ask("GET /").has(200)
	w.ask("GET /ui").has(200)
	w.ask("GET /status").has(200).at("cannot_start", `"no broker answers"`).at("ready", "false")
	w.ask("GET /health").is(503, `{"status": "starting", "message": "The worker cannot start: no broker answers"}`)
	mentions(t, w.ask("GET /metrics").has(200).body, "nowstream_worker_ready 0")
	w.ask("PUT /connectors/incident/pause").refuses(503, "no broker answers")
	w.started()
	w.ask("GET /health").has(200)
}

func TestAboutAndHealth(t *testing.T) {
	w := start(t, setup{})
	w.ask("GET /").is(200, `{"version": "3.9.0-nowstream-devel", "commit": "unknown", "kafka_cluster_id": "cluster-1"}`)
	w.ask("GET /health").is(200, `{"status": "healthy", "message": "The worker is in its group, and Kafka answers."}`)
	w.set(broken)
	w.ask("GET /health").has(200)
	w.change(func() { w.starting = true })
	w.ask("GET /health").has(503).at("status", `"starting"`)
}

func TestLoggers(t *testing.T) {
	w := start(t, setup{})
	w.ask("GET /admin/loggers").is(200, `{"root": {"level": "INFO", "last_modified": null}}`)
	w.ask(`PUT /admin/loggers/root {"level": "trace"}`).is(200, `["root"]`)
	equal(t, w.level.Level(), slog.LevelDebug)
	modified, _ := w.ask("GET /admin/loggers/root").has(200).at("level", `"DEBUG"`).value("last_modified").(float64)
	if age := time.Since(time.UnixMilli(int64(modified))); age.Abs() > time.Hour {
		t.Errorf("last_modified is %v, which is not the present in milliseconds", modified)
	}
	w.ask(`PUT /admin/loggers/root {"level": "LOUD"}`).refuses(400, "LOUD", "WARN")
	w.ask(`PUT /admin/loggers/root?scope=cluster {"level": "INFO"}`).refuses(400, "each worker")
	w.ask("GET /admin/loggers/org.apache.kafka").refuses(404, "root")
	w.ask(`PUT /admin/loggers/org.apache.kafka {"level": "INFO"}`).refuses(404, "root")
	equal(t, w.level.Level(), slog.LevelDebug)
}

func TestDetailsStayOnTheOwner(t *testing.T) {
	owner, other := startPair(t, setup{})
	owner.change(func() {
		owner.details.Pages = []status.Page{{At: noon, Pass: "tail", Query: "active=true", Rows: 1, Millis: 40}}
		owner.details.Items = []status.Item{{At: noon, ID: "a1", Action: "update", Outcome: status.Published}}
	})
	owner.ask("GET /connectors/incident/details").has(200).
		at("pages", `[{"at": "2025-03-09T12:00:00Z", "pass": "tail", "query": "active=true", "rows": 1, "millis": 40}]`).
		at("items", `[{"at": "2025-03-09T12:00:00Z", "id": "a1", "action": "update", "outcome": "published"}]`)
	other.ask("GET /connectors/incident/details").refuses(404, "its owner, one:8083")
}

func TestEveryRouteIsDocumented(t *testing.T) {
	var documented []string
	for _, found := range regexp.MustCompile("`([A-Z]+ /[^` ]*)`").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/api.md"))), -1) {
		documented = append(documented, found[1])
	}
	equal(t, documented, admin.Routes())
}
