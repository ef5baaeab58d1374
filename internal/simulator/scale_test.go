package simulator_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/testtool"
)

// bigTableSize is smaller under the race detector, which makes seeding ten times slower.
func bigTableSize() int {
	if testtool.UnderRace() {
		return 50_000
	}
	return 1_000_000
}

func TestKeysetPagesDoNotScan(t *testing.T) {
	r := newRig(t, simulator.Options{})
	r.CreateTable(simulator.NarrowTable("u_big"))
	second := time.Date(2025, 3, 9, 14, 5, 7, 0, time.UTC)
	size := bigTableSize()
	r.Generate(simulator.Bulk{Table: "u_big", Rows: size / 10, From: second, To: second})
	r.Generate(simulator.Bulk{Table: "u_big", Rows: size - size/10, From: second.AddDate(-1, 0, 0), To: second.AddDate(1, 0, 0)})

	const byTime = "^ORDERBYsys_updated_on^ORDERBYsys_id"
	for _, query := range []string{
		"ORDERBYsys_id",
		"sys_id>8^sys_id<c^ORDERBYsys_id",
		"quantity>1000^sys_id>8^ORDERBYsys_id",
		"sys_created_on>=2024-01-01^sys_id>8^ORDERBYsys_id",
		"sys_updated_on>T^NQsys_updated_on=T^sys_id>8" + byTime,
		"sys_updated_on>=T^sys_updated_on>T^ORsys_id>8" + byTime,
		"sys_updated_on>=T^sys_updated_on>T^ORsys_id>ffff" + byTime,
		"quantity>1000^sys_updated_on>T^sys_updated_on<2026-01-01^NQquantity>1000^sys_updated_on=T^sys_id>8" + byTime,
		"sys_created_on>=T^sys_created_on>T^ORsys_id>8^ORDERBYsys_created_on^ORDERBYsys_id",
		"ORDERBYDESCsys_updated_on",
		"sys_idIN" + strings.Join(r.IDs("u_big")[5000:5100], ","),
	} {
		r.ResetCounters()
		query = strings.NewReplacer(">T", ">"+simulator.Timestamp(second), "=T", "="+simulator.Timestamp(second)).Replace(query)
		rows := r.rows("u_big", "query="+query, "limit=100", "no_count=true")
		if examined := r.Counters().RowsExamined; len(rows) != 100 || examined < 100 || examined > 1000 {
			t.Errorf("%.100s: %d rows, %d examined", query, len(rows), examined)
		}
	}

	r.ResetCounters()
	equal(t, r.ids("u_big", "query=sys_updated_on>2030-01-01^ORDERBYsys_id"), "")
	equal(t, r.get("table/u_big", "query=sys_id>0", "limit=1").header.Get("X-Total-Count"), fmt.Sprint(size))
	equal(t, r.Counters().RowsExamined, 1)
}

func TestGenerators(t *testing.T) {
	r := newRig(t, simulator.Options{})
	r.CreateTable(simulator.WideTable("u_wide", 600))
	r.Generate(simulator.Bulk{Table: "u_wide", Rows: 2})
	equal(t, len(r.rows("u_wide")[1]), 600)

	names := r.GenerateTables("u_small_", 1000, 3)
	equal(t, len(r.rows(names[999])), 3)
	equal(t, len(r.rows(names[0])[0]), 8)

	r.Generate(simulator.Bulk{Table: names[0], Rows: 1000, SkewIDs: true})
	crowded := slices.DeleteFunc(r.IDs(names[0]), func(id string) bool { return id[0] != '4' })
	equal(t, len(crowded) >= 800 && len(crowded) < 850, true)
}

func TestGeneratedRowsChangeAlone(t *testing.T) {
	r := newRig(t, simulator.Options{})
	r.Seed(simulator.Sample{Incidents: 10})
	r.Generate(simulator.Bulk{Table: "incident", Rows: 2000})
	r.Update("incident", r.IDs("incident")[0], row{"description": "changed"})
	equal(t, len(r.rows("task", "query=description=changed")), 1)
	numbers := strings.Fields(r.column("incident", "number", "query=ORDERBYnumber"))
	equal(t, len(slices.Compact(numbers)), 2010)
}

func BenchmarkGenerateMillionIncidents(b *testing.B) {
	for b.Loop() {
		in := simulator.New(simulator.Options{})
		in.Seed(simulator.Sample{})
		in.Generate(simulator.Bulk{Table: "incident", Rows: 1_000_000})
		in.Close()
	}
}

// countingWriter keeps the cost of a recorder's buffer out of the benchmark.
type countingWriter struct {
	*httptest.ResponseRecorder
	written int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.written += int64(len(data))
	return io.Discard.Write(data)
}

func BenchmarkPageOfIncidents(b *testing.B) {
	in := simulator.New(simulator.Options{})
	defer in.Close()
	in.Seed(simulator.Sample{})
	in.Generate(simulator.Bulk{Table: "incident", Rows: 100_000})
	for _, mode := range []string{"false", "all"} {
		b.Run(fmt.Sprint("display_value=", mode), func(b *testing.B) {
			request := httptest.NewRequest(http.MethodGet, target("table/incident", "query=sys_id>8^ORDERBYsys_id",
				"limit=1000", "no_count=true", "exclude_reference_link=true", "display_value="+mode), nil)
			request.SetBasicAuth(simulator.DefaultUsername, simulator.DefaultPassword)
			for b.Loop() {
				w := &countingWriter{ResponseRecorder: httptest.NewRecorder()}
				in.ServeHTTP(w, request)
				b.SetBytes(w.written)
				b.ReportMetric(float64(w.written)/1000, "B/row")
			}
		})
	}
}
