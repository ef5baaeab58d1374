package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

const renderedUnit = "per value published"

// These figures are counts, taken in virtual time, and so are tests. They count every request, whatever its table.

func TestRenderedInABackfill(t *testing.T) {
	// Asking for every display value would make it 2.
	most := map[string]float64{"json": 1.05, "avro": 1.6, "headers": 1.25}
	for _, sh := range shapes {
		rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
			r.Instance.Seed(simulator.Sample{})
			r.Instance.Generate(simulator.Bulk{Table: "incident", Rows: 5000})
			r.CatchUp(fmt.Sprintf("streams: [{table: incident, format: %s, headers: [%s]}]", sh.format, strings.Join(sh.headers, ",")))
			if sh.format == "json" {
				r.InStep("incident")
			}
			report(t, Figure{Name: "Values rendered in a backfill, " + sh.label, Value: renderedPerPublished(r, 0), Unit: renderedUnit, AtMost: most[sh.name]})
		})
	}
}

func TestRenderedInASteadyTail(t *testing.T) {
	const lookback = 10 * time.Minute
	// With both clocks in step, no poll would have an open second to read again.
	behavior := simulator.Behavior{ClockSkew: 700 * time.Millisecond, PageLatency: 20 * time.Millisecond}
	rig.Run(t, sandbox.Options{Instance: simulator.Options{Behavior: behavior}}, func(r *rig.Rig) {
		r.Instance.Seed(simulator.Sample{})
		r.Instance.Generate(simulator.Bulk{Table: "incident", Rows: 5000})
		ids := r.Instance.IDs("incident")
		// Each edit is to another row, which leaves a sweep the most to list.
		edit := func(period time.Duration) {
			for end := time.Now().Add(period); time.Now().Before(end); ids = ids[1:] {
				r.Instance.Update("incident", ids[0], simulator.Row{"urgency": "1"})
				time.Sleep(time.Second / 5)
			}
		}
		r.Start("streams: [incident]")
		edit(lookback + time.Minute)
		before := len(r.Messages("servicenow.incident"))
		r.Instance.ResetCounters()
		edit(5 * time.Minute)
		report(t, Figure{Name: "Values rendered in a steady tail", Value: renderedPerPublished(r, before), Unit: renderedUnit, AtMost: 1.6})
		time.Sleep(10 * time.Second)
		r.InStep("incident")
	})
}

func renderedPerPublished(r *rig.Rig, messagesBefore int) float64 {
	rendered := r.Instance.Counters().ValuesRendered
	published := (len(r.Messages("servicenow.incident")) - messagesBefore) * len(r.Instance.Columns("incident"))
	return float64(rendered) / float64(published)
}
