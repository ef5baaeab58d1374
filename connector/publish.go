package connector

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/outbox"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// publish takes a read through the gate, and commits its messages, ledger entries and cursor in one transaction.
// Memory changes only after that.
func (s *stream) publish(ctx context.Context, r *read) error {
	defer func() {
		for _, page := range r.pages {
			page.Release()
		}
	}()
	// Rows that were read under another plan are dropped. The pass has not moved, and will read them again.
	if r.plan != s.plan {
		return nil
	}
	if slices.ContainsFunc(r.pages, func(page *servicenow.Page) bool { return len(page.Rows) > 0 }) {
		if err := s.followDictionary(ctx, r.pages, false); err != nil || r.plan != s.plan {
			return err
		}
	}
	if len(r.pages) > 0 {
		if err := s.plan.Register(ctx); err != nil {
			return err
		}
	}
	g := newGate(s, r, outbox.New(s.worker.cluster, s.worker.board.DeadLetters))
	if err := g.judge(ctx); err != nil {
		return err
	}
	if g.columnVanished {
		if err := s.followDictionary(ctx, r.pages, true); err != nil || r.plan != s.plan {
			return err
		}
	}

	batch := producer.Batch{Messages: g.out.Messages, Ledger: s.ledgerRecords(g.entries, r.expired), Cursor: r.records}
	if r.store || len(batch.Messages)+len(batch.Ledger)+len(batch.Cursor) > 0 {
		batch.Cursor = append(batch.Cursor, s.worker.board.Record(control.KindCursor, s.settings.Name, r.next.Marshal()))
		// The cursor goes first, for at_least_once: a request must not vanish before its effect is stored.
		slices.Reverse(batch.Cursor)
		if err := s.tenure.commit(ctx, batch); err != nil {
			return err
		}
	}

	s.cursor = r.next
	for id, entry := range g.entries {
		s.ledger.Put(id, entry)
	}
	for _, id := range r.expired.ids {
		r.expired.from.Remove(id)
	}
	r.then()
	s.status.Commit(&g.out.Tally)
	if len(batch.Messages) > 0 {
		s.slot.recovered()
	}
	g.out.Release()
	s.report()
	return nil
}

func (s *stream) ledgerRecords(entries map[string]cursor.Entry, expired expiredEntries) []*kgo.Record {
	var records []*kgo.Record
	add := func(generation int, id string, value []byte) {
		records = append(records, &kgo.Record{
			Topic: s.worker.board.Ledger, Partition: s.tenure.partition, Key: cursor.Key(s.settings.Name, generation, id), Value: value,
		})
	}
	for id, entry := range entries {
		add(s.cursor.Generation, id, entry.Marshal())
	}
	for _, id := range expired.ids {
		add(expired.generation, id, nil)
	}
	return records
}
