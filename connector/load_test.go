package connector_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

// oneProducer has every table that begins with u_many share one producer.
const oneProducer = "kafka: {state_partitions: 1}\nstreams: [{table: 'u_many%', sweep_interval: 1h}]"

// delayCommits has each commit wait for as long as delay says, and counts them.
func delayCommits(r *rig.Rig, delay func() time.Duration) *atomic.Int32 {
	var commits atomic.Int32
	r.Broker.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.Broker.KeepControl()
		commits.Add(1)
		r.Broker.SleepControl(func() { time.Sleep(delay()) })
		return nil, nil, false
	})
	return &commits
}

// withManyTables runs a test on streams that have caught up, between two of their polls.
func withManyTables(t *testing.T, count int, test func(r *rig.Rig, w *rig.Worker, tables []string)) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		tables := r.Instance.GenerateTables("u_many", count, 1)
		w := r.Start(oneProducer)
		time.Sleep(30*time.Second + offTick)
		test(r, w, tables)
	})
}

func TestWaitingStreamsShareATransaction(t *testing.T) {
	withManyTables(t, 20, func(r *rig.Rig, _ *rig.Worker, tables []string) {
		commits := delayCommits(r, func() time.Duration { return time.Second })
		for _, table := range tables {
			r.Instance.Insert(table, nil)
		}
		time.Sleep(30 * time.Second)
		if n := int(commits.Load()); n > len(tables)/2 {
			t.Errorf("%d transactions for %d streams", n, len(tables))
		}
		for _, table := range tables {
			r.InStep(table)
		}
	})
}

func TestStreamsThatPollTogetherCommitTogether(t *testing.T) {
	withManyTables(t, 20, func(r *rig.Rig, _ *rig.Worker, tables []string) {
		commits := delayCommits(r, func() time.Duration { return 0 })
		for _, table := range tables {
			r.Instance.Insert(table, nil)
		}
		time.Sleep(5 * time.Second)
		if n := commits.Load(); n != 1 {
			t.Errorf("%d transactions for one poll", n)
		}
		for _, table := range tables {
			r.InStep(table)
		}
	})
}

func TestOnlyTheStreamToBlameFailsWithASharedTransaction(t *testing.T) {
	withManyTables(t, 6, func(r *rig.Rig, w *rig.Worker, tables []string) {
		culprit := tables[3]
		r.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "servicenow." + culprit, Err: kerr.TopicAuthorizationFailed, Count: -1})
		// The other streams gather behind the first one's transaction.
		delayCommits(r, func() time.Duration { return 7 * time.Second })
		r.Instance.Insert(tables[0], nil)
		time.Sleep(5 * time.Second)
		for _, table := range tables[1:] {
			r.Instance.Insert(table, nil)
		}
		r.Until(5*time.Minute, "the refused stream's failure", func() bool {
			for _, s := range w.Streams() {
				if s.State == status.Failed && s.Name != culprit {
					t.Fatalf("stream %s has failed: %s", s.Name, s.Error)
				}
			}
			return w.Status(culprit).State == status.Failed
		})
		for _, table := range tables {
			r.Until(10*time.Minute, "the change to "+table, func() bool { return table == culprit || len(r.Messages("servicenow."+table)) == 2 })
		}
	})
}

func TestAStalledBrokerStopsTheReads(t *testing.T) {
	const streams, rows, rowBytes, pageRows = 16, 60, 60 << 10, 10
	// The budget with its reserve, and a page for each connection: a fifth of the rows.
	const mostRows = (8<<20)/rowBytes + 4*pageRows
	options := sandbox.Options{Instance: simulator.Options{Behavior: simulator.Behavior{DisableGzip: true}}}
	rig.Run(t, options, func(r *rig.Rig) {
		tables, text := r.Instance.GenerateTables("u_many", streams, 0), strings.Repeat("x", rowBytes)
		for _, table := range tables {
			for range rows {
				r.Instance.Insert(table, row{"name": text}, ago(r, time.Hour))
			}
		}
		// Every stream begins before the window opens, and the broker stalls in between.
		opens := time.Now().UTC().Truncate(time.Minute).Add(2 * time.Minute)
		w := r.Start(fmt.Sprintf("streams: [{table: 'u_many%%', page_size: %d, backfill_window: '%s-%s'}]",
			pageRows, opens.Format("15:04"), opens.Add(time.Hour).Format("15:04")))
		time.Sleep(time.Until(opens) - time.Second)
		delayCommits(r, func() time.Duration { return time.Until(opens.Add(20 * time.Second)) })
		r.Instance.ResetCounters()
		time.Sleep(20 * time.Second)

		read := 0
		for _, request := range r.Instance.Requests() {
			if request.Params.Get("sysparm_limit") == strconv.Itoa(pageRows) {
				read += request.Rows
			}
		}
		if read < pageRows || read > mostRows {
			t.Errorf("%d rows were read during the stall, want some and at most %d", read, mostRows)
		}
		for _, table := range tables {
			r.Until(time.Minute, "the backfill of "+table, func() bool { return w.Status(table).Counts.Inserts == rows })
		}
	})
}
