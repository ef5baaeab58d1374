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
	policy
	// The stream's settings.
	inserts, updates, deletes, deleteOnExit, changedOnly bool
	// table says that the topic is compacted, and rotated that the instance drops old rows by rotation.
	table, rotated bool
	// unlistedBefore and markers are as in view. deletesUnlisted says that a delete for such a row can be addressed.
	unlistedBefore           time.Time
	markers, deletesUnlisted bool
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
	// restored says that the row exists although an audit row says that it was deleted.
	restored bool
}

// decision is what to do with a row.
type decision struct {
	// deleteReason is set if a delete is to be published first, under the key of the old entry.
	deleteReason string
	// action is insert or update if the row is to be published.
	action string
	// skipped is the action that the settings left out, if they did.
	skipped string
	// entry is the row's entry from now on.
	entry *cursor.Entry
}

// row judges a row that was read.
func (g gate) row(old *cursor.Entry, row observed) decision {
	if g.prefetched && old != nil && old.State != cursor.Unverified {
		return decision{entry: old}
	}
	fresh := &cursor.Entry{Time: row.time, Count: row.count, Fingerprint: row.fingerprint, Key: row.key, Unsent: row.skipped}
	switch {
	case old == nil && g.seed && row.time.Before(g.unlistedBefore):
		return decision{entry: fresh}
	case old.InTopic():
		return g.published(old, fresh, row)
	case old != nil && old.State == cursor.Deleted:
		return g.unpublished(nil, fresh, row, false)
	}
	return g.unpublished(old, fresh, row, old == nil && g.predates(row))
}

// published judges a row that the topic holds. It does not ask whether the row is newer:
// an undelete or an import takes time and count backwards.
func (g gate) published(old, fresh *cursor.Entry, row observed) decision {
	// kept is the entry if the topic keeps the message that it has.
	kept := &cursor.Entry{Time: row.time, Count: row.count, Fingerprint: old.Fingerprint, Key: old.Key}
	edited := !old.HasVersion(row.time, row.count)
	changed := edited || old.Fingerprint != row.fingerprint
	switch {
	case row.skipped && g.deleteOnExit:
		return decision{deleteReason: producer.ReasonFilter, entry: fresh}
	case row.skipped:
		return decision{skipped: when(edited, config.Update), entry: kept}
	case g.republish:
	case old.Fingerprint == 0 && !edited:
		return decision{entry: fresh}
	case !changed:
		return decision{entry: kept}
	case !g.updates && !g.prefetched, g.changedOnly && (edited || !g.exact) && producer.SameValues(old.Fingerprint, row.fingerprint):
		return decision{skipped: when(edited, config.Update), entry: kept}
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

// unpublished judges a row that the topic does not hold. With existed, consumers may know it from elsewhere.
func (g gate) unpublished(old, fresh *cursor.Entry, row observed, existed bool) decision {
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
	case existed && !row.skipped:
		fresh.Fingerprint = cursor.NoMatch
	default:
		fresh.Fingerprint, fresh.Unsent = 0, true
	}
	return decision{skipped: when(edited, action), entry: fresh}
}

// predates reports whether a row with no entry is older than the stream, so that a change to it is an update.
func (g gate) predates(row observed) bool {
	switch {
	case g.unlistedBefore.IsZero() || g.prefetched || row.restored:
		return false
	case row.created.IsZero():
		return row.count > 0
	}
	return row.created.Before(g.unlistedBefore)
}

// rejected judges a row of which no message could be made. It reports whether the row is due a dead letter.
func (g gate) rejected(old *cursor.Entry, row observed) (entry *cursor.Entry, deadLetter bool) {
	entry = &cursor.Entry{Time: row.time, Count: row.count, Unsent: true, Rejected: true}
	if old.InTopic() {
		entry.Fingerprint, entry.Key, entry.Unsent = cursor.NoMatch, old.Key, false
	}
	return entry, g.republish || !old.HasVersion(row.time, row.count) || !old.Rejected
}

// unreadable judges a row that the instance cannot render, and gives it one dead letter until it can.
// The entry keeps the version that the topic holds, since the row may turn out not to have changed.
func (g gate) unreadable(old *cursor.Entry, row observed) (entry *cursor.Entry, deadLetter bool) {
	known := old != nil && old.State != cursor.Deleted
	switch {
	case g.prefetched && old != nil && old.State != cursor.Unverified:
		return old, false
	case old == nil && g.seed && row.time.Before(g.unlistedBefore):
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

// gone judges a row that the instance does not even count. audited is the time of its audit row, if it has one.
func (g gate) gone(old *cursor.Entry, audited time.Time) decision {
	reason := producer.ReasonAudited
	if audited.IsZero() {
		reason = producer.ReasonAbsent
	}
	switch {
	case old == nil && audited.IsZero():
		return decision{}
	case old == nil:
		return decision{deleteReason: when(g.deletes && g.deletesUnlisted, reason), entry: g.marker(audited)}
	case old.State == cursor.Deleted && old.Time.Before(audited):
		return decision{entry: g.marker(audited)}
	case old.State == cursor.Deleted:
		return decision{entry: old}
	case !g.deletes && g.table && old.InTopic():
		// Should deletes be wanted later, the table must still lose the row.
		return decision{entry: withState(old, cursor.Outside)}
	case !g.deletes, old.Unsent && g.inserts, audited.IsZero() && g.rotated:
		return decision{entry: g.marker(audited)}
	case audited.IsZero() && !g.released:
		return decision{entry: withState(old, cursor.Absent)}
	}
	return decision{deleteReason: reason, entry: g.marker(audited)}
}

// left judges a row that exists, and does not match the filter.
func (g gate) left(old *cursor.Entry) decision {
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

// hidden judges a row that the instance counts and does not show. That is more often lost access than intent.
func (g gate) hidden(old *cursor.Entry) decision {
	if old == nil || old.State == cursor.Deleted || old.State == cursor.Outside {
		return decision{entry: old}
	}
	next := withState(old, cursor.Hidden)
	if g.countsMisses {
		next.Misses = min(next.Misses+1, hiddenMisses)
	}
	if next.Misses == hiddenMisses {
		return g.gone(next, time.Time{})
	}
	return decision{entry: next}
}

// marker returns the entry of a row that has been removed. It is timed now, since the row's own timestamp may be years old.
func (g gate) marker(audited time.Time) *cursor.Entry {
	if !g.markers {
		return nil
	}
	return &cursor.Entry{Time: latest(g.now.Add(time.Second), audited), Count: -1, State: cursor.Deleted}
}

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
