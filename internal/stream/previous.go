package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/producer"
)

// previousRows is the part of a transaction that keeps rows' values in the ledger, for previous: true and envelopes.
//
// A row's values are there exactly while the topic holds a message that this ledger has seen published. An entry says
// less, since it may have been recorded without one. So an envelope's op goes by the values alone.
type previousRows struct {
	// active is set if the stream keeps values, or the ledger still has some.
	active  bool
	changed map[string]cursor.Previous
	// maxBytes is what a record of the ledger may hold.
	maxBytes int
}

func (l *loop) newPreviousRows(v view) previousRows {
	if !v.settings.KeepsPrevious() && !v.cursor.PruneOwed {
		return previousRows{}
	}
	return previousRows{active: true, changed: map[string]cursor.Previous{}, maxBytes: l.Cluster.MaxRecordBytes(l.Offsets.Ledger)}
}

// previousOf returns a row's values as this transaction leaves them.
func (t *transaction) previousOf(id string) cursor.Previous {
	if p, ok := t.previous.changed[id]; ok || !t.previous.active {
		return p
	}
	return t.view.ledger.Previous(id)
}

// previousRecord returns nil if the ledger already has these values.
func (t *transaction) previousRecord(id string, was, p cursor.Previous) (*kgo.Record, error) {
	if p == was || p.IsZero() && was.IsZero() {
		return nil, nil
	}
	record := t.view.ledger.PreviousRecord(id, p)
	if size := kafka.RecordBytes(record); size > t.previous.maxBytes {
		return nil, fmt.Errorf("the row has %d bytes in the ledger and %s takes %d; "+
			"raise that topic's max.message.bytes or exclude the large field, then resync the row", size, record.Topic, t.previous.maxBytes)
	}
	return record, nil
}

// setPrevious stores values that no message depends on. If they are too large, the ledger keeps what it has.
func (t *transaction) setPrevious(id string, was, p cursor.Previous) {
	if record, _ := t.previousRecord(id, was, p); record != nil {
		t.addPrevious(id, p, record)
	}
}

func (t *transaction) addPrevious(id string, p cursor.Previous, record *kgo.Record) {
	t.previous.changed[id] = p
	t.changes.AddPrevious(record)
}

// encode makes a row's message. With previous, it fails too if the ledger cannot hold the row. Otherwise the caller
// applies the decision and calls remember, in that order.
func (t *transaction) encode(draft *producer.Draft, was cursor.Previous, d decision, change producer.Change) (message *kgo.Record, remember func(), err error) {
	if d.deleteReason != "" && t.view.settings.HasEnvelope() {
		draft.RecallPublished("") // the old key ends with a d, so the new one begins with a c
	}
	message, err = t.out.Encode(draft, change)
	if err != nil || !t.view.settings.KeepsPrevious() {
		return message, func() {}, err
	}
	id, p := draft.Row.ID(), cursor.Previous{Row: draft.Published(), Watched: draft.Watched(), Class: draft.Class()}
	record, err := t.previousRecord(id, was, p)
	return message, func() {
		if record != nil {
			t.addPrevious(id, p, record)
		}
	}, err
}

// rememberUnpublished stores what a read that published nothing has shown.
func (t *transaction) rememberUnpublished(draft *producer.Draft, old, entry *cursor.Entry) {
	// The gate returns the old entry itself for a read that is older than it.
	if !t.view.settings.KeepsPrevious() || entry == old {
		return
	}
	id := draft.Row.ID()
	var was cursor.Previous
	if old != nil {
		was = t.previousOf(id)
	}
	p := cursor.Previous{Row: was.Row, Watched: draft.Watched(), Class: was.Class}
	if p.Row == "" {
		p.Class = draft.Class()
	}
	// The fingerprint proves what the last message held, as when previous has just been turned on.
	published := was.Row != "" || !t.view.settings.HasEnvelope() && !t.gate.seed && t.view.cursor.InScope(entry.Time)
	if published && old.InTopic() && draft.Fingerprint != 0 && old.Fingerprint == draft.Fingerprint {
		p.Row, p.Class = draft.Confirmed(), draft.Class()
	}
	t.setPrevious(id, was, p)
}

// forgetPrevious removes the values that a row's new entry has no use for.
func (t *transaction) forgetPrevious(id string, old, entry *cursor.Entry) {
	gone := entry == nil || entry.State == cursor.Deleted || !t.view.settings.KeepsPrevious()
	if !t.previous.active || old == nil || !gone && (entry.InTopic() || !old.InTopic()) {
		return
	}
	was := t.previousOf(id)
	p := cursor.Previous{Watched: was.Watched, Class: was.Class}
	if gone {
		p = cursor.Previous{}
	}
	t.setPrevious(id, was, p)
}

// planEarlierRows prepares for the earlier rows that a batch may publish as before, or prune. It returns the plan that holds now.
func (l *loop) planEarlierRows(ctx context.Context, b *batch) (*plan.Plan, error) {
	ids := b.pruned
	if l.plan.Stream.HasEnvelope() {
		ids = slices.Concat(ids, b.gone, b.left, b.hidden)
	}
	if l.plan.Stream.HasEnvelope() && l.plan.Completes() {
		for _, page := range b.pages {
			ids = append(ids, page.IDs()...)
		}
	}
	classes, ledger := map[string]bool{}, l.State.ledger()
	for _, id := range ids {
		if p := ledger.Previous(id); p.Row != "" {
			classes[p.Class] = true
		}
	}
	if len(classes) == 0 {
		return l.plan, nil
	}
	for name := range classes {
		class, err := l.plan.Class(ctx, name)
		if err == nil {
			err = class.Register(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	if l.plan.HasVariables() && l.plan.Stream.HasEnvelope() {
		masked, err := l.plan.MaskedVariables(ctx)
		if err != nil {
			return nil, err
		}
		b.maskedVariables = masked
	}
	if slices.ContainsFunc(b.pages, func(page *servicenow.Page) bool { return len(page.Rows) > 0 }) {
		return l.plan, nil
	}
	// A column may just have turned secret, and Drafts checks that only for rows.
	return l.plan.Current(transport.WithMeter(ctx, nil))
}

// addDelete publishes a delete. An envelope's d needs the earlier row, so without one only the tombstone is left.
func (t *transaction) addDelete(id, key string, change producer.Change) error {
	format := t.view.plan.Format
	if t.view.settings.HasEnvelope() {
		was := t.previousOf(id)
		format, change.Before = t.view.plan.FormatOf(was.Class), was.Row
	}
	records := format.Delete(&t.out.Buffer, id, key, change)
	if change.Before != "" {
		if err := t.out.Fits(records[0]); err != nil {
			return err
		}
	}
	if len(records) > 0 {
		t.out.Add(id, config.Delete, records...)
	}
	return nil
}

// expireRetired removes a row from the ledger of an earlier generation.
func (t *transaction) expireRetired(ledger cursor.Ledger, ids []string) {
	holdsPrevious := ledger.HoldsPrevious()
	for _, id := range ids {
		if holdsPrevious {
			t.changes.AddPrevious(ledger.PreviousRecord(id, cursor.Previous{}))
		}
		t.changes.Set(ledger, id, nil)
	}
}

// adoptPrevious notes what new settings mean for the values in the ledger.
func (l *loop) adoptPrevious(c *cursor.Cursor) {
	c.PruneOwed = l.State.ledger().HoldsPrevious()
	// The rows that a wider filter lets in have not changed, so they are recorded without an event.
	scope := eventScope(l.plan)
	c.Seeding = c.Seeding || scope != "" && scope != c.EventScope && c.Backfill == nil
	c.EventScope = scope
}
