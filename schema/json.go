package schema

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonCodec writes an object, with no schema. The other JSON formats build on it.
type jsonCodec struct {
	fields []jsonField
	spell  speller
}

// speller appends the Table API's text as a JSON value of a kind. If the text does not fit, it appends null and reports false.
type speller func(k Kind, dst, text []byte) ([]byte, bool)

type jsonField struct {
	prefix string // {"name": for the first field, and ,"name": for the others
	kind   Kind
	nested *jsonCodec
}

func newJSON(r *record) (Codec, error) { return newJSONObject(r, Kind.AppendJSON), nil }

func newJSONObject(r *record, spell speller) *jsonCodec {
	c, separator := &jsonCodec{spell: spell}, byte('{')
	for _, f := range r.fields {
		field := jsonField{prefix: string(appendQuoted([]byte{separator}, f.Name)) + ":", kind: f.Kind}
		if f.Kind == nested {
			field.nested = newJSONObject(f.record, spell)
		}
		c.fields, separator = append(c.fields, field), ','
	}
	return c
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
		case field.kind == nested:
			dst = field.nested.Append(dst, value.nested)
		default:
			var fits bool
			dst, fits = c.spell(field.kind, dst, value.Text)
			if !fits {
				m.Unfit = append(m.Unfit, i)
			}
		}
	}
	return append(dst, '}')
}

func (c *jsonCodec) Decoder(string) (Decoder, error) {
	return func(value []byte) ([]Member, bool) { return splitObject(value, len(c.fields)) }, nil
}

// splitObject keeps the order of the members, which point into the value.
func splitObject(value []byte, expected int) ([]Member, bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, false
	}
	members := make([]Member, 0, expected)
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

// appendObject undoes splitObject.
func appendObject(dst []byte, members []Member) []byte {
	dst = append(dst, '{')
	for i, m := range members {
		dst = append(append(appendQuoted(appendComma(dst, i), m.Name), ':'), m.JSON...)
	}
	return append(dst, '}')
}

// findMember returns nil if there is no such member.
func findMember(members []Member, field string) json.RawMessage {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Field == field }); i >= 0 {
		return members[i].JSON
	}
	return nil
}

// appendComma appends what goes before the item with that index.
func appendComma(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}

func appendQuoted[T string | []byte](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // invalid UTF-8 is replaced, which is all that the error says
	return dst
}

// AppendJSON appends the Table API's text as the format json spells a value of this kind.
// If the text does not fit the kind, it appends null and reports false.
func (k Kind) AppendJSON(dst, text []byte) ([]byte, bool) {
	switch k {
	case Text, Reference:
		return appendQuoted(dst, text), true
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
		if value := jsontext.Value(text); value.IsValid() && (k == TextMap && value.Kind() == '{' || k == Changes && value.Kind() == '[') {
			return append(dst, text...), true
		}
	}
	return append(dst, "null"...), false
}

// appendSchemaJSON is AppendJSON for a format whose schema says that the values in a TextMap or Changes are text.
func (k Kind) appendSchemaJSON(dst, text []byte) ([]byte, bool) {
	if k != TextMap && k != Changes {
		return k.AppendJSON(dst, text)
	}
	items, ok := k.items(text)
	if !ok {
		return append(dst, "null"...), false
	}
	if k == TextMap {
		dst = append(dst, '{')
		for i, entry := range items {
			dst = appendQuoted(append(appendQuoted(appendComma(dst, i), entry.Values[0].Text), ':'), entry.Values[1].Text)
		}
		return append(dst, '}'), true
	}
	dst = append(dst, '[')
	for i := range items {
		dst = changeObject.Append(appendComma(dst, i), &items[i])
	}
	return append(dst, ']'), true
}

var changeObject = newJSONObject(changeRecord, Kind.AppendJSON)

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
