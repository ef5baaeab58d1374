// Package producer is the one way out: it transforms rows, encodes them as Kafka records, and commits those in transactions.
//
// It is not supported for use in other programs, and may change in any release.
package producer

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

const idField = "sys_id"

// Spec is a stream with its columns resolved.
type Spec struct {
	Stream   config.Stream
	Instance config.ServiceNow
	Topic    string
	// BaseTable is set where the topic holds rows of several classes. It is the table that they extend, and Stream.Table is the class.
	BaseTable string
	// Columns are the value's columns in order, sys_id first.
	Columns []discovery.Column
	// Known holds every readable column that the key, headers, display values or transforms name.
	Known map[string]discovery.Column
	// Selection is what the rows were read with.
	Selection *servicenow.Selection
	// RuleKey is the key under which the columns' rules hash.
	RuleKey config.Secret
	// EditColumns are those that change with every edit, which SameValues ignores.
	EditColumns []string
	// For a stream that keeps its rows as last published, these name the columns that may leave only in some rows: answers
	// to catalog variables, and copies of other columns. CopyRules changes whenever a copy may have to be hidden anew.
	Answers, Copies, CopyRules []string
}

// Format turns one stream's rows into records. It is safe for concurrent use, with a Buffer for each goroutine.
type Format struct {
	*schema.Serde
	addressing
	fields     []field // sys_id first
	key        source
	headers    []header
	displayed  []string
	transforms *transform.Rows // nil without any
	inputs     []input
	previous   *previous // nil unless the stream keeps its rows as last published
	names      []string  // the selection's fields

	// classTerm makes a change of class a change of the fingerprint. It is zero for the stream's own table.
	classTerm uint64

	raw, enveloped bool
	deleteFormat   string
}

// NewFormat works out the stream's key, headers and value. It reports every mistake in the settings together.
func NewFormat(spec Spec) (*Format, error) {
	s := spec.Stream
	address, addressErr := newAddressing(s, spec.Instance, spec.Topic)
	l, err := newLayout(spec)
	if err != nil {
		return nil, errors.Join(addressErr, err)
	}
	f := &Format{
		addressing:   address,
		fields:       l.fields(),
		key:          l.find("key_field", cmp.Or(s.KeyField, idField)).source,
		headers:      l.headers(),
		transforms:   l.transforms,
		inputs:       l.inputs,
		enveloped:    s.HasEnvelope(),
		names:        spec.Selection.Fields,
		raw:          s.Values == config.Raw,
		deleteFormat: s.DeleteFormat,
	}
	f.displayed = l.displayed(f)
	if spec.BaseTable != "" && spec.BaseTable != s.Table {
		f.classTerm = classTerm(s.Table)
	}
	if l.errs == nil && s.KeepsPrevious() {
		l.errs = append(l.errs, f.keepPrevious(spec, l.watched))
	}
	if err := errors.Join(append(l.errs, addressErr)...); err != nil {
		return nil, err
	}
	f.Serde, err = schema.NewSerde(schema.Spec{Stream: s, Topic: spec.Topic, Instance: spec.Instance.InstanceID(), BaseTable: spec.BaseTable, Fields: f.Fields()})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Hashing returns the format of the same spec and schema in which a privacy rule hashes some text columns.
func (f *Format) Hashing(spec Spec, names []string) (*Format, error) {
	hashed := func(column discovery.Column) discovery.Column {
		if slices.Contains(names, column.Name) {
			column.Rule.Action = max(column.Rule.Action, discovery.Hash)
		}
		return column
	}
	spec.Columns, spec.Known = slices.Clone(spec.Columns), maps.Clone(spec.Known)
	for i, column := range spec.Columns {
		spec.Columns[i] = hashed(column)
	}
	for name, column := range spec.Known {
		spec.Known[name] = hashed(column)
	}
	hashing, err := NewFormat(spec)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(hashing.Fields(), f.Fields()) {
		return nil, problem.Usagef("a privacy rule hashes %s in some rows, which would change a field's type", strings.Join(names, ", ")).
			Remedyf("exclude those columns, and compute nothing from them")
	}
	hashing.Serde = f.Serde
	hashing.previous.nameAs(f.previous)
	return hashing, nil
}

// Shows reports whether a column, or its display value, is in the value, the key or a header.
func (f *Format) Shows(column string) bool {
	is := func(s source) bool { return s.from != fromComputed && s.index >= 0 && f.names[s.index] == column }
	return column == idField || is(f.key) ||
		slices.ContainsFunc(f.fields, func(field field) bool { return is(field.source) }) ||
		slices.ContainsFunc(f.headers, func(h header) bool { return is(h.source) })
}

// OwnKey returns a message's key as Draft.Key spells it: empty if it is the key that the id alone gives.
func (f *Format) OwnKey(id, key string) string {
	if rest, ok := strings.CutPrefix(key, f.keyPrefix); ok && rest == id {
		return ""
	}
	return key
}

// NeedsDisplay reports whether a stream's messages hold any display value.
func NeedsDisplay(s config.Stream, columns []discovery.Column, known map[string]discovery.Column) bool {
	for _, name := range s.Headers {
		if isLabelled(known[name]) {
			return true
		}
	}
	for _, column := range columns {
		if schema.HoldsDisplayValues(s.Format) && publishedKind(s, maskOf(s, column), schema.KindOf(column.Type)) == schema.Reference {
			return true
		}
	}
	return len(s.DisplayValues) > 0
}

// Displayed names the columns whose display values the messages hold.
func (f *Format) Displayed() []string { return f.displayed }

// Fields returns the fields of the value, after transforms.
func (f *Format) Fields() []schema.Field {
	fields := make([]schema.Field, len(f.fields))
	for i := range f.fields {
		fields[i] = f.fields[i].Field
	}
	return fields
}
