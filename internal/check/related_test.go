package check_test

import (
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestRelatedRecordsNameTheirTopicsAndGrants(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		const whole = "streams: [{table: incident, with: [journal, changes, attachments]}]"
		report, text := examine(t, w, whole)
		if len(troubles(report)) > 0 {
			t.Fatal(text)
		}
		plantest.WantText(t, text, "servicenow.incident.journal", "servicenow.incident.changes", "servicenow.incident.attachments", "audit_viewer")

		for _, c := range []struct {
			restrict func() (lift func())
			yaml     string
			says     string
		}{
			{func() func() { return w.Instance.DenyTable("sys_journal_field") }, whole, "grant the user read access to sys_journal_field"},
			{func() func() { return w.Instance.HideAllRows("sys_audit") }, whole, "sampled rows of sys_audit"},
			{func() func() { return w.Instance.HideColumns("sys_audit", "oldvalue", "newvalue") }, whole, "sys_audit.oldvalue, sys_audit.newvalue"},
			{func() func() { return w.Instance.DenyTable("sys_audit") }, "streams: [{table: incident, with: [journal]}]", "in no certain order"},
			{func() func() {
				return w.Instance.Inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, API: simulator.AttachmentAPI}).Clear
			}, whole, "allow the user GET /api/now/attachment"},
			{func() func() { return func() {} }, "streams: [{table: core_company, with: [changes]}]", "core_company is not audited"},
			{func() func() { return func() {} }, "streams: [{table: cmdb_ci, with: [changes]}]", "not audited (cmdb_ci_server)"},
			{func() func() { return func() {} }, "streams: [{table: incident_caller, with: [journal]}]", "is a view"},
		} {
			lift := c.restrict()
			report, text := examine(t, w, c.yaml)
			lift()
			if len(troubles(report)) == 0 {
				t.Errorf("no trouble where %q is expected", c.says)
			}
			plantest.WantText(t, text, c.says)
		}
	})
}
