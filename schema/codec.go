// Package schema gives columns their types, holds one codec for each format, and talks to the schema registry.
//
// It is not supported for use in other programs, and may change in any release.
package schema

import (
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/config"
)

// formats holds each value of the setting format.
var formats = map[string]format{
	config.JSON: {newCodec: newJSON},
	config.Avro: {newCodec: newAvro, schemaType: sr.TypeAvro, displayValues: true},
}

type format struct {
	// newCodec is given the fields of a table's messages, sys_id first. It refuses those that the format cannot hold.
	newCodec func(table string, fields []Field) (Codec, error)
	// schemaType is what the registry calls the format's schemas, if it has any.
	schemaType sr.SchemaType
	// displayValues says that a reference holds its display value beside its id.
	displayValues bool
}

// HoldsDisplayValues reports whether a format writes a reference together with its display value.
func HoldsDisplayValues(formatName string) bool { return formats[formatName].displayValues }

// Codec writes and reads the values of one stream's messages in one format. It is safe for concurrent use.
//
// It knows nothing of the registry's framing, which a Serde adds, so one codec can wrap another in an envelope.
type Codec interface {
	// Schema returns the schema to register. It is empty for a format that uses no registry.
	Schema() string
	// CanRead fails unless a reader with Schema can read what was written with an earlier schema.
	CanRead(earlier string) error
	// Append appends a message's value. It must not allocate once dst is large enough.
	Append(dst []byte, m *Message) []byte
	// Decoder returns the decoder of the values that were written with a schema.
	Decoder(schema string) (Decoder, error)
}

// Field is one field of a message's value.
type Field struct {
	Name     string // as in JSON
	Kind     Kind
	Required bool // never null; only text can be required
}

// Message is what a codec writes.
type Message struct {
	Action string // insert, update or delete
	// Values has one value for each field. For a delete it has only the first, the sys_id.
	Values []Value
	// Unfit is where Append adds the index of each value that does not fit its field's kind, and that it wrote as null.
	Unfit []int

	// The rest is read only by an envelope.

	Op Op
	// Before is the row as it was last published, with one value for each field. It is nil for OpRead and OpCreate.
	Before []Value
	// ChangedAt is when the instance made the change, or zero if that is not known. CollectedAt is when it was read.
	ChangedAt, CollectedAt time.Time
	// Snapshot says that the row was read by a backfill or a share, and not found as a change.
	Snapshot bool
}

// Op is Debezium's letter for a kind of change.
type Op byte

// A row has one OpRead or OpCreate, then only OpUpdate, and OpDelete at its end.
const (
	OpRead   Op = 'r'
	OpCreate Op = 'c'
	OpUpdate Op = 'u'
	OpDelete Op = 'd'
)

// Value is one field's value, spelt as the Table API spells it.
type Value struct {
	Text []byte
	// Display is a reference's display value, for the formats that hold it.
	Display []byte
	Null    bool
	// Plain promises that Text holds no character that JSON must escape.
	Plain bool
}

// Decoder reads a value, and reports false if that is malformed. It gives no reason, which could quote the value.
type Decoder func(value []byte) (members []Member, ok bool)

// Member is one field of a decoded value.
type Member struct {
	// Name is the field's name as the format spells it. Field is the stream's name for it, or Name if the stream has no such field.
	Name, Field string
	// JSON is spelt the same for every version of a schema.
	JSON json.RawMessage
}
