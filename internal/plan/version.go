package plan

import (
	"context"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// FormatFor returns the format that makes a row's message, key and fingerprint, or nil if the row is withheld.
// The row must have been read with Rows.
func (p *Plan) FormatFor(ctx context.Context, row servicenow.Row) (*producer.Format, error) {
	if withheld, err := p.Withholds(ctx, row); withheld || err != nil {
		return nil, err
	}
	if err := p.blankConditionals(ctx, row); err != nil {
		return nil, err
	}
	return p.followRules(ctx, row)
}

// Transformed reports whether a fingerprint may cover other values than the instance holds.
func (p *Plan) Transformed() bool { return p.Format.Transformed() || p.hashing != nil }

// FingerprintsAll reports whether every row needs a fingerprint. Otherwise a count tells versions apart.
func (p *Plan) FingerprintsAll() bool {
	return p.Hashed || p.ReconcileInterval > 0 || p.Stream.ChangedOnly
}

// NeedsFingerprint reports whether a row's timestamp and count are not all of its version.
func (p *Plan) NeedsFingerprint(row servicenow.Row) bool {
	return p.FingerprintsAll() || p.Rows.CountField != "" && row.ModCount() < 0
}

// Fingerprint hashes the Tracked columns of a row as its format publishes them. It is zero for a row that
// needs none, or has no format.
func (p *Plan) Fingerprint(buf *producer.Buffer, format *producer.Format, row servicenow.Row) uint64 {
	if format == nil || !p.NeedsFingerprint(row) {
		return 0
	}
	return format.Fingerprint(buf, row, p.tracked)
}

// Version gives a row's header nowstream.version.
func (p *Plan) Version(ctx context.Context, buf *producer.Buffer, row servicenow.Row) (string, error) {
	format, err := p.FormatFor(ctx, row)
	return producer.Version(row.Time(), row.ModCount(), p.Fingerprint(buf, format, row)), err
}

// AddRow adds a row's message to an outbox. It reports false for a row that is withheld, skipped or dead-lettered.
func (p *Plan) AddRow(ctx context.Context, out *producer.Outbox, row servicenow.Row, change producer.Change) (bool, error) {
	format, err := p.FormatFor(ctx, row)
	return err == nil && out.AddRow(p.Stream, format, row, change), err
}
