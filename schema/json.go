package schema

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonCodec writes a flat object, with no schema.
type jsonCodec struct{ fields []jsonField }

type jsonField struct {
	prefix string // {"name": for the first field, and ,"name": for the others
	kind   Kind
}

func newJSON(_ string, fields []Field) (Codec, error) {
	c, separator := &jsonCodec{}, byte('{')
	for _, f := range fields {
		prefix, _ := Text.appendJSON([]byte{separator}, []byte(f.Name))
		c.fields, separator = append(c.fields, jsonField{string(prefix) + ":", f.Kind}), ','
	}
	return c, nil
}

func (*jsonCodec) Schema() string { return "" }

func (*jsonCodec) CanRead(string) error { return nil }

func (c *jsonCodec) Append(dst []byte, m *Message) []byte {
	for i := range m.Values {
		field, value := &c.fields[i], &m.Values[i]
		dst = append(dst, field.prefix...)
		switch {
		case value.Null:
			dst = append(dst, "null"...)
		case value.Plain && (field.kind == Text || field.kind == Reference):
			dst = append(append(append(dst, '"'), value.Text...), '"')
		default:
			var fits bool
			dst, fits = field.kind.appendJSON(dst, value.Text)
			if !fits {
				m.Unfit = append(m.Unfit, i)
			}
		}
	}
	return append(dst, '}')
}

func (c *jsonCodec) Decoder(string) (Decoder, error) { return c.decode, nil }

// decode keeps the order of the members, which point into the value.
func (c *jsonCodec) decode(value []byte) ([]Member, bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, false
	}
	members := make([]Member, 0, len(c.fields))
	for decoder.PeekKind() == '"' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, false
		}
		name := token.String()
		text, err := decoder.ReadValue()
		if err != nil {
			return nil, false
		}
		end := int(decoder.InputOffset())
		members = append(members, Member{Name: name, Field: name, JSON: json.RawMessage(value[end-len(text) : end])})
	}
	token, err := decoder.ReadToken()
	return members, err == nil && token.Kind() == '}' && len(bytes.TrimSpace(value[decoder.InputOffset():])) == 0
}

// AppendJSON is how the format json spells the Table API's text as a value of this kind, or null and false if it does not fit.
func (k Kind) AppendJSON(dst, text []byte) ([]byte, bool) { return k.appendJSON(dst, text) }

// appendJSON appends the Table API's text as a JSON value of this kind.
// If the text does not fit the kind, it appends null and reports false.
func (k Kind) appendJSON(dst, text []byte) ([]byte, bool) {
	switch k {
	case Text, Reference:
		dst, _ = jsontext.AppendQuote(dst, text) // invalid UTF-8 is replaced, which is all that the error says
		return dst, true
	case Boolean:
		if b, ok := parseBoolean(text); ok {
			return strconv.AppendBool(dst, b), true
		}
	case Integer:
		if n, ok := parseInteger(text); ok {
			return strconv.AppendInt(dst, n, 10), true
		}
	case Float, Decimal:
		n, ok := splitNumber(text)
		if ok && (k == Float || len(n.exponent) > 0) {
			_, ok = parseFloat(text) // most JSON readers fail on a number beyond a double's range
		}
		if ok {
			return n.appendJSON(dst), true
		}
	case Date, DateTime, Time:
		if _, ok := k.parseSeconds(text); ok {
			return append(k.appendISO(append(dst, '"'), text), '"'), true
		}
	case TextMap, Changes:
		if jsontext.Value(text).IsValid() {
			return append(dst, text...), true
		}
	}
	return append(dst, "null"...), false
}

// appendISO respells a date or time whose shape has been checked.
func (k Kind) appendISO(dst, text []byte) []byte {
	if k == Date {
		return append(dst, text...)
	}
	clock := text[len(text)-clockLength:]
	if k == Time {
		return append(append(dst, clock...), 'Z')
	}
	dst = append(append(dst, text[:dateLength]...), 'T')
	return append(append(dst, clock...), ".000Z"...)
}
