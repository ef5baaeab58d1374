package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/rig"
)

// shareTo runs a share to a topic of its own, and returns the summary.
func shareTo(s *e2e.Site, topic string, args ...string) share.Summary {
	s.T.Helper()
	return e2e.Decode[share.Summary](s.Run(append([]string{"share", "--json", "--topic", s.Topic(topic)}, args...)...))
}

// expectShared fails the test unless the topic has one message for each id, no other, and no secret.
func expectShared(s *e2e.Site, topic string, want []string) []rig.Message {
	s.T.Helper()
	var got []string
	messages := s.Messages(s.Topic(topic))
	for _, m := range messages {
		if got = append(got, m.ID()); strings.Contains(fmt.Sprint(m.Key, m.Headers, string(m.Raw)), simulator.SecretMarker) {
			s.T.Errorf("%s has a secret", topic)
		}
	}
	if slices.Sort(got); len(want) == 0 || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.T.Fatalf("%s has %d messages, which are not about the %d rows expected", topic, len(got), len(want))
	}
	return messages
}

// idsWith lists the rows of a table that have one of the values in a column.
func idsWith(s *e2e.Site, table, column string, values ...string) []string {
	var ids []string
	for _, row := range s.Instance.Rows(table) {
		if slices.Contains(values, row[column]) {
			ids = append(ids, row["sys_id"])
		}
	}
	return ids
}

func TestShareSummaryAndHistory(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	s.Run("share", "incident", "--history").Says("has never run")
	s.Run("share", "Incident", "--topic", s.Topic("incident"), "--jobs", "16", "--page-size", "3", "--confirm").Says("run 1: complete", "50 to "+s.Topic("incident"))
	s.InStep("incident")

	edited := s.Instance.IDs("incident")[:1]
	s.Instance.Update("incident", edited[0], simulator.Row{"priority": "1"})
	summary := shareTo(s, "changes", "incident", "--since-last")
	expectShared(s, "changes", edited)
	if d := summary.Details; len(d.Pages) == 0 || len(d.Items) != 1 || d.Items[0].Outcome != status.Published {
		t.Errorf("details: %+v", d)
	}
	if runs := e2e.Decode[[]share.Run](s.Run("share", "incident", "--history", "--json")); len(runs) != 2 || runs[0].Rows != 1 || runs[1].Rows != 50 {
		t.Errorf("history: %+v", runs)
	}
	s.Run("share", "incident", "--history").Says("OUTCOME", "complete", "command")
}

func TestShareSelection(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	file := s.File("shares.yaml", "shares:\n  - {name: open, table: incident, filter: active=true, fields: [number], limit: 40}\n")
	shareTo(s, "clone", "open", "--config", file, "--name", "clone", "--filter", "priorityIN3,4", "--fields", "priority,number", "--key-field", "number")
	for _, m := range expectShared(s, "clone", idsWith(s, "incident", "priority", "3", "4")) {
		if fields := m.Fields(); len(fields) != 3 || m.Key != fields["number"] || m.Headers["nowstream.stream"] != "clone" {
			t.Fatalf("%s: %s", m.Key, m.Raw)
		}
	}

	shareTo(s, "newest", "incident", "--order-by", "-number", "--limit", "7", "--page-size", "3", "--exclude-fields", "description")
	var numbers, newest []string
	for _, row := range s.Instance.Rows("incident") {
		numbers = append(numbers, row["number"])
	}
	slices.Sort(numbers)
	for _, m := range slices.Backward(s.Messages(s.Topic("newest"))) {
		newest = append(newest, m.Fields()["number"]+m.Fields()["description"])
	}
	if !slices.Equal(newest, numbers[43:]) {
		t.Errorf("the newest seven: %v", newest)
	}

	if summary := shareTo(s, "view", "incident_caller", "--format", "avro"); summary.Rows != 50 || s.Messages(s.Topic("view"))[0].Raw[0] != 0 {
		t.Errorf("a view in Avro: %+v", summary.Run)
	}
	if summary := shareTo(s, "none", "incident", "--start", "2999-01-01"); summary.Rows != 0 {
		t.Errorf("%d rows from the future", summary.Rows)
	}

	shareTo(s, "low", "incident", "--topic", s.Topic("high"), "--jobs", "2")
	ids := s.Instance.IDs("incident")
	border, _ := slices.BinarySearch(ids, "8")
	expectShared(s, "low", ids[:border])
	expectShared(s, "high", ids[border:])
}

func TestShareOfAHundredThousandIDs(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	ids := s.Instance.IDs("incident")
	var csv strings.Builder
	csv.WriteString("\ufeffNumber;Sys ID\r\n")
	for i := range 100_000 {
		id := fmt.Sprintf("a%031x", i)
		if i%2500 == 0 {
			id = ids[i/2500]
		}
		fmt.Fprintf(&csv, "\"INC;%d\";%s\r\n", i, id)
	}
	summary := shareTo(s, "listed", "incident", "--ids", "@"+s.File("ids.csv", csv.String()))
	expectShared(s, "listed", ids[:40])
	if len(summary.NotFoundIDs) != 99_960 || summary.NotFound != 99_960 {
		t.Errorf("%d ids were not found", len(summary.NotFoundIDs))
	}
	s.Run("share", "incident", "--topic", s.Topic("two"), "--ids", ids[0]+",gone").Says("not found  gone")
}

func TestShareOfChildrenArchivesAndAProfile(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	tasks, archived := s.Instance.IDs("task"), s.Instance.IDs("problem")[0]
	s.Instance.Archive("problem", archived)
	shareTo(s, "tasks", "task", "--children", "--archive")
	for _, m := range expectShared(s, "tasks", tasks) {
		class := m.Fields()["sys_class_name"]
		if m.Headers["table_name"] != class || strings.Contains(string(m.Raw), `"known_error"`) != (class == "problem") {
			t.Fatalf("%v: %s", m.Headers, m.Raw)
		}
	}

	s.Instance.SetUser(simulator.User{Name: "auditor", Password: "auditor-password"})
	s.Instance.Restrict(simulator.Rule{Table: "task", User: "auditor", HideRow: func(r simulator.Record) bool { return r.Get("sys_class_name") != "problem" }})
	shareTo(s, "audited", "task", "--as", "auditor", "--config", s.File("profiles.yaml", "profiles:\n  auditor: {username: auditor, password: auditor-password}\n"))
	expectShared(s, "audited", s.Instance.IDs("problem"))
}

func TestShareKeepsSecretsOutOfAuditAndHistory(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	s.Instance.Update("sys_user", s.Instance.IDs("sys_user")[0], simulator.Row{"title": "Director", "u_api_secret": simulator.SecretMarker})
	summary := shareTo(s, "users", "sys_user", "--with", "audit,history,schema", "--related", "sys_user_grmember.user")
	expectShared(s, "users.audit", idsWith(s, "sys_audit", "fieldname", "title"))
	expectShared(s, "users.history", idsWith(s, "sys_history_line", "field", "title"))
	expectShared(s, "users.sys_user_grmember.user", idsWith(s, "sys_user_grmember", "user", s.Instance.IDs("sys_user")...))
	if definition := expectShared(s, "users.schema", []string{"sys_user"})[0].Raw; strings.Contains(string(definition), "user_password") || summary.Withheld != 4 {
		t.Errorf("%d withheld, and %s", summary.Withheld, definition)
	}
}

func TestShareIsKilledAndResumed(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	ids := s.Instance.IDs("incident")
	s.Instance.Attach(simulator.Attachment{Table: "incident", RowID: ids[25], FileName: "core dump", Size: 9 << 20})
	args := []string{"share", "incident", "--topic", s.Topic("incident"), "--with", "journal,audit,attachments", "--page-size", "10", "--jobs", "1"}
	killAt := func(fault simulator.Fault) {
		stall := s.Instance.Inject(fault)
		defer stall.Clear()
		p := s.Start(args...)
		e2e.Until(t, "the share stalls", func() bool { return stall.Fired() > 0 })
		if fault.API == simulator.AttachmentAPI {
			e2e.Until(t, "a part of the file is out", func() bool { return len(s.Messages(s.Topic("incident.attachments"))) > 4 })
		}
		p.Kill()
	}
	killAt(simulator.Fault{Kind: simulator.StalledBody, Table: "sys_audit", Skip: 2})
	s.Start(append(args, "--limit", "5")...).Exits(2).Says("other settings (limit)", "--restart")
	big := idsWith(s, "sys_attachment", "file_name", "core dump")[0]
	killAt(simulator.Fault{Kind: simulator.StalledBody, API: simulator.AttachmentAPI, Match: func(r simulator.Request) bool { return strings.Contains(r.URL, big) }})
	s.Run("share", "incident", "--history").Says("unfinished")
	s.Run(args...).Says("run 1: complete", "resumes")

	s.InStep("incident")
	expectShared(s, "incident.journal", idsWith(s, "sys_journal_field", "element_id", ids...))
	expectShared(s, "incident.audit", idsWith(s, "sys_audit", "documentkey", ids...))
	files := s.Instance.IDs("sys_attachment")
	expectShared(s, "incident.attachments", append(slices.Repeat([]string{big}, 17), files...))
	expectRebuilt(s, s.Topic("incident.attachments"), files)
}

func TestShareIsInterruptedAndRestarted(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	stall := s.Instance.Inject(simulator.Fault{Kind: simulator.StalledBody, API: simulator.AttachmentAPI})
	p := s.Start("share", "incident", "--topic", s.Topic("first"), "--with", "attachments")
	e2e.Until(t, "the share stalls", func() bool { return stall.Fired() > 0 })
	p.Signal(os.Interrupt)
	p.Exits(1).Says("interrupted", "The same command resumes it")
	shareTo(s, "incident", "incident", "--restart")
	s.InStep("incident")
	s.Run("share", "incident", "--history").Says("abandoned")
}

func TestShareIsRefusedBeforeTheFirstRequest(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	for flags, reason := range map[string]string{
		"--order-by number --jobs 2":            "in no order",
		"--order-by number --topic a --topic b": "across topics",
		"--order-by number --archive":           "across tables",
		"--limit 5 --since-last":                "past the limit",
		"--limit 0":                             "1 or more",
		"--jobs 17":                             "16",
		"--with notes":                          "journal",
		"--related task_sla":                    "TABLE.FIELD",
		"--as nobody":                           "no profile",
		"--ids=":                                "empty",
		"--input a=b":                           "for an endpoint",
		"--start 1/2/2020":                      "ambiguous",
		"--history --confirm":                   "exports nothing",
	} {
		s.Start(append([]string{"share", "incident"}, strings.Fields(flags)...)...).Exits(2).Says(reason)
	}
	if requests := s.Instance.Counters().Requests; requests > 0 {
		t.Errorf("%d requests were made", requests)
	}
	s.Start("share", "incidnet").Exits(2).Says("did you mean incident")
	s.Start("share", "incident", "--order-by", "description").Exits(2).Says("4000 characters")
}

func TestShareOnAScheduleBesideAStream(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "sys_user")
	file := s.File("schedule.yaml", fmt.Sprintf("shares:\n  - {name: often, table: incident, topic: %s, since_last: true, schedule: '@every 1s'}\n", s.Topic("incident")))
	worker := s.With("NOWSTREAM_LISTEN=127.0.0.1:0").Start("run", "--config", file)
	worker.Await(`"msg":"share finished","share":"often","run":2`)
	s.AwaitInStep("incident", "sys_user")
	s.Run("status", "--config", file).Says("share:often")
	s.Run("share", "often", "--history", "--config", file).Says("schedule")

	client := http.Client{Timeout: time.Minute}
	reply, err := client.Get(worker.API() + "/connectors/share:often/details")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	var details status.Details
	if err := json.NewDecoder(reply.Body).Decode(&details); err != nil || len(details.Items) != 50 {
		t.Errorf("%s: %d items, %v", reply.Status, len(details.Items), err)
	}
	worker.Stop()
}
