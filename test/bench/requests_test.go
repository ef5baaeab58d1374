package bench

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// These figures are counts, taken in virtual time. They count every request from one sweep to the next, which with
// poll_interval: 1m includes one poll.

const bulkRows = 50_000

// afterBulkChange has a stream catch up, and then changes every generated row. It returns the most requests
// in any of the three sweeps after the first.
func afterBulkChange(r *rig.Rig, settings string, change func(id string)) (most float64) {
	r.Instance.CreateTable(simulator.NarrowTable(narrowTable))
	r.Instance.Generate(simulator.Bulk{Table: narrowTable, Rows: bulkRows})
	ids := r.Instance.IDs(narrowTable)
	r.Instance.Insert(narrowTable, simulator.Row{"name": "wanted"})
	w := r.Start("streams: [{table: " + narrowTable + ", poll_interval: 1m, " + settings + "}]")
	time.Sleep(2*sweepInterval + sweepInterval/2)
	if w.Status(narrowTable).Counts.Inserts == 0 {
		r.T.Fatal("nothing was published")
	}
	for _, id := range ids {
		change(id)
	}
	time.Sleep(sweepInterval)
	for range 3 {
		r.Instance.ResetCounters()
		time.Sleep(sweepInterval)
		c := r.Instance.Counters()
		if c.RowsReturned < bulkRows {
			r.T.Fatalf("a sweep listed only %d rows", c.RowsReturned)
		}
		most = max(most, float64(c.Requests+c.BatchedQueries))
	}
	return most
}

var uncompressed = sandbox.Options{Instance: simulator.Options{Behavior: simulator.Behavior{DisableGzip: true}}}

func TestRequestsAfterEditsOutsideTheFilter(t *testing.T) {
	rig.Run(t, uncompressed, func(r *rig.Rig) {
		most := afterBulkChange(r, "filter: name=wanted", func(id string) { r.Instance.Update(narrowTable, id, nil) })
		report(t, Figure{Name: "50,000 edited rows that never matched the filter", Value: most, Unit: "requests per sweep", AtMost: 150})
		if messages := r.Messages("servicenow." + narrowTable); len(messages) != 1 {
			t.Errorf("got %d messages, want that of the one row in the filter", len(messages))
		}
	})
}

func TestRequestsAfterDeletes(t *testing.T) {
	rig.Run(t, uncompressed, func(r *rig.Rig) {
		most := afterBulkChange(r, "", func(id string) { r.Instance.Delete(narrowTable, id) })
		report(t, Figure{Name: "50,000 deleted rows", Value: most, Unit: "requests per sweep", AtMost: 60})
		if left := r.Compacted("servicenow." + narrowTable); len(left) != 1 {
			t.Errorf("the topic keeps %d rows, want 1", len(left))
		}
	})
}
