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
		incremental = func(g *gate) { g.unrecordedBefore, g.markers, g.deletesUnrecorded = noon, true, true }
		backfilling = func(g *gate) { g.markers = true }
		changedOnly = func(g *gate) { g.changedOnly = true }
		seeding     = func(g *gate) { g.seed, g.unrecordedBefore = true, noon.Add(time.Hour) }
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

		exited = table(tailPolicy).judgeRow(table(tailPolicy).judgeRow(sent, skipped).entry, observed{count: 3, skipped: true}).entry
	)
	for _, c := range []struct {
		name string
		got  decision
		want string
	}{
		{"a row with no entry", table(tailPolicy).judgeRow(nil, newer), "insert -> present"},
		{"a row older than an incremental stream", table(tailPolicy, incremental).judgeRow(nil, newer), "update -> present"},
		{"a version that is published", table(tailPolicy).judgeRow(sent, same), "-> present"},
		{"a newer version", table(tailPolicy).judgeRow(sent, newer), "update -> present"},
		{"an older version", table(tailPolicy).judgeRow(sent, older), "update -> present"},
		{"another message under one version", table(fullPolicy).judgeRow(sent, silent), "update -> present"},
		{"a row that is back", table(sweepPolicy).judgeRow(marker, same), "insert -> present"},
		{"an absent row that is back", table(countPolicy).judgeRow(withState(sent, cursor.Absent), same), "-> present"},
		{"a prefetched row", table(backfillPolicy).judgeRow(nil, same), "insert -> present"},
		{"a prefetched row with an entry", table(backfillPolicy).judgeRow(sent, older), "-> present"},
		{"a prefetched row, since deleted", table(backfillPolicy).judgeRow(marker, same), "-> marker"},
		{"a prefetched row that the topic has", table(backfillPolicy).judgeRow(withState(sent, cursor.Unverified), same), "-> present"},
		{"a prefetched row that the topic has otherwise", table(backfillPolicy).judgeRow(withState(sent, cursor.Unverified), newer), "insert -> present"},
		{"an old row in a seed", table(owedPolicy, seeding).judgeRow(nil, same), "-> present"},
		{"an entry with no fingerprint", table(owedPolicy).judgeRow(migrated, same), "-> present"},
		{"a resync", table(resyncPolicy).judgeRow(sent, same), "update -> present"},
		{"a touch", table(tailPolicy).judgeRow(sent, touch), "update -> present"},
		{"a touch under changed_only", table(tailPolicy, changedOnly).judgeRow(sent, touch), "-> present"},
		{"an edit under changed_only", table(tailPolicy, changedOnly).judgeRow(sent, newer), "update -> present"},
		{"an edit with no updates", table(tailPolicy, noUpdates).judgeRow(sent, newer), "-> present"},
		{"a new row with no inserts", table(tailPolicy, noInserts).judgeRow(nil, older), "-> present unsent"},
		{"its edit", table(tailPolicy, noInserts).judgeRow(unsent, newer), "update -> present"},
		{"a row that is no longer skipped", table(owedPolicy).judgeRow(unsent, same), "insert -> present"},
		{"a row that is now skipped", table(tailPolicy).judgeRow(sent, skipped), "delete:filter -> present unsent"},
		{"the same on a feed", table(tailPolicy, feed).judgeRow(sent, skipped), "-> present"},
		{"a new key", table(tailPolicy).judgeRow(keyed, rekeyed), "delete:key update -> present"},
		{"a new key on a feed", table(tailPolicy, feed).judgeRow(keyed, rekeyed), "update -> present"},

		{"an audited delete", table(deletesPolicy).judgeGone(sent, noon), "delete:audited -> none"},
		{"one during the backfill", table(deletesPolicy, backfilling).judgeGone(nil, noon), "-> marker"},
		{"one of a row that was never published", table(deletesPolicy).judgeGone(unsent, noon), "-> none"},
		{"one of a row older than an incremental stream", table(deletesPolicy, incremental).judgeGone(nil, noon), "delete:audited -> marker"},
		{"the same again", table(sweepPolicy, incremental).judgeGone(marker, noon), "-> marker"},
		{"an unaudited delete", table(countPolicy).judgeGone(sent, none), "-> absent"},
		{"one that a resync finds", table(resyncPolicy).judgeGone(sent, none), "-> absent"},
		{"one that the guard has released", table(releasePolicy).judgeGone(sent, none), "delete:absent -> none"},
		{"one of a row that skip_if has deleted", table(deletesPolicy, noInserts).judgeGone(exited, noon), "-> none"},
		{"an id that nobody knows", table(resyncPolicy).judgeGone(nil, none), "-> none"},
		{"a row that rotation dropped", table(countPolicy, rotated).judgeGone(sent, none), "-> none"},
		{"a delete that is not wanted", table(countPolicy, noDeletes).judgeGone(sent, none), "-> outside"},

		{"an edit out of the filter", table(exitsPolicy).judgeLeft(sent), "delete:filter -> none"},
		{"a narrower filter", table(owedPolicy).judgeLeft(sent), "delete:filter -> none"},
		{"an exit that nothing explains", table(countPolicy).judgeLeft(sent), "-> absent"},
		{"an exit from a feed", table(sweepPolicy, feed).judgeLeft(sent), "-> outside"},

		{"a hidden row", table(countPolicy).judgeHidden(sent), "-> hidden"},
		{"one that a full pass misses", table(fullPolicy).judgeHidden(sent), "-> hidden"},
		{"one that a second misses", table(fullPolicy).judgeHidden(missedOnce), "-> absent"},
		{"one that an owed pass misses", table(owedPolicy).judgeHidden(missedOnce), "-> hidden"},
		{"one that a forced repair misses", table(releasePolicy).judgeHidden(missedOnce), "-> hidden"},
	} {
		if got := outcome(c.got); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
