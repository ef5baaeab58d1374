package plan_test

import (
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func plantRouter(w *world) {
	in := w.Instance
	in.CreateTable(simulator.Table{Name: "u_router", Extends: "cmdb_ci", Columns: columns{
		{Name: "u_firmware"}, {Name: "u_enable", Type: "password2"}, {Name: "u_contact"}, {Name: "u_admin", Reference: "sys_user"},
	}})
	admin := in.Insert("sys_user", simulator.Row{"email": privateMail, "user_password": canary})
	router := in.Insert("u_router", simulator.Row{"name": "edge", "u_firmware": "v15", "u_enable": canary, "u_contact": privateName, "u_admin": admin})
	in.Insert("incident", simulator.Row{"short_description": "link down", "cmdb_ci": router})
}

func TestWalksToAChildClass(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantRouter(w)
		for table, lead := range map[string]string{"incident": "cmdb_ci.ref_u_router.", "cmdb_ci": "ref_u_router."} {
			stream := strings.ReplaceAll("table: "+table+", filter: ~u_firmware=v15, fields: [~u_firmware, ~u_enable, ~u_contact, ~u_admin.email, ~u_admin.user_password]", "~", lead)
			const rules = ruleKey + "privacy: {u_router.u_contact: omit, sys_user.email: hash}"
			text := messagesOf(t, w, rules, stream)
			plantest.WantText(t, text, `"`+lead+`u_firmware":"v15"`, hashOf(privateMail))
			for _, hidden := range []string{canary, privateName, privateMail} {
				if strings.Contains(text, hidden) {
					t.Errorf("%s published %q: %s", table, hidden, text)
				}
			}
			if n := plantest.Must(w.Client.Count(t.Context(), table, plantest.Must(planIn(t, w, rules, stream)).Filter)); n != 1 {
				t.Errorf("%s: the filter matches %d rows", table, n)
			}
		}
	})
}

func TestWalksToAChildClassThatAreRefused(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantRouter(w)
		w.Instance.CreateTable(simulator.Table{Name: "u_vault", Extends: "cmdb_ci", Columns: columns{{Name: "asset_tag", Type: "password2"}}})
		for _, c := range []struct{ file, stream, want string }{
			{"", "filter: cmdb_ci.ref_u_router.u_enableSTARTSWITHh", "secret"},
			{"privacy: {u_router.u_contact: blank}", "filter: cmdb_ci.ref_u_router.u_contact=x", "give its values away"},
			{"", "filter: cmdb_ci.ref_u_ruoter.u_firmware=v15", "did you mean cmdb_ci.ref_u_router.u_firmware?"},
			{"", "filter: cmdb_ci.ref_u_router.u_firmwar=v15", "did you mean cmdb_ci.ref_u_router.u_firmware?"},
			{"", "filter: cmdb_ci.ref_u_router.asset_tag=x", "secret"},
			{"", "filter: ref_problem.known_error=true", "no child class"},
			{"", "filter: cmdb_ci.ref_u_router.u_admin=Ann Lee", "cmdb_ci.ref_u_router.u_admin.name=Ann Lee"},
			{"", "fields: [cmdb_ci.ref_u_router]", "ends in a class"},
			{"", "fields: [sys_tags]", "tags lie in another table"},
			{"", "fields: [cmdb_ci.name, cmdb_ci.ref_u_router.name], mask: {cmdb_ci.name: blank}", "which is masked"},
			{"", "children: true, fields: [ref_incident.cause]", "write cause"},
			{"defaults: {exclude_fields: [description]}", "fields: [ref_incident.description]", "which defaults excludes"},
		} {
			if _, err := planIn(t, w, c.file, "table: incident, "+c.stream); !problem.IsUsage(err) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v, want %q", c.stream, err, c.want)
			}
		}
	})
}
