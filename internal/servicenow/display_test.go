package servicenow_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestDisplayValuesBelongToTheVersionThatWasRead(t *testing.T) {
	for name, c := range map[string]struct {
		between  func(in *simulator.Instance, id string)
		requests int
	}{
		"no change": {func(*simulator.Instance, string) {}, 2},
		"an edit that leaves no trace": {func(in *simulator.Instance, id string) {
			in.Update("incident", id, simulator.Row{"caller_id": in.Insert("sys_user", simulator.Row{"name": "New Caller"})}, simulator.WithoutSystemFields())
		}, 3},
		"a delete": {func(in *simulator.Instance, id string) { in.Delete("incident", id) }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *plantest.World) {
				plan := plantest.Must(w.Plan("table: incident, headers: [caller_id]"))
				const latency = time.Second
				w.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = latency })
				w.Instance.ResetCounters()
				time.AfterFunc(latency/2, func() { c.between(w.Instance, w.Instance.IDs("incident")[3]) })

				scan := servicenow.Scan{Select: plan.Rows, Bulk: true}
				page := plantest.Must(w.Client.Pager(10).PageDisplaying(t.Context(), scan, nil, plan.Format.Displayed()))
				if requests := w.Instance.Counters().Requests; requests != c.requests || len(page.Rows) != 10 {
					t.Errorf("%d rows in %d requests, want 10 in %d", len(page.Rows), requests, c.requests)
				}
				for _, row := range page.Rows {
					want := w.Instance.Get("sys_user", row.Get("caller_id"))["name"]
					if got := string(row.Display(plan.Rows.Index("caller_id"))); got != want || want == "" {
						t.Errorf("row %s shows the caller %q, want %q", row.ID(), got, want)
					}
				}
			})
		})
	}
}

func TestTwoRequestsGiveTheMessagesOfOne(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		for _, settings := range []string{
			"format: avro",
			"headers: [state, assigned_to, number], exclude_fields: [assigned_to]",
			"display_values: [priority, work_notes, opened_at, caller_id], rename: {dv_priority: label}",
		} {
			plan := plantest.Must(w.Plan("table: incident, " + settings))
			scan, pager := servicenow.Scan{Select: plan.Rows, Bulk: true}, w.Client.Pager(100)
			w.Instance.ResetCounters()
			one := plantest.Must(pager.Page(t.Context(), scan, nil))
			rendered := w.Instance.Counters().ValuesRendered
			two := plantest.Must(pager.PageDisplaying(t.Context(), scan, nil, plan.Format.Displayed()))
			if fewer := w.Instance.Counters().ValuesRendered - rendered; fewer >= rendered || len(two.Rows) != len(one.Rows) {
				t.Fatalf("%s: %d rows for %d values, against %d for %d", settings, len(two.Rows), fewer, len(one.Rows), rendered)
			}
			var buf producer.Buffer
			for i := range one.Rows {
				want := plantest.Must(plan.Format.Draft(&buf, one.Rows[i]).Encode(producer.Change{}))
				if got := plantest.Must(plan.Format.Draft(&buf, two.Rows[i]).Encode(producer.Change{})); !reflect.DeepEqual(got, want) {
					t.Fatalf("%s:\n got %q %q\nwant %q %q", settings, got.Value, got.Headers, want.Value, want.Headers)
				}
			}
		}
	})
}
