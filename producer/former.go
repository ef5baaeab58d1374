package producer

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
)

// FingerprintBits is the width of what Format.Fingerprint returns.
const FingerprintBits = 56

// Fingerprint hashes what a row's message holds, apart from the columns that change with every edit.
func (f *Format) Fingerprint(buf *Buffer, row servicenow.Row, columns []int) uint64 {
	if f.transforms == nil {
		return f.SourceFingerprint(buf, row, columns)
	}
	return f.Draft(buf, row).Fingerprint>>editBits | 1<<48
}

// Transformed reports whether any mask or expression stands between a row and its message.
func (f *Format) Transformed() bool { return f.transforms != nil }

// Key returns the whole key of a row's message.
func (f *Format) Key(row servicenow.Row) (string, error) {
	d := f.Draft(new(Buffer), row)
	if d.Key == "" {
		return f.keyPrefix + row.ID(), d.err
	}
	return d.Key, nil
}

// Message drafts and encodes a row.
func (f *Format) Message(buf *Buffer, row servicenow.Row, c Change) (*kgo.Record, error) {
	return f.Draft(buf, row).Encode(c)
}

// AddRow encodes and adds a row. It reports false for one that is withheld, skipped or dead-lettered.
func (o *Outbox) AddRow(stream config.Stream, format *Format, row servicenow.Row, change Change) bool {
	draft := Withheld(&o.Buffer, row)
	if format != nil {
		draft = format.Draft(&o.Buffer, row)
	}
	message, err := o.Encode(draft, change)
	switch {
	case err != nil:
		o.DeadLetter(stream, row.ID(), change.Action, err.Error())
	case message == nil:
		o.Tally.Note(row.ID(), change.Action, status.Skipped)
	default:
		o.Add(row.ID(), change.Action, message)
	}
	return message != nil
}
