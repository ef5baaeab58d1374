package check_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func asking(part string) func(simulator.Request) bool {
	return func(r simulator.Request) bool { return strings.Contains(r.Params.Get("sysparm_query"), part) }
}

func TestTheDefaultPathNeedsNoScan(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.AddFlowVariable("a1", "token", "password2")
		w.Instance.Delete("incident", w.Instance.IDs("incident")[0])
		large := []string{"incident", "sys_audit_delete", "sys_db_object", "sys_dictionary"}
		scans := w.Instance.Inject(simulator.Fault{Kind: simulator.ScanCancelled, Match: func(r simulator.Request) bool { return slices.Contains(large, r.Table) }})
		if report, text := examine(t, w, incident); len(troubles(report)) > 0 || scans.Fired() > 0 {
			t.Errorf("%d scans:\n%s", scans.Fired(), text)
		}
	})
}

func TestEachQueryOfTheDefaultPathIsTimed(t *testing.T) {
	for name, c := range map[string]struct{ table, query, index string }{
		"recent columns":  {"sys_dictionary", "sys_dictionary^sys_updated_on>=", "sys_metadata.sys_updated_on"},
		"secret columns":  {"sys_dictionary", "password2^nameIN", "sys_dictionary for"},
		"a table's class": {"sys_dictionary", "nameINincident,task^sys_class_name", "sys_dictionary for"},
		"audit sample":    {"sys_audit_delete", "^tablenameINincident", "sys_audit_delete"},
		"audit poll":      {"sys_audit_delete", "tablenameINincident^sys_created_on>=", "sys_audit_delete.sys_created_on"},
		"backfill":        {"incident", "active=true^ORDERBYsys_id", "incident for"},
		"tail":            {"incident", "active=true^sys_updated_on>=", "incident.sys_updated_on"},
	} {
		// The client gives up on a reply that takes an hour, as the instance does on the query.
		for delay, want := range map[time.Duration]string{3 * time.Second: "a query of " + c.table + " takes 3", time.Hour: "Not ready"} {
			t.Run(name+"/"+delay.String(), func(t *testing.T) {
				plantest.Run(t, func(t *testing.T, w *world) {
					w.Instance.AddFlowVariable("a1", "token", "string")
					fault := w.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Table: c.table, Match: asking(c.query), Delay: delay})
					report, text := examine(t, w, "streams: [{table: incident, filter: active=true, reconcile_interval: 1h}]")
					if plantest.WantText(t, text, want, "index on "+c.index); report.OK != (delay < time.Hour) || fault.Fired() == 0 {
						t.Errorf("fired %d times:\n%s", fault.Fired(), text)
					}
				})
			})
		}
	}
}

func TestAColumnThatNoInstanceServesDrawsNoWarning(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.AddColumn("sys_user", simulator.Column{Name: "accumulated_roles", Unserved: true})
		w.Instance.CreateTable(simulator.Table{Name: "u_contact", Extends: "sys_user"})
		w.Instance.Insert("u_contact", nil)
		for _, name := range []string{"sys_user", "u_contact", "incident_caller, reconcile_interval: 1h"} {
			if _, text := examine(t, w, "streams: [{table: "+name+"}]"); strings.Contains(text, "accumulated_roles") || !strings.Contains(text, "Ready to run") {
				t.Error(text)
			}
		}
	})
}
