package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/nowstream/nowstream/internal/protofile"
)

const wrappersFile = "google/protobuf/wrappers.proto"

// protoTypes gives the message that holds a value of each kind, and the scalar for a required one.
var protoTypes = map[Kind]struct{ message, file, scalar string }{
	Text:      {"google.protobuf.StringValue", wrappersFile, "string"},
	Reference: {"google.protobuf.StringValue", wrappersFile, "string"},
	Boolean:   {"google.protobuf.BoolValue", wrappersFile, "bool"},
	Integer:   {"google.protobuf.Int64Value", wrappersFile, "int64"},
	Float:     {"google.protobuf.DoubleValue", wrappersFile, "double"},
	Decimal:   {message: "confluent.type.Decimal", file: protofile.Decimal},
	Date:      {message: "google.type.Date", file: protofile.Date},
	DateTime:  {message: "google.protobuf.Timestamp", file: "google/protobuf/timestamp.proto"},
	Time:      {message: "google.type.TimeOfDay", file: protofile.TimeOfDay},
}

// protoColumn is a field as a schema's text declares it.
func (f *recordField) protoColumn() column {
	c := column{avroName(f.Name), protoTypes[f.Kind].message}
	switch {
	case f.Kind == TextMap:
		c.kind = "map<string, string>"
	case f.Kind == Changes:
		c.kind = "repeated " + f.record.name
	case f.Kind == nested:
		c.kind = f.record.name
	case f.Required:
		c.kind = protoTypes[f.Kind].scalar
	}
	return c
}

// declaredColumn is protoColumn for a field of a parsed schema.
func declaredColumn(field protoreflect.FieldDescriptor) column {
	c := column{string(field.Name()), field.Kind().String()}
	if field.IsMap() {
		c.kind = fmt.Sprintf("map<%s, %s>", declaredColumn(field.MapKey()).kind, declaredColumn(field.MapValue()).kind)
	} else if message := field.Message(); message != nil {
		c.kind = strings.TrimPrefix(string(message.FullName()), string(field.ParentFile().Package())+".")
	}
	if field.IsList() {
		c.kind = "repeated " + c.kind
	}
	return c
}

// numbering is what a subject's versions say about the field numbers of one message.
//
// A number belongs for good to the first name and type that had it. So a column that returns gets its number back, a
// retyped one gets another, and of two workers that take the same number at once, the later one finds out and moves on.
// Only the registry holds this, so it outlives every cursor.
type numbering struct {
	owned map[column]protowire.Number
	used  map[protowire.Number]bool
	last  protowire.Number
}

func newNumbering(name string, earlier []protoreflect.FileDescriptor) *numbering {
	n := &numbering{owned: map[column]protowire.Number{}, used: map[protowire.Number]bool{}}
	for _, file := range earlier {
		message := file.Messages().ByName(protoreflect.Name(name))
		if message == nil {
			continue
		}
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if c := declaredColumn(field); n.owned[c] == 0 && !n.used[field.Number()] {
				n.owned[c] = field.Number()
			}
			n.use(field.Number())
		}
		// These matter once the versions that used them have been deleted. No table has had as many columns as the bound.
		for i := range message.ReservedRanges().Len() {
			span := message.ReservedRanges().Get(i)
			for number := span[0]; number < min(span[1], protowire.FirstReservedNumber); number++ {
				n.use(number)
			}
		}
	}
	return n
}

func (n *numbering) use(number protowire.Number) { n.used[number], n.last = true, max(n.last, number) }

func (n *numbering) of(c column) protowire.Number {
	if n.owned[c] == 0 {
		next := n.last + 1
		if protowire.FirstReservedNumber <= next && next <= protowire.LastReservedNumber {
			next = protowire.LastReservedNumber + 1
		}
		n.owned[c] = next
		n.use(next)
	}
	return n.owned[c]
}

func (c *protobufCodec) following(earlier []string) Codec {
	var files []protoreflect.FileDescriptor
	var texts []string
	for _, text := range earlier {
		if file, err := protofile.Parse(text); err == nil && string(file.Package()) == c.record.namespace {
			files, texts = append(files, file), append(texts, text)
		}
	}
	messages := numberMessages(c.record, files)
	for i, file := range slices.Backward(files) {
		if declares(file, messages) {
			return &protobufCodec{c.record, messages[0], texts[i]}
		}
	}
	return &protobufCodec{c.record, messages[0], protoText(c.record.namespace, messages)}
}

// numberMessages returns the messages that the file declares, the record's own first.
func numberMessages(root *record, earlier []protoreflect.FileDescriptor) (declared []*protoMessage) {
	records, messages := root.records(), map[*record]*protoMessage{}
	for _, r := range records {
		messages[r] = &protoMessage{name: r.name}
	}
	for _, r := range records {
		message, numbers := messages[r], newNumbering(r.name, earlier)
		dropped := maps.Clone(numbers.used)
		for _, f := range r.fields {
			number := numbers.of(f.protoColumn())
			delete(dropped, number)
			message.fields = append(message.fields, protoField{f, number, messages[f.record]})
		}
		message.reserved = slices.Sorted(maps.Keys(dropped))
		if r != entryRecord { // a map declares that itself
			declared = append(declared, message)
		}
	}
	return declared
}

// declares reports whether a file has just these messages, with the same fields under the same numbers.
func declares(file protoreflect.FileDescriptor, messages []*protoMessage) bool {
	if file.Messages().Len() != len(messages) {
		return false
	}
	for i, message := range messages {
		declared := file.Messages().Get(i)
		if string(declared.Name()) != message.name || declared.Fields().Len() != len(message.fields) {
			return false
		}
		for _, f := range message.fields {
			if field := declared.Fields().ByNumber(f.number); field == nil || declaredColumn(field) != f.protoColumn() {
				return false
			}
		}
	}
	return true
}

// decimalOption gives Kafka Connect a decimal's scale, which it would otherwise take to be zero.
var decimalOption = fmt.Sprintf(` [(confluent.field_meta) = { params: [{ key: "precision", value: "%d" }, { key: "scale", value: "%d" }] }]`,
	decimalPrecision, decimalScale)

func protoText(packageName string, messages []*protoMessage) string {
	var body []byte
	imports := map[string]bool{}
	for _, message := range messages {
		body = fmt.Appendf(body, "\nmessage %s {\n", message.name)
		for _, number := range message.reserved {
			body = fmt.Appendf(body, "  reserved %d;\n", number)
		}
		for _, f := range message.fields {
			c, option := f.protoColumn(), ""
			if f.record == nil && !f.Required {
				imports[protoTypes[f.Kind].file] = true
			}
			if f.Kind == Decimal {
				option, imports[protofile.Meta] = decimalOption, true
			}
			body = fmt.Appendf(body, "  %s %s = %d%s;\n", c.kind, c.name, f.number, option)
		}
		body = append(body, "}\n"...)
	}
	head := fmt.Appendf(nil, "syntax = \"proto3\";\npackage %s;\n", packageName)
	if len(imports) > 0 {
		head = append(head, '\n')
	}
	for _, file := range slices.Sorted(maps.Keys(imports)) {
		head = fmt.Appendf(head, "import %q;\n", file)
	}
	return string(append(head, body...))
}

// CanRead need not look at the fields, since a number never changes its type.
func (c *protobufCodec) CanRead(earlier string) error {
	file, err := protofile.Parse(earlier)
	if err != nil {
		return err
	}
	if string(file.Package()) != c.record.namespace {
		return fmt.Errorf("the package has changed from %s to %s", file.Package(), c.record.namespace)
	}
	for i := range file.Messages().Len() {
		name := string(file.Messages().Get(i).Name())
		if !slices.ContainsFunc(c.record.records(), func(r *record) bool { return r.name == name }) {
			return fmt.Errorf("the message %s is gone", name)
		}
	}
	return nil
}

func protobufColumns(schema string) (columns []column) {
	file, err := protofile.Parse(schema)
	if err != nil || file.Messages().Len() == 0 {
		return nil
	}
	row := file.Messages().ByName(valueRecord)
	if row == nil {
		row = file.Messages().Get(0)
	}
	for i := range row.Fields().Len() {
		c := declaredColumn(row.Fields().Get(i))
		columns = append(columns, column{c.name, c.kind[strings.LastIndex(c.kind, ".")+1:]})
	}
	return columns
}
