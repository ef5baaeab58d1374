package transform

import (
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/schema"
)

type sample struct {
	name string
	kind schema.Kind
	text string
}

var samples = []sample{
	{"number", schema.Text, "INC001"}, {"note", schema.Text, ""}, {"priority", schema.Integer, "2"}, {"rank", schema.Integer, ""},
	{"active", schema.Boolean, ""}, {"hours", schema.Decimal, "1.5"}, {"opened_at", schema.DateTime, "2025-03-09 14:05:07"},
	{"due", schema.Date, "2025-03-10"}, {"closed_at", schema.DateTime, ""}, {"duration", schema.Text, "long"},
	{"caller_id", schema.Reference, "u1"}, {"caller_id.manager.name", schema.Text, "Bo"},
}

func compute(source string) (kind schema.Kind, text string, err error) {
	rows, err := NewRows(config.Transforms{Set: map[string]string{"x": source}}, config.Secret{}, func(name string) (Column, bool) {
		i := slices.IndexFunc(samples, func(s sample) bool { return s.name == name })
		return Column{Kind: samples[max(i, 0)].kind, Index: i}, i >= 0
	})
	if err != nil {
		return 0, "", err
	}
	var s Scratch
	if _, err := rows.Apply(&s, func(i int) []byte { return []byte(samples[i].text) }); err != nil {
		return 0, "", err
	}
	return rows.Computed[0].Kind, string(s.Computed(0)), nil
}

func TestResults(t *testing.T) {
	for _, want := range []sample{
		{`number + note`, schema.Text, "INC001"},
		{`priority * 2`, schema.Integer, "4"},
		{`priority / 4`, schema.Float, "0.5"},
		{`hours * 2`, schema.Float, "3"},
		{`rank == 1`, schema.Boolean, "false"},
		{`rank in [1, 2]`, schema.Boolean, "false"},
		{`(rank ?? 5) + 1`, schema.Integer, "6"},
		{`rank`, schema.Integer, ""},
		{`!active`, schema.Boolean, "true"},
		{`priority > 1 ? priority : nil`, schema.Integer, "2"},
		{`priority > 1 ? 1 : "low"`, schema.Text, "1"},
		{`nil`, schema.Text, ""},
		{`due - opened_at`, schema.Float, "35693"},
		{`closed_at == nil ? nil : closed_at - opened_at`, schema.Float, ""},
		{`opened_at.Year()`, schema.Integer, "2025"},
		{`opened_at > date("2025-01-01")`, schema.Boolean, "true"},
		{`duration == "long" ? opened_at + duration("1h") : opened_at`, schema.DateTime, "2025-03-09 15:05:07"},
		{`caller_id + caller_id.manager.name + caller_id?.manager?.name`, schema.Text, "u1BoBo"},
		{`let m = {"a": 1}; int(m.a) + priority`, schema.Integer, "3"},
		{`join(map(filter(split(number, "0"), # != ""), lower(#)), "-")`, schema.Text, "inc-1"},
		{`sum(1..3, # * priority)`, schema.Integer, "12"},
	} {
		if kind, text, err := compute(want.name); err != nil || kind != want.kind || text != want.text {
			t.Errorf("%s gives %q of kind %d, %v; want %q of kind %d", want.name, text, kind, err, want.text, want.kind)
		}
	}
}

func TestRefusedAtStartUp(t *testing.T) {
	for source, want := range map[string]string{
		`priority +`:          "set.x: unexpected token",
		`priority == "2"`:     "mismatched types int and string",
		`password`:            "reads password, which is not a readable column",
		`caller_id.password`:  "reads caller_id.password",
		`$env["password"]`:    "$env is not available",
		`now()`:               "now() would give",
		`shout(number)`:       "no function shout",
		`split(number, "0")`:  "needs join() or toJSON()",
		`opened_at.Explode()`: "has no method Explode",
	} {
		if _, _, err := compute(source); !problem.IsUsage(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", source, want, err)
		}
	}
	if _, err := NewObjects(config.Transforms{SkipIf: `"yes"`}); !problem.IsUsage(err) {
		t.Errorf("a skip_if that gives text: %v", err)
	}
}

func TestFailuresInARow(t *testing.T) {
	for source, want := range map[string]string{
		`int(number)`:           "set.x failed at character 1",
		`date(number)`:          "set.x failed at character 1",
		`closed_at - opened_at`: "set.x failed at character 11; nil in this row: closed_at",
		`fromJSON("[1]")`:       "set.x gave a list or a map",
		`let a = 1..100000; all(a, all(a, all(a, # > 0)))`: "set.x looped more than 100000 times",
		`len(1..(priority * 100000000))`:                   "set.x made more than 1000000 items or bytes",
		`len(reduce(1..64, #acc + #acc, number))`:          "set.x made more than 1000000 items or bytes",
	} {
		if _, _, err := compute(source); err == nil || problem.IsFatal(err) || err.Error() != want {
			t.Errorf("%s: want %q, got %v", source, want, err)
		}
	}
}

func TestInputs(t *testing.T) {
	got, err := Inputs(config.Transforms{
		SkipIf: `state == 7 && opened_at.Year() < 2020`,
		Set:    map[string]string{"a": `let n = caller_id.manager.name; upper(n) + type`, "b": `any([1], # == state)`},
	})
	if want := []string{"caller_id.manager.name", "opened_at", "state", "type"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestMaskReachesDotWalksOnly(t *testing.T) {
	masks := config.Transforms{Mask: map[string]string{"caller": config.MaskHash, "caller.boss": config.MaskBlank, "caller.boss.name": config.MaskHash}}
	for field, want := range map[string]Mask{"caller": Hash, "caller.name": Hash, "caller.boss.name": Blank, "caller_id": Clear, "parent.caller": Clear} {
		if got := MaskOf(masks, field); got != want {
			t.Errorf("%s: mask %d, want %d", field, got, want)
		}
	}
}
