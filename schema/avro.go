package schema

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/hamba/avro/v2"
)

// Every field that is not required is a union of null and its kind. These are the two branches, as they are encoded.
const (
	nullBranch  = 0
	valueBranch = 2
)

// avroCodec writes a record in binary.
type avroCodec struct {
	record *record
	schema string
}

// newAvro gives the schema in the form to register: unlike the canonical form, it has the defaults.
func newAvro(r *record) (Codec, error) {
	if err := r.checkNames("Avro", avroName); err != nil {
		return nil, err
	}
	return &avroCodec{r, string(avroDefinitions{}.typeOf(r, ""))}, nil
}

func (c *avroCodec) Schema() string { return c.schema }

func (c *avroCodec) Append(dst []byte, m *Message) []byte { return appendAvroRecord(dst, c.record, m) }

func appendAvroRecord(dst []byte, r *record, m *Message) []byte {
	for i := range r.fields {
		field, fits := &r.fields[i], true
		switch {
		case i >= len(m.Values) || m.Values[i].Null:
			dst = append(dst, nullBranch)
		case field.record != nil:
			dst, fits = field.appendAvroNested(dst, &m.Values[i])
		case !field.Required:
			dst, fits = field.Kind.appendAvro(dst, &m.Values[i])
		case field.Kind == Integer:
			n, _ := parseInteger(m.Values[i].Text) // a required one always fits
			dst = binary.AppendVarint(dst, n)
		default:
			dst = appendAvroBytes(dst, m.Values[i].Text)
		}
		if !fits {
			m.Unfit = append(m.Unfit, i)
		}
	}
	return dst
}

// appendAvroNested appends a record, a map or an array. A map is encoded as an array of its entries would be.
func (f *recordField) appendAvroNested(dst []byte, value *Value) ([]byte, bool) {
	if f.Kind == nested {
		if !f.Required {
			dst = append(dst, valueBranch)
		}
		return appendAvroRecord(dst, f.record, value.nested), true
	}
	items, ok := f.Kind.items(value.Text)
	if !ok {
		return append(dst, nullBranch), false
	}
	dst = append(dst, valueBranch)
	if len(items) > 0 {
		dst = binary.AppendVarint(dst, int64(len(items)))
	}
	for i := range items {
		dst = appendAvroRecord(dst, f.record, &items[i])
	}
	return append(dst, 0), true // an empty block ends the items
}

// avroDefinitions holds the records that a schema has defined so far. After that it only names them.
type avroDefinitions map[*record]bool

var referenceRecord = &record{namespace, "Reference", []recordField{required("value", Text), optional("display_value", Text)}}

// typeOf returns the type of a record that stands within a namespace.
func (defined avroDefinitions) typeOf(r *record, within string) json.RawMessage {
	if defined[r] {
		return appendQuoted(nil, r.fullName())
	}
	defined[r] = true
	definition := avroRecord{Type: avro.Record, Name: r.name}
	if r.namespace != within {
		definition.Namespace = r.namespace
	}
	for _, f := range r.fields {
		field := avroField{Name: avroName(f.Name), Type: json.RawMessage(avroTypes[f.Kind])}
		switch f.Kind {
		case Reference:
			field.Type = defined.typeOf(referenceRecord, r.namespace)
		case nested:
			field.Type = defined.typeOf(f.record, r.namespace)
		case Changes:
			field.Type = fmt.Appendf(nil, `{"type":"array","items":%s}`, defined.typeOf(f.record, r.namespace))
		}
		if !f.Required {
			field.Type = fmt.Appendf(nil, `["null",%s]`, field.Type)
			field.Default = json.RawMessage("null")
		}
		definition.Fields = append(definition.Fields, field)
	}
	text, _ := json.Marshal(definition) // its raw parts were made here
	return text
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

var avroTypes = map[Kind]string{
	Text:     `"string"`,
	Boolean:  `"boolean"`,
	Integer:  `"long"`,
	Float:    `"double"`,
	Decimal:  fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, decimalPrecision, decimalScale),
	Date:     `{"type":"int","logicalType":"date"}`,
	DateTime: `{"type":"long","logicalType":"timestamp-millis"}`,
	Time:     `{"type":"int","logicalType":"time-millis"}`,
	TextMap:  `{"type":"map","values":"string"}`,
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
		if unscaled, ok := parseUnscaled(text); ok {
			return appendAvroBytes(append(dst, valueBranch), shortest(unscaled[:])), true
		}
	case Integer, Date, DateTime, Time:
		if n, ok := k.parseLong(text); ok {
			return binary.AppendVarint(append(dst, valueBranch), n), true // an int has the same encoding
		}
	}
	return append(dst, nullBranch), false
}

func appendAvroBytes(dst, text []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}
