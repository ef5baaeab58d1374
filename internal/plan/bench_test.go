package plan_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

// BenchmarkPlanAThousandTables starts from an empty catalog. Each table has 64 inherited columns and 20 of its own.
func BenchmarkPlanAThousandTables(b *testing.B) {
	box := plantest.Must(sandbox.Start(sandbox.Options{Tables: []string{"u_table_%"}}))
	defer box.Close()
	box.Instance.CreateSampleTables()
	var names []string
	for i := range 1000 {
		table := simulator.Table{Name: fmt.Sprint("u_table_", i), Extends: "task"}
		for j := range 20 {
			table.Columns = append(table.Columns, simulator.Column{Name: fmt.Sprintf("u_column_%d_%d", i, j)})
		}
		box.Instance.CreateTable(table)
		names = append(names, table.Name)
	}
	client := plantest.Must(servicenow.New(box.Config.ServiceNow, transport.Options{}))
	defer client.Close()

	before := liveBytes()
	var plans []*plan.Plan
	for b.Loop() {
		box.Instance.ResetCounters()
		catalog := discovery.NewCatalog(client, nil)
		planner := plan.NewPlanner(box.Config, client, catalog, nil)
		streams := plantest.Must(planner.Streams(b.Context()))
		if err := catalog.Load(b.Context(), names...); err != nil {
			b.Fatal(err)
		}
		plans = planAll(b, planner, streams)
	}
	b.ReportMetric(float64(box.Instance.Counters().Requests), "requests")
	b.ReportMetric((liveBytes()-before)/1e6, "live-MB")
	runtime.KeepAlive(plans)
}

func planAll(b *testing.B, planner *plan.Planner, streams []config.Stream) []*plan.Plan {
	plans := make([]*plan.Plan, len(streams))
	for i, s := range streams {
		plans[i] = plantest.Must(planner.Plan(b.Context(), s))
	}
	return plans
}

func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // pools give up their contents at the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
