package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
)

// messages resolves all that goes into a message, and returns the value's columns.
func (r *resolver) messages(ctx context.Context) []discovery.Column {
	s := r.Stream
	names := r.addVariables(r.valueColumns(ctx))
	if s.KeyField != "" && !r.computed(s.KeyField) {
		if column, ok := r.require(ctx, "key_field", s.KeyField); ok {
			r.use(column)
			r.warnOfJournal("key_field", column)
		}
	}
	r.effective.Headers = r.keep(ctx, "headers", r.allowedHeaders())
	r.effective.DisplayValues = r.displayValues(ctx, names)
	r.showTextReferences(names)
	r.transforms(ctx, names)
	r.ruleDisplays(ctx, names)

	columns := make([]discovery.Column, len(names))
	for i, name := range names {
		columns[i] = r.known[name]
	}
	return columns
}

func (r *resolver) computed(name string) bool { return r.Stream.Set[name] != "" }

func (r *resolver) use(column discovery.Column) {
	r.known[column.Name] = column
	r.read = append(r.read, column.Name)
}

// keep returns those of a setting's names that can be published.
func (r *resolver) keep(ctx context.Context, setting string, names []string) []string {
	var kept []string
	for _, name := range names {
		if slices.Contains(kept, name) {
			continue
		}
		if setting == "headers" && r.computed(name) {
			kept = append(kept, name)
		} else if column, ok := r.prefer(ctx, setting, name, r.lenient); ok {
			r.use(column)
			r.warnOfJournal(setting, column)
			kept = append(kept, name)
		}
	}
	return kept
}

func (r *resolver) valueColumns(ctx context.Context) []string {
	s := r.Stream
	for _, name := range s.ExcludeFields {
		r.hidden(ctx, "exclude_fields", name, s.Inherited.ExcludeFields)
	}
	unwanted := func(name string) bool {
		return name == sysID || slices.Contains(s.ExcludeFields, name) || s.Variables && name == variablesField
	}
	names := r.keep(ctx, "fields", []string{sysID})
	if len(s.Fields) > 0 {
		// A computed field is in the value whether or not it is listed.
		listed := slices.DeleteFunc(slices.Clone(s.Fields), func(name string) bool {
			_, isColumn := r.Table.Column(name)
			return unwanted(name) || r.computed(name) && !isColumn
		})
		return append(names, r.keep(ctx, "fields", listed)...)
	}
	for _, column := range r.Table.Columns {
		if !unwanted(column.Name) {
			r.use(column)
			names = append(names, column.Name)
		}
	}
	return names
}

func (r *resolver) warnOfJournal(setting string, column discovery.Column) {
	if strings.HasPrefix(column.Type, "journal") && !slices.Contains(r.Stream.DisplayValues, column.Name) {
		r.Warnings.Add(problem.Warnf("%s: %s is a journal column, which the Table API always gives as empty", setting, column.Name).
			Remedyf("set with: [journal] for its entries, or add it to display_values for its whole history as text"))
	}
}

func (r *resolver) transforms(ctx context.Context, value []string) {
	t := r.Stream.Transforms
	inputs, err := transform.Inputs(t)
	if err != nil {
		r.fail("transforms", err)
	}
	for _, name := range inputs {
		if field, ok := r.recalled(name); ok {
			r.watch(ctx, name, field, value)
		} else if column, ok := r.require(ctx, expressions, name); ok {
			r.use(column)
		}
	}
	r.effective.Mask, r.effective.Rename = maps.Clone(t.Mask), maps.Clone(t.Rename)
	for _, name := range slices.Sorted(maps.Keys(t.Mask)) {
		if r.computed(name) {
			continue
		}
		if column, ok := r.hidden(ctx, "mask", name, r.Stream.Inherited.Mask); ok {
			r.known[name] = column
		} else {
			delete(r.effective.Mask, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Rename)) {
		if r.computed(name) || isVariable(r.Stream, name) && slices.Contains(value, name) || r.isDisplayValue(name) || r.isCurrency(name, value) {
			continue
		}
		if _, ok := r.prefer(ctx, "rename", name, r.lenient); !ok {
			delete(r.effective.Rename, name)
		}
	}
}

const displayPrefix = "dv_"

func (r *resolver) isDisplayValue(name string) bool {
	column, ok := strings.CutPrefix(name, displayPrefix)
	return ok && (slices.Contains(r.Stream.DisplayValues, column) || slices.Contains(r.effective.DisplayValues, column))
}

func (r *resolver) isCurrency(name string, value []string) bool {
	column, ok := strings.CutSuffix(name, producer.CurrencySuffix)
	return ok && slices.Contains(value, column) && producer.IsMoney(r.Stream, r.known[column])
}

// ruleDisplays gives each display value the rule of the column that it shows. Where that is left out, a reference becomes a plain id.
func (r *resolver) ruleDisplays(ctx context.Context, value []string) {
	wanted := slices.Concat(r.Stream.DisplayValues, r.effective.DisplayValues)
	for _, name := range slices.Sorted(maps.Keys(r.known)) {
		if r.passing != nil || !r.showsDisplay(name, value) {
			continue
		}
		column := r.known[name]
		rule, err := r.planner.catalog.DisplayRule(ctx, column)
		if err != nil {
			r.fail("display value of "+name, err)
			continue
		}
		column.DisplayRule = rule
		r.known[name] = column
		if rule.Action == discovery.Omit {
			r.Warnings.Add(problem.Warnf("the display value of %s is left out, since %s", name, rule.Why))
			r.known[name] = discovery.Column{Name: name, Label: column.Label, Type: "GUID", Rule: column.Rule, DisplayRule: rule, TextReference: column.TextReference}
			r.effective.DisplayValues = slices.DeleteFunc(r.effective.DisplayValues, func(n string) bool { return n == name })
		}
	}
	for _, name := range wanted {
		if !slices.Contains(r.effective.DisplayValues, name) {
			delete(r.effective.Rename, displayPrefix+name)
		}
	}
}

// showsDisplay asks what the stream would need if this were its only column.
func (r *resolver) showsDisplay(name string, value []string) bool {
	column := r.known[name]
	if column.Reference == "" && column.Type != "document_id" && !strings.HasPrefix(column.Type, "journal") {
		return false
	}
	only := func(names []string) []string {
		if slices.Contains(names, name) {
			return []string{name}
		}
		return nil
	}
	s := r.effective
	s.Headers, s.DisplayValues = only(s.Headers), only(s.DisplayValues)
	var columns []discovery.Column
	if slices.Contains(value, name) {
		columns = append(columns, column)
	}
	return producer.NeedsDisplay(s, columns, r.known)
}
