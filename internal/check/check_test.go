package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/check"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

type world = plantest.World

func examine(t *testing.T, w *world, yaml string) (*check.Report, string) {
	report := plantest.Must(check.Run(t.Context(), w.Load(yaml), check.Options{Logger: plantest.Quiet, Dial: w.Network.Dial}))
	var text strings.Builder
	if err := report.Write(&text); err != nil {
		t.Fatal(err)
	}
	return report, text.String()
}

func troubles(r *check.Report) []check.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f check.Finding) bool { return f.Level == check.Note })
}

const incident = "streams: [{table: incident}]"

func TestAHealthySetUpPassesAndStaysUntouched(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		report, text := examine(t, w, `streams:
  - {table: incident, format: avro}
  - {table: sys_user, changed_only: true}
  - {table: incident_caller, reconcile_interval: 1h}
  - {table: nonesuch, active: false}`)
		if !report.OK || len(troubles(report)) > 0 {
			t.Fatal(text)
		}
		// Two tails and the deletes 720 times, two sweeps of two queries and a count 60 times, and one page of the view.
		if want := (check.Estimate{RequestsPerHour: 2*720 + 180 + 1, QueriesPerHour: 3*720 + 360 + 1, LedgerBytes: 100 * (30 + 10 + 30), LedgerRows: 70}); report.Estimate != want {
			t.Errorf("estimate %+v, want %+v", report.Estimate, want)
		}
		plantest.WantText(t, text, "Table topics:   servicenow.incident, ", "for 70 rows", "will create", "1,621 requests per hour", "Ready to run: 0 problems, 0 warnings.")
		for _, request := range w.Instance.Requests() {
			if request.Method != "GET" && request.API != simulator.BatchAPI {
				t.Errorf("%s %s", request.Method, request.URL)
			}
		}
		cluster := connect(t, w)
		defer cluster.Close()
		if topics := plantest.Must(cluster.Admin().ListTopics(t.Context())); len(topics) > 0 || len(versions(t, w)) > 0 {
			t.Errorf("made the topics %v, or a subject", topics.Names())
		}
	})
}

// The administrator in this test knows nothing but the remedies, and lifts a restriction only when one names it.
func TestItsAdviceGetsThroughALockedDownInstance(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		in := w.Instance
		in.Configure(func(b *simulator.Behavior) { b.TimeZone, b.LiteralsInUserZone = time.FixedZone("", -8*3600), true })
		fault := func(kind simulator.FaultKind, table string) func() {
			return in.Inject(simulator.Fault{Kind: kind, Table: table, Delay: 5 * time.Second}).Clear
		}
		yaml := "streams: [{table: incident, filter: activ=true}, {table: sys_user}, {table: cmdb_ci}, {table: incident_caller, reconcile_interval: 1h}]"
		fixes := map[string]func(){
			"read access to sys_db_object":                in.DenyTable("sys_db_object"),
			"read access to the rows of sys_dictionary":   in.HideAllRows("sys_dictionary"),
			"read access to sys_glide_object":             in.DenyTable("sys_glide_object"),
			"sys_db_view and sys_db_view_table":           in.DenyTable("sys_db_view"),
			"read access to incident,":                    in.DenyTable("incident"),
			"read access to the rows of sys_audit_delete": in.HideAllRows("sys_audit_delete"),
			"read access to the rows of cmdb_ci":          in.HideRows("cmdb_ci", func(r simulator.Record) bool { return r.Get("sys_class_name") != "cmdb_ci" }),
			"read access to sys_user.sys_mod_count":       in.HideColumns("sys_user", "sys_mod_count"),
			"read access to sys_user.email":               in.HideColumns("sys_user", "email"),
			"query_range and query_match ACLs on cmdb_ci": fault(simulator.RangeEmpty, "cmdb_ci"),
			"index on incident.sys_updated_on":            fault(simulator.MissingIndex, "incident"),
			"POST /api/now/v1/batch":                      fault(simulator.BatchRefused, ""),
			"time zone to GMT":                            func() { in.Configure(func(b *simulator.Behavior) { b.TimeZone = time.UTC }) },
			"did you mean active?":                        func() { yaml = strings.Replace(yaml, "activ=", "active=", 1) },
		}
		in.Delete("incident", in.IDs("incident")[0])
		in.Update("incident", in.IDs("incident")[0], simulator.Row{"active": "false"})
		in.Update("incident", in.IDs("incident")[1], simulator.Row{"active": "true"})
		for round := 1; ; round++ {
			report, text := examine(t, w, yaml)
			t.Logf("round %d:\n%s", round, text)
			if len(troubles(report)) == 0 {
				break
			}
			if round == 4 {
				t.Fatal("three visits to the administrator were not enough")
			}
			for advice, fix := range fixes {
				if slices.ContainsFunc(report.Findings, func(f check.Finding) bool { return strings.Contains(f.Remedy, advice) }) {
					fix()
					delete(fixes, advice)
				}
			}
		}
		for advice := range fixes {
			t.Errorf("passed without ever advising %q", advice)
		}
	})
}

func TestFindings(t *testing.T) {
	inject := func(fault simulator.Fault) func(*world) { return func(w *world) { w.Instance.Inject(fault) } }
	deny := func(table string) func(*world) { return func(w *world) { w.Instance.DenyTable(table) } }
	inDomain := func(mayLeave bool) func(*world) {
		return func(w *world) {
			w.Instance.Insert("incident", simulator.Row{"sys_domain": "north"})
			w.Instance.Insert("incident", simulator.Row{"sys_domain": "south"})
			w.Instance.SetUser(simulator.User{Name: simulator.DefaultUsername, Password: simulator.DefaultPassword, Domain: "north", QueryNoDomain: mayLeave})
		}
	}
	for want, c := range map[string]struct {
		level check.Level
		yaml  string
		setUp func(*world)
	}{
		"no stream is configured":             {check.Problem, "", nil},
		"--config a file that has streams":    {check.Problem, "", nil},
		"did you mean incident?":              {check.Problem, "streams: [{table: incidnet}]", nil},
		"ACLs hide all 30 rows":               {check.Problem, incident, func(w *world) { w.Instance.HideAllRows("incident") }},
		"ignores range conditions":            {check.Problem, incident, inject(simulator.Fault{Kind: simulator.RangeIgnored, Table: "incident"})},
		"query_range and query_match":         {check.Problem, incident, inject(simulator.Fault{Kind: simulator.RangeRefused, Table: "incident"})},
		"filter: query incident":              {check.Problem, "streams: [{table: incident, fields: number, filter: cause=x}]", func(w *world) { w.Instance.HideColumns("incident", "cause") }},
		"or leave delete out of actions":      {check.Problem, "streams: [{table: incident, reconcile_interval: off}]", deny("sys_audit_delete")},
		"found only by reconcile":             {check.Warning, incident, deny("sys_audit_delete")},
		"deletes from wf_context":             {check.Warning, "streams: [{table: wf_context, reconcile_interval: off}]", nil},
		"delete the other's rows":             {check.Problem, "streams: [{table: task, topic: t}, {table: incident, topic: t}]\nkafka: {topic_config: {cleanup.policy: compact}}", nil},
		"Feed topics:    servicenow.incident": {check.Note, "streams: [{table: incident, mode: incremental}]", nil},
		"min.compaction.lag.ms=604800000":     {check.Problem, incident + "\nkafka: {create_topics: false}", nil},
		"matches none of the 30":              {check.Warning, "streams: [{table: incident, filter: number=x}]", nil},
		"matches all 30":                      {check.Warning, "streams: [{table: incident, filter: numberISNOTEMPTY}]", nil},
		"rows of incident are read twice":     {check.Warning, "streams: [{table: task}, {table: inc%}]", nil},
		"matches no table":                    {check.Warning, "streams: [{table: ecc_%}]", nil},
		"hides at least 1 rows":               {check.Warning, incident, inDomain(true)},
		"the instance is domain-separated":    {check.Warning, incident, inDomain(false)},
		"query_no_domain adds no row":         {check.Warning, incident + "\nservicenow: {query_no_domain: true}", inDomain(false)},
		"max_requests_per_hour is 1000":       {check.Warning, incident + "\nservicenow: {max_requests_per_hour: 1000}", nil},
		"index on sys_audit_delete":           {check.Warning, incident, inject(simulator.Fault{Kind: simulator.MissingIndex, Table: "sys_audit_delete", Delay: 3 * time.Second})},
		"allow the user GET /api/now/stats":   {check.Warning, incident, inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, API: simulator.AggregateAPI})},
		"only the last is kept":               {check.Warning, "streams: [{table: incident, key_field: caller_id}]\nkafka: {topic_config: {cleanup.policy: compact}}", nil},
		"--create --topic servicenow.incide":  {check.Problem, incident + "\nkafka: {create_topics: false}", nil},
		"kafka.replication_factor":            {check.Problem, incident + "\nkafka: {replication_factor: 3}", nil},
		"is not registered":                   {check.Problem, "streams: [{table: incident, format: avro}]\nschema_registry: {auto_register: false}", nil},
		"schema registry at":                  {check.Problem, "streams: [{table: incident, format: avro}]", func(w *world) { w.Registry.SetDown(true) }},
	} {
		t.Run(want, func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *world) {
				if c.setUp != nil {
					c.setUp(w)
				}
				report, text := examine(t, w, c.yaml)
				found := troubles(report)
				if !strings.Contains(text, want) || report.OK != (c.level != check.Problem) ||
					slices.ContainsFunc(found, func(f check.Finding) bool { return f.Remedy == "" }) {
					t.Errorf("want a %s with a remedy, got:\n%s", c.level, text)
				}
			})
		})
	}
}

func TestASlowNetworkIsNoMissingIndex(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 2 * time.Second })
		if report, text := examine(t, w, incident); len(troubles(report)) > 0 {
			t.Error(text)
		}
	})
}

func TestItGoesOnPastARefusedLogin(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Env["SERVICENOW_PASSWORD"] = "not the password"
		w.Broker.Stop()
		w.Registry.SetDown(true)
		report, text := examine(t, w, "streams: [{table: incident, format: avro}, {table: sys_user}]")
		plantest.WantText(t, text, "PROBLEM  login:", "PROBLEM  kafka:", "PROBLEM  registry:", "Not ready: 3 problems")
		if report.OK || strings.Contains(text, "not the password") || w.Instance.Counters().FailedLogins > 2 {
			t.Errorf("%d failed logins:\n%s", w.Instance.Counters().FailedLogins, text)
		}
	})
}

func TestHundredsOfTables(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		for i := range 300 {
			name := fmt.Sprintf("u_many_%03d", i)
			w.Instance.CreateTable(simulator.Table{Name: name})
			w.Instance.Insert(name, nil)
			if i%10 == 0 {
				w.Instance.DenyTable(name)
			}
		}
		report, text := examine(t, w, "streams: [{table: u_many_%}]")
		if len(report.Streams) != 300 || len(troubles(report)) != 30 {
			t.Errorf("%d streams:\n%s", len(report.Streams), text)
		}
		// Each table has one request of its own: the timed query, or the second opinion on a refusal.
		alone := map[string]int{}
		for _, request := range w.Instance.Requests() {
			if !request.Batched && strings.HasPrefix(request.Table, "u_many_") {
				if alone[request.Table]++; alone[request.Table] > 1 {
					t.Errorf("%s is asked alone again: %s", request.Table, request.URL)
				}
			}
		}
		// How the others fall into batches depends on the order in which goroutines run: there are 48 to 51.
		if shared := w.Instance.Counters().Requests - len(alone); shared > 60 {
			t.Errorf("%d requests serve all tables", shared)
		}
		// The last are 300 full passes a day, of one page each.
		if want := int64(3*720 + 2*180 + 13); report.Estimate.RequestsPerHour != want {
			t.Errorf("%d requests per hour, want %d", report.Estimate.RequestsPerHour, want)
		}
	})
}

func TestWriteGroupsRemediesAndDisarmsText(t *testing.T) {
	var report check.Report
	for i := range 8 {
		report.Findings = append(report.Findings, check.Finding{Level: check.Problem, Subject: fmt.Sprint("stream ", i), Cause: "\x1b[2J\u202e\nReady", Remedy: "ask"})
	}
	var text strings.Builder
	if err := report.Write(&text); err != nil {
		t.Fatal(err)
	}
	got := text.String()
	if strings.ContainsAny(got, "\x1b\u202e") || strings.Contains(got, "\nReady") || strings.Count(got, "remedy: ask") != 1 || !strings.Contains(got, "and 3 more") {
		t.Errorf("%q", got)
	}
}
