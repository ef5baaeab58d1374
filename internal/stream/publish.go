package stream

import (
	"cmp"
	"context"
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
	if b.plan != l.plan {
		return false, nil
	}
	current, err := l.planEarlierRows(ctx, b)
	if err != nil {
		return false, err
	}
	if current != l.plan {
		return false, l.adopt(ctx, current)
	}
	t := l.newTransaction(b)
	current, err = l.plan.Drafts(ctx, &t.out.Buffer, b.pages, t.addRow)
	if err != nil {
		return false, err
	}
	if current != l.plan {
		return false, l.adopt(ctx, current)
	}
	for _, page := range b.pages {
		for _, warning := range page.Warnings {
			l.Status.Warn(warning)
		}
	}
	t.addMissingRows()
	if err := l.commit(ctx, t); err != nil || b.related == nil {
		return true, err
	}
	return l.publishRelated(ctx, b.related)
}

// commit changes the stream's state only once Kafka has it.
func (l *loop) commit(ctx context.Context, t *transaction) error {
	if err := t.pinKeySchema(); err != nil {
		return err
	}
	name, b := l.Settings.Name, t.batch
	records := append(l.storeOutcome(t), b.records...)
	if b.differences != nil {
		records = append(records, l.State.differencesRecord(*b.differences))
	}
	changed := len(t.out.Messages)+len(t.changes.Records)+len(records) > 0
	// A failed local copy has given the gate wrong answers, and Commit then ends the session.
	copyFailed := l.State.ledgers.Err() != nil
	if changed || b.storeCursor || copyFailed {
		out := producer.Batch{Messages: t.out.Messages, Ledger: t.changes.Records}
		out.Partitions = l.partitions(t.cursor)
		// The cursor goes first, so that with at_least_once a request is not removed before its effect is stored.
		out.Cursor = append([]*kgo.Record{l.Offsets.Record(cursor.KindCursor, name, t.cursor.Marshal())}, records...)
		if record := l.progressRecord(ctx, t); record != nil {
			out.Progress = append(out.Progress, record)
		}
		if err := l.Task.Commit(ctx, out, &t.changes); err != nil {
			return err
		}
		l.progress.note(t)
	}
	l.State.cursor = t.cursor
	if b.differences != nil {
		l.State.differences = *b.differences
	}
	if b.resync != nil {
		l.State.resync = *b.resync
	}
	l.Status.Commit(&t.out.Tally)
	if len(t.out.Messages) > 0 {
		l.Task.Healthy()
	}
	t.out.Release()
	return nil
}

// transaction gathers what the gate decides about one batch.
type transaction struct {
	view  view
	batch *batch
	gate  gate
	// format1 reads the ledger entries that the first release stored.
	format1   *format1Hashes
	followers []*follower

	out     *producer.Outbox
	changes cursor.Changes
	// entries holds the changes by id, for a row that comes twice in one batch.
	entries  map[string]*cursor.Entry
	previous previousRows
	cursor   cursor.Cursor
	// collected is the host's time.
	collected time.Time
}

func (l *loop) newTransaction(b *batch) *transaction {
	v := l.view()
	s, unrecorded := v.settings, v.unrecordedBefore()
	t := &transaction{
		view: v, batch: b, format1: l.State.format1, followers: l.followers, out: producer.NewOutbox(l.Cluster, l.Offsets.DeadLetters, l.ServiceNow.InstanceID()),
		entries: map[string]*cursor.Entry{}, previous: l.newPreviousRows(v), cursor: v.cursor, collected: time.Now(),
		gate: gate{
			policy: b.policy, now: v.now(), table: v.cursor.Topic.IsTable(), rotated: v.plan.Table.Rotated,
			inserts: s.Publishes(config.Insert), updates: s.Publishes(config.Update) && s.Mode != config.Initial, deletes: s.Publishes(config.Delete),
			deleteOnExit: s.DeletesOnExit(), changedOnly: s.ChangedOnly,
			unrecordedBefore: unrecorded, markers: v.needsMarkers(),
			deletesUnrecorded: !unrecorded.IsZero() && s.KeyField == "sys_id" && (v.plan.Filter.IsZero() || v.cursor.Seeding) &&
				!s.HasEnvelope() && !v.plan.Format.SelectsChanges(),
		},
	}
	if b.advance != nil {
		b.advance(&t.cursor)
	}
	if b.generation == v.cursor.Generation {
		for _, id := range b.expired {
			t.set(id, t.entry(id), nil)
		}
	} else if len(b.expired) > 0 {
		t.expireRetired(l.State.ledgerOf(b.generation), b.expired)
	}
	t.prunePrevious()
	return t
}

func (t *transaction) addRow(draft *producer.Draft) {
	row := draft.Row
	t.noteClass(row)
	id, stored := row.ID(), t.entry(row.ID())
	seen := observed{
		time: row.Time(), count: row.ModCount(), created: row.Created(),
		fingerprint: draft.Fingerprint, key: draft.Key, skipped: draft.Skipped, restored: !t.batch.audited[id].IsZero(),
	}
	// A database view takes its creation time from one member, and its row may have appeared later.
	if t.view.plan.Table.IsView() && !t.view.cursor.Seeding {
		seen.created = time.Time{}
	}
	// This comes before recall, after which a skip_if with changed() would hold for every row that has not just changed.
	if draft.Skipped && t.batch.related != nil {
		t.batch.related.skipped[id] = true
	}
	old := t.format1.migrate(stored, t.view.plan, draft)
	seen, previous := t.recall(draft, old, seen)
	d := t.gate.judgeRow(old, seen)
	if err := t.applyToRow(draft, stored, previous, d, seen); err != nil {
		entry, deadLetter := t.gate.judgeRejected(old, seen)
		if deadLetter {
			t.out.DeadLetter(t.view.settings, id, cmp.Or(d.action, config.Delete), err.Error())
		}
		t.set(id, stored, entry)
	} else if d.action == "" {
		t.rememberUnpublished(draft, old, d.entry)
	} else if t.gate.late && seen.time.Before(t.view.cursor.Tail) {
		t.out.Tally.FoundLate++
	}
}

// applyToRow carries out a decision about a row that was read. If a message cannot be made, it changes nothing.
func (t *transaction) applyToRow(draft *producer.Draft, old *cursor.Entry, previous cursor.Previous, d decision, seen observed) error {
	id := draft.Row.ID()
	if d.action == "" {
		return t.apply(id, old, d)
	}
	message, remember, err := t.encode(draft, previous, d, t.change(d.action, producer.Version(seen.time, seen.count, seen.fingerprint)))
	if err != nil {
		return err
	}
	if err := t.apply(id, old, d); err != nil {
		return err
	}
	remember()
	t.out.Add(id, d.action, message)
	return nil
}

// addMissingRows deals with the rows of which the instance gave no values.
func (t *transaction) addMissingRows() {
	b := t.batch
	for _, page := range b.pages {
		for _, row := range page.Unreadable {
			t.addUnreadable(row)
		}
	}
	for _, id := range b.gone {
		t.addMissing(id, func(old *cursor.Entry) decision { return t.gate.judgeGone(old, b.audited[id]) })
	}
	for _, id := range b.left {
		t.addMissing(id, t.gate.judgeLeft)
	}
	for _, id := range b.hidden {
		t.addMissing(id, t.gate.judgeHidden)
	}
}

func (t *transaction) addUnreadable(row servicenow.Unreadable) {
	old := t.entry(row.ID)
	entry, deadLetter := t.gate.judgeUnreadable(old, observed{time: row.Time, count: row.ModCount})
	if deadLetter {
		t.out.DeadLetter(t.view.settings, row.ID, config.Update, row.Reason)
	}
	t.set(row.ID, old, entry)
}

func (t *transaction) addMissing(id string, judge func(old *cursor.Entry) decision) {
	// A repair's request carries the keys that verify read in the topic, which outrank the ledger.
	if key, inTopic := t.batch.keys[id]; inTopic {
		old, found := t.entry(id), cursor.Entry{Count: -1, Fingerprint: cursor.NoMatch}
		if old.InTopic() {
			found = *old
		}
		found.Key = entryKey(t.view.plan, id, key)
		t.set(id, old, &found)
	}
	old := t.entry(id)
	if err := t.apply(id, old, judge(old)); err != nil {
		entry, deadLetter := t.gate.judgeRejectedDelete(old)
		if deadLetter {
			t.out.DeadLetter(t.view.settings, id, config.Delete, err.Error())
		}
		t.set(id, old, entry)
	}
}

// apply carries out all of a decision but its message. If the delete is too large, it changes nothing.
func (t *transaction) apply(id string, old *cursor.Entry, d decision) error {
	if d.deleteReason != "" {
		change := t.change(config.Delete, "deleted/"+t.view.client.Now().Format("2006-01-02T15:04:05.000Z"))
		change.Reason, change.DeletedAt = d.deleteReason, t.batch.audited[id]
		key := ""
		if old != nil {
			key = old.Key
		}
		if err := t.addDelete(id, key, change); err != nil {
			return err
		}
	}
	if d.skippedAction != "" {
		t.out.Tally.Note(id, d.skippedAction, status.Skipped)
	}
	t.set(id, old, d.entry)
	return nil
}

// entry returns a row's entry as this transaction leaves it, or nil.
func (t *transaction) entry(id string) *cursor.Entry {
	if entry, ok := t.entries[id]; ok {
		return entry
	}
	return t.view.ledger.Get(id)
}

func (t *transaction) set(id string, old, entry *cursor.Entry) {
	if old == entry || old != nil && entry != nil && *old == *entry {
		return
	}
	t.forgetPrevious(id, old, entry)
	t.markDue(id, old, entry)
	t.entries[id] = entry
	t.changes.Set(t.view.ledger, id, entry)
	t.cursor.Tally(old, -1)
	t.cursor.Tally(entry, 1)
}

func (t *transaction) change(action, version string) producer.Change {
	return producer.Change{Action: action, Origin: t.gate.origin, Version: version, At: t.collected, MaskedVariables: t.batch.maskedVariables}
}
