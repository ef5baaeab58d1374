package producer

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/schema"
)

// The headers of related records.
const (
	headerParentID    = "nowstream.parent_sys_id"
	headerParentTable = "nowstream.parent_table"
	headerAuditIDs    = "nowstream.audit_ids"
)

// ReasonParent is the header nowstream.reason on the delete of an attachment whose row has left the topic.
const ReasonParent = "parent"

// Parent is the row that a related record belongs to.
type Parent struct {
	ID, Table string
	// Key is the key of the row's own messages, as encoded. With nil, the record keeps its own key.
	Key []byte
}

// AddRelated ties an encoded record to its parent and adds it, unless that makes it too large.
func (o *Outbox) AddRelated(message *kgo.Record, parent Parent) error {
	message.Headers = append(message.Headers,
		kgo.RecordHeader{Key: headerParentID, Value: []byte(parent.ID)}, kgo.RecordHeader{Key: headerParentTable, Value: []byte(parent.Table)})
	if parent.Key != nil {
		message.Key = parent.Key
	}
	if _, err := o.checkSize(message, nil); err != nil {
		return err
	}
	o.Messages = append(o.Messages, message)
	o.Tally.Bytes += int64(sizeOf(message))
	return nil
}

// ReadRelated returns the parent of a related record that was read back, and the audit rows that it was made of, if any.
func ReadRelated(record *kgo.Record) (parent Parent, auditIDs []string) {
	parent.Key = record.Key
	for _, header := range record.Headers {
		switch header.Key {
		case headerParentID:
			parent.ID = string(header.Value)
		case headerParentTable:
			parent.Table = string(header.Value)
		case headerAuditIDs:
			auditIDs = strings.Split(string(header.Value), ",")
		}
	}
	return parent, auditIDs
}

// Quote treats text that was copied from a column as the messages treat the column: it gives the column's field, and the
// text through its mask. It reports false if the value holds nothing of the column.
func (f *Format) Quote(column, text string) (quoted Quoted, shown bool) {
	i := slices.IndexFunc(f.fields, func(field field) bool { return field.from == fromColumn && f.names[field.index] == column })
	if i < 0 || f.fields[i].mask == transform.Blank {
		return Quoted{}, false
	}
	field := &f.fields[i]
	quoted = Quoted{Field: field.Field, Text: text, raw: f.raw}
	if field.mask != transform.Clear {
		quoted.Text = string(f.transforms.Mask(new(transform.Scratch), field.mask, []byte(text)))
	} else if field.as != asText {
		// The audit may hold money with its currency, or without.
		quoted.Text = string(field.as.apply([]byte(text), []byte(text)))
	}
	return quoted, true
}

// Quoted is a value of a field.
type Quoted struct {
	schema.Field
	Text string
	raw  bool
}

// appendJSON reports false, and appends null, if the text does not fit the field's kind.
func (q Quoted) appendJSON(dst []byte) ([]byte, bool) {
	if q.Text == "" && !q.raw {
		return append(dst, "null"...), true
	}
	return q.Kind.AppendJSON(dst, []byte(q.Text))
}

// Save is one audited save of a row.
type Save struct {
	ID   string
	At   time.Time
	User string
	// Count is the row's sys_mod_count after the save, or -1. Unaudited counts the saves just before it that the audit lacks.
	Count, Unaudited int
	Changes          []FieldChange
	AuditIDs         []string
}

// FieldChange is what a save did to one field.
type FieldChange struct{ Old, New Quoted }

var saveFields = []schema.Field{
	{Name: idField, Required: true}, {Name: "at", Kind: schema.DateTime}, {Name: "user"},
	{Name: modCountField, Kind: schema.Integer}, {Name: "unaudited_saves", Kind: schema.Integer}, {Name: "changes", Kind: schema.Changes},
}

const modCountField = "sys_mod_count"

// SaveFormat turns saves into records. It is safe for concurrent use, with a Buffer for each goroutine.
type SaveFormat struct {
	*schema.Serde
	addressing
}

// NewSaveFormat takes the stream's name, table, format and key prefix. The schema's record is named <table>_changes.
func NewSaveFormat(s config.Stream, instance config.ServiceNow, topic string) (*SaveFormat, error) {
	address, err := newAddressing(s, instance, topic)
	if err != nil {
		return nil, err
	}
	s.Table += "_changes"
	serde, err := schema.NewSerde(schema.Spec{Stream: s, Topic: topic, Fields: saveFields})
	return &SaveFormat{serde, address}, err
}

// Encode makes a save's message. The text of a value that does not fit its type goes into a header.
func (f *SaveFormat) Encode(buf *Buffer, save Save, c Change) *kgo.Record {
	c.Version = Version(save.At, save.Count, 0)
	f.begin(buf, save.ID, c)
	buf.addHeader(headerAuditIDs, join(buf, "", strings.Join(save.AuditIDs, ",")))
	list := []byte{'['}
	appendValue := func(member string, value Quoted) {
		var fits bool
		list, fits = value.appendJSON(append(list, `,"`+member+`":`...))
		if !fits {
			buf.addHeader(HeaderUnparsed+value.Name+"."+member, join(buf, "", value.Text))
		}
	}
	for i, change := range save.Changes {
		if i > 0 {
			list = append(list, ',')
		}
		list, _ = schema.Text.AppendJSON(append(list, `{"field":`...), []byte(change.New.Name))
		appendValue("old", change.Old)
		appendValue("new", change.New)
		list = append(list, '}')
	}
	buf.message = schema.Message{Unfit: buf.message.Unfit, Values: []schema.Value{
		{Text: []byte(save.ID)}, {Text: []byte(save.At.Format(time.DateTime)), Null: save.At.IsZero()}, {Text: []byte(save.User), Null: save.User == ""},
		{Text: []byte(strconv.Itoa(save.Count)), Null: save.Count < 0}, {Text: []byte(strconv.Itoa(save.Unaudited))}, {Text: append(list, ']')},
	}}
	buf.text = f.Serde.Encode(buf.text[:0], &buf.message)
	value := buf.keep(buf.text)
	buf.text = f.EncodeKey(buf.text[:0], &buf.message, join(buf, f.keyPrefix, save.ID))
	return buf.record(f.topic, buf.keep(buf.text), value)
}

// WithReason adds the header nowstream.reason to the delete of a free-form object.
func WithReason(message *kgo.Record, reason string) *kgo.Record {
	message.Headers = append(message.Headers, kgo.RecordHeader{Key: headerReason, Value: []byte(reason)})
	return message
}
