package producer

import (
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/schema"
)

// source says where a piece of a message comes from.
type source struct {
	from  origin
	index int // in the selection, or among the computed fields
	mask  transform.Mask
	// displayMask is that of the column which a display value shows from another row.
	displayMask transform.Mask
	as          conversion
}

type origin uint8

const (
	fromColumn origin = iota
	fromDisplay
	fromComputed
	fromID
)

// display is the source of the same column's display value.
func (s source) display() source {
	s.from = fromDisplay
	return s
}

// ruleMasks gives the mask of each action of a privacy rule.
var ruleMasks = map[discovery.Action]transform.Mask{
	discovery.Hash: transform.RuleHash, discovery.Blank: transform.Blank, discovery.Omit: transform.Blank,
}

// maskOf returns the stream's mask of a column or that of its rule, whichever hides more.
func maskOf(s config.Stream, column discovery.Column) transform.Mask {
	return max(transform.MaskOf(s.Transforms, column.Name), ruleMasks[column.Rule.Action])
}

// field is one field of the value, with all that can be worked out before the first row.
type field struct {
	schema.Field
	source
	term
	labelled       bool // a reference or a choice
	plainColumn    bool // a column with no mask
	withDisplay    bool // a reference that the value holds together with its display value
	unparsedHeader string
}

type header struct {
	name string
	source
	term
	labelled bool
}

// layout resolves the names in a stream's settings, and collects the mistakes.
type layout struct {
	Spec
	columns    map[string]discovery.Column
	transforms *transform.Rows
	computed   []schema.Field
	// inputs and watched are filled in as the expressions are checked (watch.go).
	inputs  []input
	watched []source
	errs    []error
}

func newLayout(spec Spec) (*layout, error) {
	l := &layout{Spec: spec, columns: make(map[string]discovery.Column, len(spec.Columns))}
	maps.Copy(l.columns, spec.Known)
	for _, column := range spec.Columns {
		l.columns[column.Name] = column
	}
	t := spec.Stream.Transforms
	ruled := false
	for _, column := range l.columns {
		ruled = ruled || max(column.Rule.Action, column.DisplayRule.Action) != discovery.Publish
	}
	if t.SkipIf == "" && len(t.Set)+len(t.Mask) == 0 && !ruled {
		return l, nil
	}
	var err error
	l.transforms, err = transform.NewRows(t, spec.RuleKey, l.input)
	if err != nil {
		return nil, err
	}
	l.computed = l.transforms.Computed
	return l, nil
}

const displayPrefix = "dv_"

// idIndex stands for the row's id where a column's index is expected; a view has no such column.
const idIndex = -1

// column finds a column as the instance holds it.
func (l *layout) column(name string) (field, bool) {
	if name == idField {
		return field{Field: schema.Field{Name: name, Required: true}, source: source{from: fromID, index: idIndex}}, true
	}
	column, known := l.columns[name]
	index := l.Selection.Index(name)
	return field{
		Field:    schema.Field{Name: name, Kind: l.kindOf(column)},
		source:   source{index: index, mask: maskOf(l.Stream, column), displayMask: ruleMasks[column.DisplayRule.Action]},
		labelled: isLabelled(column),
	}, known && index >= 0
}

func isLabelled(column discovery.Column) bool {
	return column.Choice || schema.KindOf(column.Type) == schema.Reference
}

// find finds a field as it is published: a computed one takes the place of a column of the same name.
func (l *layout) find(setting, name string) field {
	f, ok := l.column(name)
	if i := slices.IndexFunc(l.computed, func(c schema.Field) bool { return c.Name == name }); i >= 0 {
		f = field{Field: l.computed[i], source: source{from: fromComputed, index: i, mask: transform.MaskOf(l.Stream.Transforms, name)}}
	} else if !ok {
		l.unknown(setting, name)
	}
	f.Kind = publishedKind(l.Stream, f.mask, f.Kind)
	return f
}

func publishedKind(s config.Stream, mask transform.Mask, kind schema.Kind) schema.Kind {
	if s.Values == config.Raw && kind != schema.TextMap || mask.Hashes() || kind == schema.Reference && s.References == config.ReferenceID {
		return schema.Text
	}
	return kind
}

// fields lists the columns, then their display values, then the new computed fields.
func (l *layout) fields() []field {
	fields := []field{l.find("fields", idField)}
	for _, column := range l.Columns {
		if column.Name != idField {
			fields = append(fields, l.native(l.find("fields", column.Name))...)
		}
	}
	for _, name := range distinct(l.Stream.DisplayValues) {
		column, ok := l.column(name)
		if !ok {
			l.unknown("display_values", name)
		}
		if column.from == fromColumn {
			column.source = column.display()
		}
		fields = append(fields, field{Field: schema.Field{Name: displayPrefix + name}, source: column.source})
	}
	for _, computed := range l.computed {
		if !slices.ContainsFunc(l.Columns, func(c discovery.Column) bool { return c.Name == computed.Name }) {
			fields = append(fields, l.find("set", computed.Name))
		}
	}
	l.checkTransforms(fields)
	l.name(fields)
	return fields
}

// checkTransforms refuses a transform that would do nothing, since a misspelt mask would publish what it was meant to hide.
func (l *layout) checkTransforms(fields []field) {
	t := l.Stream.Transforms
	if t.Set[idField] != "" || t.Rename[idField] != "" || t.Mask[idField] != "" {
		l.errs = append(l.errs, problem.Usagef("sys_id identifies the row, so it cannot be set, renamed or masked").Remedyf("copy it to another field with set"))
	}
	readable := slices.Concat(slices.Collect(maps.Keys(l.columns)), slices.Collect(maps.Keys(t.Set)), []string{idField})
	for _, masked := range slices.Sorted(maps.Keys(t.Mask)) {
		if !slices.ContainsFunc(readable, func(name string) bool { return strings.HasPrefix(name+".", masked+".") }) {
			l.unknown("mask", masked)
		}
	}
	for _, old := range slices.Sorted(maps.Keys(t.Rename)) {
		if !slices.ContainsFunc(fields, func(f field) bool { return f.Name == old }) {
			l.errs = append(l.errs, problem.Usagef("rename names %s, which the messages of %s do not hold", old, l.Stream.Table).
				Remedyf("correct the name, or add the column to fields"))
		}
	}
}

// name gives the fields their final names.
func (l *layout) name(fields []field) {
	taken := make(map[string]bool, len(fields))
	for i := range fields {
		f := &fields[i]
		if renamed := l.Stream.Rename[f.Name]; renamed != "" {
			f.Name = renamed
		}
		if taken[f.Name] {
			l.errs = append(l.errs, problem.Usagef("the messages of %s would hold two fields named %s", l.Stream.Table, f.Name).
				Remedyf("rename a field differently, or leave one of them out"))
		}
		taken[f.Name] = true
		f.unparsedHeader = HeaderUnparsed + f.Name
		f.plainColumn = f.from == fromColumn && f.mask == transform.Clear && f.as == asText
		f.withDisplay = f.Kind == schema.Reference && schema.HoldsDisplayValues(l.Stream.Format)
		f.term = l.term(f.label(), f.source)
	}
}

func (l *layout) headers() []header {
	var headers []header
	for _, name := range distinct(l.Stream.Headers) {
		f := l.find("headers", name)
		headers = append(headers, header{name: name, source: f.source, term: l.term("header "+name, f.source), labelled: f.labelled})
	}
	return headers
}

// displayed lists the columns whose display values Message reads.
func (l *layout) displayed(f *Format) []string {
	var names []string
	note := func(s source, labelled bool) {
		if (s.from == fromDisplay || s.from == fromColumn && labelled) && s.index >= 0 {
			names = append(names, l.Selection.Fields[s.index])
		}
	}
	for _, field := range f.fields {
		note(field.source, field.withDisplay)
	}
	for _, h := range f.headers {
		note(h.source, h.labelled)
	}
	for _, name := range l.Selection.Fields {
		if IsMoney(l.Stream, l.columns[name]) {
			names = append(names, name)
		}
	}
	return distinct(names)
}

func (l *layout) unknown(setting, name string) {
	l.errs = append(l.errs, problem.Usagef("%s names %s, which is not a readable column of %s", setting, name, l.Stream.Table).
		Remedyf("correct the name, or remove it"))
}

func distinct(names []string) []string {
	var kept []string
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}
