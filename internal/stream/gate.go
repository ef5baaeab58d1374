package stream

import (
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/producer"
)

// hiddenMisses is how many full passes in a row must miss a hidden row before it counts as deleted.
const hiddenMisses = 2

// gate alone decides what is published, by comparing a row with its ledger entry.
// Its methods are pure functions, in which a nil entry is a row that the ledger does not have.
type gate struct {
	// policy is that of the batch's pass (pass.go).
	policy
	// The stream's settings.
	inserts, updates, deletes, deleteOnExit, changedOnly bool
	// table says that the topic is compacted, and rotated that the instance drops old rows by rotation.
	table, rotated bool
	// Consumers may know rows from before unrecordedBefore that the ledger does not, as when a stream had no backfill.
	// deletesUnrecorded says that such a row gets a delete, which needs its key to follow from its id.
	unrecordedBefore  time.Time
	deletesUnrecorded bool
	// markers keeps an entry for each removed row, so that an older read of the row cannot bring it back.
	markers bool
	// now is the instance's time.
	now time.Time
}

// observed is what was read of a row.
type observed struct {
	time        time.Time
	count       int
	fingerprint uint64
	key         string
	// created is zero if it is unknown.
	created time.Time
	// skipped says that skip_if or a secret keeps the row out of the topic.
	skipped bool
	// Where skip_if selects changes, passedOver says that it has skipped this one, which takes no row out of the topic.
	// event says that it has let this one through, even if the message equals the last.
	passedOver, event bool
	// restored says that the row exists although an audit row says that it was deleted.
	restored bool
}

// decision is what to do with a row.
type decision struct {
	// deleteReason is set if a delete is to be published first, under the key of the old entry.
	deleteReason string
	// action is insert or update if the row is to be published.
	action string
	// skippedAction is the action that the settings left out, if they did.
	skippedAction string
	// entry is the row's entry from now on.
	entry *cursor.Entry
}

// judgeRow is for a row that was read.
func (g gate) judgeRow(old *cursor.Entry, row observed) decision {
	if g.prefetched && old != nil && old.State != cursor.Unverified {
		return decision{entry: old}
	}
	fresh := &cursor.Entry{Time: row.time, Count: row.count, Fingerprint: row.fingerprint, Key: row.key, Unsent: row.skipped}
	switch {
	case old == nil && g.seed && row.time.Before(g.unrecordedBefore):
		return decision{entry: fresh}
	case old.InTopic():
		return g.judgePublished(old, fresh, row)
	case old != nil && old.State == cursor.Deleted:
		return g.judgeUnpublished(nil, fresh, row, false)
	}
	return g.judgeUnpublished(old, fresh, row, old == nil && g.predates(row) || row.event && old != nil && !old.Rejected)
}

// judgePublished is for a row that the topic holds. It does not ask whether the row is newer:
// an undelete or an import takes time and count backwards.
func (g gate) judgePublished(old, fresh *cursor.Entry, row observed) decision {
	// kept is the entry if the topic keeps the message that it has.
	kept := &cursor.Entry{Time: row.time, Count: row.count, Fingerprint: old.Fingerprint, Key: old.Key}
	edited := !old.HasVersion(row.time, row.count)
	changed := edited || old.Fingerprint != row.fingerprint
	switch {
	case row.skipped && g.deleteOnExit && !row.passedOver:
		fresh.Fingerprint = cursor.NoMatch
		return decision{deleteReason: producer.ReasonFilter, entry: fresh}
	case row.skipped:
		return decision{skippedAction: when(edited, config.Update), entry: kept}
	case g.republish, row.event && g.updates:
		// It is published whatever its entry says.
	case old.Fingerprint == 0 && !edited:
		// The entry had no fingerprint yet, and takes this one.
		return decision{entry: fresh}
	case !changed:
		return decision{entry: kept}
	case !g.updates && !g.prefetched:
		return decision{skippedAction: when(edited, config.Update), entry: kept}
	case g.changedOnly && (edited || !g.exact) && producer.SameValues(old.Fingerprint, row.fingerprint):
		// changed_only leaves out an edit that altered no published value.
		return decision{skippedAction: when(edited, config.Update), entry: kept}
	}
	d := decision{action: config.Update, entry: fresh}
	if g.prefetched {
		d.action = config.Insert
	}
	if g.table && old.Key != "" && old.Key != row.key {
		d.deleteReason = producer.ReasonKey
	}
	return d
}

// judgeUnpublished is for a row that the topic does not hold. With existed, consumers may know it from elsewhere.
func (g gate) judgeUnpublished(old, fresh *cursor.Entry, row observed, existed bool) decision {
	edited := !old.HasVersion(row.time, row.count)
	action := config.Insert
	// Where inserts are not wanted, an edit still is, even one made before the row's first poll.
	if existed || !g.inserts && (g.republish || edited && (row.count > 0 || old != nil)) {
		action = config.Update
	}
	wanted := g.republish || action == config.Insert && g.inserts || action == config.Update && g.updates
	switch {
	case wanted && !row.skipped:
		return decision{action: action, entry: fresh}
	case existed && !row.skipped, row.skipped && hadItsDelete(old):
		fresh.Fingerprint = cursor.NoMatch
	default:
		fresh.Fingerprint, fresh.Unsent = 0, true
	}
	return decision{skippedAction: when(edited, action), entry: fresh}
}

// predates reports whether a row with no entry is older than the stream, so that a change to it is an update.
func (g gate) predates(row observed) bool {
	switch {
	case g.unrecordedBefore.IsZero() || g.prefetched || row.restored:
		return false
	case row.created.IsZero():
		return row.count > 0
	}
	return row.created.Before(g.unrecordedBefore)
}

// judgeRejected is for a row of which no message could be made. It reports whether the row is due a dead letter.
func (g gate) judgeRejected(old *cursor.Entry, row observed) (entry *cursor.Entry, deadLetter bool) {
	entry = &cursor.Entry{Time: row.time, Count: row.count, Unsent: true, Rejected: true}
	if old.InTopic() {
		entry.Fingerprint, entry.Key, entry.Unsent = cursor.NoMatch, old.Key, false
	}
	return entry, g.republish || !old.HasVersion(row.time, row.count) || !old.Rejected
}

// judgeRejectedDelete is judgeRejected for a row that was not read, and whose d is too large.
// The topic keeps the row until a later attempt succeeds, since a tombstone alone would leave a changelog's sum wrong.
func (g gate) judgeRejectedDelete(old *cursor.Entry) (entry *cursor.Entry, deadLetter bool) {
	entry = &cursor.Entry{Time: old.Time, Count: -1, Fingerprint: cursor.NoMatch, Key: old.Key, State: cursor.Outside, Rejected: true}
	return entry, g.republish || !deleteRejected(old)
}

// judgeUnreadable is for a row that the instance cannot render, and gives it one dead letter until it can.
// The entry keeps the version that the topic holds, since the row may turn out not to have changed.
func (g gate) judgeUnreadable(old *cursor.Entry, row observed) (entry *cursor.Entry, deadLetter bool) {
	known := old != nil && old.State != cursor.Deleted
	switch {
	case g.prefetched && old != nil && old.State != cursor.Unverified:
		return old, false
	case old == nil && g.seed && row.time.Before(g.unrecordedBefore):
		return &cursor.Entry{Time: row.time, Count: row.count}, false
	case !known:
		return &cursor.Entry{Count: -1, Unsent: true, Unreadable: true}, true
	}
	next := *old
	next.State, next.Misses = cursor.Present, 0
	if !g.republish && !row.time.IsZero() && row.count >= 0 && old.HasVersion(row.time, row.count) {
		return &next, false
	}
	next.Unreadable = true
	return &next, g.republish || !old.Unreadable
}

// judgeGone is for a row that the instance does not even count. audited is the time of its audit row, if it has one.
func (g gate) judgeGone(old *cursor.Entry, audited time.Time) decision {
	reason := producer.ReasonAudited
	if audited.IsZero() {
		reason = producer.ReasonAbsent
	}
	switch {
	case old == nil && audited.IsZero():
		return decision{}
	case old == nil:
		return decision{deleteReason: when(g.deletes && g.deletesUnrecorded, reason), entry: g.marker(audited)}
	case old.State == cursor.Deleted && old.Time.Before(audited):
		return decision{entry: g.marker(audited)}
	case old.State == cursor.Deleted:
		return decision{entry: old}
	case !g.deletes && awaitsDelete(old):
		return decision{entry: old}
	case !g.deletes && old.InTopic() && (g.table || !g.rotated):
		// Should deletes be wanted later, this one is due. It is timed now, for the cleanup.
		return decision{entry: &cursor.Entry{Time: g.now, Count: -1, Fingerprint: cursor.NoMatch, Key: old.Key, State: cursor.Outside}}
	case !g.deletes, old.Unsent && g.inserts, hadItsDelete(old), audited.IsZero() && g.rotated:
		// Deletes are not wanted, or no consumer has the row, or rotation dropped it.
		return decision{entry: g.marker(audited)}
	case audited.IsZero() && !g.released && !deleteRejected(old):
		// The guard counts the absent rows before any is deleted.
		return decision{entry: withState(old, cursor.Absent)}
	}
	return decision{deleteReason: reason, entry: g.marker(audited)}
}

// judgeLeft is for a row that exists, and does not match the filter.
func (g gate) judgeLeft(old *cursor.Entry) decision {
	switch {
	case old != nil && old.State == cursor.Deleted:
		return decision{entry: old}
	case old == nil && !g.deleteOnExit:
		return decision{}
	case !old.InTopic():
		return decision{entry: g.marker(time.Time{})}
	case !g.deleteOnExit:
		return decision{entry: withState(old, cursor.Outside)}
	case g.guardExits && !g.released:
		return decision{entry: withState(old, cursor.Absent)}
	}
	return decision{deleteReason: producer.ReasonFilter, entry: g.marker(time.Time{})}
}

// judgeHidden is for a row that the instance counts and does not show. That is more often lost access than intent.
func (g gate) judgeHidden(old *cursor.Entry) decision {
	if old == nil || old.State == cursor.Deleted || old.State == cursor.Outside {
		return decision{entry: old}
	}
	next := withState(old, cursor.Hidden)
	if g.countsMisses {
		next.Misses = min(next.Misses+1, hiddenMisses)
	}
	if next.Misses == hiddenMisses {
		return g.judgeGone(next, time.Time{})
	}
	return decision{entry: next}
}

// marker returns the entry of a row that has been removed. The cleanup drops a marker by its time, so that is
// now, rounded up to a whole second, and not the row's own timestamp, which may be years old.
func (g gate) marker(audited time.Time) *cursor.Entry {
	if !g.markers {
		return nil
	}
	return &cursor.Entry{Time: latest(g.now.Add(time.Second), audited), Count: -1, State: cursor.Deleted}
}

// hadItsDelete is true of a row that was deleted from the topic because skip_if came to match it.
func hadItsDelete(e *cursor.Entry) bool {
	return e != nil && e.Unsent && e.Fingerprint == cursor.NoMatch
}

// awaitsDelete is true of a row that went while the stream published no deletes.
func awaitsDelete(e *cursor.Entry) bool {
	return e.State == cursor.Outside && e.Count < 0 && e.Fingerprint == cursor.NoMatch
}

// deleteRejected is true of a row whose delete was due, past the guard if need be, and became a dead letter.
func deleteRejected(e *cursor.Entry) bool { return e.Rejected && awaitsDelete(e) }

func withState(old *cursor.Entry, state cursor.RowState) *cursor.Entry {
	entry := *old
	entry.State = state
	return &entry
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
