package stream

import (
	"slices"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// shapeShift puts the number of a fingerprint's shape above its hash.
const shapeShift = producer.FingerprintBits

// shape is the set of columns that fingerprints covered for a time.
type shape struct {
	Number  uint8    `json:"number"`
	Columns []string `json:"columns"`
	Types   []string `json:"types"`
	// Transformed says that they covered the values after masks and expressions, and not as the instance holds them.
	Transformed bool `json:"transformed,omitzero"`
}

// fingerprints hashes rows. When the columns change, it compares a row under the columns that its entry
// was made with, so that a new column floods nobody with updates and hides no real change.
type fingerprints struct {
	plan *plan.Plan
	// always is false where a count tells versions apart, and only rows that hide theirs need a fingerprint.
	always  bool
	current uint8
	// shapes holds those that can still be compared. One that has lost a column is missing.
	shapes map[uint8]selectedShape
	buffer producer.Buffer
}

// selectedShape is a shape with its columns' indexes in the present selection.
type selectedShape struct {
	fields      []int
	transformed bool
}

// newFingerprints takes the shapes with the present one first.
func newFingerprints(shapes []shape, p *plan.Plan) *fingerprints {
	f := &fingerprints{plan: p, always: p.FingerprintsAll(), current: shapes[0].Number, shapes: map[uint8]selectedShape{}}
	for _, shape := range shapes {
		fields := make([]int, len(shape.Columns))
		for i, column := range shape.Columns {
			fields[i] = p.Rows.Index(column)
		}
		if !slices.Contains(fields, -1) {
			f.shapes[shape.Number] = selectedShape{fields, shape.Transformed}
		}
	}
	return f
}

// of returns zero for a row that needs no fingerprint, or is withheld and so has no format.
func (f *fingerprints) of(format *producer.Format, row servicenow.Row) uint64 {
	hash := f.plan.Fingerprint(&f.buffer, format, row)
	if hash == 0 {
		return 0
	}
	return uint64(f.current)<<shapeShift | hash
}

// under hashes a row as an entry of that shape was hashed.
func (f *fingerprints) under(s selectedShape, format *producer.Format, row servicenow.Row) uint64 {
	if s.transformed {
		return format.Fingerprint(&f.buffer, row, s.fields)
	}
	return format.SourceFingerprint(&f.buffer, row, s.fields)
}

// changed reports whether a row is known to have other values than when old was taken.
func (f *fingerprints) changed(old, now uint64, format *producer.Format, row servicenow.Row) bool {
	if old == 0 || now == 0 || valueBits(old) == valueBits(now) {
		return false
	}
	number := uint8(old >> shapeShift)
	shape, known := f.shapes[number]
	return number == f.current || known && f.under(shape, format, row) != valueBits(old)
}

// same reports whether a row is known to have the values that it had when old was taken, in all the present columns.
func (f *fingerprints) same(old, now uint64, format *producer.Format, row servicenow.Row) bool {
	if old == 0 || now == 0 {
		return false
	}
	shape, known := f.shapes[uint8(old>>shapeShift)]
	return valueBits(old) == valueBits(now) ||
		known && slices.Equal(shape.fields, f.shapes[f.current].fields) && f.under(shape, format, row) == valueBits(old)
}

func (f *fingerprints) lacksColumn(row servicenow.Row) bool {
	return slices.ContainsFunc(f.shapes[f.current].fields, func(field int) bool { return !row.Has(field) })
}

func valueBits(fingerprint uint64) uint64 { return fingerprint & (1<<shapeShift - 1) }
