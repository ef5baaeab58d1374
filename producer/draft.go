package producer

import (
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// Draft is a row after masks and transforms, not yet encoded. It is valid until its buffer's next draft.
type Draft struct {
	Row servicenow.Row
	// Skipped says that the row has no message: skip_if holds, or the row is withheld.
	Skipped bool
	// Key is the whole key, or empty if the stream is keyed by sys_id.
	Key string
	// Fingerprint identifies the message's content. It is zero if Skipped.
	Fingerprint uint64

	format *Format
	buf    *Buffer
	// err is the failure of an expression.
	err     error
	id      []byte
	values  []schema.Value // one for each field
	headers []schema.Value // one for each of the stream's own headers

	// published is the row as last published, and lastRead its watched fields as last read. Unless known, the row is new.
	published string
	lastRead  map[string]string
	known     bool
}

// Withheld returns the draft of a row of which nothing may leave.
func Withheld(buf *Buffer, row servicenow.Row) *Draft {
	d := &buf.draft
	*d = Draft{Row: row, Skipped: true, buf: buf, id: d.id[:0], values: d.values[:0], headers: d.headers[:0]}
	return d
}

// Draft applies the transforms and masks to a row. Only package plan calls it, which first withholds what is secret.
func (f *Format) Draft(buf *Buffer, row servicenow.Row) *Draft {
	d := Withheld(buf, row)
	d.format, d.id = f, append(d.id, row.ID()...)
	d.evaluate()
	return d
}

// IsWithheld reports whether nothing of the row may leave, whatever skip_if says.
func (d *Draft) IsWithheld() bool { return d.format == nil }

// Class returns the table whose columns the draft has. It is empty for a withheld row.
func (d *Draft) Class() string {
	if d.IsWithheld() {
		return ""
	}
	return string(d.format.table)
}

func (d *Draft) evaluate() {
	f := d.format
	d.Skipped, d.Fingerprint, d.headers = false, 0, d.headers[:0]
	if f.transforms != nil {
		d.Skipped, d.err = f.transforms.Apply(&d.buf.scratch, d.column)
	}
	d.Key = d.ownKey()
	switch {
	case d.Skipped:
	case d.err != nil:
		d.Fingerprint = failedFingerprint
	default:
		d.readValues()
		d.Fingerprint = d.fingerprint()
	}
}

// Version returns the row's header nowstream.version.
func (d *Draft) Version() string { return Version(d.Row.Time(), d.Row.ModCount(), d.Fingerprint) }

// ownKey is worked out for a skipped row too, whose delete may still have to be addressed.
func (d *Draft) ownKey() string {
	f := d.format
	if f.key.from == fromID {
		return ""
	}
	if f.key.from == fromComputed && (d.err != nil || d.Skipped && f.transforms.Compute(&d.buf.scratch, d.column) != nil) {
		return ""
	}
	text := d.text(f.key)
	if len(text) == 0 {
		text = d.id
	}
	return f.keyPrefix + string(text)
}

func (d *Draft) readValues() {
	f := d.format
	if len(f.fields) > cap(d.values) {
		d.values = make([]schema.Value, len(f.fields))
	}
	d.values = d.values[:len(f.fields)]
	for i := range f.fields {
		field, value := &f.fields[i], &d.values[i]
		if field.plainColumn {
			value.Text, value.Plain = d.Row.PlainValue(field.index)
		} else {
			value.Text, value.Plain = d.text(field.source), false
		}
		// Raw values keep "" for a field that the instance did send.
		value.Null = len(value.Text) == 0 && (!f.raw || field.from != fromComputed && field.from != fromID && !d.Row.Has(field.index))
		value.Display = nil
		if field.withDisplay && !value.Null {
			value.Display = d.text(field.display())
		}
	}
	for _, h := range f.headers {
		value := schema.Value{Text: d.text(h.source)}
		if h.labelled && len(value.Text) > 0 {
			value.Display = d.text(h.display())
		}
		d.headers = append(d.headers, value)
	}
}

// text reads a source through its mask.
func (d *Draft) text(s source) []byte {
	var text []byte
	switch s.from {
	case fromColumn:
		text = d.Row.Value(s.index)
	case fromDisplay:
		text = d.Row.Display(s.index)
		// An empty date's display value is "UNKNOWN", but a journal's text is only in its display value.
		if string(text) == "UNKNOWN" && len(d.Row.Value(s.index)) == 0 {
			text = nil
		}
		s.mask = max(s.mask, s.displayMask)
	case fromComputed:
		text = d.buf.scratch.Computed(s.index)
	case fromID:
		text = d.id
	}
	switch {
	case s.mask == transform.Clear && s.as == asText:
		return text
	case s.mask == transform.Clear:
		return d.convert(s, text)
	case s.as == asCurrency:
		return nil
	}
	return d.format.transforms.Mask(&d.buf.scratch, s.mask, text)
}

// column gives expressions their inputs, which the transforms mask where they must.
func (d *Draft) column(index int) []byte {
	if index == idIndex {
		return d.id
	}
	if index <= firstInput {
		return d.format.inputs[firstInput-index].read(d)
	}
	return d.Row.Value(index)
}
