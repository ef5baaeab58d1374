package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/test/plantest"
)

type (
	world   = plantest.World
	columns = []simulator.Column
)

func warnings(p *plan.Plan) string { return p.Warnings.String() }

func replan(t *testing.T, w *world, old *plan.Plan) (*plan.Plan, error) {
	t.Helper()
	w.Catalog.Forget(old.Table.Name)
	if err := w.Catalog.Refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	return w.Planner(w.Config).Replan(t.Context(), old)
}

func TestMechanisms(t *testing.T) {
	type outcome struct {
		time      string
		hashed    bool
		history   bool
		reconcile time.Duration
		classes   int
	}
	const updated, quarter, day = "sys_updated_on", 15 * time.Minute, 24 * time.Hour
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_uncounted", NoModCount: true})
		for settings, want := range map[string]outcome{
			"table: incident":                          {updated, false, false, day, 1},
			"table: incident, reconcile_interval: off": {updated, false, false, 0, 1},
			"table: task":                              {updated, false, false, day, 4},
			"table: task, actions: [insert], filter: active=true":                                    {updated, false, false, day, 0},
			"table: task, mode: initial, changed_only: true":                                         {updated, false, false, 0, 0},
			"table: incident, changed_only: true":                                                    {updated, false, true, day, 1},
			"table: incident, reconcile_interval: 1h":                                                {updated, false, false, time.Hour, 1},
			"table: incident, filter: active=true":                                                   {updated, false, true, day, 1},
			"table: incident, filter: active=true, on_filter_exit: delete":                           {updated, false, true, day, 1},
			"table: incident, key_field: number":                                                     {updated, false, true, day, 1},
			"table: incident, timestamp_field: opened_at":                                            {"opened_at", false, false, day, 1},
			"table: u_uncounted":                                                                     {updated, true, false, day, 1},
			"table: sys_journal_field":                                                               {"sys_created_on", false, false, day, 1},
			"table: pa_scores":                                                                       {"", true, true, quarter, 1},
			"table: incident_caller":                                                                 {"", true, true, quarter, 0},
			"table: incident_caller, timestamp_field: inc_sys_updated_on":                            {"inc_sys_updated_on", true, true, quarter, 0},
			"table: incident_caller, timestamp_field: inc_sys_updated_on, actions: [insert, update]": {"inc_sys_updated_on", true, false, day, 0},
		} {
			p := plantest.Must(w.Plan(settings))
			if got := (outcome{p.Rows.TimeField, p.Hashed, p.NeedsHistory, p.ReconcileInterval, len(p.Classes)}); got != want {
				t.Errorf("%s:\n got %+v\nwant %+v", settings, got, want)
			}
			if (p.Versions == p.Rows) != want.hashed {
				t.Errorf("%s: versions %v", settings, p.Versions.Fields)
			}
		}
	})
}

func TestOnlyWhatIsNeededIsRead(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		p := plantest.Must(w.Plan(`table: incident, fields: [number, caller_id.email, sys_updated_by, loud], key_field: correlation_id,
			headers: [active, loud], set: {loud: upper(short_description)}, mask: {description: blank}`))
		if want := []string{"active", "caller_id.email", "correlation_id", "number", "short_description", "sys_id"}; !slices.Equal(p.Tracked, want) {
			t.Errorf("tracked %v, want %v", p.Tracked, want)
		}
		if want := []string{"sys_id", "sys_updated_on", "sys_mod_count"}; !slices.Equal(p.Versions.Fields, want) {
			t.Errorf("versions %v", p.Versions.Fields)
		}
		if p.Rows.Index("description") >= 0 || p.Topic != "servicenow.incident" {
			t.Errorf("rows %v, topic %s", p.Rows.Fields, p.Topic)
		}
		for settings, want := range map[string][2]bool{
			"table: incident":                                  {true, false},
			"table: incident, format: avro":                    {true, true},
			"table: incident, format: avro, references: id":    {true, false},
			"table: incident, fields: [state], headers: state": {false, true},
			"table: incident, exclude_fields: [description]":   {false, false},
			"table: sys_user":                                  {false, false},
		} {
			if rows := plantest.Must(w.Plan(settings)).Rows; [2]bool{rows.Everything, rows.Display} != want {
				t.Errorf("%s: everything %v, display %v", settings, rows.Everything, rows.Display)
			}
		}
	})
}

func TestEveryMistakeIsReportedTogether(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		_, err := w.Plan(`table: incident, fields: [numbr, variables.laptop], exclude_fields: [descrptn], filter: "activ=true^priority=1",
			key_field: caler_id, headers: [stat], display_values: [impakt], timestamp_field: number, skip_if: urgncy == 1, mask: {close_note: blank}`)
		mistakes := problem.List(err)
		if len(mistakes) != 10 || slices.ContainsFunc(mistakes, func(err error) bool { return !problem.IsUsage(err) }) {
			t.Fatalf("%d mistakes: %v", len(mistakes), err)
		}
		plantest.WantText(t, err.Error(), "mean number?", "variables: true", "mean description?", "filter: ", "mean active?", "mean caller_id?",
			"mean state?", "mean impact?", "date-time", "mean urgency?", "mean close_notes?")

		for settings, want := range map[string]string{
			"table: pa_scores, start: 2020-02-01":       "no timestamp",
			"table: task, filter: caller_id=x":          `no column "caller_id"`,
			"table: incident_caller, filter: sys_id=x1": "use inc_sys_id",
		} {
			if _, err := w.Plan(settings); !problem.IsUsage(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v", settings, err)
			}
		}
	})
}

func TestAnOutageIsNoMistake(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantest.Must(w.Plan("table: incident"))
		w.Instance.Inject(simulator.Fault{Kind: simulator.GatewayError})
		if _, err := w.Plan("table: incident, fields: [caller_id.email, numbr]"); err == nil || problem.IsFatal(err) {
			t.Errorf("got %v, want an error that passes", err)
		}
	})
}

func TestWarnings(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		for settings, want := range map[string]string{
			"table: incident":                       "",
			"table: incident, fields: [work_notes]": "with: [journal]",
			"table: incident, fields: [work_notes], display_values: work_notes":    "",
			"table: incident, filter: caller_id.vip=true":                          "",
			"table: incident, filter: caller_id.vip=true, reconcile_interval: off": "another row",
			"table: wf_context, reconcile_interval: off":                           "not audited",
			"table: wf_context": "",
			"table: pa_scores":  "every 15 minutes",
			"table: syslog":     "",
		} {
			if got := warnings(plantest.Must(w.Plan(settings))); !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("%s: %q", settings, got)
			}
		}
	})
}

func TestPatterns(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		cfg := w.Load(`
exclude_tables: [sys_user_gr%]
streams:
  - {table: "sys_%", exclude_fields: [email], page_size: 7}
  - {table: sys_user}
  - {table: syslog}
  - {table: "sys_j*"}`)
		planner := w.Planner(cfg)
		var got []string
		for _, s := range plantest.Must(planner.Streams(t.Context())) {
			got = append(got, fmt.Sprint(s.Name, ":", s.PageSize))
			plantest.Must(planner.Plan(t.Context(), s)) // though few of the tables have an email
		}
		if want := []string{"sys_user:1000", "syslog:1000", "sys_choice:7", "sys_journal_field:7"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestReplanKeepsAPlanThatStillHolds(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		old := plantest.Must(w.Plan("table: incident, fields: [number, caller_id.title]"))
		w.Instance.AddColumn("sys_user", simulator.Column{Name: "u_new"})
		if same := plantest.Must(replan(t, w, old)); same != old || w.Catalog.Revision() == 0 {
			t.Error("a change elsewhere made a new plan")
		}
		planner := w.Planner(w.Config)
		if allocations := testing.AllocsPerRun(10, func() { plantest.Must(planner.Replan(t.Context(), old)) }); allocations > 0 {
			t.Errorf("%v allocations with nothing changed", allocations)
		}
		w.Instance.RetypeColumn("sys_user", "title", "integer")
		if plantest.Must(replan(t, w, old)) == old {
			t.Error("the end of a dot-walk was retyped, and the plan stayed")
		}
	})
}

func TestReplanFollowsColumns(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.Insert("incident", simulator.Row{})
		old := plantest.Must(w.Plan(`table: incident, format: avro, headers: [cause, subcategory], display_values: [rfc],
			rename: {cause: why, dv_rfc: change}, mask: {subcategory: blank}, exclude_fields: [notify]`))
		w.Instance.AddColumn("task", simulator.Column{Name: "u_new"})
		w.Instance.RetypeColumn("incident", "subcategory", "password")
		for _, name := range []string{"cause", "rfc", "notify"} {
			w.Instance.DropColumn("incident", name)
		}
		fresh := plantest.Must(replan(t, w, old))
		if fresh.Rows.Index("u_new") < 0 || fresh.Rows.Index("cause") >= 0 || fresh.Rows.Index("subcategory") >= 0 || fresh.Rows.Everything {
			t.Errorf("rows %v", fresh.Rows.Fields)
		}
		page := &servicenow.Page{Rows: plantest.Must(w.Client.Sample(t.Context(), fresh.Rows, fresh.Filter, 1)).Rows, Unlisted: []string{"subcategory", "sys_tags"}}
		if len(page.Rows) == 0 || plantest.Must(fresh.Drafts(t.Context(), new(producer.Buffer), []*servicenow.Page{page}, func(*producer.Draft) {})) != fresh {
			t.Error("a secret and sys_tags are known, and must not be looked for")
		}
		plantest.WantText(t, warnings(fresh), `headers: incident has no column "cause"`, "headers: subcategory is secret")
		for _, p := range []*plan.Plan{old, fresh} {
			if err := p.Register(t.Context()); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestReplanStopsWhereTheStreamCannotBeRight(t *testing.T) {
	for _, settings := range []string{"key_field: resolved_at", "filter: resolved_atISEMPTY", "timestamp_field: resolved_at", "skip_if: resolved_at == nil"} {
		for _, secret := range []bool{false, true} {
			plantest.Run(t, func(t *testing.T, w *world) {
				old := plantest.Must(w.Plan("table: incident, " + settings))
				if secret {
					w.Instance.RetypeColumn("incident", "resolved_at", "password2")
				} else {
					w.Instance.DropColumn("incident", "resolved_at")
				}
				if _, err := replan(t, w, old); !problem.IsFatal(err) || problem.IsUsage(err) || !strings.Contains(err.Error(), "resolved_at") {
					t.Errorf("%s: %v", settings, err)
				}
			})
		}
	}
	plantest.Run(t, func(t *testing.T, w *world) {
		old := plantest.Must(w.Plan("table: incident"))
		w.Instance.Insert("sys_dictionary", simulator.Row{"name": "incident", "element": "sys_updated_on", "internal_type": "password"})
		if _, err := replan(t, w, old); !problem.IsFatal(err) {
			t.Errorf("the default timestamp turned secret: %v", err)
		}
	})
}
