package producer

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/internal/servicenow"
)

// FingerprintBits is the width of a fingerprint. The ledger uses the bits above it.
const FingerprintBits = 56

// What a fingerprint covers in place of values that there are none of. No field's name begins with a zero byte.
const (
	skippedRow       = "\x00skipped"
	failedExpression = "\x00failed"
)

// Fingerprint hashes what a row's message holds of some columns, given by their indexes in the selection: their values
// after masks, and the fields computed from them. The hash has no key, so a value that the message does not
// show must never go in: it could be found by guessing.
func (f *Format) Fingerprint(buf *Buffer, row servicenow.Row, columns []int) uint64 {
	if f.transforms == nil {
		return f.SourceFingerprint(buf, row, columns)
	}
	r := reader{row: row, id: []byte(row.ID()), transforms: f.transforms, scratch: &buf.scratch}
	skip, err := f.transforms.Apply(r.scratch, r.column)
	if skip {
		return sum([]byte(skippedRow))
	}
	text := buf.text[:0]
	for _, index := range columns {
		if s, ok := f.shown[index]; ok {
			text = appendValue(text, f.names[index], r.text(s))
		}
	}
	if err != nil {
		return sum(append(text, failedExpression...))
	}
	for _, c := range f.computed {
		if slices.ContainsFunc(f.transforms.Reads(c.index), func(index int) bool { return slices.Contains(columns, index) }) {
			text = appendValue(text, f.transforms.Computed[c.index].Name, r.text(c))
		}
	}
	buf.text = text
	return sum(text)
}

// SourceFingerprint hashes columns as the instance holds them. It equals Fingerprint where nothing is transformed.
// Elsewhere it serves only to compare a row with a ledger entry that was made so, and must not be stored or published.
func (f *Format) SourceFingerprint(buf *Buffer, row servicenow.Row, columns []int) uint64 {
	text := buf.text[:0]
	for _, index := range columns {
		text = appendValue(text, f.names[index], row.Value(index))
	}
	buf.text = text
	return sum(text)
}

// Transformed reports whether any mask or expression stands between a row and its message.
func (f *Format) Transformed() bool { return f.transforms != nil }

// appendValue leaves out an empty value, so that a column which is added or dropped while empty changes nothing.
func appendValue(text []byte, name string, value []byte) []byte {
	if len(value) == 0 {
		return text
	}
	text = append(append(text, name...), 0)
	return append(binary.AppendUvarint(text, uint64(len(value))), value...)
}

func sum(text []byte) uint64 { return xxhash.Sum64(text) & (1<<FingerprintBits - 1) }

// noteShown finds the columns and computed fields that reach the value, the key or a header.
func (f *Format) noteShown() {
	f.shown = map[int]source{}
	note := func(s source) {
		// A display value stands for its column, which is what dates it.
		if s.from == fromColumn || s.from == fromDisplay {
			f.shown[s.index] = source{index: s.index, mask: s.mask}
		}
	}
	for _, field := range f.fields {
		if note(field.source); field.from == fromComputed {
			f.computed = append(f.computed, field.source)
		}
	}
	for _, h := range f.headers {
		note(h.source)
	}
	note(f.key)
	if index := slices.Index(f.names, idField); index >= 0 {
		f.shown[index] = source{index: index}
	}
}

// Version writes the header nowstream.version: the timestamp and the count of edits,
// and a fingerprint where those two do not tell versions apart.
func Version(stamp time.Time, count int, fingerprint uint64) string {
	text := make([]byte, 0, 64)
	if !stamp.IsZero() {
		text = stamp.AppendFormat(text, time.RFC3339)
	}
	text = append(text, '/')
	if count >= 0 {
		text = strconv.AppendInt(text, int64(count), 10)
	}
	if fingerprint != 0 {
		text = strconv.AppendUint(append(text, '/'), fingerprint, 16)
	}
	return string(text)
}
