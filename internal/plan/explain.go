package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
)

// Treatment says what a stream does with a field that is private, or may be.
type Treatment struct {
	Field string `json:"field"`
	// Action is omit, blank, hash, ByRow or Personal.
	Action string `json:"action"`
	Why    string `json:"why"`
}

// The actions of a Treatment that are no rule's.
const (
	ByRow    = "by row"   // the value leaves in some rows only
	Personal = "personal" // it leaves in clear, though its type says that it is about a person
)

var personalTypes = map[string]string{"email": "an e-mail address", "ph_number": "a phone number", "phone_number_e164": "a phone number"}

// ChildTreatments is Treatments for the columns that child classes add. It names each after the class that declares it.
func (p *Plan) ChildTreatments(ctx context.Context) (all []Treatment, err error) {
	err = p.EachChild(ctx, func(class *Plan) error {
		parent, err := p.planner.catalog.Table(ctx, class.Table.Ancestors[0])
		if err != nil {
			return err
		}
		for _, t := range class.Treatments() {
			column := firstStep(strings.TrimSuffix(t.Field, displaySuffix))
			if class.Table.Has(column) && !parent.Has(column) {
				t.Field = class.Table.Name + "." + t.Field
				all = append(all, t)
			}
		}
		return nil
	})
	return all, err
}

const displaySuffix = " (display value)"

// Treatments lists, by field, what is left out or masked and why, and what looks personal and is neither.
func (p *Plan) Treatments() []Treatment {
	all := []Treatment{}
	add := func(field, action, why string) { all = append(all, Treatment{field, action, why}) }
	origin := func(setting, name string, inherited []string) string {
		if slices.Contains(inherited, name) {
			return setting + " under defaults"
		}
		return setting
	}
	for _, name := range p.Table.Secrets {
		add(name, config.Omit, p.Table.Rule(name).Why)
	}
	for _, name := range p.Stream.ExcludeFields {
		if _, has := p.Table.Column(name); has && !p.Format.Shows(name) {
			add(name, config.Omit, origin("exclude_fields", name, p.Stream.Inherited.ExcludeFields))
		}
	}
	masks := map[transform.Mask]discovery.Action{transform.Hash: discovery.Hash, transform.Blank: discovery.Blank}
	for _, name := range slices.Sorted(maps.Keys(p.Stream.Set)) {
		if action, masked := masks[transform.MaskOf(p.Stream.Transforms, name)]; masked {
			add(name, action.String(), origin("mask", name, p.Stream.Inherited.Mask))
		}
	}
	for name, column := range p.columns {
		if rule := column.DisplayRule; rule.Action != discovery.Publish {
			add(name+displaySuffix, rule.Action.String(), rule.Why)
		}
		switch own := masks[transform.MaskOf(p.Stream.Transforms, name)]; {
		case own > column.Rule.Action && p.Format.Shows(name):
			add(name, own.String(), origin("mask", name, p.Stream.Inherited.Mask))
		case column.Rule.Action != discovery.Publish:
			add(name, column.Rule.Action.String(), column.Rule.Why)
		case personalTypes[column.Type] != "" && p.Format.Shows(name):
			add(name, Personal, "its type is that of "+personalTypes[column.Type]+", and no rule or mask covers it")
		}
	}
	for _, c := range p.conditionals {
		if c.IsAnswer() {
			add(c.Field, ByRow, "the answers to masked catalog variables are left out")
		} else {
			add(c.Field, ByRow, "it copies other columns, and is treated as they are")
		}
	}
	all = append(all, p.variables.treatments()...)
	slices.SortFunc(all, func(a, b Treatment) int {
		return cmp.Or(strings.Compare(a.Field, b.Field), strings.Compare(a.Action, b.Action))
	})
	return all
}
