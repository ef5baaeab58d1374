package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
)

func (c *avroCodec) CanRead(earlier string) error {
	reader, err := parseAvro(c.schema)
	if err != nil {
		return err
	}
	writer, err := parseAvro(earlier)
	if err != nil {
		return err
	}
	before := avroRowFields(writer)
	for _, field := range avroRowFields(reader) { // the library's verdict does not name the column
		i := slices.IndexFunc(before, func(old *avro.Field) bool { return old.Name() == field.Name() })
		if i >= 0 && avro.NewSchemaCompatibility().Compatible(field.Type(), before[i].Type()) != nil {
			return fmt.Errorf("the type of %s has changed", field.Name())
		}
	}
	return avro.NewSchemaCompatibility().Compatible(reader, writer)
}

// avroRowFields looks into an envelope. It is empty unless the schema is a record; someone else may have registered anything under a subject.
func avroRowFields(s avro.Schema) []*avro.Field {
	record, ok := s.(*avro.RecordSchema)
	if !ok || len(record.Fields()) == 0 {
		return nil
	}
	first := record.Fields()[0]
	if union, ok := first.Type().(*avro.UnionSchema); ok && first.Name() == beforeField && len(union.Types()) == 2 {
		return avroRowFields(union.Types()[1])
	}
	return record.Fields()
}

func avroColumns(schema string) (columns []column) {
	parsed, _ := parseAvro(schema) // what is not Avro has no columns
	for _, f := range avroRowFields(parsed) {
		columns = append(columns, column{f.Name(), describeAvro(f.Type())})
	}
	return columns
}

// describeAvro names a field's type, leaving out the null that nearly every field allows.
func describeAvro(s avro.Schema) string {
	switch s := s.(type) {
	case *avro.UnionSchema:
		var names []string
		for _, branch := range s.Types() {
			if branch.Type() != avro.Null {
				names = append(names, describeAvro(branch))
			}
		}
		return strings.Join(names, " or ")
	case *avro.RefSchema:
		return s.Schema().Name()
	case avro.NamedSchema:
		return s.Name()
	case avro.LogicalTypeSchema:
		if logical := s.Logical(); logical != nil {
			return string(logical.Type())
		}
	}
	return string(s.Type())
}
