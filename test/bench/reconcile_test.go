package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// These figures are counts, taken in virtual time with default settings. Only a test can have virtual time,
// so they are tests that run with the benchmarks.

const (
	sweepInterval = time.Minute
	// countLatency lets a count of a million rows take two seconds, so that reconcile_budget allows one for each sweep.
	countLatency = 2 * time.Microsecond
)

// reconciling calls test once a worker has backfilled a million rows, and has nothing left to search for.
func reconciling(t *testing.T, hidden func(simulator.Record) bool, test func(r *rig.Rig, w *rig.Worker, ids []string)) {
	if !benchmarking() {
		t.Skip("only with -bench")
	}
	behavior := simulator.Behavior{PageLatency: pageLatency, CountLatency: countLatency, DisableGzip: true}
	rig.Run(t, sandbox.Options{Instance: simulator.Options{Behavior: behavior}}, func(r *rig.Rig) {
		r.Instance.CreateTable(simulator.NarrowTable(narrowTable))
		r.Instance.Generate(simulator.Bulk{Table: narrowTable, Rows: 1_000_000 / *shrink})
		if hidden != nil {
			r.Instance.HideRows(narrowTable, hidden)
		}
		w := r.Start("streams: [" + narrowTable + "]")
		time.Sleep(sweepInterval)
		r.Until(time.Hour, "catching up", func() bool {
			c, err := r.OffsetStore().Cursor(narrowTable)
			return err == nil && !c.CaughtUp.IsZero()
		})
		// Measuring starts between two sweeps.
		time.Sleep(time.Until(time.Now().Truncate(sweepInterval).Add(5*sweepInterval + sweepInterval/2)))
		test(r, w, r.Instance.IDs(narrowTable))
	})
}

// perSweep calls before ahead of each of ten sweeps. It returns what one costs, in counts of the whole table and in rows rendered.
func perSweep(r *rig.Rig, before func(sweep int)) (counts, rendered float64) {
	const sweeps = 10
	r.Instance.ResetCounters()
	for sweep := range sweeps {
		before(sweep)
		time.Sleep(sweepInterval)
	}
	c := r.Instance.Counters()
	counts = float64(c.RowsCounted) / float64(r.Instance.Count(narrowTable)) / sweeps
	if counts < 0.5 {
		r.T.Fatalf("the table is hardly counted at all: %.2f times a sweep", counts)
	}
	return counts, float64(c.RowsReturned) / sweeps
}

func reportSweeps(r *rig.Rig, name string, mostCounts, mostRows float64, before func(sweep int)) {
	counts, rendered := perSweep(r, before)
	report(r.T, Figure{Name: name + ", counted", Value: counts, Unit: "tables per sweep", AtMost: mostCounts})
	report(r.T, Figure{Name: name + ", rendered", Value: rendered, Unit: "rows per sweep", AtMost: mostRows})
}

func TestReconcileOfSilentDeletes(t *testing.T) {
	reconciling(t, nil, func(r *rig.Rig, w *rig.Worker, ids []string) {
		reportSweeps(r, "No drift", 1.01, 100, func(int) {})
		reportSweeps(r, "No drift, an edit before each sweep", 1.01, 100, func(sweep int) { r.Instance.Update(narrowTable, ids[sweep], nil) })

		consumer := r.Consume("servicenow." + narrowTable)
		consumer.Drain()
		// Rows that are spread evenly share the fewest steps of the search.
		var gone []string
		for i := range 10 {
			gone = append(gone, ids[len(ids)*(2*i+1)/20+7])
			r.Instance.Delete(narrowTable, gone[i], simulator.WithoutAudit())
		}
		r.Instance.ResetCounters()
		began := time.Now()
		r.Until(time.Hour, "ten deletes", func() bool { return w.Status(narrowTable).Counts.Deletes >= int64(len(gone)) })
		took, c := time.Since(began), r.Instance.Counters()
		var deleted []string
		for _, record := range consumer.Drain() {
			if record.Value != nil {
				r.T.Errorf("row %s was published again", record.Key)
			}
			deleted = append(deleted, string(record.Key))
		}
		if slices.Sort(deleted); !slices.Equal(deleted, gone) {
			r.T.Fatalf("the topic has deletes for %v, want %v", deleted, gone)
		}
		const name = "Ten silent deletes, "
		report(r.T, Figure{Name: name + "rendered", Value: 100 * float64(c.RowsReturned) / float64(len(ids)), Unit: "% of the rows", AtMost: 2})
		report(r.T, Figure{Name: name + "counted", Value: float64(c.RowsCounted) / float64(len(ids)), Unit: "tables"})
		report(r.T, Figure{Name: name + "found within reconcile_budget", Value: took.Minutes(), Unit: "minutes"})
	})
}

func TestReconcileWithHiddenRows(t *testing.T) {
	// One row in eight, all over the table.
	hidden := func(id string) bool { return id[20] < '2' }
	reconciling(t, func(r simulator.Record) bool { return hidden(r.ID()) }, func(r *rig.Rig, w *rig.Worker, ids []string) {
		reportSweeps(r, "An eighth hidden", 1.2, 500, func(int) {})

		unseen := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !hidden(id) })
		reportSweeps(r, "An eighth hidden, one of them edited each sweep", 0, 0, func(sweep int) {
			r.Instance.Update(narrowTable, unseen[len(unseen)*sweep/10], nil)
		})
		if c := w.Status(narrowTable).Counts; c.Inserts != int64(len(ids)-len(unseen)) || c.Updates+c.Deletes > 0 {
			r.T.Errorf("published %+v, want only %d inserts", c, len(ids)-len(unseen))
		}
	})
}
