package producer

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// Message encodes a row. The record is valid until the buffer is reset, and does not point into the row.
// It is nil if skip_if holds. An error makes the row a dead letter, and holds none of its values.
func (f *Format) Message(buf *Buffer, row servicenow.Row, c Change) (*kgo.Record, error) {
	r := reader{row: row, id: f.begin(buf, row.ID(), c), transforms: f.transforms}
	if f.transforms != nil {
		r.scratch = &buf.scratch
		if skip, err := f.transforms.Apply(r.scratch, r.column); skip || err != nil {
			return nil, err
		}
	}
	for _, h := range f.headers {
		text := r.text(h.source)
		if h.labelled && len(text) > 0 {
			buf.text = append(append(append(buf.text[:0], text...), ':'), r.text(h.display())...)
			text = buf.text
		}
		buf.addHeader(h.name, buf.keep(text))
	}
	var value []byte
	if f.avro {
		value = f.avroValue(buf, &r)
	} else {
		value = f.jsonValue(buf, &r)
	}
	return buf.record(f.topic, join(buf, f.keyPrefix, r.key(f.key)), buf.keep(value)), nil
}

// Key returns the whole key that Message gives the row, or would if skip_if did not hold.
func (f *Format) Key(row servicenow.Row) (string, error) {
	if f.key.from == fromID {
		return f.keyPrefix + row.ID(), nil
	}
	r := reader{row: row, id: []byte(row.ID()), transforms: f.transforms}
	if f.key.from == fromComputed || f.key.mask != transform.Clear {
		r.scratch = new(transform.Scratch)
	}
	if f.key.from == fromComputed {
		if err := f.transforms.Compute(r.scratch, r.column); err != nil {
			return "", err
		}
	}
	return f.keyPrefix + string(r.key(f.key)), nil
}

// Delete makes the records that say that a row is gone: one that holds its sys_id, a tombstone, or both in that order.
// The key is the whole key that the row had; an empty one means that it was keyed by its id.
func (f *Format) Delete(buf *Buffer, id, key string, c Change) []*kgo.Record {
	c.Action = config.Delete
	keptID, keptKey := f.begin(buf, id, c), join(buf, "", key)
	if key == "" {
		keptKey = join(buf, f.keyPrefix, id)
	}
	var records []*kgo.Record
	if f.deleteFormat != config.DeleteTombstone {
		records = append(records, buf.record(f.topic, keptKey, buf.keep(f.deletedValue(buf, keptID))))
	}
	if f.deleteFormat == config.DeleteTombstone || f.deleteFormat == config.DeleteBoth {
		records = append(records, buf.record(f.topic, keptKey, nil))
	}
	return records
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

func (f *Format) jsonValue(buf *Buffer, r *reader) []byte {
	out := beginJSON(buf, r.id)
	for i := 1; i < len(f.fields); i++ {
		field := &f.fields[i]
		out = append(out, field.jsonPrefix...)
		switch text := r.text(field.source); {
		case f.isNull(r, field, text):
			out = append(out, "null"...)
		case field.verbatim:
			out = r.row.AppendQuoted(out, field.index)
		default:
			var fits bool
			if out, fits = field.Kind.AppendJSON(out, text); !fits {
				buf.addHeader(field.unparsedHeader, buf.keep(text))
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

func (f *Format) avroValue(buf *Buffer, r *reader) []byte {
	f.beginAvro(buf, r.id)
	for i := 1; i < len(f.fields); i++ {
		field := &f.fields[i]
		var display []byte
		text := r.text(field.source)
		if f.isNull(r, field, text) {
			text = nil
		} else if field.Kind == schema.Reference {
			display = r.text(field.display())
		} else if text == nil {
			text = []byte{}
		}
		if !field.Kind.WriteAvro(&buf.avro, text, display) {
			buf.addHeader(field.unparsedHeader, buf.keep(text))
		}
	}
	return buf.avro.Buffer()
}

// isNull is true of an empty value, except that raw values keep "" for a field that the instance did send.
func (f *Format) isNull(r *reader, field *field, text []byte) bool {
	return len(text) == 0 && (!f.raw || field.from != fromComputed && !r.row.Has(field.index))
}

// reader is one row as it is published: with its computed fields, and masked.
type reader struct {
	row        servicenow.Row
	id         []byte
	transforms *transform.Rows
	scratch    *transform.Scratch
}

// text is the only way from a row into a message, so that nothing gets past its mask.
func (r *reader) text(s source) []byte {
	var text []byte
	switch s.from {
	case fromColumn:
		text = r.row.Value(s.index)
	case fromDisplay:
		// An empty date's display value is "UNKNOWN", but a journal's text is only in its display value.
		if text = r.row.Display(s.index); string(text) == "UNKNOWN" && len(r.row.Value(s.index)) == 0 {
			text = nil
		}
		s.mask = max(s.mask, s.displayMask)
	case fromComputed:
		text = r.scratch.Computed(s.index)
	case fromID:
		text = r.id
	}
	if s.mask == transform.Clear {
		return text
	}
	return r.transforms.Mask(r.scratch, s.mask, text)
}

func (r *reader) key(s source) []byte {
	if text := r.text(s); len(text) > 0 {
		return text
	}
	return r.id
}

// column gives expressions their inputs, which the transforms mask where they must.
func (r *reader) column(index int) []byte {
	if index == idIndex {
		return r.id
	}
	return r.row.Value(index)
}
