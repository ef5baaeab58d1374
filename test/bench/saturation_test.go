package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

const (
	pageLatency = 20 * time.Millisecond
	rowLatency  = 250 * time.Microsecond
	pageSize    = 1000

	saturationRows = 400_000
	narrowTable    = "u_narrow"
)

// load is a backfill from a slow instance.
type load struct {
	connections int
	ids         string // even, or skewed: 80% share their first digit
	commitDelay time.Duration
	gzip        bool
}

// BenchmarkSaturation compares a backfill's time with the least that the instance's delays allow.
func BenchmarkSaturation(b *testing.B) {
	for _, connections := range []int{4, 16} {
		for _, ids := range []string{"even", "skewed"} {
			for _, delay := range []time.Duration{0, 25 * time.Millisecond} {
				b.Run(fmt.Sprintf("%d-%s-%s", connections, ids, delay), load{connections, ids, delay, false}.benchmark)
			}
		}
	}
	b.Run("16-skewed-gzip", load{16, "skewed", 0, true}.benchmark)
}

func (l load) benchmark(b *testing.B) {
	// With few connections a run is long and mostly waits, so the runs go side by side.
	together := 1
	if l.connections <= 4 {
		together = *runs
	}
	var shares samples
	for len(shares) < *runs {
		sites, processes := make([]*e2e.Site, together), make([]process, together)
		for i := range sites {
			sites[i] = l.site(b)
		}
		for i, s := range sites {
			processes[i] = nowstream(s, "run", "--once")
		}
		for i, s := range sites {
			shares.add(l.share(s, processes[i]))
		}
		for _, s := range sites {
			checkCopy(s, narrowTable)
		}
	}
	f := Figure{
		Panel: "Share of a slow instance's limit", Name: fmt.Sprintf("%d connections, %s ids", l.connections, l.ids),
		Value: shares.median(), Unit: "%", AtLeast: 90,
	}
	if l.commitDelay > 0 {
		f.Name, f.AtLeast = f.Name+", slow commits", 85
	}
	if l.gzip { // the time that the simulator takes to compress is no part of the limit
		f.Name, f.AtLeast = f.Name+", gzip", 0
	}
	report(b, f)
}

func (l load) site(b *testing.B) *e2e.Site {
	s := narrow(b, simulator.Bulk{Table: narrowTable, Rows: saturationRows, SkewIDs: l.ids == "skewed"})
	slowDown(s)
	if l.commitDelay > 0 {
		s.Broker.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
			s.Broker.KeepControl()
			s.Broker.SleepControl(func() { time.Sleep(l.commitDelay) })
			return nil, nil, false
		})
	}
	return s.With("SERVICENOW_MAX_CONNECTIONS="+strconv.Itoa(l.connections), "SERVICENOW_GZIP="+strconv.FormatBool(l.gzip))
}

// share times a run from the request for its first page to its last commit, as a percentage of the limit.
func (l load) share(s *e2e.Site, p process) float64 {
	p.Exits(0)
	finished, err := time.Parse(time.RFC3339, p.Await(`"time":"([^"]+)","level":"INFO","msg":"backfill finished"`))
	must(s.T, err)
	began := finished
	for _, r := range s.Instance.Requests() {
		if r.Table == narrowTable && r.Rows == pageSize && r.Time.Before(began) {
			began = r.Time
		}
	}
	if peak := s.Instance.Counters().PeakConcurrency; peak > l.connections || began.Equal(finished) {
		s.T.Fatalf("the instance served %d requests at once, or no full page", peak)
	}
	limit := (saturationRows/pageSize*pageLatency + saturationRows*rowLatency) / time.Duration(l.connections)
	return 100 * limit.Seconds() / finished.Sub(began).Seconds()
}
