package schema

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/hamba/avro/v2"

	"github.com/nowstream/nowstream/internal/problem"
)

const namespace = "servicenow"

// Every field but the id is a union of null and its kind. These are the two branches, as they are encoded.
const (
	nullBranch  = 0
	valueBranch = 2
)

// avroCodec writes a record of the fields, in binary.
type avroCodec struct {
	fields []Field
	schema string
}

func newAvro(table string, fields []Field) (Codec, error) {
	schema, err := Avro(table, fields)
	return &avroCodec{fields, schema}, err
}

func (c *avroCodec) Schema() string { return c.schema }

func (c *avroCodec) Append(dst []byte, m *Message) []byte {
	for i := range c.fields {
		field := &c.fields[i]
		switch {
		case i >= len(m.Values) || m.Values[i].Null:
			dst = append(dst, nullBranch)
		case field.Required:
			dst = appendAvroBytes(dst, m.Values[i].Text)
		default:
			var fits bool
			dst, fits = field.Kind.appendAvro(dst, &m.Values[i])
			if !fits {
				m.Unfit = append(m.Unfit, i)
			}
		}
	}
	return dst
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

// appendAvro appends a value as an optional field of this kind. If it does not fit the kind, it appends null and reports false.
func (k Kind) appendAvro(dst []byte, value *Value) ([]byte, bool) {
	text := value.Text
	switch k {
	case Text:
		return appendAvroBytes(append(dst, valueBranch), text), true
	case Reference:
		dst = appendAvroBytes(append(dst, valueBranch), text)
		if len(value.Display) == 0 {
			return append(dst, nullBranch), true
		}
		return appendAvroBytes(append(dst, valueBranch), value.Display), true
	case Boolean:
		if b, ok := parseBoolean(text); b && ok {
			return append(dst, valueBranch, 1), true
		} else if ok {
			return append(dst, valueBranch, 0), true
		}
	case Float:
		if f, ok := parseFloat(text); ok {
			return binary.LittleEndian.AppendUint64(append(dst, valueBranch), math.Float64bits(f)), true
		}
	case Decimal:
		if n, ok := splitNumber(text); ok {
			if unscaled, exact := n.unscaled(); exact {
				return appendAvroBytes(append(dst, valueBranch), shortest(unscaled[:])), true
			}
		}
	case Integer, Date, DateTime, Time:
		if n, ok := k.avroLong(text); ok {
			return binary.AppendVarint(append(dst, valueBranch), n), true // an int has the same encoding
		}
	}
	return append(dst, nullBranch), false
}

func appendAvroBytes(dst, text []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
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
