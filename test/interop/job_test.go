//go:build interop && linux

package interop_test

import (
	"slices"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/interop/cluster"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/rig"
)

func TestMainJob(t *testing.T) {
	for _, format := range []string{"json", "avro"} {
		t.Run(format, func(t *testing.T) { mainJob(t, stockCluster(t), format) })
	}
}

// mainJob backfills and follows the tables, and has two consumers and verify judge the topics.
func mainJob(t *testing.T, c *cluster.Cluster, format string) *trial {
	python := readers.Python(t)
	tr := newTrialOf(t, c, simulator.Sample{Incidents: 2000}, "NOWSTREAM_FORMAT="+format, "NOWSTREAM_PAGE_SIZE=200", "KAFKA_PARTITIONS=3")
	tr.Run("check")
	worker := tr.start("a")
	for _, table := range tr.tables {
		worker.Await(`backfill finished.*"` + table + `"`)
	}
	for range 5 {
		tr.awaitFlow()
	}
	// The edits leave it to chance whether a published row is updated or deleted.
	tr.stopEdits()
	ids := tr.Instance.IDs("incident")
	tr.Instance.Update("incident", ids[0], simulator.Row{"short_description": "Café ☕ \"closed\"\n"})
	tr.Instance.Delete("incident", ids[1])

	for _, topics := range []map[string]readers.Topic{tr.finish(worker), tr.judge(python)} {
		incidents := topics[tr.Topic("incident")]
		for _, action := range []string{"insert", "update", "delete"} {
			if !slices.ContainsFunc(incidents.Messages, func(m rig.Message) bool { return m.Action() == action }) {
				t.Errorf("no message is a %s", action)
			}
		}
		values := slices.DeleteFunc(incidents.Messages, func(m rig.Message) bool { return m.Raw == nil })
		if want := map[string]int{"json": 0, "avro": len(values)}[format]; incidents.Avro != want {
			t.Errorf("%d values are Avro, want %d", incidents.Avro, want)
		}
	}
	tr.Run("verify", "incident")
	return tr
}

// Before Kafka 4.0 a commit kept the producer's epoch, and the client named each partition to the coordinator.
func TestMainJobWithTransactionVersion1(t *testing.T) {
	onlyInFull(t)
	c := cluster.Start(t, cluster.Options{Features: []string{"transaction.version=1"}})
	for _, format := range []string{"json", "avro"} {
		t.Run(format, func(t *testing.T) {
			for _, transaction := range mainJob(t, c, format).transactions() {
				if transaction.ProducerEpoch > 3 {
					t.Errorf("%s has reached epoch %d, so commits have bumped it", transaction.TxnID, transaction.ProducerEpoch)
				}
			}
		})
	}
	t.Run("frozen worker", func(t *testing.T) { workerFrozenInATransaction(t, c) })
}
