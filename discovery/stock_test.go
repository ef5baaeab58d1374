package discovery_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestNoQueryScansTheDictionary(t *testing.T) {
	// With an audit table, or more tables than fit a URL, the query for secrets names no table.
	for _, loaded := range []string{"incident", "sys_audit"} {
		t.Run(loaded, func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *world) {
				w.Instance.AddFlowVariable("a1", "token", "password2")
				scans := w.Instance.Inject(simulator.Fault{Kind: simulator.ScanCancelled, Table: "sys_dictionary"})
				table(t, w, loaded)
				settle(t, w)
				editDictionary(w, "task", "description", simulator.Row{"internal_type": "password2"}, simulator.WithoutSystemFields())
				refresh(t, w)
				if has(table(t, w, "incident"), "description") || scans.Fired() > 0 {
					t.Errorf("%d scans, or a secret with an old stamp is still published", scans.Fired())
				}
			})
		})
	}
}

func TestFlowVariablesAreNoColumns(t *testing.T) {
	for _, hidden := range []bool{true, false} {
		t.Run(fmt.Sprint("hidden ", hidden), func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *world) {
				w.Instance.AddFlowVariable("a1", "token", "password2")
				w.Instance.HideRows("sys_dictionary", func(r simulator.Record) bool { return hidden && strings.HasPrefix(r.Get("name"), "var__m_") })
				time.Sleep(time.Hour)
				table(t, w, "task")
				for _, request := range w.Instance.Requests() {
					if asked := request.Params.Get("sysparm_query"); strings.Contains(asked, "incident") {
						t.Errorf("a descendant's dictionary is read: %s", asked)
					}
				}
				if secret, err := w.Catalog.IsSecret(t.Context(), "", "token"); secret || err != nil {
					t.Errorf("a variable makes columns of its name secret: %v, %v", secret, err)
				}
				refresh(t, w)
				w.Instance.AddFlowVariable("b2", "pin", "password2")
				w.Instance.ResetCounters()
				if refresh(t, w); w.Instance.Counters().Requests != 3 {
					t.Errorf("editing a flow costs %d requests", w.Instance.Counters().Requests)
				}
			})
		})
	}
}

func TestOtherClassesOfTheDictionaryAreColumns(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.AddFlowVariable("a1", "token", "password2")
		w.Instance.CreateTable(simulator.Table{Name: "u_dictionary", Extends: "sys_dictionary"})
		w.Instance.Insert("u_dictionary", simulator.Row{"name": "incident", "element": "description", "internal_type": "password"})
		if has(table(t, w, "task"), "description") {
			t.Error("the column is published")
		}
	})
}

func TestUnauditedDeletesOfDescendants(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "cmdb_ci_windows_service", Extends: "cmdb_ci"})
		w.Instance.CreateTable(simulator.Table{Name: "u_quiet", Extends: "incident", NoAuditDelete: true})
		for name, want := range map[string]string{
			"cmdb_ci": "some classes of cmdb_ci (cmdb_ci_windows_service) are not audited, since each is listed in the property glide.db.audit.ignore.delete",
			"task":    "some classes of task (u_quiet) are not audited, since each has the attribute no_audit_delete",
		} {
			plantest.WantText(t, plantest.Must(w.Plan("reconcile_interval: off, table: "+name)).Warnings.String(), want)
		}
		if warnings := plantest.Must(w.Plan("reconcile_interval: off, table: problem")).Warnings; len(warnings) > 0 {
			t.Error(warnings)
		}
	})
}

func TestUnauditedTablesAreThoseThatWriteNoAuditRow(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		names := strings.Fields(`sc_cart_item sc_cart cmdb_sam_sw_usage cmdb_sam_sw_install cmdb_software_instance sam_sw_counter_detail
			wf_activity wf_condition wf_executing wf_history wf_log wf_transition wf_transition_history sys_trigger wf_workflow u_plain`)
		for _, name := range names {
			w.Instance.CreateTable(simulator.Table{Name: name})
		}
		for _, name := range names {
			before := len(w.Instance.IDs("sys_audit_delete"))
			w.Instance.Delete(name, w.Instance.Insert(name, nil))
			if audited, why := len(w.Instance.IDs("sys_audit_delete")) > before, table(t, w, name).Unaudited; audited != (why == "") {
				t.Errorf("%s: audited is %v, and the reason %q", name, audited, why)
			}
		}
	})
}

func TestAnExtendedTableIsNotRotated(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_mail", Extended: true})
		w.Instance.CreateTable(simulator.Table{Name: "u_log", Rotated: true})
		if table(t, w, "u_mail").Rotated || !table(t, w, "u_log").Rotated {
			t.Error("extension is taken for rotation, or rotation is missed")
		}
	})
}
