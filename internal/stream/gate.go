package stream

import (
	"cmp"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
)

// gate alone decides what is published, by comparing a row with its ledger entry. Its methods are pure functions.
type gate struct {
	policy
	// The stream's settings.
	inserts, updates, deletes, deleteOnExit, changedOnly bool
	keyedByID, filtered, view, timestamped               bool
	cursor                                               cursor.Cursor
	// now is the instance's time.
	now time.Time
}

// observed is what was read of a row.
type observed struct {
	// version holds the row's timestamp, count, fingerprint and key.
	version    cursor.Entry
	created    time.Time
	timeHidden bool
	// valuesChanged and valuesSame compare the row with its entry. Neither is set if that cannot be done.
	valuesChanged, valuesSame bool
	// audited is the time of the audit row that prompted the read, if one did.
	audited time.Time
}

// decision is what to do with a row.
type decision struct {
	// action is empty if nothing is to be published or counted.
	action string
	// skipped says that the settings leave the change out.
	skipped bool
	// entry is nil to leave the ledger as it is.
	entry *cursor.Entry
	// unsent replaces entry if no message comes of the row.
	unsent *cursor.Entry
	// newVersion is set if the row is a version that the stream has not dealt with before.
	newVersion bool
}

// row judges a row that was read. old is nil if the ledger has no entry for it.
func (g gate) row(old *cursor.Entry, row observed) decision {
	if old != nil && g.prefetched {
		return decision{}
	}
	was, entry := orZero(old), row.version
	entry.Kept = latest(entry.Time, was.Kept, row.audited)
	if row.timeHidden {
		entry.Kept = latest(entry.Kept, g.now.Add(time.Second))
	}
	if old != nil && !g.republish && !changed(was, row) {
		return refreshed(was, entry, row.audited)
	}
	if g.recordOnly {
		// What is newer than the settled time is for the tail and the sweeps to publish.
		if old != nil || !entry.Time.Before(g.cursor.Settled) {
			return decision{}
		}
		return decision{entry: g.worthKeeping(old, entry), newVersion: true}
	}

	action := g.action(old, row)
	unsent := entry
	unsent.Key = cmp.Or(was.Key, entry.Key)
	unchanged := g.changedOnly && old != nil && !was.Deleted && !was.Unsent && row.valuesSame
	if !g.republish && (unchanged || action == config.Insert && !g.inserts || action == config.Update && !g.updates) {
		// An entry would make the backfill drop a row that it has still to insert.
		if old == nil && g.backfillPublishes() {
			return decision{action: action, skipped: true}
		}
		return decision{action: action, skipped: true, entry: g.worthKeeping(old, unsent), newVersion: true}
	}
	unsent.Unsent = action == config.Insert
	return decision{action: action, entry: g.worthKeeping(old, entry), unsent: g.worthKeeping(old, unsent), newVersion: true}
}

// changed does not ask whether the row is newer: an undelete or an import takes time and count backwards.
func changed(old cursor.Entry, row observed) bool {
	neverRead := old.Unreadable && old.Time.IsZero() && old.Hash == 0
	return old.Deleted || neverRead || !sameVersion(old, row.version.Time, row.version.Count) || row.valuesChanged
}

func sameVersion(e cursor.Entry, stamp time.Time, count int) bool {
	return e.Time.Equal(stamp) && e.Count == count
}

// action is insert for a backfilled row, and for the first message about a row too new for the backfill.
func (g gate) action(old *cursor.Entry, row observed) string {
	first, count := !row.audited.IsZero(), row.version.Count
	switch {
	case g.prefetched:
		return config.Insert
	case old != nil:
		first = old.Deleted || old.Unsent
	case g.ledgerIsWhole():
		// A view's row can be newer than the member that dates it. Only a seed may leave an old row to the tail.
		undated := row.created.IsZero() || g.view
		first = first || !row.created.Before(earliest(g.cursor.Began, g.cursor.Settled)) || undated && (g.inserts || !g.timestamped)
	case row.created.IsZero():
		// Where nothing tells a new row from an edited one, it takes the action that gets it published.
		first = first || count == 0 || count < 0 && !g.updates
	default:
		// A row created before the settled time has been published, though its entry has expired.
		first = first || !row.created.Before(g.cursor.Settled)
	}
	// Where inserts are not wanted, an edit made before the first poll still is.
	if first && (g.inserts || count <= 0) {
		return config.Insert
	}
	return config.Update
}

// unreadable gives a row one dead letter, until it can be read again. The entry keeps the version
// that the topic holds, since the row may turn out not to have changed.
func (g gate) unreadable(old *cursor.Entry, row observed) decision {
	entry := cursor.Entry{Count: -1, Unsent: g.prefetched || row.version.Count == 0}
	if old != nil {
		entry = *old
	}
	published := old != nil && !old.Deleted && !row.version.Time.IsZero() && !row.valuesChanged && sameVersion(entry, row.version.Time, row.version.Count)
	if g.recordOnly || old != nil && g.prefetched || published && !g.republish {
		return decision{}
	}
	d := decision{entry: &entry}
	if !entry.Unreadable || g.republish {
		d.action = config.Update
	}
	entry.Unreadable, entry.Kept = true, latest(entry.Kept, row.version.Time, g.now.Add(time.Second), row.audited)
	return d
}

// gone judges a row that the table no longer has. key is the one that the topic holds it under, if known.
func (g gate) gone(old *cursor.Entry, key string, audited time.Time) decision {
	return g.remove(old, key, audited, g.deletes)
}

// left judges a row that no longer matches the filter.
func (g gate) left(old *cursor.Entry, key string, audited time.Time) decision {
	// A row with no entry needs no delete, but a marker if a prefetched page may hold it.
	if !g.deleteOnExit || orZero(old).Deleted || old == nil && !g.backfillPublishes() {
		return decision{}
	}
	return g.remove(old, key, audited, old != nil)
}

// remove publishes a delete, once, and leaves a marker that stops a prefetched or repeated read from undoing it.
func (g gate) remove(old *cursor.Entry, key string, audited time.Time, wanted bool) decision {
	if old != nil && old.Deleted && !g.republish {
		return refreshed(*old, *old, audited)
	}
	// The marker is timed at its publication, since the row's own timestamp may be years old.
	d := decision{entry: &cursor.Entry{Deleted: true, Count: -1, Kept: latest(g.now.Add(time.Second), audited)}}
	if wanted && (key != "" || g.keyedByID) && (old != nil || g.mayBeInTopic(audited)) {
		d.action = config.Delete
	}
	return d
}

// mayBeInTopic reports whether consumers may hold a row that has no entry.
func (g gate) mayBeInTopic(audited time.Time) bool {
	switch {
	case g.republish:
		return true
	case !g.cursor.Published && audited.Before(g.cursor.Began):
		return false
	default:
		// Only a filter gives a reason to keep quiet about rows that a full ledger has never seen.
		return !g.filtered || !g.ledgerIsWhole()
	}
}

// worthKeeping returns nil for an entry that nothing can ever ask for, so that memory follows the rate of change.
func (g gate) worthKeeping(old *cursor.Entry, entry cursor.Entry) *cursor.Entry {
	readAgain := !entry.Kept.Before(g.cursor.Settled)
	newerThanPrefetch := g.cursor.Backfill != nil && !g.prefetched
	if old != nil || readAgain || newerThanPrefetch || g.cursor.FullLedger {
		return &entry
	}
	return nil
}

// refreshed keeps the entry of an unchanged row up to date, and alive for as long as an audit row points at it.
func refreshed(old, seen cursor.Entry, audited time.Time) decision {
	entry := old
	entry.Hash, entry.Key, entry.Unreadable, entry.Kept = seen.Hash, cmp.Or(old.Key, seen.Key), false, latest(old.Kept, audited)
	if entry == old {
		return decision{}
	}
	return decision{entry: &entry}
}

// ledgerIsWhole reports whether every row that has been published has an entry.
func (g gate) ledgerIsWhole() bool {
	return g.cursor.FullLedger && (g.cursor.Backfill == nil || g.backfillPublishes())
}

func (g gate) backfillPublishes() bool { return g.cursor.Backfill != nil && !g.cursor.Backfill.Seed }

func orZero(entry *cursor.Entry) cursor.Entry {
	if entry == nil {
		return cursor.Entry{}
	}
	return *entry
}
