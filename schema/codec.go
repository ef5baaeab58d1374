// Package schema gives columns their types, holds one codec for each format, and talks to the schema registry.
//
// It is not supported for use in other programs, and may change in any release.
package schema

import (
	"encoding/json"

	"github.com/nowstream/nowstream/internal/config"
)

// formats holds each value of the setting format.
var formats = map[string]format{
	config.JSON:             {newCodec: newJSON},
	config.ConnectJSON:      {newCodec: newConnectJSON},
	config.JSONSchemaFormat: {newCodec: newJSONSchema, columns: jsonSchemaColumns},
	config.Avro:             {newCodec: newAvro, columns: avroColumns, binary: true, fieldName: avroName, displayValues: true},
	config.Protobuf:         {newCodec: newProtobuf, columns: protobufColumns, binary: true, fieldName: avroName, rowIsValue: true},
}

type format struct {
	// newCodec refuses a record that the format cannot hold.
	newCodec func(*record) (Codec, error)
	// columns lists the row's fields in a registered schema. It is empty for a schema that is not of our making.
	columns func(schema string) []column
	// binary says that a value is not JSON.
	binary bool
	// fieldName, if set, spells a field's name as the format demands.
	fieldName func(string) string
	// displayValues says that a reference holds its display value beside its id.
	displayValues bool
	// rowIsValue names a flat row servicenow.<table>.Value, where servicenow.<table> cannot name both it and the key's package.
	rowIsValue bool
}

// HoldsDisplayValues reports whether a format writes a reference together with its display value.
func HoldsDisplayValues(formatName string) bool { return formats[formatName].displayValues }

// Codec writes and reads one kind of record in one format. It is safe for concurrent use.
//
// It does not know whether the record is a row, a key or an envelope, and knows nothing of the registry. A Serde adds those.
type Codec interface {
	// Schema is empty for a format that has none.
	Schema() string
	// CanRead fails unless a reader with Schema can read what was written with an earlier schema.
	CanRead(earlier string) error
	// Append appends a record. Except for a TextMap or Changes, it must not allocate once dst is large enough.
	Append(dst []byte, m *Message) []byte
	// Decoder returns the decoder of the records that were written with a schema.
	Decoder(schema string) (Decoder, error)
}

// evolver is a Codec whose schema depends on the earlier versions in its subject.
type evolver interface {
	// following returns the codec whose schema continues those versions, which come oldest first.
	// If one of them serves as it is, that is its schema.
	following(earlier []string) Codec
}

// Decoder reads a record, and reports false if that is malformed. It gives no reason, which could quote a value.
type Decoder func(value []byte) (members []Member, ok bool)

// Member is one field of a decoded record.
type Member struct {
	// Name is the field's name as the format spells it. Field is the stream's name for it, or Name if the stream has no such field.
	Name, Field string
	// JSON is spelt the same for every version of a schema.
	JSON json.RawMessage
}
