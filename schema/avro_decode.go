package schema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hamba/avro/v2"
)

// maxAvroString is above any message that a broker takes by default, and bounds what a false length can allocate.
const maxAvroString = 64 << 20

var avroLimits = avro.WithReaderConfig(avro.Config{MaxByteSliceSize: maxAvroString, MaxSliceAllocSize: maxAvroString}.Freeze())

// Decoder takes only schemas of the shape that nowstream writes. hamba/avro has open advisories about decoding
// arrays and maps of a crafted length, and a recursive record could exhaust the stack.
func (c *avroCodec) Decoder(schema string) (Decoder, error) {
	parsed, err := avro.ParseWithCache(schema, "", &avro.SchemaCache{})
	if err != nil {
		return nil, fmt.Errorf("its schema is not Avro: %w", err)
	}
	const recordAndReference = 2
	record, ok := parsed.(*avro.RecordSchema)
	if !ok || !isFlat(record, recordAndReference) {
		return nil, errors.New("its schema is not a record of plain fields and references")
	}
	// Members come in order of name. places holds where each of the record's fields goes.
	blank, places := make([]Member, len(record.Fields())), make([]int, len(record.Fields()))
	for i, field := range record.Fields() {
		blank[i] = Member{Name: field.Name(), Field: field.Name()}
	}
	byName := func(m Member, name string) int { return strings.Compare(m.Name, name) }
	slices.SortFunc(blank, func(a, b Member) int { return byName(a, b.Name) })
	for i, field := range record.Fields() {
		places[i], _ = slices.BinarySearchFunc(blank, field.Name(), byName)
	}
	for _, field := range c.fields {
		if at, found := slices.BinarySearchFunc(blank, AvroName(field.Name), byName); found {
			blank[at].Field = field.Name
		}
	}
	return func(value []byte) ([]Member, bool) {
		r, members, text := avro.NewReader(nil, 0, avroLimits).Reset(value), slices.Clone(blank), make([]byte, 0, 2*len(value))
		for i, field := range record.Fields() {
			start := len(text)
			text = appendAvroAsJSON(text, r, field.Type())
			if r.Error != nil {
				return nil, false
			}
			members[places[i]].JSON = slices.Clip(text[start:])
		}
		r.Peek() // fails unless bytes are left over
		return members, r.Error != nil
	}, nil
}

func isFlat(s avro.Schema, depth int) bool {
	switch s := s.(type) {
	case *avro.RefSchema:
		return isFlat(s.Schema(), depth)
	case *avro.RecordSchema:
		return depth > 0 && !slices.ContainsFunc(s.Fields(), func(f *avro.Field) bool { return !isFlat(f.Type(), depth-1) })
	case *avro.UnionSchema:
		return !slices.ContainsFunc(s.Types(), func(branch avro.Schema) bool { return !isFlat(branch, depth) })
	}
	_, primitive := s.(*avro.PrimitiveSchema)
	return primitive || s.Type() == avro.Null
}

// appendAvroAsJSON reads one value, and spells it for a person to read. A failure is left in r.Error.
func appendAvroAsJSON(dst []byte, r *avro.Reader, s avro.Schema) []byte {
	switch s := s.(type) {
	case *avro.RefSchema:
		return appendAvroAsJSON(dst, r, s.Schema())
	case *avro.UnionSchema:
		branch := r.ReadLong()
		if branch < 0 || branch >= int64(len(s.Types())) {
			r.ReportError("read union", "no such branch")
			return dst
		}
		return appendAvroAsJSON(dst, r, s.Types()[branch])
	case *avro.RecordSchema:
		members := make([]string, len(s.Fields()))
		for i, field := range s.Fields() {
			members[i] = string(appendAvroAsJSON([]byte(`"`+field.Name()+`":`), r, field.Type()))
		}
		slices.Sort(members)
		return append(dst, "{"+strings.Join(members, ",")+"}"...)
	case *avro.NullSchema:
		return append(dst, "null"...)
	}
	switch value := r.ReadNext(s).(type) {
	case string:
		dst, _ = jsontext.AppendQuote(dst, value) // invalid UTF-8 is replaced, which is all that the error says
		return dst
	case *big.Rat:
		digits, _ := value.FloatPrec()
		return append(dst, value.FloatString(digits)...)
	case time.Duration:
		return time.Time{}.Add(value).AppendFormat(dst, `"15:04:05.999"`)
	default:
		text, err := json.Marshal(value)
		if err != nil {
			r.ReportError("read value", "it has no spelling in JSON")
		}
		return append(dst, text...)
	}
}

func (c *avroCodec) CanRead(earlier string) error {
	reader, err := avro.ParseWithCache(c.schema, "", &avro.SchemaCache{})
	if err != nil {
		return err
	}
	writer, err := avro.ParseWithCache(earlier, "", &avro.SchemaCache{})
	if err != nil {
		return err
	}
	now, isRecord := reader.(*avro.RecordSchema)
	before, wasRecord := writer.(*avro.RecordSchema)
	if isRecord && wasRecord { // the library's verdict does not name the column
		for _, field := range now.Fields() {
			i := slices.IndexFunc(before.Fields(), func(old *avro.Field) bool { return old.Name() == field.Name() })
			if i >= 0 && avro.NewSchemaCompatibility().Compatible(field.Type(), before.Fields()[i].Type()) != nil {
				return fmt.Errorf("the type of %s has changed", field.Name())
			}
		}
	}
	return avro.NewSchemaCompatibility().Compatible(reader, writer)
}
