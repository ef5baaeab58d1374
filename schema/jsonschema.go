package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// jsonSchemaCodec writes what the format json does, under a JSON Schema.
//
// Registries let only a closed schema gain a property, and only an open one lose one.
// So it is closed, and keeps the properties of dropped columns, which are optional as all the others are.
type jsonSchemaCodec struct {
	*jsonCodec
	record *record
	schema string
}

// jsonSchema holds the keywords that we write. Those that begin with "connect." give Kafka Connect its types.
type jsonSchema struct {
	Draft                string                 `json:"$schema,omitempty"`
	Title                string                 `json:"title,omitempty"`
	Type                 string                 `json:"type,omitempty"`
	Format               string                 `json:"format,omitempty"`
	OneOf                []*jsonSchema          `json:"oneOf,omitempty"`
	ConnectIndex         *int                   `json:"connect.index,omitempty"`
	ConnectType          string                 `json:"connect.type,omitempty"`
	ConnectParameters    *decimalParameters     `json:"connect.parameters,omitempty"`
	Items                *jsonSchema            `json:"items,omitempty"`
	Properties           map[string]*jsonSchema `json:"properties,omitempty"`
	Required             []string               `json:"required,omitempty"`
	AdditionalProperties json.RawMessage        `json:"additionalProperties,omitempty"`
}

var jsonSchemaTypes = map[Kind]jsonSchema{
	Text:      {Type: "string"},
	Reference: {Type: "string"},
	Boolean:   {Type: "boolean"},
	Integer:   {Type: "integer", ConnectType: "int64"},
	Float:     {Type: "number", ConnectType: "float64"},
	Decimal:   {Type: "number", Title: connectDecimal, ConnectType: "bytes", ConnectParameters: connectDecimalParameters},
	Date:      {Type: "string", Format: "date"},
	DateTime:  {Type: "string", Format: "date-time"},
	Time:      {Type: "string", Format: "time"},
	TextMap:   {Type: "object", ConnectType: "map", AdditionalProperties: json.RawMessage(`{"type":"string"}`)},
}

func newJSONSchema(r *record) (Codec, error) {
	return &jsonSchemaCodec{newJSONObject(r, Kind.appendSchemaJSON), r, jsonSchemaOf(r).text()}, nil
}

func jsonSchemaOf(r *record) *jsonSchema {
	s := &jsonSchema{Title: r.fullName(), Type: "object", Properties: map[string]*jsonSchema{}, AdditionalProperties: json.RawMessage("false")}
	for i, f := range r.fields {
		property := new(jsonSchemaTypes[f.Kind])
		switch f.Kind {
		case nested:
			property = jsonSchemaOf(f.record)
		case Changes:
			property = &jsonSchema{Type: "array", Items: jsonSchemaOf(f.record)}
		}
		if f.Required {
			s.Required = append(s.Required, f.Name)
		} else {
			property = &jsonSchema{OneOf: []*jsonSchema{{Type: "null"}, property}}
		}
		property.ConnectIndex, s.Properties[f.Name] = new(i), property
	}
	return s
}

func (s *jsonSchema) text() string {
	s.Draft = "http://json-schema.org/draft-07/schema#"
	text, _ := json.Marshal(s) // its raw parts are constants, or were parsed
	return string(text)
}

// parseJSONSchema gives an empty schema for one that is not of our making.
func parseJSONSchema(text string) *jsonSchema {
	var s jsonSchema
	if json.Unmarshal([]byte(text), &s) != nil {
		return &jsonSchema{}
	}
	return &s
}

// notNull returns the schema of a property's values other than null, and an empty one for no property.
func (s *jsonSchema) notNull() *jsonSchema {
	if s != nil && len(s.OneOf) == 2 {
		s = s.OneOf[1]
	}
	return cmp.Or(s, &jsonSchema{})
}

// names lists the properties in the order of the fields.
func (s *jsonSchema) names() []string {
	index := func(name string) int {
		if property := s.Properties[name]; property != nil && property.ConnectIndex != nil {
			return *property.ConnectIndex
		}
		return len(s.Properties)
	}
	return slices.SortedFunc(maps.Keys(s.Properties), func(a, b string) int { return cmp.Or(index(a)-index(b), cmp.Compare(a, b)) })
}

func (c *jsonSchemaCodec) Schema() string { return c.schema }

func (c *jsonSchemaCodec) following(earlier []string) Codec {
	own := jsonSchemaOf(c.record)
	for _, text := range slices.Backward(earlier) {
		if parseJSONSchema(text).covers(own) {
			return &jsonSchemaCodec{c.jsonCodec, c.record, text}
		}
	}
	if len(earlier) > 0 {
		own.keepDropped(parseJSONSchema(earlier[len(earlier)-1]))
	}
	return &jsonSchemaCodec{c.jsonCodec, c.record, own.text()}
}

// covers reports whether s says the same as another schema about all that the other has.
func (s *jsonSchema) covers(other *jsonSchema) bool {
	if s == nil || other == nil {
		return s == other
	}
	for name, property := range other.Properties {
		if !s.Properties[name].covers(property) {
			return false
		}
	}
	return s.Title == other.Title && s.Type == other.Type && s.Format == other.Format && s.ConnectType == other.ConnectType &&
		slices.Equal(s.Required, other.Required) && slices.EqualFunc(s.OneOf, other.OneOf, (*jsonSchema).covers) && s.Items.covers(other.Items)
}

// keepDropped adds the properties that only an earlier schema has, after its own.
func (s *jsonSchema) keepDropped(earlier *jsonSchema) {
	if s.Properties == nil {
		return
	}
	for _, name := range earlier.names() {
		old := earlier.Properties[name]
		if property, kept := s.Properties[name]; kept {
			property.notNull().keepDropped(old.notNull())
		} else if old != nil {
			old.ConnectIndex = new(len(s.Properties))
			s.Properties[name] = old
		}
	}
}

// row returns the schema of the row, which in an envelope is that of after.
func (s *jsonSchema) row() *jsonSchema {
	if after := s.Properties[afterField].notNull(); after.Properties != nil {
		return after
	}
	return s
}

func (c *jsonSchemaCodec) CanRead(earlier string) error {
	own, old := parseJSONSchema(c.schema), parseJSONSchema(earlier)
	for _, name := range own.Required {
		if !slices.Contains(old.Required, name) {
			return fmt.Errorf("%s is now required", name)
		}
	}
	own, old = own.row(), old.row()
	for _, name := range old.names() {
		is, was := own.Properties[name].notNull().Type, old.Properties[name].notNull().Type
		if is != was && (is != "number" || was != "integer") {
			return fmt.Errorf("the type of %s has changed", name)
		}
	}
	return nil
}

func jsonSchemaColumns(schema string) (columns []column) {
	row := parseJSONSchema(schema).row()
	for _, name := range row.names() {
		property := row.Properties[name].notNull()
		if property.Title == connectDecimal {
			property.Format = "decimal"
		}
		columns = append(columns, column{name, cmp.Or(property.Format, property.Type)})
	}
	return columns
}
