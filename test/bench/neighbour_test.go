package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// These figures are taken in virtual time. Pages are small and rows slow, so that a page takes the usual 270 ms at little cost.
const (
	slots          = 4
	smallPage      = 25
	slowRowLatency = rowLatency * pageSize / smallPage
	neighbourTable = "u_other"
)

// neighbour is another integration, which is busy in the first part of each period. Its requests take 120 to 220 ms.
type neighbour struct {
	name string
	// threads each send one request after another while it is busy, and at least one.
	threads      int
	busy, period time.Duration
	// brief bursts are only a few pages long, so those in flight at their start set the p95. They have no target.
	brief bool
}

var neighbours = []neighbour{
	{name: "4 threads", threads: 4, busy: 40 * time.Second, period: 97 * time.Second},
	{name: "2 threads", threads: 2, busy: 40 * time.Second, period: 97 * time.Second},
	{name: "45 at once", threads: 45, period: 31 * time.Second},
	{name: "brief bursts", threads: 4, busy: 2 * time.Second, period: 23 * time.Second, brief: true},
}

// neighbourRun is what a neighbour met.
type neighbourRun struct {
	mu      sync.Mutex
	seconds samples
	refused int
	// work is the time for which its requests held a slot.
	work time.Duration
}

func (n neighbour) run(instance *simulator.Instance, periods int) *neighbourRun {
	result, began := &neighbourRun{}, time.Now()
	var threads sync.WaitGroup
	for thread := range n.threads {
		threads.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(thread)))
			for period := range periods {
				start := began.Add(time.Duration(period) * n.period)
				time.Sleep(time.Until(start))
				for more := true; more; more = time.Since(start) < n.busy {
					result.request(instance, 10+random.IntN(11))
				}
			}
		})
	}
	threads.Wait()
	time.Sleep(time.Until(began.Add(time.Duration(periods) * n.period)))
	return result
}

func (n *neighbourRun) request(instance *simulator.Instance, rows int) {
	request, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("http://instance/api/now/table/%s?sysparm_fields=name&sysparm_limit=%d", neighbourTable, rows), nil)
	request.SetBasicAuth(simulator.DefaultUsername, simulator.DefaultPassword)
	sent := time.Now()
	response, err := instance.RoundTrip(request)
	if err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	refused := err != nil || response.StatusCode != http.StatusOK
	if refused {
		time.Sleep(time.Second)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if refused {
		n.refused++
		return
	}
	n.seconds.add(time.Since(sent).Seconds())
	n.work += pageLatency + time.Duration(rows)*slowRowLatency
}

// TestNeighbour has a backfill share an instance's slots. With 16 connections it has to find out how many there are, too.
func TestNeighbour(t *testing.T) {
	// Which of two requests that arrive together goes first is up to Go's scheduler, so the figures vary a little.
	if !benchmarking() {
		t.Skip("only with -bench")
	}
	for _, n := range neighbours {
		for _, connections := range []int{4, 16} {
			t.Run(fmt.Sprintf("%s, %d connections", n.name, connections), func(t *testing.T) { n.share(t, connections) })
		}
	}
}

func (n neighbour) share(t *testing.T, connections int) {
	periods := int(5 * time.Minute / n.period)
	behavior := simulator.Behavior{PageLatency: pageLatency, RowLatency: slowRowLatency, Semaphores: slots, DisableGzip: true}
	rig.Run(t, sandbox.Options{Instance: simulator.Options{Behavior: behavior}}, func(r *rig.Rig) {
		for table, rows := range map[string]int{narrowTable: 130_000, neighbourTable: 20} {
			r.Instance.CreateTable(simulator.NarrowTable(table))
			r.Instance.Generate(simulator.Bulk{Table: table, Rows: rows})
		}
		time.Sleep(time.Hour) // or each check of the dictionary would list the new tables' columns
		alone := n.run(r.Instance, 1)

		w := r.Start(fmt.Sprintf("servicenow: {max_connections: %d}\nstreams: [{table: %s, page_size: %d}]", connections, narrowTable, smallPage))
		copied := func() int64 { return w.Status(narrowTable).Counts.Inserts }
		r.Until(time.Minute, "the backfill's start", func() bool { return copied() > 2000 })
		before, began := copied(), time.Now()
		beside := n.run(r.Instance, periods)
		work := time.Duration(copied()-before) / smallPage * (pageLatency + smallPage*slowRowLatency)
		if w.Status(narrowTable).Backfill == nil {
			t.Fatal("the backfill ended before the neighbour did")
		}
		if beside.refused > 0 {
			t.Errorf("%d of the neighbour's requests were refused", beside.refused)
		}
		mostDelay, leastUse := 1.2, 80.0
		if n.brief {
			mostDelay, leastUse = 0, 0
		}
		name := fmt.Sprintf("Neighbour with %s, %d connections, ", n.name, connections)
		report(t, Figure{Name: name + "its p95", Value: beside.seconds.quantile(0.95) / alone.seconds.quantile(0.95), Unit: "times", AtMost: mostDelay})
		report(t, Figure{Name: name + "our use", Value: 100 * work.Seconds() / (slots*time.Since(began) - beside.work).Seconds(), Unit: "% of what is spare", AtLeast: leastUse})
	})
}
