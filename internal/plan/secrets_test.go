package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

const canary = "hunter2"

// published returns all that the plan would send to Kafka, as text.
func published(t *testing.T, w *world, p *plan.Plan) (string, error) {
	text, err := messagesUnder(t, w, p)
	return fmt.Sprint(p.Format.Fields()) + text, err
}

// plantSecrets leaves the canary behind every door, with "harmless" beside it.
func plantSecrets(w *world) {
	in := w.Instance
	user := in.Insert("sys_user", simulator.Row{"name": "Ann", "user_password": canary + "a", "u_api_secret": canary})
	in.Update("sys_user", user, simulator.Row{"user_password": canary + "b", "title": "harmless"})
	in.Insert("sys_journal_field", simulator.Row{"name": "sys_user", "element": "u_api_secret", "value": canary})
	in.AddColumn("incident", simulator.Column{Name: "u_api_secret", Type: "journal_input"})
	in.Insert("sys_journal_field", simulator.Row{"name": "incident", "element": "u_api_secret", "value": "harmless"})
	in.Insert("sys_audit", simulator.Row{"tablename": "u_dropped", "fieldname": "USER_PASSWORD", "newvalue": canary})
	in.Insert("incident", simulator.Row{"caller_id": user, "short_description": "harmless"})
	in.Delete("sys_user", in.Insert("sys_user", simulator.Row{"name": "harmless", "user_password": canary}))
	in.Archive("sys_user", in.Insert("sys_user", simulator.Row{"name": "harmless", "user_password": canary}))
	in.CreateView(simulator.View{Name: "u_user_audit", Members: []simulator.ViewMember{
		{Table: "sys_user", Prefix: "usr"}, {Table: "sys_audit", Prefix: "aud", Where: "aud_documentkey = usr_sys_id", LeftJoin: true},
	}})

	in.CreateTable(simulator.Table{Name: "u_token", Columns: columns{{Name: "u_value", Type: "password2", Display: true}}})
	in.CreateTable(simulator.Table{Name: "u_holder", Columns: columns{{Name: "u_token", Reference: "u_token", Display: true}}})
	in.CreateTable(simulator.Table{Name: "u_doors", Columns: columns{
		{Name: "token", Reference: "u_token"}, {Name: "tokens", Type: "glide_list", Reference: "u_token"}, {Name: "holder", Reference: "u_holder"},
		{Name: "group", Reference: "sys_user_group"},
	}})
	token := in.Insert("u_token", simulator.Row{"u_value": canary})
	in.Insert("u_doors", simulator.Row{
		"token": token, "tokens": token, "holder": in.Insert("u_holder", simulator.Row{"u_token": token}),
		"group": in.Insert("sys_user_group", simulator.Row{"name": "harmless"}),
	})
}

func TestNoSecretGetsOut(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantSecrets(w)
		for settings, warning := range map[string]string{
			"table: sys_user":               "",
			"table: sys_user, format: avro": "",
			"table: ar_sys_user":            "",
			"table: sys_user, fields: [title, user_password], headers: u_api_secret, display_values: user_password":           "fields: user_password is secret",
			"table: sys_user, mask: {user_password: blank}, rename: {u_api_secret: key}":                                      "mask: user_password is secret",
			"table: incident, fields: [short_description, caller_id.user_password], headers: caller_id.manager.user_password": "caller_id.user_password is secret",
			"table: incident_caller": "",
			"table: incident_caller, fields: [usr_title, usr_user_password, inc_caller_id.u_api_secret]": "usr_user_password is secret",
			"table: sys_audit":                                          "",
			"table: sys_audit, fields: [newvalue]":                      "",
			"table: sys_history_line":                                   "",
			"table: sys_journal_field":                                  "",
			"table: sys_audit_delete, fields: [payload, display_value]": "payload is secret",
			"table: u_user_audit, fields: [aud_newvalue]":               "",
			"table: u_doors, format: avro":                              "display value of holder",
			"table: u_doors, headers: [token, holder.u_token, group]":   "display value of holder.u_token",
			"table: u_doors, display_values: [token, tokens, holder, group], rename: {dv_token: shown}": "display value of tokens",
		} {
			p, err := w.Plan(settings)
			if err != nil {
				t.Errorf("%s: %v", settings, err)
				continue
			}
			text := plantest.Must(published(t, w, p))
			// A header prints as text, so the canary would show there too.
			if strings.Contains(text, canary) || strings.Contains(fmt.Sprint(p.Format.Fields()), "user_password") || !strings.Contains(text, "harmless") {
				t.Errorf("%s publishes:\n%.2000s", settings, text)
			}
			plantest.WantText(t, warnings(p), warning)
		}
	})
}

func TestASecretCannotSteerAStream(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		for _, settings := range []string{
			"table: sys_user, key_field: user_password", "table: sys_user, filter: user_passwordSTARTSWITHa",
			"table: sys_user, timestamp_field: u_api_secret", "table: sys_user, set: {copy: user_password}",
			"table: incident, skip_if: caller_id.user_password == 'a'", "table: incident_caller, key_field: usr_user_password",
			"table: sys_user, filter: nameSAMEASuser_password",
		} {
			if _, err := w.Plan(settings); !problem.IsUsage(err) || !strings.Contains(err.Error(), "is secret") {
				t.Errorf("%s: %v", settings, err)
			}
		}
	})
}

func TestAuditRowsFollowTheDictionary(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		p := plantest.Must(w.Plan("table: sys_audit"))
		w.Instance.AddColumn("task", simulator.Column{Name: "u_pin", Type: "password"})
		w.Instance.Update("incident", w.Instance.IDs("incident")[0], simulator.Row{"u_pin": canary, "cause": "harmless"})
		p = plantest.Must(replan(t, w, p))
		if text := plantest.Must(published(t, w, p)); strings.Contains(text, canary) || !strings.Contains(text, "harmless") {
			t.Errorf("published %.2000s", text)
		}

		lift := w.Instance.HideColumns("sys_audit", "tablename")
		if text := plantest.Must(published(t, w, p)); strings.Contains(text, canary) {
			t.Error("a row that hides its table got out")
		}
		lift()
		w.Instance.HideColumns("sys_audit", "fieldname")
		if text, err := published(t, w, p); !problem.IsFatal(err) || strings.Contains(text, canary) {
			t.Errorf("rows that hide their column: %v", err)
		}
	})
}

func TestAViewsIDIsMadeOfItsMembers(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		user := w.Instance.IDs("sys_user")[0]
		id := w.Instance.Insert("incident", simulator.Row{"caller_id": user}) + ":" + user
		text := plantest.Must(published(t, w, plantest.Must(w.Plan("table: incident_caller, fields: [inc_number]"))))
		plantest.WantText(t, text, fmt.Sprintf(`%s {"sys_id":%[1]q,"inc_number":"INC`, id))
	})
}

func TestSixHundredColumns(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		wide := simulator.Table{Name: "u_wide", Columns: columns{{Name: "u_pin", Type: "password"}}}
		for i := range 600 {
			wide.Columns = append(wide.Columns, simulator.Column{Name: fmt.Sprint("u_rather_long_column_", i)})
		}
		w.Instance.CreateTable(wide)
		w.Instance.Insert("u_wide", simulator.Row{"u_pin": canary, "u_rather_long_column_599": "harmless"})
		text := plantest.Must(published(t, w, plantest.Must(w.Plan("table: u_wide"))))
		if strings.Contains(text, canary) || !strings.Contains(text, "harmless") || w.Instance.Counters().LongestURL > 8000 {
			t.Errorf("published %.2000s", text)
		}
	})
}
