package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"time"

	"github.com/hamba/avro/v2"
)

// framingBytes are the zero byte and the schema's id, which precede an Avro value.
const framingBytes = 5

// avroAsJSON spells a message's Avro value for a person to read.
func avroAsJSON(schemaText string, value []byte) (json.RawMessage, error) {
	schema, err := avro.ParseWithCache(schemaText, "", new(avro.SchemaCache))
	if err != nil {
		return nil, fmt.Errorf("read the Avro schema: %w", err)
	}
	var fields map[string]any
	if err := (avro.Config{MaxByteSliceSize: len(value)}).Freeze().Unmarshal(schema, value[framingBytes:], &fields); err != nil {
		return nil, fmt.Errorf("read the Avro value: %w", err)
	}
	for name, field := range fields {
		fields[name] = readable(field)
	}
	var text bytes.Buffer
	err = writeJSON(&text, fields)
	return text.Bytes(), err
}

func readable(field any) any {
	switch value := field.(type) {
	case *big.Rat:
		digits, _ := value.FloatPrec()
		return json.Number(value.FloatString(digits))
	case time.Duration:
		return time.Time{}.Add(value).Format(time.TimeOnly)
	case map[string]any:
		// The decoder wraps some members of a union in the name of their type.
		for _, member := range value {
			if len(value) == 1 {
				return readable(member)
			}
		}
	}
	return field
}
