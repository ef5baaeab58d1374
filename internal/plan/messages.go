package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/transform"
	"github.com/nowstream/nowstream/producer"
)

// messages resolves all that goes into a message, and returns the value's columns.
func (r *resolver) messages(ctx context.Context) []discovery.Column {
	s := r.Stream
	names := r.valueColumns(ctx)
	if s.KeyField != "" && !r.computed(s.KeyField) {
		if column, ok := r.require(ctx, "key_field", s.KeyField); ok {
			r.use(column)
			r.warnOfJournal("key_field", column)
		}
	}
	r.effective.Headers = r.keep(ctx, "headers", s.Headers)
	r.effective.DisplayValues = r.keep(ctx, "display_values", s.DisplayValues)
	r.transforms(ctx)
	r.hideSecretDisplays(ctx, names)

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
		if _, err := r.resolve(ctx, name); err != nil && !errors.Is(err, discovery.ErrSecret) {
			r.prefer(ctx, "exclude_fields", name, r.lenient || r.fromPattern())
		}
	}
	unwanted := func(name string) bool { return name == sysID || slices.Contains(s.ExcludeFields, name) }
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

// fromPattern reports whether the settings serve many tables, few of which have each column that is to be hidden.
func (r *resolver) fromPattern() bool {
	matched := false
	for _, s := range r.planner.cfg.Streams {
		if !s.IsPattern() && s.Name == r.Stream.Name {
			return false
		}
		matched = matched || s.IsPattern() && config.MatchTable(s.Table, r.Stream.Table)
	}
	return matched
}

func (r *resolver) warnOfJournal(setting string, column discovery.Column) {
	if strings.HasPrefix(column.Type, "journal") && !slices.Contains(r.Stream.DisplayValues, column.Name) {
		r.warnf("%s: %s is a journal column, which the Table API always gives as empty; "+
			"stream sys_journal_field for its entries, or add it to display_values for its whole history as text", setting, column.Name)
	}
}

func (r *resolver) transforms(ctx context.Context) {
	t := r.Stream.Transforms
	inputs, err := transform.Inputs(t)
	if err != nil {
		r.fail("transforms", err)
	}
	for _, name := range inputs {
		if column, ok := r.require(ctx, "skip_if or set", name); ok {
			r.use(column)
		}
	}
	r.effective.Mask, r.effective.Rename = maps.Clone(t.Mask), maps.Clone(t.Rename)
	for _, name := range slices.Sorted(maps.Keys(t.Mask)) {
		if r.computed(name) {
			continue
		}
		if column, ok := r.prefer(ctx, "mask", name, r.lenient || r.fromPattern()); ok {
			r.known[name] = column
		} else {
			delete(r.effective.Mask, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Rename)) {
		if r.computed(name) || r.isDisplayValue(name) {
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
	return ok && slices.Contains(r.Stream.DisplayValues, column)
}

// hideSecretDisplays makes a plain id of each reference that would show a secret of its target.
func (r *resolver) hideSecretDisplays(ctx context.Context, value []string) {
	for _, name := range slices.Sorted(maps.Keys(r.known)) {
		if r.passing != nil || !r.showsDisplay(name, value) {
			continue
		}
		column := r.known[name]
		secret, err := r.planner.catalog.DisplaysSecret(ctx, column)
		if err != nil {
			r.fail("display value of "+name, err)
		} else if secret {
			r.warnf("the display value of %s is left out, since the column that it shows is secret, or hidden from the dictionary", name)
			r.known[name] = discovery.Column{Name: name, Label: column.Label, Type: "GUID"}
			r.effective.DisplayValues = slices.DeleteFunc(r.effective.DisplayValues, func(n string) bool { return n == name })
		}
	}
	for _, name := range r.Stream.DisplayValues {
		if !slices.Contains(r.effective.DisplayValues, name) {
			delete(r.effective.Rename, displayPrefix+name)
		}
	}
}

// showsDisplay asks what the stream would need if this were its only column.
func (r *resolver) showsDisplay(name string, value []string) bool {
	column := r.known[name]
	if column.Reference == "" && column.Type != "document_id" {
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
