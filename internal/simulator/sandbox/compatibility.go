package sandbox

import (
	"encoding/json"
	"errors"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"
)

// parsedSchema is a valid schema of one of the registry's three types.
type parsedSchema interface {
	// canRead applies Confluent's rules for the compatibility BACKWARD.
	canRead(writer parsedSchema) error
	// normalized is the same for texts that differ only in their layout.
	normalized() string
}

var errOtherType = errors.New("the schema's type has changed")

func parseSchema(s sr.Schema) (parsedSchema, error) {
	switch s.Type {
	case sr.TypeJSON:
		return parseJSONSchema(s.Schema)
	case sr.TypeProtobuf:
		return parseProtobuf(s.Schema)
	}
	// The default cache shares named types across the process.
	parsed, err := avro.ParseWithCache(s.Schema, "", new(avro.SchemaCache))
	return avroSchema{parsed}, err
}

type avroSchema struct{ avro.Schema }

func (s avroSchema) canRead(writer parsedSchema) error {
	old, ok := writer.(avroSchema)
	if !ok {
		return errOtherType
	}
	return avro.NewSchemaCompatibility().Compatible(s.Schema, old.Schema)
}

func (s avroSchema) normalized() string {
	text, _ := json.Marshal(s.Schema)
	return string(text)
}
