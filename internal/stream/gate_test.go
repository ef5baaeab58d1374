package stream

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
)

func TestGate(t *testing.T) {
	noon := time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC)
	entry := &cursor.Entry{Time: noon, Count: 1, Kept: noon}
	marker := &cursor.Entry{Deleted: true, Count: -1, Kept: noon}
	same := observed{version: cursor.Entry{Time: noon, Count: 1}, valuesSame: true}
	edited := observed{version: cursor.Entry{Time: noon.Add(time.Second), Count: 2}, created: noon.Add(-time.Hour)}
	for name, c := range map[string]struct {
		policy policy
		old    *cursor.Entry
		row    observed
		want   string
	}{
		"a new row":                       {tailPolicy, nil, observed{version: same.version, created: noon}, "insert"},
		"an old row whose entry expired":  {tailPolicy, nil, edited, "update"},
		"a version that is published":     {tailPolicy, entry, same, ""},
		"a newer version":                 {tailPolicy, entry, edited, "update"},
		"an older version":                {tailPolicy, entry, observed{version: cursor.Entry{Time: noon.Add(-time.Second)}}, "update"},
		"other values under one version":  {reconcilePolicy, entry, observed{version: same.version, valuesChanged: true}, "update"},
		"a row that is back":              {sweepPolicy, marker, same, "insert"},
		"a prefetched row":                {backfillPolicy, nil, edited, "insert"},
		"a prefetched row with an entry":  {backfillPolicy, entry, edited, ""},
		"a prefetched row, since deleted": {backfillPolicy, marker, same, ""},
		"a seeded row":                    {seedPolicy, nil, edited, ""},
		"a resync of an unchanged row":    {resyncPolicy, entry, same, "update"},
	} {
		g := gate{policy: c.policy, inserts: true, updates: true, cursor: cursor.Cursor{Settled: noon.Add(-time.Minute)}, now: noon}
		if d := g.row(c.old, c.row); d.action != c.want || d.skipped {
			t.Errorf("%s: got %+v, want %q", name, d, c.want)
		}
	}
}
