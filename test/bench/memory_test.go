package bench

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
)

// BenchmarkMemory backfills two sizes of table with default settings. The ledger is on disk, so memory should hardly differ.
func BenchmarkMemory(b *testing.B) {
	var peakMB []float64
	for _, rows := range []int{100_000, 1_000_000} {
		site := incidents(b, rows)
		var peaks samples
		for range *runs {
			s := afresh(site)
			_, peak := nowstream(s, "run", "--once").cost(b)
			checkCopy(s, "incident")
			peaks.add(peak)
			s.Broker.Close()
		}
		size := humanize.Comma(int64(rows)) + " rows"
		report(b, Figure{Panel: "Peak memory", Name: size, Value: peaks.median(), Unit: "MB", AtMost: 100})
		peakMB = append(peakMB, peaks.median())
	}
	report(b, Figure{Name: "Peak memory at ten times the rows", Value: peakMB[1] / peakMB[0], Unit: "times", AtMost: 1.2})
}

// BenchmarkStreams backfills 100 tables of 90 columns at once, and again while the broker acknowledges nothing for 20 seconds.
func BenchmarkStreams(b *testing.B) {
	const streams = 100
	site := e2e.New(b, sandbox.Options{Tables: []string{"u_wide%"}}).With("SERVICENOW_GZIP=false")
	var names []string
	for i := range streams {
		names = append(names, fmt.Sprintf("u_wide%03d", i))
		site.Instance.CreateTable(simulator.WideTable(names[i], 90))
		site.Instance.Generate(simulator.Bulk{Table: names[i], Rows: 10_000 / *shrink})
	}
	for _, c := range []struct {
		name, label string
		stall       time.Duration
		mostMB      float64
	}{{"steady", "100 backfills", 0, 200}, {"stalled", "100 backfills, broker stalled", 20 * time.Second, 300}} {
		b.Run(c.name, func(b *testing.B) {
			s := afresh(site)
			s.T = b
			defer s.Broker.Close()
			stalled := stallWrites(s, 3*streams/2, c.stall)
			p := nowstream(s, "run", "--once")
			awaitLong(b, "the backfills", p.Ended)
			_, peak := p.cost(b)
			if !stalled() {
				b.Fatal("the broker never stalled")
			}
			for i := 0; i < streams; i += 10 {
				checkCopy(s, names[i])
			}
			report(b, Figure{Panel: "Peak memory", Name: c.label, Value: peak, Unit: "MB", AtMost: c.mostMB})
		})
	}
}

// stallWrites has the broker hold all writes for a while, once the instance has served so many full pages.
func stallWrites(s *e2e.Site, pages int, stall time.Duration) (happened func() bool) {
	s.Instance.ResetCounters()
	var ends atomic.Pointer[time.Time]
	s.Broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.Broker.KeepControl()
		if ends.Load() == nil && s.Instance.Counters().RowsReturned >= pages*pageSize {
			ends.Store(new(time.Now().Add(stall)))
		}
		if end := ends.Load(); end != nil && time.Now().Before(*end) {
			s.Broker.SleepControl(func() { time.Sleep(time.Until(*end)) })
		}
		return nil, nil, false
	})
	return func() bool { return ends.Load() != nil }
}
