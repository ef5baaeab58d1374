package config

import (
	"encoding/json"
	"reflect"
	"strconv"
)

const durationPattern = `^(0|(\d+(\.\d+)? ?(ns|us|ms|s|m|h|d|w) ?)+)$`

// schema is the part of JSON Schema that the settings need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []*string          `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     json.Number        `json:"minimum,omitempty"`
	Maximum     json.Number        `json:"maximum,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Others      json.RawMessage    `json:"additionalProperties,omitempty"`
}

// JSONSchema describes the configuration file to editors. It holds choices to their declared spelling,
// and knows nothing of settings that cannot go together.
func JSONSchema() []byte {
	root := blockSchema(reflect.TypeFor[Config]())
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "nowstream configuration"
	root.Type = append(root.Type, "null")
	for _, d := range declarations(reflect.TypeFor[Stream]()) {
		if d.own {
			delete(root.Properties["defaults"].Properties, d.key)
		}
	}
	streams, shares := root.Properties["streams"].Items, root.Properties["shares"].Items
	streams.Required = []string{"table"}
	streams.Type, shares.Type = append(streams.Type, "string"), append(shares.Type, "string")
	for key, text := range shareDefaults {
		shares.Properties[key].Default = toJSON(text)
	}
	return append(toJSON(root), '\n')
}

func blockSchema(block reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: toJSON(false)}
	for _, d := range declarations(block) {
		property := d.schema(d.typ)
		property.Description, property.Default = d.doc, d.defaultJSON()
		property.Type = append(property.Type, "null") // a key without a value changes nothing
		if property.Enum != nil {
			property.Enum = append(property.Enum, nil)
		}
		s.Properties[d.key] = property
		if d.kind == kindSecret {
			s.Properties[d.key+fileSuffix] = &schema{
				Type:        []string{"string", "null"},
				Description: "A file that holds `" + d.key + "`. It is read again when it is rotated.",
			}
		}
	}
	return s
}

// schema describes a value of type t: the setting's own, or that of its items.
func (d declaration) schema(t reflect.Type) *schema {
	var s *schema
	switch kindOf(t) {
	case kindBlock:
		return blockSchema(t)
	case kindList:
		return &schema{Type: []string{"array", "string"}, Items: d.schema(t.Elem())}
	case kindMap:
		return &schema{Type: []string{"object"}, Others: toJSON(d.schema(t.Elem()))}
	case kindBool:
		return &schema{Type: []string{"boolean"}}
	case kindNumber:
		s = &schema{Type: []string{"integer"}, Minimum: json.Number(d.min), Maximum: json.Number(d.max)}
		if d.off {
			s.Type, s.Pattern = append(s.Type, "string"), "^"+Off+"$"
		}
	case kindDuration:
		s = &schema{Type: []string{"string"}, Pattern: durationPattern}
		if d.off {
			s.Pattern += "|^" + Off + "$"
		}
	default:
		s = &schema{Type: []string{"string"}}
		for _, choice := range d.choices {
			s.Enum = append(s.Enum, &choice)
		}
		if s.Enum == nil {
			s.Type = append(s.Type, "number", "boolean") // text is taken as it was typed
		}
	}
	return s
}

func (d declaration) defaultJSON() json.RawMessage {
	_, notNumber := strconv.Atoi(d.fallback)
	switch {
	case d.fallback == "":
		return nil
	case d.kind == kindList:
		return toJSON(splitList(d.fallback))
	case d.kind == kindBool, d.kind == kindNumber && notNumber == nil:
		return json.RawMessage(d.fallback)
	}
	return toJSON(d.fallback)
}

func toJSON[T bool | string | []string | *schema](value T) json.RawMessage {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		panic("config: a tag makes the JSON Schema invalid: " + err.Error())
	}
	return text
}
