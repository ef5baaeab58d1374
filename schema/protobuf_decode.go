package schema

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/nowstream/nowstream/internal/protofile"
)

// protoLimits allows an envelope, its row, an item of a list and a wrapper, with room to spare.
var protoLimits = proto.UnmarshalOptions{RecursionLimit: 8}

// Decoder spells the values as the format json does. It reads only a file's first message, and only the types that nowstream writes.
func (*protobufCodec) Decoder(schema string) (Decoder, error) {
	file, err := protofile.Parse(schema)
	if err != nil {
		return nil, fmt.Errorf("its schema is not Protobuf: %w", err)
	}
	if file.Messages().Len() == 0 {
		return nil, errors.New("its schema has no message")
	}
	return func(value []byte) ([]Member, bool) {
		message := dynamicpb.NewMessage(file.Messages().Get(0))
		if len(value) <= 1 || value[0] != firstMessage || protoLimits.Unmarshal(value[1:], message) != nil {
			return nil, false
		}
		return protoMembers(message)
	}, nil
}

// protoMembers refuses unknown fields, since the schema is the writer's own.
func protoMembers(message protoreflect.Message) ([]Member, bool) {
	fields := message.Descriptor().Fields()
	members, ok := make([]Member, fields.Len()), len(message.GetUnknown()) == 0
	for i := 0; ok && i < len(members); i++ {
		field := fields.Get(i)
		members[i] = Member{Name: string(field.Name()), Field: string(field.Name()), JSON: []byte("null")}
		if message.Has(field) || field.Message() == nil {
			members[i].JSON, ok = protoFieldAsJSON(field, message.Get(field))
		}
	}
	return members, ok
}

func protoFieldAsJSON(field protoreflect.FieldDescriptor, value protoreflect.Value) (text []byte, ok bool) {
	switch {
	case field.IsMap():
		var entries []Member
		for key, entry := range value.Map().Range {
			text, ok = appendProtoAsJSON(nil, entry)
			if !ok {
				return nil, false
			}
			entries = append(entries, Member{Name: key.String(), JSON: text})
		}
		slices.SortFunc(entries, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
		return appendObject(nil, entries), true
	case field.IsList():
		text, ok = []byte{'['}, true
		for i := 0; ok && i < value.List().Len(); i++ {
			text, ok = appendProtoAsJSON(appendComma(text, i), value.List().Get(i))
		}
		return append(text, ']'), ok
	}
	return appendProtoAsJSON(nil, value)
}

func appendProtoAsJSON(dst []byte, value protoreflect.Value) ([]byte, bool) {
	switch value := value.Interface().(type) {
	case string:
		return appendQuoted(dst, value), true
	case bool:
		return strconv.AppendBool(dst, value), true
	case int64:
		return strconv.AppendInt(dst, value, 10), true
	case float64:
		return Float.AppendJSON(dst, strconv.AppendFloat(nil, value, 'f', -1, 64))
	case protoreflect.Message:
		return appendProtoMessageAsJSON(dst, value)
	}
	return dst, false
}

func appendProtoMessageAsJSON(dst []byte, message protoreflect.Message) ([]byte, bool) {
	descriptor := message.Descriptor()
	field := func(index int) protoreflect.Value { return message.Get(descriptor.Fields().Get(index)) }
	number := func(index int) int { return int(field(index).Int()) }
	// The file and not the name says what a message is, since a schema could declare the same name with other fields.
	switch descriptor.ParentFile().Path() {
	case wrappersFile:
		return appendProtoAsJSON(dst, field(0))
	case protoTypes[Decimal].file:
		return appendDecimal(dst, field(0).Bytes(), number(2))
	case protoTypes[DateTime].file:
		return DateTime.appendTime(dst, time.Unix(field(0).Int(), field(1).Int())), true
	case protoTypes[Date].file:
		return Date.appendTime(dst, time.Date(number(0), time.Month(number(1)), number(2), 0, 0, 0, 0, time.UTC)), true
	case protoTypes[Time].file:
		return Time.appendTime(dst, time.Date(1970, time.January, 1, number(0), number(1), number(2), 0, time.UTC)), true
	}
	members, ok := protoMembers(message)
	return appendObject(dst, members), ok
}
