package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hamba/avro/v2"

	"github.com/nowstream/nowstream/internal/problem"
)

const namespace = "servicenow"

// Every field but the id is a union of null and its kind. These are the two branches.
const (
	nullBranch = iota
	valueBranch
)

// Field is one field of a message's value.
type Field struct {
	Name     string // as in JSON
	Kind     Kind
	Required bool // never null; only text can be required
}

// AvroName spells a name as Avro demands: a dot becomes "__" and any other forbidden character "_".
// A name that starts with a digit gets "_" in front.
func AvroName(name string) string {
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

// Avro returns the schema of a table's messages, in the form to register: unlike the canonical form, it has the defaults.
// It refuses fields whose Avro names collide.
func Avro(table string, fields []Field) (string, error) {
	var collisions []error
	taken := make(map[string]string, len(fields))
	record := avroRecord{Type: avro.Record, Name: AvroName(table), Namespace: namespace}
	referenceDefined := false
	for _, f := range fields {
		name := AvroName(f.Name)
		if other, ok := taken[name]; ok {
			collisions = append(collisions, problem.Usagef("%s and %s of %s would both be the Avro field %s", other, f.Name, table, name).
				Remedyf("rename one of them, or list it in exclude_fields"))
		}
		taken[name] = f.Name

		field := avroField{Name: name, Type: json.RawMessage(avroTypes[f.Kind])}
		if f.Kind == Reference {
			if referenceDefined {
				field.Type = json.RawMessage(`"` + namespace + `.Reference"`)
			}
			referenceDefined = true
		}
		if !f.Required {
			field.Type = fmt.Appendf(nil, `["null",%s]`, field.Type)
			field.Default = json.RawMessage("null")
		}
		record.Fields = append(record.Fields, field)
	}
	if collisions != nil {
		return "", errors.Join(collisions...)
	}
	text, err := json.Marshal(record)
	return string(text), err
}

type avroRecord struct {
	Type      avro.Type   `json:"type"`
	Name      string      `json:"name"`
	Namespace string      `json:"namespace,omitempty"`
	Fields    []avroField `json:"fields"`
}

type avroField struct {
	Name    string          `json:"name"`
	Type    json.RawMessage `json:"type"`
	Default json.RawMessage `json:"default,omitempty"`
}

var avroTypes = [...]string{
	Text: `"string"`,
	Reference: `{"type":"record","name":"Reference","fields":[` +
		`{"name":"value","type":"string"},{"name":"display_value","type":["null","string"],"default":null}]}`,
	Boolean:  `"boolean"`,
	Integer:  `"long"`,
	Float:    `"double"`,
	Decimal:  fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, decimalPrecision, decimalScale),
	Date:     `{"type":"int","logicalType":"date"}`,
	DateTime: `{"type":"long","logicalType":"timestamp-millis"}`,
	Time:     `{"type":"int","logicalType":"time-millis"}`,
}

// WriteAvro writes the Table API's text as an optional field of this kind; only a Reference uses the display value.
// Nil text is null. If the text does not fit the kind, it writes null and reports false.
func (k Kind) WriteAvro(w *avro.Writer, text, display []byte) bool {
	if text == nil {
		w.WriteLong(nullBranch)
		return true
	}
	switch k {
	case Text, Reference:
		w.WriteLong(valueBranch)
		w.WriteBytes(text)
		if k == Reference {
			if len(display) == 0 {
				display = nil
			}
			Text.WriteAvro(w, display, nil)
		}
		return true
	case Boolean:
		if b, ok := parseBoolean(text); ok {
			w.WriteLong(valueBranch)
			w.WriteBool(b)
			return true
		}
	case Float:
		if f, ok := parseFloat(text); ok {
			w.WriteLong(valueBranch)
			w.WriteDouble(f)
			return true
		}
	case Decimal:
		if n, ok := splitNumber(text); ok {
			if unscaled, exact := n.unscaled(); exact {
				w.WriteLong(valueBranch)
				w.WriteBytes(shortest(unscaled[:]))
				return true
			}
		}
	case Integer, Date, DateTime, Time:
		if n, ok := k.avroLong(text); ok {
			w.WriteLong(valueBranch)
			w.WriteLong(n) // an int has the same encoding
			return true
		}
	}
	w.WriteLong(nullBranch)
	return false
}

// avroLong gives an integer as it is, a date in days, and a moment or time of day in milliseconds.
func (k Kind) avroLong(text []byte) (int64, bool) {
	if k == Integer {
		return parseInteger(text)
	}
	seconds, ok := k.parseSeconds(text)
	if k == Date {
		return seconds / secondsPerDay, ok
	}
	return seconds * 1000, ok
}
