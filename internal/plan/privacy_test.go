package plan_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

const (
	ruleKey     = "defaults: {mask_key: the-key}\n"
	privateMail = "private@example.com"
	privateName = "Private Person"
)

func hashOf(text string) string {
	mac := hmac.New(sha256.New, []byte("the-key"))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func planIn(t *testing.T, w *world, file, stream string) (*plan.Plan, error) {
	cfg := w.Load(file + "\nstreams: [{" + stream + "}]")
	return w.Planner(cfg).Plan(t.Context(), cfg.Streams[0])
}

// messagesOf returns every message of a stream, as text.
func messagesOf(t *testing.T, w *world, file, stream string) string {
	t.Helper()
	p, err := planIn(t, w, file, stream)
	if err != nil {
		t.Fatalf("%s: %v", stream, err)
	}
	text, err := messagesUnder(t, w, p)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func plantPerson(w *world) {
	in := w.Instance
	in.CreateTable(simulator.Table{Name: "u_person", Extendable: true, Audit: true, Columns: columns{
		{Name: "name", Display: true}, {Name: "mail", Type: "email"}, {Name: "phone", Type: "ph_number"}, {Name: "title"},
	}})
	in.CreateTable(simulator.Table{Name: "u_employee", Extends: "u_person", Audit: true})
	in.CreateTable(simulator.Table{Name: "u_badge", Columns: columns{{Name: "holder", Reference: "u_person", Display: true}}})
	in.CreateTable(simulator.Table{Name: "u_visit", Audit: true, Columns: columns{
		{Name: "host", Reference: "u_person"}, {Name: "guests", Type: "glide_list", Reference: "u_person"}, {Name: "badge", Reference: "u_badge"},
	}})
	in.CreateView(simulator.View{Name: "u_visits", Members: []simulator.ViewMember{
		{Table: "u_visit", Prefix: "v"}, {Table: "u_person", Prefix: "p", Where: "p_sys_id = v_host"},
	}})
	values := simulator.Row{"name": privateName, "mail": privateMail}
	person := in.Insert("u_employee", simulator.Row{"name": privateName})
	in.Update("u_employee", person, simulator.Row{"mail": privateMail, "title": "harmless"})
	visit := in.Insert("u_visit", simulator.Row{"host": person, "guests": person, "badge": in.Insert("u_badge", simulator.Row{"holder": person})})
	in.Insert("sys_journal_field", simulator.Row{"name": "u_employee", "element": "mail", "value": privateMail})
	set := in.Insert("sys_history_set", simulator.Row{"table": "u_visit", "id": visit})
	in.Insert("sys_history_line", simulator.Row{"set": set, "field": "host", "new": privateName, "new_value": person})
	in.Delete("u_person", in.Insert("u_person", values))
	in.Archive("u_person", in.Insert("u_person", values))
}

func TestPrivacyRuleFollowsTheValue(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantPerson(w)
		routes := map[string]string{
			"table: u_person":                     privateMail,
			"table: u_employee":                   privateMail,
			"table: ar_u_person":                  privateMail,
			"table: u_visits":                     privateMail,
			"table: u_visit, fields: [host.mail]": privateMail,
			"table: u_visit, fields: [host], headers: [badge.holder.mail]":        privateMail,
			"table: u_visit, format: avro":                                        privateName,
			"table: u_visit, headers: [host]":                                     privateName,
			"table: u_visit, display_values: [guests]":                            privateName,
			"table: sys_audit, filter: tablename=u_employee, headers: [newvalue]": privateMail,
			"table: sys_audit, filter: tablename=u_employee, key_field: newvalue": privateMail,
			"table: sys_audit, filter: tablename=u_employee, set: {to: newvalue}": privateMail,
			"table: sys_journal_field, filter: name=u_employee":                   privateMail,
			"table: sys_history_line, filter: field=host":                         privateName,
			"table: sys_audit_delete, filter: tablename=u_person":                 privateName,
		}
		for stream, value := range routes {
			plantest.WantText(t, messagesOf(t, w, "", stream), value)
		}
		for _, action := range []string{"hash", "blank", "omit"} {
			rules := fmt.Sprintf("%sprivacy: {u_person.mail: %s, U_Person.Name: %[2]s}", ruleKey, action)
			for stream, value := range routes {
				text := messagesOf(t, w, rules, stream)
				if strings.Contains(text, privateMail) || strings.Contains(text, privateName) {
					t.Errorf("%s, %s: published in clear:\n%s", action, stream, text)
				}
				if hashed := strings.Contains(text, hashOf(value)); hashed != (action == "hash") {
					t.Errorf("%s, %s: holds the hash: %v\n%s", action, stream, hashed, text)
				}
			}
			plantest.WantText(t, messagesOf(t, w, rules, "table: sys_audit, filter: tablename=u_employee"), "harmless")
			// A badge shows its holder, who shows a name.
			chained := plantest.Must(planIn(t, w, rules, "table: u_visit, display_values: [badge]"))
			plantest.WantText(t, fmt.Sprint(chained.Treatments()), "badge (display value) "+action+" a privacy rule covers u_person.name")
		}
	})
}

func TestNoStreamOverridesAPrivacyRule(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantPerson(w)
		rules := ruleKey + "privacy: {u_employee.mail: hash, u_visit.host: blank, sys_user.user_name: hash}"
		for _, stream := range []string{
			"table: u_person", // whose rows include those of the child
			"table: u_person, mask: {mail: hash}, mask_key: known",
			"table: u_person, fields: [title], key_field: mail",
			"table: u_person, fields: [title], set: {copy: mail}",
			"table: u_person, skip_if: mail == '" + privateMail + "'",
		} {
			if text := messagesOf(t, w, rules, stream); strings.Contains(text, privateMail) || !strings.Contains(text, hashOf(privateMail)) {
				t.Errorf("%s:\n%s", stream, text)
			}
		}
		plantest.WantText(t, messagesOf(t, w, rules, "table: u_visit, fields: [host.title]"), `"host.title":null`)
		w.Instance.Insert("u_visit", simulator.Row{"sys_created_by": "p.person"})
		p := plantest.Must(planIn(t, w, rules, "table: u_visit"))
		if rule := p.Table.Rule("sys_created_by"); rule.Action.String() != "hash" || !strings.Contains(rule.Why, "sys_user.user_name") {
			t.Errorf("sys_created_by has the rule %v", rule)
		}
		if _, err := planIn(t, w, rules, "table: u_person, filter: mailSTARTSWITHp"); !problem.IsUsage(err) {
			t.Errorf("a filter on a hashed column: %v", err)
		}
	})
}

func TestPrivacyRuleThatHidesNothingIsRefused(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantPerson(w)
		for rule, want := range map[string]string{
			"u_person.mial: blank":            "did you mean mail?",
			"u_persno.mail: blank":            "did you mean u_person?",
			"u_visits.p_mail: blank":          "is a view",
			"sys_user.user_password: publish": "stays secret",
		} {
			_, err := planIn(t, w, "privacy: {"+rule+"}", "table: incident")
			if _, remedy := problem.Split(err); !problem.IsUsage(err) || !strings.Contains(fmt.Sprint(err, remedy), want) {
				t.Errorf("%s: got %v, want %q", rule, err, want)
			}
		}
	})
}

func TestDefaultsHideInEveryTableThatHasTheColumn(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantPerson(w)
		const defaults = "defaults: {mask: {mail: blank}, exclude_fields: [name]}"
		for stream, want := range map[string][2]bool{
			"table: u_person, mask: {title: blank}, exclude_fields: [phone], headers: [name]": {false, false},
			"table: u_person, mask: '', exclude_fields: ''":                                   {false, false},
			"table: u_person, mask: {}":                                                       {true, false},
			"table: u_person, exclude_fields: []":                                             {false, true},
		} {
			text := messagesOf(t, w, defaults, stream)
			if got := [2]bool{strings.Contains(text, privateMail), strings.Contains(text, privateName)}; got != want {
				t.Errorf("%s: mail and name are published: %v, want %v", stream, got, want)
			}
		}
		if p, err := planIn(t, w, defaults, "table: u_visit"); err != nil || strings.Contains(warnings(p), "mail") {
			t.Errorf("a table that lacks both is not passed over: %v", err)
		}
		for _, misspelt := range []string{"mask: {mial: blank}", "exclude_fields: [mial]", "mask: {host.mial: blank}"} {
			_, err := planIn(t, w, "defaults: {"+misspelt+"}", "table: u_visit")
			plantest.WantText(t, fmt.Sprint(err), "no table has a column", "mial")
		}
	})
}

func TestTreatments(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		plantPerson(w)
		p := plantest.Must(planIn(t, w, "privacy: {u_person.name: omit, u_person.mail: blank}\ndefaults: {mask: {title: blank}}",
			"table: u_person, exclude_fields: [sys_created_by]"))
		want := []plan.Treatment{
			{Field: "mail", Action: "blank", Why: "a privacy rule covers u_person.mail"},
			{Field: "name", Action: "omit", Why: "a privacy rule covers u_person.name"},
			{Field: "phone", Action: plan.Personal, Why: "its type is that of a phone number, and no rule or mask covers it"},
			{Field: "sys_created_by", Action: "omit", Why: "exclude_fields"},
			{Field: "title", Action: "blank", Why: "mask under defaults"},
		}
		if got := p.Treatments(); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
