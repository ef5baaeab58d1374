package schema

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nowstream/nowstream/internal/problem"
)

const namespace = "servicenow"

// record is the type of a row, a key, an envelope or a part of one, in no particular format.
type record struct {
	namespace, name string
	fields          []recordField
}

type recordField struct {
	Field
	// record is the field's type if its kind is nested, and that of its items for a TextMap or Changes.
	record *record
}

var (
	entryRecord  = &record{namespace, "Entry", []recordField{required("key", Text), required("value", Text)}}
	changeRecord = &record{namespace, "Change", []recordField{required("field", Text), optional("old", Text), optional("new", Text)}}
	itemRecords  = map[Kind]*record{TextMap: entryRecord, Changes: changeRecord}
)

func newRecord(namespace, name string, fields []Field) *record {
	r := &record{namespace: namespace, name: name}
	for _, f := range fields {
		r.fields = append(r.fields, recordField{f, itemRecords[f.Kind]})
	}
	return r
}

func required(name string, kind Kind) recordField {
	return recordField{Field: Field{Name: name, Kind: kind, Required: true}}
}

func optional(name string, kind Kind) recordField {
	return recordField{Field: Field{Name: name, Kind: kind}}
}

// tableName is the full name of a table's flat row, and the namespace of its Key, Value and Envelope.
func tableName(table string) string { return namespace + "." + avroName(table) }

func (r *record) fullName() string { return r.namespace + "." + r.name }

// avroName spells a name as Avro and Protobuf demand: a dot becomes "__" and any other forbidden character "_".
// A name that starts with a digit gets "_" in front.
func avroName(name string) string {
	name = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ReplaceAll(name, ".", "__"))
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

// records lists the record and those in it, each once, itself first.
func (r *record) records() []*record {
	all := []*record{r}
	seen := map[*record]bool{}
	for i := 0; i < len(all); i++ {
		for _, f := range all[i].fields {
			if f.record != nil && !seen[f.record] {
				all, seen[f.record] = append(all, f.record), true
			}
		}
	}
	return all
}

// checkNames refuses fields that a format cannot tell apart, since spell gives them the same name.
func (r *record) checkNames(formatTitle string, spell func(string) string) error {
	var collisions []error
	for _, inner := range r.records() {
		taken := make(map[string]string, len(inner.fields))
		for _, f := range inner.fields {
			name := spell(f.Name)
			if other, ok := taken[name]; ok {
				collisions = append(collisions, problem.Usagef("%s and %s of %s would both be the %s field %s", other, f.Name, inner.fullName(), formatTitle, name).
					Remedyf("rename one of them, or list it in exclude_fields"))
			}
			taken[name] = f.Name
		}
	}
	return errors.Join(collisions...)
}

// items takes a TextMap or Changes apart, into messages of its item record. A map's null members are left out.
func (k Kind) items(text []byte) (items []Message, ok bool) {
	if k == TextMap {
		members, ok := splitObject(text, 0)
		for _, m := range members {
			if value := asText(m.JSON); !value.Null {
				items = append(items, Message{Values: []Value{{Text: []byte(m.Name)}, value}})
			}
		}
		return items, ok
	}
	var changes []struct {
		Field    string
		Old, New json.RawMessage
	}
	if json.Unmarshal(text, &changes) != nil {
		return nil, false
	}
	for _, c := range changes {
		items = append(items, Message{Values: []Value{{Text: []byte(c.Field)}, asText(c.Old), asText(c.New)}})
	}
	return items, true
}

// asText gives a JSON string's text, and any other value but null as it is written.
func asText(value []byte) Value {
	if len(value) == 0 || string(value) == "null" {
		return Value{Null: true}
	}
	if value[0] == '"' {
		value, _ = jsontext.AppendUnquote(nil, value) // invalid UTF-8 is replaced, which is all that the error can say here
	}
	return Value{Text: value}
}
