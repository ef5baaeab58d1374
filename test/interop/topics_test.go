//go:build interop && linux

package interop_test

import (
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/rig"
)

func TestOversizedRows(t *testing.T) {
	const limit = 1_048_588 // Kafka's default message.max.bytes
	// Without compression, a row that nowstream wrongly takes to fit is refused by the broker.
	tr := newTrial(t, stockCluster(t), "KAFKA_COMPRESSION=none")
	worker := tr.start("a")
	tr.awaitFlow()

	tr.stopEdits() // or an edit could delete one before it is read
	var ids []string
	for _, size := range []int{limit - 8000, limit - 3000, limit - 2000, limit - 1500, limit - 1000, limit - 500, limit, 3 * limit} {
		noise := make([]byte, size/2)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
		ids = append(ids, tr.Instance.Insert("incident", simulator.Row{"description": hex.EncodeToString(noise)}))
	}
	deadLetters := tr.Name + ".dead-letters"
	e2e.Until(t, "each large row is a message or a dead letter", func() bool {
		messages := slices.Concat(tr.Messages(tr.Topic("incident")), tr.Messages(deadLetters))
		return !slices.ContainsFunc(ids, func(id string) bool {
			return !slices.ContainsFunc(messages, func(m rig.Message) bool { return m.Key == id })
		})
	})
	for _, m := range readers.Java(t).Read(t, tr.Brokers, tr.RegistryURL, deadLetters)[deadLetters].Messages {
		tr.excused = append(tr.excused, m.Key)
	}
	if n := len(tr.excused); n < 2 || n == len(ids) || !slices.Equal(slices.Sorted(slices.Values(tr.excused)), slices.Sorted(slices.Values(ids[len(ids)-n:]))) {
		t.Fatalf("the dead letters are %v, want only the largest of %v", tr.excused, ids)
	}
	// Once it fits, a row is published.
	for _, id := range ids {
		tr.Instance.Update("incident", id, simulator.Row{"description": "Shortened"})
	}
	tr.excused = nil
	tr.startEdits()
	tr.awaitFlow()
	tr.finish(worker)
}

func TestAddedPartitions(t *testing.T) {
	tr := newTrial(t, stockCluster(t))
	worker := tr.start("a")
	tr.awaitFlow()
	added, err := tr.cluster.Admin.UpdatePartitions(t.Context(), 4, tr.topics()...)
	must(t, errors.Join(err, added.Error()))
	tr.awaitFlow()
	// A running client would find them within five minutes.
	worker.Stop()
	worker = tr.start("a")
	for range 3 {
		tr.awaitFlow()
	}
	tr.finish(worker)

	ends, err := tr.cluster.Admin.ListEndOffsets(t.Context(), tr.topics()...)
	must(t, errors.Join(err, ends.Error()))
	offsets := ends.Offsets().Sorted()
	moved := slices.ContainsFunc(offsets, func(o kadm.Offset) bool { return o.Partition > 0 && o.At > 0 })
	if moved || len(offsets) != 4*len(tr.tables) {
		t.Errorf("want four partitions for each topic, and rows only in the first; they end at %v", offsets)
	}
}

func TestLogCleanerAmongAbortsAndTakeovers(t *testing.T) {
	onlyInFull(t)
	tr := newTrial(t, stockCluster(t))
	worker := tr.start("a")
	tr.awaitFlow()
	offsets, ledger := tr.Name+".offsets", tr.Name+".ledger"
	altered, err := tr.cluster.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{
		{Name: "segment.ms", Value: new("1000")},
		{Name: "min.cleanable.dirty.ratio", Value: new("0")},
		{Name: "delete.retention.ms", Value: new("5000")}, // tombstones and transaction markers go too
	}, offsets, ledger)
	must(t, err)
	for _, topic := range altered {
		must(t, topic.Err)
	}

	// The cleaner wakes every 15 s. It removes a marker two passes after the last record of its transaction.
	const passesWanted, mostTakeovers = 4, 40
	removed, passes, takeovers := map[string]int{}, map[string]int{}, 0
	for ; min(passes[offsets], passes[ledger]) < passesWanted; takeovers++ {
		if takeovers == mostTakeovers {
			t.Fatalf("after %d takeovers the cleaner has made only these passes: %v", takeovers, passes)
		}
		tr.freezeInATransaction(worker)
		worker.Kill()
		for _, topic := range []string{offsets, ledger} {
			log := tr.contents(topic)
			if gone := log.offsets - log.records - log.markers; gone > removed[topic] {
				removed[topic] = gone
				passes[topic]++
			}
		}
		// The same id takes over at once, and another when the session has ended, which leaves the transaction open for the cleaner.
		worker = tr.start([]string{"a", "b"}[(takeovers+1)/2%2])
		tr.awaitFlow()
	}
	t.Logf("in %d takeovers, the cleaner removed %d records from the offsets and %d from the ledger", takeovers, removed[offsets], removed[ledger])
	tr.demandAborted(tr.finish(worker))
}
