package connector_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// withOrder runs a test on a table of one row, which refers to a person, and passes the fields that some settings give it.
func withOrder(t *testing.T, test func(r *rig.Rig, fields func(settings string) map[string]string)) {
	t.Helper()
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.CreateTable(simulator.Table{Name: "u_person", Columns: []simulator.Column{{Name: "name", Display: true}, {Name: "boss", Reference: "u_person"}}})
		r.Instance.CreateTable(simulator.Table{Name: table, Columns: []simulator.Column{
			{Name: "owner", Reference: "u_person"}, {Name: "helpers", Type: "glide_list", Reference: "u_person"}, {Name: "note"},
			{Name: "state", Type: "integer", Choices: []simulator.Choice{{Value: "2", Label: "Open"}}},
			{Name: "takes", Type: "glide_duration"}, {Name: "waits", Type: "timer"}, {Name: "cost", Type: "currency"}, {Name: "fee", Type: "price"}, {Name: "fee_currency"},
		}})
		r.Instance.Insert("u_person", row{"name": "Ann"}, simulator.WithID("p1"))
		id := r.Instance.Insert(table, row{
			"owner": "p1", "helpers": "p1", "note": "n", "state": "2", "takes": "1970-01-02 18:31:09", "waits": "1971-01-01 00:00:00",
			"cost": "1234.5678", "fee": "0.5", "fee_currency": "own",
		})
		test(r, func(settings string) map[string]string {
			r.CatchUp(settings)
			fields := lastOf(r, id).Fields()
			maps.DeleteFunc(fields, func(name, _ string) bool { return strings.Contains(name, "sys_") })
			return fields
		})
	})
}

func expectFields(r *rig.Rig, got, want map[string]string) {
	r.T.Helper()
	if !maps.Equal(got, want) {
		r.T.Errorf("got %v, want %v", got, want)
	}
}

func TestAStarAddsTheLabelOfEveryReferenceAndChoice(t *testing.T) {
	withOrder(t, func(r *rig.Rig, fields func(string) map[string]string) {
		const some, star = "fields: [owner, helpers, state, note]", `display_values: ["*"]`
		plain := row{"owner": "p1", "helpers": "p1", "state": "2", "note": "n"}
		with := func(more row) row {
			maps.Copy(more, plain)
			return more
		}
		expectFields(r, fields(stream(some, star, "rename: {dv_state: status}")), with(row{"dv_owner": "Ann", "dv_helpers": "Ann", "status": "Open"}))
		expectFields(r, fields("privacy: {u_person.name: omit}\n"+stream(some, star, "rename: {dv_owner: person}")), with(row{"dv_state": "Open"}))
		expectFields(r, fields("privacy: {u_person.name: blank}\n"+stream(some, star)), with(row{"dv_state": "Open"}))
		expectFields(r, fields(stream("fields: [owner, state]", star, "mask: {state: blank}", `set: {owner: '"x"'}`)), row{"owner": "x"})

		expectFields(r, fields("defaults: {display_values: [boss, state]}\n"+stream(some)), with(row{"dv_state": "Open"}))
		expectError(r, r.Once("defaults: {display_values: [bos]}\n"+stream(some)), "bos")
		expectError(r, r.Once(stream(some, "display_values: [boss]")), "boss")
	})
}

func TestNativeValuesGiveDurationsAndMoneyAsNumbers(t *testing.T) {
	withOrder(t, func(r *rig.Rig, fields func(string) map[string]string) {
		const native = "values: native"
		expectFields(r, fields(stream(native, "exclude_fields: [owner, helpers, state, note]", "set: {late: takes > 3600 && cost > 1000}")), row{
			"takes": "153069", "waits": "31536000", "cost": "1234.5678", "cost_currency": "USD", "fee": "0.5", "fee_currency": "own", "fee_currency_code": "USD", "late": "true",
		})
		if raw := string(r.Messages(topic)[0].Raw); !strings.Contains(raw, `"cost":1234.5678,`) || !strings.Contains(raw, `"takes":153069`) {
			r.T.Errorf("got %s", raw)
		}
		expectFields(r, fields(stream(native, "fields: [cost]", "display_values: [cost]", "rename: {cost_currency: unit}")),
			row{"cost": "1234.5678", "unit": "USD", "dv_cost": "$1,234.57"})
		expectFields(r, fields("privacy: {u_item.cost: blank}\n"+stream(native, "fields: [cost, takes, note]", "mask: {takes: blank}", "set: {copy: cost}")), row{"note": "n"})
	})
}
