package connector_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

func rawClient(r *rig.Rig, options ...kgo.Opt) *kgo.Client {
	r.T.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Broker.Addr()), kgo.Dialer(r.Network.Dial))...)
	if err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(client.Close)
	return client
}

func TestBrokerFaultsLoseAndRepeatNothing(t *testing.T) {
	// Each fault returns whether it struck, once the edits that follow it are through.
	faults := map[string]func(*rig.Rig, *rig.Worker) func() bool{
		"restart": func(r *rig.Rig, _ *rig.Worker) func() bool {
			r.Broker.Stop()
			time.AfterFunc(2*time.Minute, func() { _ = r.Broker.Start() })
			return func() bool { return strings.Contains(r.Logs(), "Kafka does not answer") }
		},
		"fenced": func(r *rig.Rig, _ *rig.Worker) func() bool {
			_, _, err := rawClient(r, kgo.TransactionalID(fmt.Sprint("nowstream-", r.OffsetStore().Partition(table)))).ProducerID(context.Background())
			return func() bool { return err == nil && strings.Contains(r.Logs(), "trying again") }
		},
		"producer id expired": func(r *rig.Rig, _ *rig.Worker) func() bool {
			fault := r.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn}, Topic: topic, Err: kerr.InvalidProducerIDMapping})
			return func() bool { return fault.Hits() > 0 }
		},
		"unknown outcome": func(r *rig.Rig, w *rig.Worker) func() bool {
			// The broker carries the commit out, and the worker hears nothing for longer than it will wait.
			struck := false
			r.Broker.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
				r.Broker.DropControl()
				struck = true
				w.Link.Freeze()
				time.AfterFunc(2*time.Minute, w.Link.Thaw)
				return nil, nil, false
			})
			return func() bool { return struck }
		},
		"compaction": func(r *rig.Rig, w *rig.Worker) func() bool {
			w.Stop()
			r.Messages(topic) // kfake compacts it too, whatever min.compaction.lag.ms says
			before := len(r.Messages("nowstream.offsets"))
			r.Broker.Compact()
			r.Forget("nowstream.offsets")
			after := len(r.Messages("nowstream.offsets"))
			r.Start(stream())
			return func() bool { return after < before }
		},
	}
	for name, inject := range faults {
		for mode, versions := range map[string]*kversion.Versions{"newest": nil, "3.8": kversion.V3_8_0()} {
			t.Run(name+" on "+mode, func(t *testing.T) {
				withTable(t, sandbox.Options{Broker: sandbox.BrokerOptions{Versions: versions}}, itemTable, 20, func(r *rig.Rig, ids []string) {
					w := r.Start(stream())
					time.Sleep(10 * time.Second)
					editAll(r, ids)
					time.Sleep(10 * time.Second)
					struck := inject(r, w)
					editAll(r, ids[:10])
					time.Sleep(6 * time.Minute)
					if !struck() {
						r.T.Fatal("the fault never fired")
					}
					expectMessages(r, 50)
					r.InStep(table)
				})
			})
		}
	}
}

func TestAtLeastOnceNeedsNoTransactions(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		r.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn, kmsg.AddPartitionsToTxn}, Err: kerr.TransactionalIDAuthorizationFailed, Count: -1})
		lost := r.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "nowstream.ledger", Err: kerr.UnknownServerError})
		r.Start("kafka: {delivery: at_least_once}\n" + stream())
		time.Sleep(time.Minute)
		editAll(r, ids)
		time.Sleep(5 * time.Minute)
		if lost.Hits() == 0 {
			r.T.Fatal("the fault never fired")
		}
		expectMessages(r, 300)
		r.Judge(rig.Judgement{Table: table, Repeats: true})
	})
}

func TestStateThatCannotBeTrustedIsRefused(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		ctx := context.Background()
		r.CatchUp(stream())
		client := rawClient(r, kgo.RecordPartitioner(kgo.ManualPartitioner()))
		for value, remedy := range map[string]string{`{"format":3,"generation":"x"}`: "upgrade this worker", `not JSON`: "start afresh"} {
			if err := client.ProduceSync(ctx, r.OffsetStore().Record(cursor.KindCursor, table, []byte(value))).FirstErr(); err != nil {
				r.T.Fatal(err)
			}
			expectError(r, r.Once(stream()), remedy, "nowstream offsets reset u_item")
		}
		r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
		r.CatchUp(stream())
		expectMessages(r, 6)

		if _, err := kadm.NewClient(client).CreatePartitions(ctx, 1, "nowstream.offsets", "nowstream.ledger"); err != nil {
			r.T.Fatal(err)
		}
		expectError(r, r.Once(stream()), "had 12 partitions and now has 13", "nowstream offsets set")
	})
}

func TestWorkersShareStreamsAndAFrozenOneIsFenced(t *testing.T) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		tables := r.Instance.GenerateTables("u_t", 12, 5)
		const settings = "streams: [{table: u_t%}]"
		a, b := r.StartAs("a", settings), r.StartAs("b", settings)
		stop := r.Instance.StartActivity(simulator.Activity{PerSecond: 5, Tables: tables})
		time.Sleep(time.Minute)
		if ownA, ownB := len(a.Streams()), len(b.Streams()); ownA == 0 || ownB == 0 || ownA+ownB != 12 {
			r.T.Fatalf("a has %d streams and b %d", ownA, ownB)
		}
		a.Link.Freeze()
		r.Until(15*time.Second, "the takeover", func() bool { return len(b.Streams()) == 12 })
		time.Sleep(10 * time.Second)
		a.Link.Thaw()
		time.Sleep(time.Minute)
		r.CatchUp(settings)
		b.Crash()
		r.Until(time.Minute, "the second takeover", func() bool { return len(a.Streams()) == 12 })
		stop()
		time.Sleep(2 * time.Minute)
		for _, name := range tables {
			r.InStep(name)
		}
	})
}

func TestAStreamThatItsOwnerLacksIsReportedAsFailed(t *testing.T) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.GenerateTables("u_t", 12, 1)
		r.StartAs("lacking", "streams: [{table: u_t0001}]")
		time.Sleep(10 * time.Second)
		expectError(r, r.Once("streams: [{table: u_t%}]"), "the configuration of its owner, lacking, lacks this stream")
	})
}

func TestQuietTablesShareRequestsAndNewOnesArePickedUp(t *testing.T) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		tables := r.Instance.GenerateTables("u_t", 200, 5)
		w := r.Start("discovery_interval: 5m\nexclude_tables: [u_t_private]\nstreams: [{table: u_t*}]")
		time.Sleep(2*time.Minute + time.Second)
		for range 14 {
			r.Instance.ResetCounters()
			time.Sleep(5 * time.Second)
			if counters := r.Instance.Counters(); counters.Requests > 10 || counters.BatchedQueries < 200 {
				r.T.Fatalf("at %s, one interval cost %d requests (%v) and %d batched queries", time.Now(), counters.Requests, counters.ByAPI, counters.BatchedQueries)
			}
		}
		r.Instance.Insert(tables[17], row{})
		r.Instance.Delete(tables[99], r.Instance.IDs(tables[99])[0])
		time.Sleep(10 * time.Second)
		r.InStep(tables[17])
		r.InStep(tables[99])

		r.Instance.CreateTable(simulator.NarrowTable("u_t_new"))
		r.Instance.CreateTable(simulator.NarrowTable("u_t_private"))
		time.Sleep(2 * time.Minute)
		if w.Status("u_t_new").State != status.Running || len(w.Streams()) != 201 {
			r.T.Errorf("%d streams; the new one: %+v", len(w.Streams()), w.Status("u_t_new"))
		}
	})
}

func TestABackfillCannotStarveALiveStream(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		r.Instance.CreateTable(simulator.NarrowTable("u_huge"))
		r.Instance.Generate(simulator.Bulk{Table: "u_huge", Rows: 20000})
		r.Instance.Configure(func(b *simulator.Behavior) { b.RowLatency = 20 * time.Millisecond })
		w := r.Start("defaults: {page_size: 50}\nstreams: [{table: u_huge}, {table: u_item}]")
		time.Sleep(30 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "urgent"})
		time.Sleep(10 * time.Second)
		expectActions(r, ids[0], "insert", "update")
		if s, peak := w.Status("u_huge"), r.Instance.Counters().PeakConcurrency; s.Phase != status.PhaseBackfill || s.Backfill.Total != 20000 || peak != 4 {
			r.T.Errorf("%d connections at most, and the backfill: %+v", peak, s)
		}
	})
}
