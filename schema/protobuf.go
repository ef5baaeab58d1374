package schema

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// protobufCodec writes the first message of a proto3 file. A field that may be null has a wrapper type or
// another message type, since a plain scalar cannot tell null from zero.
type protobufCodec struct {
	record *record
	root   *protoMessage
	schema string
}

// protoMessage is a record whose fields have their numbers.
type protoMessage struct {
	name     string
	fields   []protoField
	reserved []protowire.Number
}

type protoField struct {
	recordField
	number  protowire.Number
	message *protoMessage // of the field's record
}

func newProtobuf(r *record) (Codec, error) {
	if err := r.checkNames("Protobuf", protoJSONName); err != nil {
		return nil, err
	}
	return (&protobufCodec{record: r}).following(nil), nil
}

// protoJSONName is the name in camel case, which protoc demands to be unique too.
func protoJSONName(name string) string {
	words := strings.Split(avroName(name), "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

func (c *protobufCodec) Schema() string { return c.schema }

// firstMessage is how Confluent's message indexes, which follow the schema's id, name a file's first message.
const firstMessage = 0

func (c *protobufCodec) Append(dst []byte, m *Message) []byte {
	return c.root.append(append(dst, firstMessage), m)
}

func (p *protoMessage) append(dst []byte, m *Message) []byte {
	for i := range m.Values {
		if m.Values[i].Null {
			continue
		}
		if longer, fits := p.fields[i].append(dst, &m.Values[i]); fits {
			dst = longer
		} else {
			m.Unfit = append(m.Unfit, i)
		}
	}
	return dst
}

// append reports false if the value does not fit the field's kind. What it returns is then of no use.
func (f *protoField) append(dst []byte, value *Value) (_ []byte, fits bool) {
	switch {
	case f.Kind == TextMap || f.Kind == Changes:
		items, ok := f.Kind.items(value.Text)
		for i := range items {
			dst = f.appendMessage(dst, &items[i])
		}
		return dst, ok
	case f.Kind == nested:
		return f.appendMessage(dst, value.nested), true
	case f.Required:
		return f.Kind.appendProtoScalar(dst, f.number, value.Text)
	}
	dst, start := beginMessage(dst, f.number)
	dst, fits = f.Kind.appendProtoFields(dst, value.Text)
	return endMessage(dst, start), fits
}

func (f *protoField) appendMessage(dst []byte, m *Message) []byte {
	dst, start := beginMessage(dst, f.number)
	return endMessage(f.message.append(dst, m), start)
}

// beginMessage leaves one byte for the length, which is enough for most, and returns where the message starts.
func beginMessage(dst []byte, number protowire.Number) (_ []byte, start int) {
	dst = append(protowire.AppendTag(dst, number, protowire.BytesType), 0)
	return dst, len(dst)
}

func endMessage(dst []byte, start int) []byte {
	var room [10]byte
	length := protowire.AppendVarint(room[:0], uint64(len(dst)-start))
	return slices.Replace(dst, start-1, start, length...)
}

// appendProtoFields appends the fields of the message that protoTypes gives for the kind.
func (k Kind) appendProtoFields(dst, text []byte) ([]byte, bool) {
	switch k {
	case Decimal:
		unscaled, ok := parseUnscaled(text)
		dst = protowire.AppendBytes(protowire.AppendTag(dst, 1, protowire.BytesType), shortest(unscaled[:]))
		return appendProtoIntegers(dst, 2, decimalPrecision, decimalScale), ok
	case Date, DateTime, Time:
		seconds, ok := k.parseSeconds(text)
		switch {
		case !ok:
			return dst, false
		case k == Date:
			year := twoDigits(text)*100 + twoDigits(text[2:])
			return appendProtoIntegers(dst, 1, int64(year), int64(twoDigits(text[5:])), int64(twoDigits(text[8:]))), true
		case k == Time:
			return appendProtoIntegers(dst, 1, seconds/3600, seconds/60%60, seconds%60), true
		}
		return appendProtoIntegers(dst, 1, seconds), true
	}
	return k.appendProtoScalar(dst, 1, text)
}

func (k Kind) appendProtoScalar(dst []byte, number protowire.Number, text []byte) ([]byte, bool) {
	switch k {
	case Boolean:
		b, ok := parseBoolean(text)
		return appendProtoIntegers(dst, number, int64(protowire.EncodeBool(b))), ok
	case Integer:
		n, ok := parseInteger(text)
		return appendProtoIntegers(dst, number, n), ok
	case Float:
		f, ok := parseFloat(text)
		return protowire.AppendFixed64(protowire.AppendTag(dst, number, protowire.Fixed64Type), math.Float64bits(f)), ok
	}
	if !utf8.Valid(text) { // readers refuse the whole message
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), text), true
}

// appendProtoIntegers appends fields with consecutive numbers.
func appendProtoIntegers(dst []byte, first protowire.Number, values ...int64) []byte {
	for i, n := range values {
		dst = protowire.AppendVarint(protowire.AppendTag(dst, first+protowire.Number(i), protowire.VarintType), uint64(n))
	}
	return dst
}
