package connector

import (
	"cmp"
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/outbox"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// gate alone decides whether a row is news, by comparing it with the ledger. It serves one read.
type gate struct {
	*stream
	read *read
	out  *outbox.Outbox
	// entries are the ledger's changes, which wait for the commit.
	entries map[string]cursor.Entry
	// clock is the instance's time, and collected the host's.
	clock, collected time.Time
	// columnVanished is set if a row may be news only because a column was dropped, which dates nothing in the dictionary.
	columnVanished bool
}

func newGate(s *stream, r *read, out *outbox.Outbox) *gate {
	return &gate{stream: s, read: r, out: out, entries: map[string]cursor.Entry{}, clock: s.now(), collected: time.Now()}
}

func (g *gate) judge(ctx context.Context) error {
	for _, page := range g.read.pages {
		for _, row := range page.Rows {
			if err := g.row(ctx, row); err != nil {
				return err
			}
		}
		for _, row := range page.Unreadable {
			g.unreadable(row)
		}
	}
	for _, id := range g.read.gone {
		g.absent(id, g.settings.Publishes(config.Delete))
	}
	for _, id := range g.read.left {
		// A row with no entry needs no delete, but a marker if a prefetched page may hold it.
		if old, known := g.entry(id); g.settings.OnFilterExit == config.Delete && !old.Deleted && (known || g.backfillPublishes()) {
			g.absent(id, known)
		}
	}
	return nil
}

func (g *gate) row(ctx context.Context, row servicenow.Row) error {
	id := row.ID()
	old, known := g.entry(id)
	if known && g.read.pass == passBackfill {
		// The page was prefetched, so whatever dealt with the row since knows better.
		return nil
	}
	format, err := g.formatFor(ctx, row)
	if err != nil {
		return err
	}
	entry := g.entryOf(format, row, old)
	if known && g.read.pass != passResync && !g.differs(old, entry, format, row) {
		g.refresh(id, old, entry)
		return nil
	}
	if g.read.pass == passSeed {
		// What is newer than settled is for the tail and the sweeps to publish.
		if !known && entry.Time.Before(g.cursor.Settled) {
			g.record(id, entry)
		}
		return nil
	}

	action, keyInTopic := g.action(row, old, known), cmp.Or(old.Key, entry.Key)
	unchanged := g.settings.ChangedOnly && known && !old.Deleted && !old.Unsent && g.fingerprints.same(old.Hash, entry.Hash, format, row)
	if g.read.pass != passResync && (unchanged || !g.settings.Publishes(action)) {
		// An entry would make the backfill drop a row that it has still to insert.
		if entry.Key = keyInTopic; known || !g.backfillPublishes() {
			g.record(id, entry)
		}
		g.out.Tally.Note(id, action, status.Skipped)
		return nil
	}
	sent, err := g.out.Row(ctx, g.plan, row, g.change(action, g.version(entry)))
	if err != nil {
		return err
	}
	if !sent {
		entry.Key, entry.Unsent = keyInTopic, action == config.Insert
	}
	if sent && g.read.pass == passSweep && entry.Time.Before(g.cursor.Tail) {
		g.out.Tally.FoundLate++
	}
	g.read.next.Published = true
	g.record(id, entry)
	return nil
}

// differs is the test for news. Newer is not the test: an undelete or an import takes time and count backwards.
func (g *gate) differs(old, entry cursor.Entry, format *producer.Format, row servicenow.Row) bool {
	neverRead := old.Unreadable && old.Time.IsZero() && old.Hash == 0
	if old.Deleted || neverRead || !sameVersion(old, entry.Time, entry.Count) {
		return true
	}
	changed := g.fingerprints.changed(old.Hash, entry.Hash, format, row)
	g.columnVanished = g.columnVanished || changed && g.fingerprints.lacksColumn(row)
	return changed
}

func sameVersion(e cursor.Entry, stamp time.Time, count int) bool {
	return e.Time.Equal(stamp) && e.Count == count
}

// action is insert for a backfilled row, and for the first message about a row too new for the backfill.
func (g *gate) action(row servicenow.Row, old cursor.Entry, known bool) string {
	_, undeleted := g.read.audited[row.ID()]
	var first bool
	switch {
	case g.read.pass == passBackfill:
		return config.Insert
	case known:
		first = old.Deleted || old.Unsent
	case g.ledgerIsWhole():
		// A view's row can be newer than the member that dates it. Only a seed may leave an old row to the tail.
		undated := row.Created().IsZero() || g.plan.Table.IsView()
		first = undeleted || !row.Created().Before(earliest(g.cursor.Began, g.cursor.Settled)) ||
			undated && (g.settings.Publishes(config.Insert) || g.plan.Rows.TimeField == "")
	case row.Created().IsZero():
		// Where nothing tells a new row from an edited one, it takes the action that gets it published.
		first = undeleted || row.ModCount() == 0 || row.ModCount() < 0 && !g.settings.Publishes(config.Update)
	default:
		// A row created before settled has been published, though its entry has expired.
		first = undeleted || !row.Created().Before(g.cursor.Settled)
	}
	// Where inserts are not wanted, an edit made before the first poll still is.
	if first && (g.settings.Publishes(config.Insert) || row.ModCount() <= 0) {
		return config.Insert
	}
	return config.Update
}

// unreadable makes one dead letter for a row, until it can be read again. The entry keeps the version
// that the topic holds, since the row may turn out not to have changed.
func (g *gate) unreadable(row servicenow.Unreadable) {
	entry, known := g.entry(row.ID)
	resync := g.read.pass == passResync
	published := known && !entry.Deleted && !row.Time.IsZero() && sameVersion(entry, row.Time, row.ModCount) && !g.plan.Hashed
	if g.read.pass == passSeed || known && g.read.pass == passBackfill || published && !resync {
		return
	}
	if !known {
		entry = cursor.Entry{Count: -1, Unsent: g.read.pass == passBackfill || row.ModCount == 0}
	}
	if !entry.Unreadable || resync {
		g.out.DeadLetter(g.settings, row.ID, config.Update, row.Reason)
	}
	entry.Unreadable, entry.Kept = true, latest(entry.Kept, row.Time, g.clock.Add(time.Second), g.read.audited[row.ID])
	g.entries[row.ID] = entry
}

// absent publishes a delete, once, and leaves a marker that stops a prefetched or repeated read from undoing it.
func (g *gate) absent(id string, wanted bool) {
	old, known := g.entry(id)
	if known && old.Deleted && g.read.pass != passResync {
		g.refresh(id, old, old)
		return
	}
	key := old.Key
	if given, ok := g.read.keys[id]; ok {
		key = given
	}
	if wanted && (key != "" || g.keyedByID()) && (known || g.mayBeInTopic(id)) {
		g.out.Add(g.settings, id, config.Delete, g.plan.Format.Delete(&g.out.Buffer, id, key,
			g.change(config.Delete, "deleted/"+g.client.Now().Format("2006-01-02T15:04:05.000Z")))...)
	}
	// The marker is timed at its publication, since the row's own timestamp may be years old.
	g.entries[id] = cursor.Entry{Deleted: true, Count: -1, Kept: latest(g.clock.Add(time.Second), g.read.audited[id])}
	dropWitness(&g.read.next, id)
}

// mayBeInTopic reports whether consumers may hold a row that has no entry.
func (g *gate) mayBeInTopic(id string) bool {
	switch {
	case g.read.pass == passResync:
		return true
	case !g.cursor.Published && g.read.audited[id].Before(g.cursor.Began):
		return false
	default:
		// Only a filter gives a reason to keep quiet about rows that a full ledger has never seen.
		return g.plan.Filter.IsZero() || !g.ledgerIsWhole()
	}
}

func (g *gate) entry(id string) (cursor.Entry, bool) {
	if entry, ok := g.entries[id]; ok {
		return entry, true
	}
	return g.ledger.Get(id)
}

// formatFor returns nil for a row that is withheld, so that none of its values reaches the ledger,
// and for a seed that lists only versions, since it needs neither fingerprints nor keys.
func (g *gate) formatFor(ctx context.Context, row servicenow.Row) (*producer.Format, error) {
	if g.read.pass == passSeed && !g.fingerprints.always && g.keyedByID() {
		return nil, nil
	}
	return g.plan.FormatFor(ctx, row)
}

func (g *gate) entryOf(format *producer.Format, row servicenow.Row, old cursor.Entry) cursor.Entry {
	entry := cursor.Entry{Time: row.Time(), Count: row.ModCount(), Hash: g.fingerprints.of(format, row)}
	entry.Kept = latest(entry.Time, old.Kept, g.read.audited[row.ID()])
	if row.TimeHidden() {
		entry.Kept = latest(entry.Kept, g.clock.Add(time.Second))
	}
	if g.cursor.FullLedger && !g.keyedByID() && format != nil {
		// A row whose key cannot be made becomes a dead letter, which says why.
		entry.Key, _ = format.Key(row)
	}
	return entry
}

// record stores an entry unless nothing can ever ask for it, so that memory follows the rate of change.
func (g *gate) record(id string, entry cursor.Entry) {
	noteWitness(&g.read.next, id, entry, g.clock, g.read.pass != passBackfill)
	_, known := g.entry(id)
	rereadable := !entry.Kept.Before(g.cursor.Settled)
	outranksPrefetch := g.cursor.Backfill != nil && g.read.pass != passBackfill
	if known || rereadable || outranksPrefetch || g.cursor.FullLedger {
		g.entries[id] = entry
	}
}

// refresh keeps the entry of a row that is no news up to date, and alive for as long as an audit row points at it.
func (g *gate) refresh(id string, old, seen cursor.Entry) {
	entry := old
	entry.Hash, entry.Unreadable, entry.Kept = seen.Hash, false, latest(old.Kept, g.read.audited[id])
	if entry.Key == "" {
		entry.Key = seen.Key
	}
	if entry != old {
		g.entries[id] = entry
	}
}

func (g *gate) change(action, version string) producer.Change {
	origin := outbox.Live
	switch g.read.pass {
	case passBackfill:
		origin = outbox.Backfill
	case passResync:
		origin = outbox.Resync
	}
	return producer.Change{Action: action, Origin: origin, Version: version, At: g.collected}
}

func (g *gate) version(entry cursor.Entry) string {
	return producer.Version(entry.Time, entry.Count, valueBits(entry.Hash))
}

func (g *gate) keyedByID() bool { return g.settings.KeyField == "sys_id" }

// ledgerIsWhole reports whether every row that has been published has an entry.
func (g *gate) ledgerIsWhole() bool {
	return g.cursor.FullLedger && (g.cursor.Backfill == nil || g.backfillPublishes())
}

func (g *gate) backfillPublishes() bool { return g.cursor.Backfill != nil && !g.cursor.Backfill.Seed }
