package producer

import (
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
	value := f.value(buf, c.Action, d.values)
	return buf.record(f.topic, f.wholeKey(buf, d.Row.ID(), d.Key), value), nil
}

// value encodes the fields. The text of one that does not fit its type goes into a header.
func (f *Format) value(buf *Buffer, action string, values []schema.Value) []byte {
	buf.message.Action, buf.message.Values = action, values
	buf.text = f.Encode(buf.text[:0], &buf.message)
	for _, i := range buf.message.Unfit {
		buf.addHeader(f.fields[i].unparsedHeader, buf.keep(values[i].Text))
	}
	return buf.keep(buf.text)
}

func (f *Format) wholeKey(buf *Buffer, id, ownKey string) []byte {
	if ownKey == "" {
		return join(buf, f.keyPrefix, id)
	}
	return join(buf, "", ownKey)
}

// Delete makes the records that say that a row is gone: one that holds its sys_id, a tombstone, or both in that order.
// The key is the whole key that the row had; an empty one means that it was keyed by its id.
func (f *Format) Delete(buf *Buffer, id, key string, c Change) []*kgo.Record {
	c.Action = config.Delete
	keptID, keptKey := f.begin(buf, id, c), f.wholeKey(buf, id, key)
	if c.Reason != "" {
		buf.addHeader(headerReason, join(buf, "", c.Reason))
	}
	if f.deleteFormat == config.DeleteTombstone {
		return []*kgo.Record{buf.record(f.topic, keptKey, nil)}
	}
	value := f.value(buf, c.Action, []schema.Value{{Text: keptID}})
	if f.deleteFormat != config.DeleteBoth {
		return []*kgo.Record{buf.record(f.topic, keptKey, value)}
	}
	tombstone := buf.record(f.topic, keptKey, nil)
	buf.addHeader(headerTombstoneFollows, join(buf, "", "true"))
	return []*kgo.Record{buf.record(f.topic, keptKey, value), tombstone}
}
