package producer

import (
	"encoding/binary"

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
	id := f.begin(buf, d.Row.ID(), c)
	for i, h := range f.headers {
		text := d.headers[i].Text
		if h.labelled && len(text) > 0 {
			buf.text = append(append(append(buf.text[:0], text...), ':'), d.headers[i].Display...)
			text = buf.text
		}
		buf.addHeader(h.name, buf.keep(text))
	}
	var value []byte
	if f.avro {
		value = f.avroValue(buf, id, d.values)
	} else {
		value = f.jsonValue(buf, id, d.values)
	}
	return buf.record(f.topic, f.wholeKey(buf, d.Row.ID(), d.Key), buf.keep(value)), nil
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
		buf.addHeader(HeaderReason, join(buf, "", c.Reason))
	}
	if f.deleteFormat == config.DeleteTombstone {
		return []*kgo.Record{buf.record(f.topic, keptKey, nil)}
	}
	value := buf.keep(f.deletedValue(buf, keptID))
	if f.deleteFormat != config.DeleteBoth {
		return []*kgo.Record{buf.record(f.topic, keptKey, value)}
	}
	tombstone := buf.record(f.topic, keptKey, nil)
	buf.addHeader(headerTombstoneFollows, join(buf, "", "true"))
	return []*kgo.Record{buf.record(f.topic, keptKey, value), tombstone}
}

func (f *Format) deletedValue(buf *Buffer, id []byte) []byte {
	if !f.avro {
		buf.text = append(beginJSON(buf, id), '}')
		return buf.text
	}
	f.beginAvro(buf, id)
	for range f.fields[1:] {
		schema.Text.WriteAvro(&buf.avro, nil, nil)
	}
	return buf.avro.Buffer()
}

func beginJSON(buf *Buffer, id []byte) []byte {
	out, _ := schema.Text.AppendJSON(append(buf.text[:0], `{"sys_id":`...), id)
	return out
}

func (f *Format) jsonValue(buf *Buffer, id []byte, values []schema.Value) []byte {
	out := beginJSON(buf, id)
	for i := 1; i < len(f.fields); i++ {
		field, value := &f.fields[i], &values[i]
		out = append(out, field.jsonPrefix...)
		switch {
		case value.Null:
			out = append(out, "null"...)
		case value.Plain && field.Kind <= schema.Reference:
			out = append(append(append(out, '"'), value.Text...), '"')
		default:
			var fits bool
			if out, fits = field.Kind.AppendJSON(out, value.Text); !fits {
				buf.addHeader(field.unparsedHeader, buf.keep(value.Text))
			}
		}
	}
	buf.text = append(out, '}')
	return buf.text
}

// beginAvro writes Confluent's frame, a zero and the schema's id, and then the sys_id.
func (f *Format) beginAvro(buf *Buffer, id []byte) {
	var frame [5]byte
	binary.BigEndian.PutUint32(frame[1:], uint32(f.schemaID.Load()))
	buf.avro.Reset(nil)
	_, _ = buf.avro.Write(frame[:]) // only appends
	buf.avro.WriteBytes(id)
}

func (f *Format) avroValue(buf *Buffer, id []byte, values []schema.Value) []byte {
	f.beginAvro(buf, id)
	for i := 1; i < len(f.fields); i++ {
		field, text := &f.fields[i], values[i].Text
		if values[i].Null {
			text = nil
		} else if text == nil {
			text = []byte{}
		}
		if !field.Kind.WriteAvro(&buf.avro, text, values[i].Display) {
			buf.addHeader(field.unparsedHeader, buf.keep(text))
		}
	}
	return buf.avro.Buffer()
}
