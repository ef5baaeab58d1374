package bench

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// dayLoad sorts the requests of a day by what they were for.
type dayLoad struct {
	changes, fullPass, other int // values rendered
	reconciling              time.Duration
}

func (d *dayLoad) add(r simulator.Request) {
	query := r.Params.Get("sysparm_query")
	isFullPass := r.Table == "incident" && r.Params.Get("sysparm_limit") == "1000" && !strings.Contains(query, "sys_updated_on")
	switch {
	case isFullPass:
		d.fullPass += r.Values
	case r.Table == "incident":
		d.changes += r.Values
	default:
		d.other += r.Values
	}
	if isFullPass || r.API == simulator.AggregateAPI {
		d.reconciling += pageLatency + time.Duration(r.Rows)*rowLatency + time.Duration(r.Counted)*countLatency
	}
}

// TestRenderedInADay follows a table for a day of virtual time with default settings, in which one full pass falls.
func TestRenderedInADay(t *testing.T) {
	if !benchmarking() {
		t.Skip("only with -bench")
	}
	const day, budget, editInterval = 24 * time.Hour, 0.05, 5 * time.Second
	behavior := simulator.Behavior{
		ClockSkew: 700 * time.Millisecond, PageLatency: pageLatency, RowLatency: rowLatency, CountLatency: countLatency, DisableGzip: true,
	}
	rig.Run(t, sandbox.Options{Instance: simulator.Options{Behavior: behavior}}, func(r *rig.Rig) {
		r.Instance.Seed(simulator.Sample{})
		r.Instance.Generate(simulator.Bulk{Table: "incident", Rows: backfillRows - r.Instance.Count("incident")})
		ids, random := r.Instance.IDs("incident"), rand.New(rand.NewPCG(1, 2))
		w := r.Start("streams: [incident]")
		var load dayLoad
		edit := func(period time.Duration) {
			r.Instance.ResetCounters()
			for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(time.Duration(random.Int64N(int64(2 * editInterval)))) {
				r.Instance.Update("incident", ids[random.IntN(len(ids))], simulator.Row{"urgency": "1"})
			}
		}
		edit(time.Hour / 2)
		before := w.Status("incident").Counts.Updates
		for range day / time.Hour {
			edit(time.Hour)
			for _, request := range r.Instance.Requests() {
				load.add(request)
			}
		}
		columns := len(r.Instance.Columns("incident"))
		published := float64(w.Status("incident").Counts.Updates-before) * float64(columns)
		if passes := float64(load.fullPass) / float64(len(ids)*columns); passes < 0.9 || passes > 1.1 {
			t.Fatalf("the day had %.2f full passes", passes)
		}
		const name = "Values rendered in a day"
		report(t, Figure{Name: name, Value: float64(load.changes+load.fullPass+load.other) / published, Unit: renderedUnit})
		report(t, Figure{Name: name + ", to follow changes", Value: float64(load.changes) / published, Unit: renderedUnit})
		report(t, Figure{Name: name + ", for the full pass", Value: float64(load.fullPass) / published, Unit: renderedUnit})
		report(t, Figure{Name: name + ", for other tables", Value: float64(load.other) / published, Unit: renderedUnit})
		report(t, Figure{Name: "Reconcile in that day", Value: 100 * load.reconciling.Seconds() / (budget * day.Seconds()), Unit: "% of reconcile_budget", AtMost: 100})
	})
}
