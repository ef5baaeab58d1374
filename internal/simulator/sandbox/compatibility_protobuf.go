package sandbox

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/nowstream/nowstream/internal/protofile"
)

// protobufSchema matches fields by number alone. So, as in a real registry, renumbering passes wherever the types agree.
type protobufSchema struct{ file protoreflect.FileDescriptor }

func parseProtobuf(text string) (parsedSchema, error) {
	file, err := protofile.Parse(text)
	return protobufSchema{file}, err
}

func (s protobufSchema) normalized() string {
	descriptor, _ := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(s.file))
	return string(descriptor)
}

func (s protobufSchema) canRead(writer parsedSchema) error {
	old, ok := writer.(protobufSchema)
	if !ok {
		return errOtherType
	}
	if s.file.Package() != old.file.Package() {
		return fmt.Errorf("the package %s is now %s", old.file.Package(), s.file.Package())
	}
	return compareMessages(s.file.Messages(), old.file.Messages())
}

func compareMessages(now, before protoreflect.MessageDescriptors) error {
	for i := range before.Len() {
		old := before.Get(i)
		message := now.ByName(old.Name())
		if message == nil && old.IsMapEntry() {
			continue // it goes with its field
		}
		if message == nil {
			return fmt.Errorf("the message %s was removed", old.FullName())
		}
		if err := compareFields(message, old); err != nil {
			return err
		}
		if err := compareMessages(message.Messages(), old.Messages()); err != nil {
			return err
		}
	}
	return nil
}

func compareFields(message, old protoreflect.MessageDescriptor) error {
	for i := range old.Fields().Len() {
		was := old.Fields().Get(i)
		switch is := message.Fields().ByNumber(was.Number()); {
		case is == nil && was.Cardinality() == protoreflect.Required:
			return fmt.Errorf("the required field %s was removed", was.FullName())
		case oneofOf(was) != "" && oneofOf(is) != oneofOf(was) && message.Oneofs().ByName(oneofOf(was)) != nil:
			return fmt.Errorf("%s was removed from its oneof", was.FullName())
		case is == nil:
		case oneofOf(is) != oneofOf(was) && oneofOf(is) != "" && old.Oneofs().ByName(oneofOf(is)) != nil:
			return fmt.Errorf("%s was moved into a oneof", was.FullName())
		case typeGroup(is) != typeGroup(was):
			return fmt.Errorf("field %d of %s changed from %s to %s", was.Number(), old.FullName(), typeGroup(was), typeGroup(is))
		}
	}
	for i := range message.RequiredNumbers().Len() {
		if number := message.RequiredNumbers().Get(i); old.Fields().ByNumber(number) == nil {
			return fmt.Errorf("the required field %d was added to %s", number, old.FullName())
		}
	}
	return nil
}

// oneofOf leaves out the oneof that only stands for proto3's optional.
func oneofOf(field protoreflect.FieldDescriptor) protoreflect.Name {
	if field == nil || field.ContainingOneof() == nil || field.ContainingOneof().IsSynthetic() {
		return ""
	}
	return field.ContainingOneof().Name()
}

// typeGroup is the same for the types between which a field may change.
func typeGroup(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return "varint"
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return "zigzag"
	case protoreflect.StringKind, protoreflect.BytesKind:
		return "bytes"
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return "fixed32"
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return "fixed64"
	case protoreflect.MessageKind, protoreflect.GroupKind:
		if field.IsMap() {
			return fmt.Sprintf("map<%s, %s>", typeGroup(field.MapKey()), typeGroup(field.MapValue()))
		}
		return string(field.Message().FullName())
	}
	return field.Kind().String()
}
