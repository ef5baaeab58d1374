package stream

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// publish takes a batch through the gate, and commits its messages, ledger entries and cursor in one transaction.
// It reports false if the batch was read under another plan: the pass has not moved, and will read it again.
func (l *loop) publish(ctx context.Context, b *batch) (committed bool, err error) {
	if slices.ContainsFunc(b.pages, func(page *servicenow.Page) bool { return len(page.Rows) > 0 }) {
		if err := l.followDictionary(ctx, b.pages, false); err != nil {
			return false, err
		}
	}
	if b.plan != l.plan {
		return false, nil
	}
	if len(b.pages) > 0 {
		if err := l.plan.Register(ctx); err != nil {
			return false, err
		}
	}
	t := l.newTransaction(b)
	if err := t.fill(ctx); err != nil {
		return false, err
	}
	if t.columnVanished {
		if err := l.followDictionary(ctx, b.pages, true); err != nil || b.plan != l.plan {
			return false, err
		}
	}
	return true, l.commit(ctx, t)
}

// commit changes the stream's state only once Kafka has it.
func (l *loop) commit(ctx context.Context, t *transaction) error {
	name, b := l.Settings.Name, t.batch
	out := producer.Batch{Messages: t.out.Messages, Ledger: l.ledgerRecords(t.entries, b.expired)}
	if b.store || len(out.Messages)+len(out.Ledger)+len(b.records) > 0 {
		// The cursor goes first, for at_least_once: a request must not vanish before its effect is stored.
		out.Cursor = append([]*kgo.Record{l.Offsets.Record(cursor.KindCursor, name, t.cursor.Marshal())}, b.records...)
		if err := l.Task.Commit(ctx, out); err != nil {
			return err
		}
	}
	l.State.apply(t.cursor, t.entries, b.expired)
	l.Status.Commit(&t.out.Tally)
	if len(out.Messages) > 0 {
		l.Task.Healthy()
	}
	t.out.Release()
	return nil
}

func (l *loop) ledgerRecords(entries map[string]cursor.Entry, expired expiredEntries) []*kgo.Record {
	var records []*kgo.Record
	name := l.Settings.Name
	partition := l.Offsets.Partition(name)
	add := func(generation int, id string, value []byte) {
		records = append(records, &kgo.Record{Topic: l.Offsets.Ledger, Partition: partition, Key: cursor.Key(name, generation, id), Value: value})
	}
	for id, entry := range entries {
		add(l.State.cursor.Generation, id, entry.Marshal())
	}
	for _, id := range expired.ids {
		add(expired.generation, id, nil)
	}
	return records
}

// transaction gathers what the gate decides about one batch.
type transaction struct {
	view  view
	batch *batch
	gate  gate

	out     *producer.Outbox
	entries map[string]cursor.Entry
	cursor  cursor.Cursor
	// collected is the host's time.
	collected time.Time
	// columnVanished is set if a row may have changed only because a column was dropped, which dates nothing in the dictionary.
	columnVanished bool
}

func (l *loop) newTransaction(b *batch) *transaction {
	v, s := l.view(), l.Settings
	t := &transaction{
		view: v, batch: b, out: producer.NewOutbox(l.Cluster, l.Offsets.DeadLetters),
		entries: map[string]cursor.Entry{}, cursor: v.cursor.Clone(), collected: time.Now(),
		gate: gate{
			policy: b.policy, cursor: v.cursor, now: v.now(),
			inserts: s.Publishes(config.Insert), updates: s.Publishes(config.Update), deletes: s.Publishes(config.Delete),
			deleteOnExit: s.OnFilterExit == config.Delete, changedOnly: s.ChangedOnly, keyedByID: s.KeyField == "sys_id",
			filtered: !v.plan.Filter.IsZero(), view: v.plan.Table.IsView(), timestamped: v.plan.Rows.TimeField != "",
		},
	}
	if b.advance != nil {
		b.advance(&t.cursor)
	}
	return t
}

func (t *transaction) fill(ctx context.Context) error {
	for _, page := range t.batch.pages {
		for _, row := range page.Rows {
			if err := t.addRow(ctx, row); err != nil {
				return err
			}
		}
		for _, row := range page.Unreadable {
			t.addUnreadable(row)
		}
	}
	for _, id := range t.batch.gone {
		t.addAbsent(id, t.gate.gone)
	}
	for _, id := range t.batch.left {
		t.addAbsent(id, t.gate.left)
	}
	return nil
}

func (t *transaction) addRow(ctx context.Context, row servicenow.Row) error {
	id, old := row.ID(), t.entry(row.ID())
	seen, err := t.observe(ctx, old, row)
	if err != nil {
		return err
	}
	d := t.gate.row(old, seen)
	switch {
	case d.skipped:
		t.out.Tally.Note(id, d.action, status.Skipped)
	case d.action != "":
		version := producer.Version(seen.version.Time, seen.version.Count, valueBits(seen.version.Hash))
		sent, err := t.view.plan.AddRow(ctx, t.out, row, t.change(d.action, version))
		if err != nil {
			return err
		}
		if !sent {
			d.entry = d.unsent
		} else if t.gate.late && seen.version.Time.Before(t.view.cursor.Tail) {
			t.out.Tally.FoundLate++
		}
		t.cursor.Published = true
	}
	if d.newVersion {
		noteWitness(&t.cursor, id, seen.version, t.gate.now)
	}
	t.record(id, d)
	return nil
}

func (t *transaction) observe(ctx context.Context, old *cursor.Entry, row servicenow.Row) (observed, error) {
	seen := observed{
		version: cursor.Entry{Time: row.Time(), Count: row.ModCount()},
		created: row.Created(), timeHidden: row.TimeHidden(), audited: t.batch.audited[row.ID()],
	}
	if t.gate.recordOnly && seedsVersionsOnly(t.view.plan) {
		return seen, nil
	}
	// A row that is withheld has no format, so none of its values reaches the ledger.
	format, err := t.view.plan.FormatFor(ctx, row)
	if format == nil {
		return seen, err
	}
	f := t.view.fingerprints
	seen.version.Hash = f.of(format, row)
	if t.view.cursor.FullLedger && !t.gate.keyedByID {
		// A row whose key cannot be made becomes a dead letter, which says why.
		seen.version.Key, _ = format.Key(row)
	}
	if old != nil {
		seen.valuesChanged = f.changed(old.Hash, seen.version.Hash, format, row)
		seen.valuesSame = t.gate.changedOnly && f.same(old.Hash, seen.version.Hash, format, row)
		unstamped := seen.valuesChanged && sameVersion(*old, row.Time(), row.ModCount())
		t.columnVanished = t.columnVanished || unstamped && f.lacksColumn(row)
	}
	return seen, nil
}

func (t *transaction) addUnreadable(row servicenow.Unreadable) {
	d := t.gate.unreadable(t.entry(row.ID), observed{
		version: cursor.Entry{Time: row.Time, Count: row.ModCount}, valuesChanged: t.view.plan.Hashed, audited: t.batch.audited[row.ID],
	})
	if d.action != "" {
		t.out.DeadLetter(t.view.settings, row.ID, d.action, row.Reason)
	}
	t.record(row.ID, d)
}

func (t *transaction) addAbsent(id string, decide func(old *cursor.Entry, key string, audited time.Time) decision) {
	old := t.entry(id)
	key, given := t.batch.keys[id]
	if !given {
		key = orZero(old).Key
	}
	d := decide(old, key, t.batch.audited[id])
	if d.action != "" {
		change := t.change(d.action, "deleted/"+t.view.client.Now().Format("2006-01-02T15:04:05.000Z"))
		t.out.Add(id, d.action, t.view.plan.Format.Delete(&t.out.Buffer, id, key, change)...)
	}
	if d.entry != nil {
		dropWitness(&t.cursor, id)
	}
	t.record(id, d)
}

// entry returns a row's ledger entry as this transaction leaves it, or nil.
func (t *transaction) entry(id string) *cursor.Entry {
	entry, ok := t.entries[id]
	if !ok {
		entry, ok = t.view.ledger.Get(id)
	}
	if !ok {
		return nil
	}
	return new(entry)
}

func (t *transaction) record(id string, d decision) {
	if d.entry != nil {
		t.entries[id] = *d.entry
	}
}

func (t *transaction) change(action, version string) producer.Change {
	return producer.Change{Action: action, Origin: t.gate.origin, Version: version, At: t.collected}
}
