package stream

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
)

func TestATableWithoutTimestampsIsCompleteOnlyThroughItsLastFullPass(t *testing.T) {
	now := time.Date(2025, time.March, 9, 14, 0, 0, 0, time.UTC)
	settled, reconciled := now.Add(-time.Minute), now.Add(-time.Hour)
	for field, want := range map[string]time.Time{"sys_updated_on": settled, "": reconciled} {
		c := cursor.Cursor{Source: cursor.Source{TimestampField: field}, Settled: settled, Reconciled: reconciled}
		if got := completenessOf(c, config.Stream{}, now).completeThrough; !got.Equal(want) {
			t.Errorf("with the timestamp field %q it is complete through %s, want %s", field, got, want)
		}
	}
}
