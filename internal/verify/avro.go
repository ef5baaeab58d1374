package verify

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/hamba/avro/v2"
)

// maxAvroString is above any message that a broker takes by default, and bounds what a false length can allocate.
const maxAvroString = 64 << 20

func newAvroReader() *avro.Reader {
	limits := avro.Config{MaxByteSliceSize: maxAvroString, MaxSliceAllocSize: maxAvroString}.Freeze()
	return avro.NewReader(nil, 0, avro.WithReaderConfig(limits))
}

// parseRecord takes only schemas of the shape that nowstream writes. hamba/avro has open advisories about decoding
// arrays and maps of a crafted length, and a recursive record could exhaust the stack.
func parseRecord(text string) (*avro.RecordSchema, error) {
	parsed, err := avro.ParseWithCache(text, "", &avro.SchemaCache{})
	if err != nil {
		return nil, fmt.Errorf("its schema is not Avro: %.200s", err.Error())
	}
	const recordAndReference = 2
	record, ok := parsed.(*avro.RecordSchema)
	if !ok || !isFlat(record, recordAndReference) {
		return nil, errors.New("its schema is not a record of plain fields and references")
	}
	return record, nil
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

func (f *fingerprinter) eachAvroField(record *avro.RecordSchema, body []byte, visit func(name, text []byte)) bool {
	r := f.avro.Reset(body)
	r.Error = nil
	for _, field := range record.Fields() {
		f.text = appendAvro(append(f.text[:0], field.Name()...), r, field.Type())
		if r.Error != nil {
			return false
		}
		visit(f.text[:len(field.Name())], f.text[len(field.Name()):])
	}
	r.Peek() // fails unless bytes are left over
	return r.Error != nil
}

// appendAvro reads one value, and spells it as the JSON format would. Of a reference it keeps the id.
func appendAvro(dst []byte, r *avro.Reader, s avro.Schema) []byte {
	switch s := s.(type) {
	case *avro.RefSchema:
		return appendAvro(dst, r, s.Schema())
	case *avro.UnionSchema:
		branch := r.ReadLong()
		if branch < 0 || branch >= int64(len(s.Types())) {
			r.ReportError("read union", "no such branch")
			return dst
		}
		return appendAvro(dst, r, s.Types()[branch])
	case *avro.RecordSchema:
		for _, field := range s.Fields() {
			if text := appendAvro(dst, r, field.Type()); field.Name() == "value" {
				dst = text
			}
		}
		return dst
	case *avro.NullSchema:
		return dst
	}
	switch value := r.ReadNext(s).(type) {
	case string:
		return append(dst, value...)
	case float64:
		return strconv.AppendFloat(dst, value, 'f', -1, 64)
	case *big.Rat:
		digits, _ := value.FloatPrec()
		return append(dst, value.FloatString(digits)...)
	case time.Duration:
		return time.Time{}.Add(value).AppendFormat(dst, "15:04:05Z")
	case time.Time:
		if s.Type() == avro.Int {
			return value.AppendFormat(dst, time.DateOnly)
		}
		return value.AppendFormat(dst, "2006-01-02T15:04:05.000Z")
	default:
		return fmt.Append(dst, value)
	}
}
