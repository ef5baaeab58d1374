package producer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/schema"
)

// Encode makes the draft's message, or nil if it is skipped. The record is valid until the buffer is reset, and does not
// point into the row. An error makes the row a dead letter, and holds none of its values.
func (d *Draft) Encode(c Change) (*kgo.Record, error) {
	if d.Skipped || d.err != nil {
		return nil, d.err
	}
	f, buf := d.format, d.buf
	f.begin(buf, d.Row.ID(), c)
	for i, h := range f.headers {
		text := d.headers[i].Text
		if h.labelled && len(text) > 0 {
			buf.text = append(append(append(buf.text[:0], text...), ':'), d.headers[i].Display...)
			text = buf.text
		}
		buf.addHeader(h.name, buf.keep(text))
	}
	message := c.message(d.values, d.Row.Time())
	if f.previous != nil {
		message.Before = d.before(c.MaskedVariables)
		d.addChanged(message.Before)
		if f.previous.masks != "" {
			buf.addHeader(headerMasks, join(buf, "", f.previous.masks))
		}
	}
	switch {
	case message.Before != nil:
		message.Op = schema.OpUpdate
	case message.Snapshot:
		message.Op = schema.OpRead
	default:
		message.Op = schema.OpCreate
	}
	value := f.value(buf, message)
	return buf.record(f.topic, f.Key(buf, d.Row.ID(), d.Key), value), nil
}

func (c Change) message(values []schema.Value, changedAt time.Time) schema.Message {
	return schema.Message{Values: values, ChangedAt: changedAt, CollectedAt: c.At, Snapshot: c.Origin == Backfill || c.Origin == Share}
}

// value encodes the fields. The text of one that does not fit its type goes into a header.
func (f *Format) value(buf *Buffer, message schema.Message) []byte {
	buf.message.Set(message)
	buf.text = f.Encode(buf.text[:0], &buf.message)
	for _, i := range buf.message.Unfit {
		buf.addHeader(f.fields[i].unparsedHeader, buf.keep(message.Values[i].Text))
	}
	return buf.keep(buf.text)
}

// Delete makes the records that say that a row is gone: one that holds its sys_id, a tombstone, or both in that order.
// The key is the whole key that the row had; an empty one means that it was keyed by its id.
func (f *Format) Delete(buf *Buffer, id, key string, c Change) []*kgo.Record {
	c.Action = config.Delete
	keptID, keptKey := f.begin(buf, id, c), f.Key(buf, id, key)
	if c.Reason != "" {
		buf.addHeader(headerReason, join(buf, "", c.Reason))
	}
	if f.enveloped {
		return f.envelopedDelete(buf, id, keptKey, c)
	}
	if f.deleteFormat == config.DeleteTombstone {
		return []*kgo.Record{buf.record(f.topic, keptKey, nil)}
	}
	value := f.value(buf, c.message([]schema.Value{{Text: keptID}}, c.DeletedAt))
	if f.deleteFormat != config.DeleteBoth {
		return []*kgo.Record{buf.record(f.topic, keptKey, value)}
	}
	tombstone := buf.record(f.topic, keptKey, nil)
	buf.addHeader(headerTombstoneFollows, join(buf, "", "true"))
	return []*kgo.Record{buf.record(f.topic, keptKey, value), tombstone}
}

// envelopedDelete makes a d if the row was published, since a consumer subtracts it. A tombstone follows unless delete_format is record.
func (f *Format) envelopedDelete(buf *Buffer, id string, key []byte, c Change) (records []*kgo.Record) {
	if c.Before != "" {
		before := f.beforeDelete(id, c)
		message := c.message(before[:1], c.DeletedAt)
		message.Op, message.Before = schema.OpDelete, before
		records = append(records, buf.record(f.topic, key, f.value(buf, message)))
	}
	if f.deleteFormat == config.DeleteTombstone || f.deleteFormat == config.DeleteBoth {
		records = append(records, buf.record(f.topic, key, nil))
	}
	return records
}
