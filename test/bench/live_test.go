package bench

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
)

// watch is a read_committed consumer of all of a site's tables, which notes when each row first arrives.
type watch struct {
	site *e2e.Site
	// written belongs to the benchmark's goroutine.
	written map[string]time.Time

	mu      sync.Mutex
	arrived map[string]time.Time
}

// newWatch must be called once the topics exist.
func newWatch(s *e2e.Site, tables ...string) *watch {
	w := &watch{site: s, written: map[string]time.Time{}, arrived: map[string]time.Time{}}
	topics := make([]string, len(tables))
	for i, table := range tables {
		topics[i] = s.Topic(table)
	}
	client := s.Client(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	go func() {
		for {
			fetches := client.PollFetches(context.Background())
			if fetches.IsClientClosed() {
				return
			}
			w.mu.Lock()
			for record := range fetches.RecordsAll() {
				if _, seen := w.arrived[string(record.Key)]; !seen {
					w.arrived[string(record.Key)] = time.Now()
				}
			}
			w.mu.Unlock()
		}
	}()
	return w
}

func (w *watch) insert(table string) {
	before := time.Now()
	w.written[w.site.Instance.Insert(table, nil)] = before
}

// delays waits for the rows inserted since the last call, and returns the seconds that each took.
func (w *watch) delays() (seconds samples) {
	e2e.Until(w.site.T, "every change has arrived", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		for id, written := range w.written {
			if arrived, ok := w.arrived[id]; ok {
				seconds.add(arrived.Sub(written).Seconds())
				delete(w.written, id)
			}
		}
		return len(w.written) == 0
	})
	return seconds
}

// awaitBackfills waits until so many streams have finished theirs.
func awaitBackfills(s *e2e.Site, p process, streams int) {
	for deadline := time.Now().Add(2 * time.Minute); backfillsDone(p) < streams; time.Sleep(50 * time.Millisecond) {
		if p.Ended() || time.Now().After(deadline) {
			s.T.Fatalf("%d of %d backfills have finished", backfillsDone(p), streams)
		}
	}
}

func backfillsDone(p process) int { return strings.Count(p.Stderr(), `"msg":"backfill finished"`) }

// BenchmarkLatency times changes to one table while another's backfill has every connection of a slow instance busy.
func BenchmarkLatency(b *testing.B) {
	const perSecond, seconds = 200, 10
	var p99 samples
	for range *runs {
		s := e2e.Seeded(b, "incident", narrowTable).With("NOWSTREAM_POLL_INTERVAL=1s")
		s.Instance.CreateTable(simulator.NarrowTable(narrowTable))
		s.Instance.Generate(simulator.Bulk{Table: narrowTable, Rows: saturationRows})
		slowDown(s)
		p := nowstream(s, "run")
		awaitBackfills(s, p, 1)

		w, began := newWatch(s, "incident"), time.Now()
		for i := range perSecond * seconds {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / perSecond)))
			w.insert("incident")
		}
		p99.add(w.delays().quantile(0.99))
		if backfillsDone(p) > 1 {
			b.Fatal("the backfill ended before the changes did")
		}
		p.Stop()
		s.InStep("incident")
	}
	report(b, Figure{Name: "Commit to consumer during a backfill, p99", Value: p99.median(), Unit: "s", AtMost: 1.5})
}

// tables starts a site that streams so many small tables.
func tables(b *testing.B, count int) (*e2e.Site, []string) {
	s := e2e.New(b, sandbox.Options{Tables: []string{"u_many%"}, Instance: simulator.Options{KeepHistory: true}})
	return s, s.Instance.GenerateTables("u_many", count, 10)
}

// BenchmarkTables starts 1,000 streams, and has each publish a change.
func BenchmarkTables(b *testing.B) {
	var starts, peaks samples
	for range *runs {
		s, names := tables(b, 1000)
		began := time.Now()
		p := nowstream(s, "run")
		awaitBackfills(s, p, len(names))
		starts.add(time.Since(began).Seconds())

		w := newWatch(s, names...)
		for _, table := range names {
			w.insert(table)
		}
		w.delays()
		p.Stop()
		_, peak := p.cost(b)
		peaks.add(peak)
		for i := 0; i < len(names); i += 100 {
			s.InStep(names[i])
		}
		s.Close()
	}
	report(b, Figure{Name: "1,000 tables, until the last is backfilled", Value: starts.median(), Unit: "s", AtMost: 30})
	report(b, Figure{Panel: "Peak memory", Name: "1,000 tables", Value: peaks.median(), Unit: "MB", AtMost: 300})
}

// BenchmarkQuiet counts the requests for 200 tables that do not change, at five times the default pace.
// A run is one sweep_interval, so that it holds one sweep of each.
func BenchmarkQuiet(b *testing.B) {
	const poll, pollsPerSweep = time.Second, 12
	s, names := tables(b, 200)
	p := nowstream(s.With("NOWSTREAM_POLL_INTERVAL="+poll.String(), "NOWSTREAM_SWEEP_INTERVAL="+(pollsPerSweep*poll).String()), "run")
	awaitBackfills(s, p, len(names))
	time.Sleep(3 * poll) // for the sweep that ends each backfill
	var requests, slowest samples
	for range *runs {
		s.Instance.ResetCounters()
		time.Sleep(pollsPerSweep * poll)
		requests.add(float64(s.Instance.Counters().Requests) / pollsPerSweep)
	}
	w := newWatch(s, names...)
	for run := range *runs {
		for i := range 10 {
			w.insert(names[(run+20*i)%len(names)])
			time.Sleep(poll / 10)
		}
		slowest.add(w.delays().quantile(0.99) / poll.Seconds())
	}
	p.Stop()
	s.InStep(names[0])
	report(b, Figure{Name: "200 quiet tables, requests", Value: requests.median(), Unit: "per poll interval", AtMost: 10})
	report(b, Figure{Name: "200 quiet tables, slowest of ten changes", Value: slowest.median(), Unit: "poll intervals", AtMost: 2})
}

// BenchmarkFailover kills one of two workers, and times a change to each table from that moment.
func BenchmarkFailover(b *testing.B) {
	var resumed samples
	for range *runs {
		s, names := tables(b, 12)
		doomed := nowstream(s, "run")
		awaitBackfills(s, doomed, len(names))
		survivor := nowstream(s.With("NOWSTREAM_LISTEN=127.0.0.1:0"), "run")
		survivor.Await(`"stream":"u_many`)
		w := newWatch(s, names...)

		doomed.Kill()
		for _, table := range names {
			w.insert(table)
		}
		resumed.add(w.delays().quantile(0.99))
		survivor.Stop()
		s.InStep(names...)
	}
	report(b, Figure{Name: "Streams resume after a worker's SIGKILL", Value: resumed.median(), Unit: "s", AtMost: 15})
}
