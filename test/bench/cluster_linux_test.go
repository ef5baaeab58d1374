package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
)

// oneReplica is for the cases that are limited by CPU. The brokers share the machine, and copies would be made at the worker's cost.
const oneReplica = "KAFKA_REPLICATION_FACTOR=1"

// BenchmarkCluster has the cases that run on three brokers of Apache Kafka.
func BenchmarkCluster(b *testing.B) {
	c := realCluster{cluster.Start(b, cluster.Options{
		// Kafka's own two topics have 50 partitions each by default, which only slows the start.
		Optimize: true, Properties: []string{"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=12"},
	})}
	c.warmUp(b)
	b.Run("backfill", c.backfill)
	b.Run("saturation", c.saturation)
	b.Run("delay", c.delay)
}

type realCluster struct{ *cluster.Cluster }

// site returns s on the cluster, under a name that no run has had.
func (c realCluster) site(s *e2e.Site) *e2e.Site {
	fresh := s.With("KAFKA_BROKERS=" + c.Brokers())
	fresh.Name, fresh.Brokers = "bench-"+strings.ToLower(rand.Text()[:10]), c.Brokers()
	return fresh.With("NOWSTREAM_NAME="+fresh.Name, "NOWSTREAM_TOPIC="+fresh.Topic("{table}"), "NOWSTREAM_STATE_DIR="+s.T.TempDir())
}

// warmUp has Kafka create its own topics and compile its hot paths, as a cluster in use has long done.
// Until then Java's compiler takes more CPU time in a backfill than the worker does.
func (c realCluster) warmUp(b *testing.B) {
	const backfills = 12
	s := incidents(b, backfillRows / *shrink)
	for range backfills {
		c.site(s).With("SERVICENOW_GZIP=false", oneReplica).Run("run", "--once")
	}
	s.Close()
}

// backfill compares CPU time and time by the clock, from a process's start to its end, with the baseline's.
func (c realCluster) backfill(b *testing.B) {
	rows := backfillRows / *shrink
	site := incidents(b, rows).With("SERVICENOW_GZIP=false", oneReplica)
	timed := func(s *e2e.Site, start func() process) (cpu, clock float64) {
		began := time.Now()
		cpu, _ = start().cost(b)
		clock = time.Since(began).Seconds()
		c.awaitMarkers(s)
		checkCopy(s, "incident")
		return cpu, clock
	}
	var ourCPU, theirCPU, ourClock, theirClock samples
	for range *runs {
		s := c.site(site)
		cpu, clock := timed(s, func() process { return nowstream(s, "run", "--once") })
		ourCPU.add(cpu)
		ourClock.add(clock)

		s = c.site(site)
		cpu, clock = timed(s, baseline(s, shapes[0]))
		theirCPU.add(cpu)
		theirClock.add(clock)
	}
	const name = "Kafka, backfill"
	report(b, Figure{Name: name, Value: float64(rows) / ourCPU.median(), Unit: "rows/CPU-s"})
	report(b, Figure{Name: name + ", baseline", Value: float64(rows) / theirCPU.median(), Unit: "rows/CPU-s"})
	report(b, Figure{Name: name + ", ratio", Value: theirCPU.median() / ourCPU.median(), Unit: "times the baseline", AtLeast: 7})
	report(b, Figure{Name: name + " by the clock", Value: ourClock.median(), Unit: "s"})
	report(b, Figure{Name: name + " by the clock, baseline", Value: theirClock.median(), Unit: "s"})
	report(b, Figure{Name: name + " by the clock, ratio", Value: theirClock.median() / ourClock.median(), Unit: "times the baseline", AtLeast: 3})
}

// awaitMarkers waits until a consumer can read all of a site's topics, since Kafka answers a commit before it has marked it.
func (c realCluster) awaitMarkers(s *e2e.Site) {
	e2e.Until(s.T, "every transaction is marked", func() bool {
		open, err := c.Admin.ListTransactions(context.Background(), nil, []string{"Ongoing", "PrepareCommit"})
		return err == nil && len(open) == 0
	})
}

func (c realCluster) saturation(b *testing.B) {
	l := load{connections: 16, ids: "even"}
	site := l.site(b).With(oneReplica)
	var shares samples
	for range *runs {
		s := c.site(site)
		s.Instance.ResetCounters()
		shares.add(l.share(s, nowstream(s, "run", "--once")))
		c.awaitMarkers(s)
		checkCopy(s, narrowTable)
	}
	report(b, Figure{Name: "Kafka, 16 connections", Value: shares.median(), Unit: "% of the limit", AtLeast: 90})
}

// delay times changes that are spread over 100 streams, so that each has some at every poll. Every topic has three replicas.
func (c realCluster) delay(b *testing.B) {
	const poll, perSecond, seconds = time.Second, 200, 10
	site, names := tables(b, 100)
	s := c.site(site).With(fmt.Sprint("NOWSTREAM_POLL_INTERVAL=", poll))
	p := nowstream(s, "run")
	awaitBackfills(s, p, len(names))
	w := newWatch(s, names...)
	change := func() samples {
		began := time.Now()
		for i := range perSecond * seconds {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / perSecond)))
			// 37 shares no factor with 100, and keeps a table from always being written at the same moment of a poll.
			w.insert(names[(i*37+i/len(names)*11)%len(names)])
		}
		return w.delays()
	}
	// The consumer has to connect, and the brokers to compile their code for small, replicated transactions.
	for range 6 {
		change()
	}
	var p99, median samples
	for range *runs {
		delays := change()
		p99.add(delays.quantile(0.99) / poll.Seconds())
		median.add(delays.median() / poll.Seconds())
	}
	p.Stop()
	c.awaitMarkers(s)
	s.InStep(names[0], names[len(names)-1])
	report(b, Figure{Name: "Kafka, commit to consumer with 100 streams, median", Value: median.median(), Unit: "poll intervals"})
	report(b, Figure{Name: "Kafka, commit to consumer with 100 streams, p99", Value: p99.median(), Unit: "poll intervals", AtMost: 1.2})
}
