package stream

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
)

var noon = time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC)

// These fingerprints differ in the values, and only in the system fields.
const message, edited, touched = 0xA0001, 0xB0001, 0xA0002

// outcome writes a decision as "delete:REASON ACTION -> STATE", leaving out what it lacks.
func outcome(d decision) string {
	state := "none"
	if e := d.entry; e != nil {
		state = []string{"present", "unverified", "hidden", "absent", "outside", "marker"}[e.State] + when(e.Unsent, " unsent")
	}
	return strings.Join(strings.Fields(fmt.Sprint(when(d.deleteReason != "", "delete:"+d.deleteReason), " ", d.action, " -> ", state)), " ")
}

func TestGate(t *testing.T) {
	table := func(p policy, changes ...func(*gate)) gate {
		g := gate{policy: p, inserts: true, updates: true, deletes: true, deleteOnExit: true, table: true, now: noon}
		for _, change := range changes {
			change(&g)
		}
		return g
	}
	var (
		feed        = func(g *gate) { g.table, g.deleteOnExit = false, false }
		incremental = func(g *gate) { g.unlistedBefore, g.markers, g.deletesUnlisted = noon, true, true }
		backfilling = func(g *gate) { g.markers = true }
		changedOnly = func(g *gate) { g.changedOnly = true }
		seeding     = func(g *gate) { g.seed, g.unlistedBefore = true, noon.Add(time.Hour) }
		rotated     = func(g *gate) { g.rotated = true }
		noInserts   = func(g *gate) { g.inserts = false }
		noUpdates   = func(g *gate) { g.updates = false }
		noDeletes   = func(g *gate) { g.deletes = false }

		sent       = &cursor.Entry{Time: noon, Count: 1, Fingerprint: message}
		unsent     = &cursor.Entry{Time: noon, Count: 1, Unsent: true}
		keyed      = &cursor.Entry{Time: noon, Count: 1, Fingerprint: message, Key: "old"}
		migrated   = &cursor.Entry{Time: noon, Count: 1}
		missedOnce = &cursor.Entry{Time: noon, Count: 1, State: cursor.Hidden, Misses: 1}
		marker     = &cursor.Entry{Time: noon, Count: -1, State: cursor.Deleted}

		same    = observed{time: noon, count: 1, fingerprint: message, created: noon.Add(-time.Hour)}
		newer   = observed{time: noon.Add(time.Second), count: 2, fingerprint: edited, created: same.created}
		older   = observed{time: noon.Add(-time.Second), fingerprint: edited}
		silent  = observed{time: noon, count: 1, fingerprint: edited}
		touch   = observed{time: newer.time, count: 2, fingerprint: touched}
		skipped = observed{time: newer.time, count: 2, skipped: true}
		rekeyed = observed{time: newer.time, count: 2, fingerprint: edited, key: "new"}
		none    time.Time
	)
	for _, c := range []struct {
		name string
		got  decision
		want string
	}{
		{"a row with no entry", table(tailPolicy).row(nil, newer), "insert -> present"},
		{"a row older than an incremental stream", table(tailPolicy, incremental).row(nil, newer), "update -> present"},
		{"a version that is published", table(tailPolicy).row(sent, same), "-> present"},
		{"a newer version", table(tailPolicy).row(sent, newer), "update -> present"},
		{"an older version", table(tailPolicy).row(sent, older), "update -> present"},
		{"another message under one version", table(fullPolicy).row(sent, silent), "update -> present"},
		{"a row that is back", table(sweepPolicy).row(marker, same), "insert -> present"},
		{"an absent row that is back", table(countPolicy).row(withState(sent, cursor.Absent), same), "-> present"},
		{"a prefetched row", table(backfillPolicy).row(nil, same), "insert -> present"},
		{"a prefetched row with an entry", table(backfillPolicy).row(sent, older), "-> present"},
		{"a prefetched row, since deleted", table(backfillPolicy).row(marker, same), "-> marker"},
		{"a prefetched row that the topic has", table(backfillPolicy).row(withState(sent, cursor.Unverified), same), "-> present"},
		{"a prefetched row that the topic has otherwise", table(backfillPolicy).row(withState(sent, cursor.Unverified), newer), "insert -> present"},
		{"an old row in a seed", table(owedPolicy, seeding).row(nil, same), "-> present"},
		{"an entry with no fingerprint", table(owedPolicy).row(migrated, same), "-> present"},
		{"a resync", table(resyncPolicy).row(sent, same), "update -> present"},
		{"a touch", table(tailPolicy).row(sent, touch), "update -> present"},
		{"a touch under changed_only", table(tailPolicy, changedOnly).row(sent, touch), "-> present"},
		{"an edit under changed_only", table(tailPolicy, changedOnly).row(sent, newer), "update -> present"},
		{"an edit with no updates", table(tailPolicy, noUpdates).row(sent, newer), "-> present"},
		{"a new row with no inserts", table(tailPolicy, noInserts).row(nil, older), "-> present unsent"},
		{"its edit", table(tailPolicy, noInserts).row(unsent, newer), "update -> present"},
		{"a row that is no longer skipped", table(owedPolicy).row(unsent, same), "insert -> present"},
		{"a row that is now skipped", table(tailPolicy).row(sent, skipped), "delete:filter -> present unsent"},
		{"the same on a feed", table(tailPolicy, feed).row(sent, skipped), "-> present"},
		{"a new key", table(tailPolicy).row(keyed, rekeyed), "delete:key update -> present"},
		{"a new key on a feed", table(tailPolicy, feed).row(keyed, rekeyed), "update -> present"},

		{"an audited delete", table(deletesPolicy).gone(sent, noon), "delete:audited -> none"},
		{"one during the backfill", table(deletesPolicy, backfilling).gone(nil, noon), "-> marker"},
		{"one of a row that was never published", table(deletesPolicy).gone(unsent, noon), "-> none"},
		{"one of a row older than an incremental stream", table(deletesPolicy, incremental).gone(nil, noon), "delete:audited -> marker"},
		{"the same again", table(sweepPolicy, incremental).gone(marker, noon), "-> marker"},
		{"an unaudited delete", table(countPolicy).gone(sent, none), "-> absent"},
		{"one that a resync finds", table(resyncPolicy).gone(sent, none), "-> absent"},
		{"one that the guard has released", table(releasePolicy).gone(sent, none), "delete:absent -> none"},
		{"an id that nobody knows", table(resyncPolicy).gone(nil, none), "-> none"},
		{"a row that rotation dropped", table(countPolicy, rotated).gone(sent, none), "-> none"},
		{"a delete that is not wanted", table(countPolicy, noDeletes).gone(sent, none), "-> outside"},

		{"an edit out of the filter", table(exitsPolicy).left(sent), "delete:filter -> none"},
		{"a narrower filter", table(owedPolicy).left(sent), "delete:filter -> none"},
		{"an exit that nothing explains", table(countPolicy).left(sent), "-> absent"},
		{"an exit from a feed", table(sweepPolicy, feed).left(sent), "-> outside"},

		{"a hidden row", table(countPolicy).hidden(sent), "-> hidden"},
		{"one that a full pass misses", table(fullPolicy).hidden(sent), "-> hidden"},
		{"one that a second misses", table(fullPolicy).hidden(missedOnce), "-> absent"},
		{"one that an owed pass misses", table(owedPolicy).hidden(missedOnce), "-> hidden"},
		{"one that a forced repair misses", table(releasePolicy).hidden(missedOnce), "-> hidden"},
	} {
		if got := outcome(c.got); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
