package schema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hamba/avro/v2"
)

// maxAvroString is above any message that a broker takes by default, and bounds what a false length can allocate.
const maxAvroString = 64 << 20

var avroLimits = avro.WithReaderConfig(avro.Config{MaxByteSliceSize: maxAvroString, MaxSliceAllocSize: maxAvroString}.Freeze())

// Decoder takes only schemas of the shape that nowstream writes, since a recursive record could exhaust the stack.
// It walks arrays and maps itself: hamba/avro has open advisories about decoding those of a crafted length.
func (c *avroCodec) Decoder(schema string) (Decoder, error) {
	parsed, err := parseAvro(schema)
	if err != nil {
		return nil, fmt.Errorf("its schema is not Avro: %w", err)
	}
	depth := 2 // a row, and a reference or an item in it
	if c.record.fields[0].Kind == nested {
		depth++
	}
	record, ok := parsed.(*avro.RecordSchema)
	if !ok || !isFlat(record, depth) {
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

// parseAvro has a cache of its own. The shared one would resolve a name to whichever schema last defined it.
func parseAvro(text string) (avro.Schema, error) {
	return avro.ParseWithCache(text, "", &avro.SchemaCache{})
}

// isFlat allows only items that start with text, so that each takes a byte and a false count soon meets the value's end.
func isFlat(s avro.Schema, depth int) bool {
	switch s := s.(type) {
	case *avro.RefSchema:
		return isFlat(s.Schema(), depth)
	case *avro.RecordSchema:
		return depth > 0 && !slices.ContainsFunc(s.Fields(), func(f *avro.Field) bool { return !isFlat(f.Type(), depth-1) })
	case *avro.UnionSchema:
		return !slices.ContainsFunc(s.Types(), func(branch avro.Schema) bool { return !isFlat(branch, depth) })
	case *avro.MapSchema:
		return s.Values().Type() == avro.String
	case *avro.ArraySchema:
		item, ok := s.Items().(*avro.RecordSchema)
		if named, isName := s.Items().(*avro.RefSchema); isName {
			item, ok = named.Schema().(*avro.RecordSchema)
		}
		return ok && len(item.Fields()) > 0 && item.Fields()[0].Type().Type() == avro.String && isFlat(item, depth)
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
	case *avro.MapSchema:
		return append(appendAvroItems(append(dst, '{'), r, func(dst []byte) []byte {
			return appendAvroAsJSON(append(appendQuoted(dst, r.ReadString()), ':'), r, s.Values())
		}), '}')
	case *avro.ArraySchema:
		return append(appendAvroItems(append(dst, '['), r, func(dst []byte) []byte { return appendAvroAsJSON(dst, r, s.Items()) }), ']')
	case *avro.NullSchema:
		return append(dst, "null"...)
	}
	switch value := r.ReadNext(s).(type) {
	case string:
		return appendQuoted(dst, value)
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

func appendAvroItems(dst []byte, r *avro.Reader, appendItem func([]byte) []byte) []byte {
	for index := 0; ; {
		count, _ := r.ReadBlockHeader()
		if count <= 0 || r.Error != nil {
			return dst
		}
		for ; count > 0 && r.Error == nil; count, index = count-1, index+1 {
			dst = appendItem(appendComma(dst, index))
		}
	}
}
