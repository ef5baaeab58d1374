package discovery_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

type (
	world   = plantest.World
	columns = []simulator.Column
)

func table(t *testing.T, w *world, name string) *discovery.Table {
	t.Helper()
	found, err := w.Catalog.Table(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func has(table *discovery.Table, column string) bool {
	_, ok := table.Column(column)
	return ok
}

// editDictionary changes the row that describes a column, or with an empty element a table.
func editDictionary(w *world, name, element string, values simulator.Row, options ...simulator.WriteOption) {
	for _, row := range w.Instance.Rows("sys_dictionary") {
		if row["name"] == name && row["element"] == element {
			w.Instance.Update("sys_dictionary", row["sys_id"], values, options...)
			return
		}
	}
	panic("no dictionary row for " + name + "." + element)
}

func wantStop(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !problem.IsFatal(err) || problem.IsUsage(err) {
		t.Fatalf("want a stop, got %v", err)
	}
	plantest.WantText(t, err.Error(), parts...)
}

func TestTableMergesItsAncestors(t *testing.T) {
	for _, behavior := range []simulator.Behavior{{}, {OmitEmptyValues: true, OmitUncountedTotal: true, ShuffleKeys: true}} {
		plantest.RunWith(t, sandbox.Options{Instance: simulator.Options{Behavior: behavior}}, func(t *testing.T, w *world) {
			incident := table(t, w, "incident")
			var want, got []string
			for _, column := range w.Instance.Columns("incident") {
				if !column.Unlisted {
					want = append(want, column.Name)
				}
			}
			for _, column := range incident.Columns {
				got = append(got, column.Name)
			}
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Errorf("columns\n got %v\nwant %v", got, want)
			}
			for _, want := range []discovery.Column{
				{Name: "state", Label: "State", Type: "integer", Choice: true},
				{Name: "opened_by", Label: "Opened by", Type: "reference", Reference: "sys_user"},
			} {
				if got, _ := incident.Column(want.Name); !strings.EqualFold(fmt.Sprint(got), fmt.Sprint(want)) {
					t.Errorf("got %+v, want %+v", got, want)
				}
			}
			if task := table(t, w, "task"); !slices.Equal(incident.Ancestors, []string{"task"}) ||
				!slices.Equal(task.Descendants, []string{"change_request", "incident", "problem"}) {
				t.Errorf("ancestors %v, descendants %v", incident.Ancestors, task.Descendants)
			}
		})
	}
}

func TestSecretsAreNoColumns(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.Insert("sys_glide_object", simulator.Row{"name": "u_vault", "scalar_type": "password2"})
		w.Instance.Insert("sys_glide_object", simulator.Row{"name": "u_stars", "scalar_type": "integer"})
		w.Instance.CreateTable(simulator.Table{Name: "u_parent", Extendable: true, Columns: columns{
			{Name: "u_case", Type: "PassWord2"}, {Name: "u_custom", Type: "u_vault"}, {Name: "u_rating", Type: "u_stars"},
			{Name: "u_by_child"}, {Name: "u_by_parent", Type: "password"}, {Name: "u_keyed", Reference: "sys_user"},
		}})
		w.Instance.CreateTable(simulator.Table{Name: "u_child", Extends: "u_parent"})
		w.Instance.Insert("sys_dictionary", simulator.Row{"name": "u_child", "element": "u_by_child", "internal_type": "glide_encrypted"})
		w.Instance.Insert("sys_dictionary", simulator.Row{"name": "u_child", "element": "u_by_parent", "internal_type": "string"})
		editDictionary(w, "u_parent", "u_keyed", simulator.Row{"reference_key": "user_password"})

		mixed := []string{"u_by_child", "u_by_parent", "u_case", "u_custom", "u_keyed"}
		for name, want := range map[string][]string{
			"u_parent": mixed, "u_child": mixed, "sys_audit_delete": {"payload"}, "sys_archive_log": {"payload"}, "ecc_queue": nil,
			"sys_user":        {"u_api_secret", "u_national_id", "user_password"},
			"incident_caller": {"usr_u_api_secret", "usr_u_national_id", "usr_user_password"},
		} {
			got := table(t, w, name)
			if !slices.Equal(got.Secrets, want) || slices.ContainsFunc(want, func(column string) bool { return has(got, column) }) {
				t.Errorf("%s: secrets %v, want %v and none among its columns", name, got.Secrets, want)
			}
		}
		if rating, _ := table(t, w, "u_parent").Column("u_rating"); rating.Type != "integer" {
			t.Errorf("a custom type gives %q, want its scalar type", rating.Type)
		}
	})
}

func TestViewsResolveToTheirBaseTables(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_a", Columns: columns{{Name: "user_pin"}, {Name: "note"}, {Name: "unused"}}})
		w.Instance.CreateTable(simulator.Table{Name: "u_b", Columns: columns{{Name: "pin", Type: "password"}}})
		view := w.Instance.Insert("sys_db_view", simulator.Row{"name": "u_overlap"})
		w.Instance.Insert("sys_db_view_table", simulator.Row{"view": view, "table": "u_b", "variable_prefix": "u_user", "order": "1", "left_join": "true", "active": "true"})
		first := w.Instance.Insert("sys_db_view_table", simulator.Row{"view": view, "table": "u_a", "variable_prefix": "U", "order": "2", "active": "true"})
		for _, field := range []string{"user_pin", "note", "sys_id"} {
			w.Instance.Insert("sys_db_view_table_field", simulator.Row{"view_table": first, "field": field})
		}

		if caller, _ := table(t, w, "incident_caller").Column("inc_caller_id"); caller.Reference != "sys_user" {
			t.Errorf("inc_caller_id is %+v", caller)
		}
		overlap := table(t, w, "u_overlap")
		if has(overlap, "u_user_pin") || has(overlap, "u_unused") || !has(overlap, "u_note") || !has(overlap, "u_sys_id") {
			t.Errorf("columns %v", overlap.Columns)
		}
		if overlap.Members[0].Table != "u_a" {
			t.Errorf("members %v start with a left join", overlap.Members)
		}
	})
}

func TestResolve(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_doors", Columns: columns{
			{Name: "user", Reference: "sys_user"}, {Name: "audit", Reference: "sys_audit"}, {Name: "gone", Reference: "sys_audit_delete"},
			{Name: "users", Type: "glide_list", Reference: "sys_user"},
		}})
		doors := table(t, w, "u_doors")
		if got, err := w.Catalog.Resolve(t.Context(), doors, "user.manager.company"); err != nil || got.Name != "user.manager.company" || got.Reference != "core_company" {
			t.Errorf("got %+v, %v", got, err)
		}
		for _, name := range []string{"user.user_password", "user.manager.u_api_secret", "user.user_password.x", "audit.newvalue", "gone.payload"} {
			if _, err := w.Catalog.Resolve(t.Context(), doors, name); !errors.Is(err, discovery.ErrSecret) {
				t.Errorf("%s: %v", name, err)
			}
		}
		for name, want := range map[string]string{
			"user.emial": "did you mean user.email?", "users.email": "not a reference", "user.email.x": "not a reference",
			"variables.laptop": "variables: true", "zzzzzzzz": "nowstream schema u_doors",
		} {
			_, err := w.Catalog.Resolve(t.Context(), doors, name)
			if !problem.IsUsage(err) || errors.Is(err, discovery.ErrSecret) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestUnknownTableNamesTheNearest(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		for name, want := range map[string]string{"incidnet": "mean incident?", "incident_calle": "mean incident_caller?", "qqqqqqqqqq": "discover --all"} {
			if _, err := w.Catalog.Table(t.Context(), name); !problem.IsUsage(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v", name, err)
			}
		}
		w.Instance.CreateTable(simulator.Table{Name: "incidnet"})
		table(t, w, "incidnet") // a table that is newer than the catalog
	})
}

func TestHiddenMetadataStopsUntilItIsGranted(t *testing.T) {
	named := func(column, value string) func(simulator.Record) bool {
		return func(r simulator.Record) bool { return r.Get(column) == value }
	}
	for name, c := range map[string]struct {
		table string
		rule  simulator.Rule
	}{
		"dictionary refused": {"incident", simulator.Rule{Table: "sys_dictionary", Deny: true}},
		"dictionary empty":   {"incident", simulator.Rule{Table: "sys_dictionary", FilterRow: func(simulator.Record) bool { return true }}},
		"one column":         {"incident", simulator.Rule{Table: "sys_dictionary", HideRow: named("element", "number")}},
		"the type":           {"incident", simulator.Rule{Table: "sys_dictionary", HideColumns: []string{"internal_type"}}},
		"the element":        {"incident", simulator.Rule{Table: "sys_dictionary", HideColumns: []string{"element"}}},
		"a child's secret":   {"task", simulator.Rule{Table: "sys_dictionary", HideRow: named("element", "u_pin")}},
		"all tables":         {"incident", simulator.Rule{Table: "sys_db_object", HideRow: func(simulator.Record) bool { return true }}},
		"the table":          {"incident", simulator.Rule{Table: "sys_db_object", HideRow: named("name", "incident")}},
		"its parent":         {"incident", simulator.Rule{Table: "sys_db_object", HideRow: named("name", "task")}},
		"super_class":        {"incident", simulator.Rule{Table: "sys_db_object", HideColumns: []string{"super_class"}}},
		"views":              {"incident_caller", simulator.Rule{Table: "sys_db_view", Deny: true}},
		"a view's member":    {"incident_caller", simulator.Rule{Table: "sys_db_view_table", HideRow: named("table", "sys_user")}},
	} {
		t.Run(name, func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *world) {
				w.Instance.AddColumn("problem", simulator.Column{Name: "u_pin", Type: "password"})
				lift := w.Instance.Restrict(c.rule)
				_, err := w.Catalog.Table(t.Context(), c.table)
				wantStop(t, err, "grant", c.rule.Table)
				lift()
				table(t, w, c.table)
			})
		})
	}
}

func TestOneHiddenDictionaryLeavesTheOthers(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.HideRows("sys_dictionary", func(r simulator.Record) bool { return r.Get("name") == "sys_user" })
		w.Instance.DenyTable("sys_glide_object")
		w.Instance.DenyTable("sys_properties")
		if err := w.Catalog.Load(t.Context(), "incident", "sys_user", "cmdb_ci", "nonesuch"); err != nil {
			t.Fatal(err)
		}
		table(t, w, "incident")
		table(t, w, "cmdb_ci")
		_, err := w.Catalog.Table(t.Context(), "sys_user")
		wantStop(t, err, "sys_user")
	})
}

func TestAThousandTablesLoadInFewRequests(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		names := make([]string, 1000)
		for i := range names {
			names[i] = fmt.Sprintf("u_table_%04d", i)
			w.Instance.CreateTable(simulator.Table{Name: names[i], Extends: "cmdb_ci", Columns: columns{{Name: "u_own"}}})
		}
		if err := w.Catalog.Load(t.Context(), names...); err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			if got := table(t, w, name); !has(got, "u_own") || !has(got, "asset_tag") {
				t.Fatalf("%s has %v", name, got.Columns)
			}
		}
		if counters := w.Instance.Counters(); counters.Requests > 14 || counters.LongestURL > 8000 {
			t.Errorf("%d requests, the longest of %d bytes", counters.Requests, counters.LongestURL)
		}
	})
}

func TestDiscover(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_log", Extends: "syslog"})
		w.Instance.CreateTable(simulator.Table{Name: "sys_company", Extends: "sys_metadata"})
		w.Instance.CreateTable(simulator.Table{Name: "sys_domain", NoWebService: true})
		w.Instance.CreateTable(simulator.Table{Name: "payroll"})
		got := map[string]discovery.Candidate{}
		for _, candidate := range plantest.Must(w.Catalog.Discover(t.Context())) {
			got[candidate.Name] = candidate
		}
		for _, name := range []string{"incident", "task", "payroll", "sys_user", "sys_choice", "sys_journal_field", "sys_company"} {
			if !got[name].Included {
				t.Errorf("%s: %+v", name, got[name])
			}
		}
		for name, reason := range map[string]string{
			"u_scratchpad": "ws_access", "sys_domain": "ws_access", "sc_cat_item": "sys_metadata", "syslog": "rotated", "u_log": "rotated",
			"ecc_queue": "ecc_", "pa_scores": "pa_", "sys_audit": "sys_",
		} {
			if got[name].Included || !strings.Contains(got[name].Reason, reason) {
				t.Errorf("%s: %+v", name, got[name])
			}
		}
	})
}

func TestUnauditedDeletes(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_quiet", NoAuditDelete: true})
		w.Instance.Insert("sys_properties", simulator.Row{"name": "glide.ui.audit_deleted_tables", "value": "sys_user, sys_choice"})
		for name, want := range map[string]string{
			"incident": "", "sys_choice": "", "u_quiet": "no_audit_delete", "wf_context": "ignore.delete", "sys_user_group": "audit_deleted_tables",
		} {
			if got := table(t, w, name).Unaudited; !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("%s: %q", name, got)
			}
		}
	})
}

func TestSuggestionsAreNoChoice(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		editDictionary(w, "task", "short_description", simulator.Row{"choice": "2"})
		editDictionary(w, "incident", "cause", simulator.Row{"choice": "0", "internal_type": "choice"})
		for name, want := range map[string]bool{"short_description": false, "cause": true, "state": true} {
			if column, ok := table(t, w, "incident").Column(name); !ok || column.Choice != want {
				t.Errorf("%s: %+v", name, column)
			}
		}
	})
}
