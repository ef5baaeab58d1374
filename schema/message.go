package schema

import "time"

// Field is one field of a row.
type Field struct {
	Name     string // as in JSON
	Kind     Kind
	Required bool // never null; only for text, and for an integer that always fits
}

// Message is what a codec writes.
type Message struct {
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

	// These are kept, so that the next envelope and key allocate nothing.
	wrapped *wrapped
	key     *Message
}

// Set makes m the next message, and keeps its memory.
func (m *Message) Set(next Message) {
	next.Unfit, next.wrapped, next.key = m.Unfit[:0], m.wrapped, m.key
	*m = next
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

	// nested is the value of a field that is a record.
	nested *Message
}
