package stream

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/producer"
)

// migrate turns a cursor of format 1 into today's. Its ledger may hold only recent rows, and no fingerprints of
// messages, so a pass is owed that records every row without publishing it.
func (l *loop) migrate(ctx context.Context, topic kafka.Topic) error {
	s := l.plan.Stream
	return l.store(ctx, true, func(c *cursor.Cursor) {
		seedUnfinished := c.Backfill != nil && c.Backfill.Seed
		if seedUnfinished {
			c.Backfill = nil
		}
		if !s.Backfills() {
			c.Since = latest(c.Began, s.Start.UTC())
		}
		c.Seeding, c.PassOwed = seedUnfinished || !c.FullLedger, true
		c.Source, c.Topic, c.LedgerID, c.Settings = l.plan.Source(l.ServiceNow), storedTopic(topic), l.State.ledgers.TopicID(), l.plan.Digest()
		c.FullLedger, c.Published = false, false
		l.State.ledger().Recount(c)
	})
}

// format1Hashes compares a row with an entry of format 1. Where a table has no count or no timestamp,
// nothing else shows an edit that was made during the upgrade.
type format1Hashes struct {
	// Shapes are the sets of columns that hashes covered, the newest first.
	Shapes []format1Shape `json:"shapes"`
	buffer producer.Buffer
}

type format1Shape struct {
	// Number is the top byte of each hash that covers these columns.
	Number  uint8    `json:"number"`
	Columns []string `json:"columns"`
}

func (s *State) loadFormat1() error {
	value := s.offsets.Value(cursor.KindColumns, s.name)
	if value == nil {
		return nil
	}
	hashes, err := cursor.Unmarshal[*format1Hashes](value)
	if err != nil {
		return cursor.Unusable("columns", s.name, err)
	}
	s.format1 = hashes
	return nil
}

// migrate returns the entry with a fingerprint in place of its hash: the draft's if the row is unchanged,
// one that matches nothing if it has changed, and none if that cannot be told.
func (f *format1Hashes) migrate(entry *cursor.Entry, p *plan.Plan, draft *producer.Draft) *cursor.Entry {
	if entry == nil || !entry.Format1 {
		return entry
	}
	migrated := *entry
	migrated.Format1, migrated.Fingerprint = false, 0
	if f == nil {
		return &migrated
	}
	const hashBits = 56
	for _, shape := range f.Shapes {
		fields := make([]int, len(shape.Columns))
		for i, column := range shape.Columns {
			fields[i] = p.Rows.Index(column)
		}
		if shape.Number != uint8(entry.Fingerprint>>hashBits) || slices.Contains(fields, -1) {
			continue
		}
		migrated.Fingerprint = cursor.NoMatch
		if p.Format.SourceFingerprint(&f.buffer, draft.Row, fields) == entry.Fingerprint&(1<<hashBits-1) {
			migrated.Fingerprint = draft.Fingerprint
		}
	}
	return &migrated
}

// dropFormat1 removes the record of shapes, once a pass has read every row.
func (l *loop) dropFormat1(ctx context.Context) error {
	if c := l.State.cursor; l.State.format1 == nil || c.PassOwed || c.FullPass != nil || c.Backfill != nil {
		return nil
	}
	l.State.format1 = nil
	removal := l.Offsets.Record(cursor.KindColumns, l.Settings.Name, nil)
	return l.commit(ctx, l.newTransaction(&batch{plan: l.plan, records: []*kgo.Record{removal}}))
}
