package connector

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// shapeShift puts the number of a fingerprint's shape above its 56 bits of hash.
const shapeShift = 56

// shape is the set of columns that fingerprints covered for a time.
type shape struct {
	Number  uint8    `json:"number"`
	Columns []string `json:"columns"`
	Types   []string `json:"types"`
}

// fingerprints hashes rows. When the columns change, it compares a row under the columns that its entry
// was made with, so that a new column floods nobody with updates and hides no real change.
type fingerprints struct {
	// always is false where a count tells versions apart, and only rows that hide theirs need a fingerprint.
	always  bool
	counted bool
	current uint8
	// fields gives each shape's columns in the present selection. A shape that has lost a column is missing.
	fields  map[uint8][]int
	names   []string
	scratch []byte
}

// newFingerprints takes the shapes with the present one first.
func newFingerprints(shapes []shape, p *plan.Plan) *fingerprints {
	f := &fingerprints{
		always: p.Hashed || p.ReconcileInterval > 0 || p.Stream.ChangedOnly, counted: p.Rows.CountField != "",
		current: shapes[0].Number, fields: map[uint8][]int{}, names: p.Rows.Fields,
	}
	for _, shape := range shapes {
		fields := make([]int, len(shape.Columns))
		for i, column := range shape.Columns {
			fields[i] = p.Rows.Index(column)
		}
		if !slices.Contains(fields, -1) {
			f.fields[shape.Number] = fields
		}
	}
	return f
}

func (f *fingerprints) countHidden(row servicenow.Row) bool { return f.counted && row.ModCount() < 0 }

// of returns zero for a row that needs no fingerprint.
func (f *fingerprints) of(row servicenow.Row) uint64 {
	if !f.always && !f.countHidden(row) {
		return 0
	}
	return f.under(f.current, row)
}

// under leaves out empty values, so that a column which is added or dropped while empty changes nothing.
func (f *fingerprints) under(shape uint8, row servicenow.Row) uint64 {
	text := f.scratch[:0]
	for _, field := range f.fields[shape] {
		if value := row.Value(field); len(value) > 0 {
			text = append(append(text, f.names[field]...), 0)
			text = append(binary.AppendUvarint(text, uint64(len(value))), value...)
		}
	}
	f.scratch = text
	return uint64(shape)<<shapeShift | valueBits(xxhash.Sum64(text))
}

// changed reports whether a row is known to have other values than when old was taken.
func (f *fingerprints) changed(old, now uint64, row servicenow.Row) bool {
	if old == 0 || now == 0 || sameValues(old, now) {
		return false
	}
	shape := uint8(old >> shapeShift)
	_, known := f.fields[shape]
	return shape == f.current || known && f.under(shape, row) != old
}

func (f *fingerprints) lacksColumn(row servicenow.Row) bool {
	return slices.ContainsFunc(f.fields[f.current], func(field int) bool { return !row.Has(field) })
}

func sameValues(a, b uint64) bool { return a != 0 && valueBits(a) == valueBits(b) }

func valueBits(fingerprint uint64) uint64 { return fingerprint & (1<<shapeShift - 1) }
