package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// CheckHidden refuses a name that was meant to hide something in many tables, and hides nothing in any:
// a privacy rule, or a mask or exclusion under defaults or a pattern.
func (p *Planner) CheckHidden(ctx context.Context, cfg *config.Config) error {
	mistakes := []error{p.catalog.CheckPrivacy(ctx)}
	checked := map[string]bool{}
	for i, s := range slices.Concat([]config.Stream{cfg.Defaults}, cfg.Streams) {
		if i > 0 && (!s.IsPattern() || !s.Active) {
			continue
		}
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.Mask)), s.ExcludeFields) {
			computed := slices.ContainsFunc(cfg.Streams, func(other config.Stream) bool { return other.Set[name] != "" })
			if checked[name] || computed || s.Set[name] != "" {
				continue
			}
			checked[name] = true
			if err := p.requireSomewhere(ctx, name); err != nil && s.Mask[name] != "" {
				mistakes = append(mistakes, problem.InSetting("mask", err))
			} else if err != nil {
				mistakes = append(mistakes, problem.InSetting("exclude_fields", err))
			}
		}
	}
	return errors.Join(mistakes...)
}

func (p *Planner) anyTableHas(ctx context.Context, name string) (bool, error) {
	if _, found := p.somewhere.Load(name); found {
		return true, nil
	}
	has, sought := p.catalog.AnyTableHas, name
	if variable, ok := strings.CutPrefix(name, variablePrefix); ok {
		has, sought = p.hasVariable, variable
	} else if name == variablesField {
		return true, nil
	}
	found, err := has(ctx, sought)
	if found {
		p.somewhere.Store(name, true)
	}
	return found, err
}

func (p *Planner) requireSomewhere(ctx context.Context, name string) error {
	if found, err := p.anyTableHas(ctx, name); err != nil || found {
		return err
	}
	if variable, ok := strings.CutPrefix(name, variablePrefix); ok {
		return problem.Usagef("no catalog variable or multi-row set has the name %q, so it hides nothing", variable).Remedyf("use its name, and not its question")
	}
	return problem.Usagef("no table has a column %q, so it hides nothing", name).
		Remedyf("correct the name; a computed field is named in the stream that computes it")
}

// hidden finds a column that is to be masked or excluded. One that defaults or a pattern names may be
// missing from this table, though not from all.
func (r *resolver) hidden(ctx context.Context, setting, name string, inherited []string) (discovery.Column, bool) {
	if isVariable(r.Stream, name) {
		return variablesColumn, true
	}
	column, err := r.resolve(ctx, name)
	isInherited := slices.Contains(inherited, name)
	switch {
	case err == nil:
		return column, true
	case errors.Is(err, discovery.ErrSecret):
		if setting == "exclude_fields" { // it is left out anyway
			return column, false
		}
	case problem.IsUsage(err) && !r.lenient && (isInherited || r.Stream.FromPattern):
		if err := r.planner.requireSomewhere(ctx, name); err != nil {
			r.fail(setting, err)
			return column, false
		}
	}
	if isInherited && problem.IsUsage(err) {
		return column, false
	}
	return r.prefer(ctx, setting, name, r.lenient || r.Stream.FromPattern)
}

// allowedHeaders leaves out the fields that defaults excludes. A stream that itself excludes a field
// and lists it as a header wants it there alone.
func (r *resolver) allowedHeaders() []string {
	return slices.DeleteFunc(slices.Clone(r.Stream.Headers), func(name string) bool {
		excluded := slices.Contains(r.Stream.Inherited.ExcludeFields, name) && !r.computed(name)
		if excluded {
			r.Warnings.Add(problem.Warnf("headers: %s is in exclude_fields under defaults, so it is left out", name).
				Remedyf("to publish it, set exclude_fields: [] in the stream"))
		}
		return excluded
	})
}

// RefuseRuled refuses a column whose real values would choose or order rows, if a privacy rule masks it.
func RefuseRuled(column discovery.Column) error {
	if column.Rule.Action == discovery.Publish {
		return nil
	}
	return problem.Usagef("%s cannot be used here, which would give its values away: %s", column.Name, column.Rule.Why).
		Remedyf("use another column, or remove the rule")
}

// hashingFormat makes the format for the audit, history and journal rows whose values a privacy rule hashes.
// It is nil if there can be none.
func (p *Plan) hashingFormat(spec producer.Spec) (*producer.Format, error) {
	var copies []string
	for _, c := range p.conditionals {
		if !c.IsAnswer() {
			copies = append(copies, c.Field)
		}
	}
	if len(copies) == 0 || !p.privacy.Uses(discovery.Hash) {
		return nil, nil
	}
	return p.Format.Hashing(spec, copies)
}

// followRules applies to a row's copies of other columns the privacy rules of those. It returns nil if the row is withheld.
func (p *Plan) followRules(ctx context.Context, row servicenow.Row) (*producer.Format, error) {
	format := p.Format
	for _, c := range p.conditionals {
		rule, err := p.planner.catalog.CopyRule(ctx, c, row)
		switch {
		case err != nil || rule.Action == discovery.Omit:
			return nil, err
		case rule.Action == discovery.Hash && p.hashing != nil:
			format = p.hashing
		case rule.Action != discovery.Publish: // a hash too, if the rules are newer than the plan
			row.Blank(p.Rows.Index(c.Field))
		}
	}
	return format, nil
}
