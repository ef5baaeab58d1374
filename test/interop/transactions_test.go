//go:build interop && linux

package interop_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
	"github.com/nowstream/nowstream/test/interop/readers"
)

// transactions returns what the coordinators know of the trial's transactional ids. There must be some.
func (tr *trial) transactions() []kadm.DescribedTransaction {
	tr.T.Helper()
	ids := tr.transactionalIDs()
	if len(ids) == 0 {
		tr.T.Fatal("the brokers know no transactional id of this trial")
	}
	described, err := tr.cluster.Admin.DescribeTransactions(tr.T.Context(), ids...)
	must(tr.T, err)
	return described.Sorted()
}

func (tr *trial) transactionalIDs() []string {
	tr.T.Helper()
	listed, err := tr.cluster.Admin.ListTransactions(tr.T.Context(), nil, nil)
	must(tr.T, err)
	return slices.DeleteFunc(listed.TransactionalIDs(), func(id string) bool { return !strings.HasPrefix(id, tr.Name+"-") })
}

// hasOpenRows reports whether a topic holds rows of a transaction that has not been told to end.
func (tr *trial) hasOpenRows() bool {
	tr.T.Helper()
	producers, err := tr.cluster.Admin.DescribeProducers(tr.T.Context(), tr.partitions(tr.topics()...))
	must(tr.T, err)
	return slices.ContainsFunc(tr.transactions(), func(transaction kadm.DescribedTransaction) bool {
		return transaction.State == "Ongoing" && slices.ContainsFunc(producers.SortedProducers(), func(p kadm.DescribedProducer) bool {
			return p.ProducerID == transaction.ProducerID && p.CurrentTxnStartOffset >= 0
		})
	})
}

func (tr *trial) partitions(topics ...string) kadm.TopicsSet {
	tr.T.Helper()
	details, err := tr.cluster.Admin.ListTopics(tr.T.Context(), topics...)
	must(tr.T, errors.Join(err, details.Error()))
	return details.TopicsSet()
}

// freezeInATransaction stops the only worker between writing rows and committing them.
func (tr *trial) freezeInATransaction(worker *e2e.Process) {
	tr.T.Helper()
	e2e.Until(tr.T, "the worker is frozen in an open transaction", func() bool {
		// A transaction lasts milliseconds, so the worker is let run in steps of about that length.
		for range 100 {
			worker.Signal(syscall.SIGSTOP)
			if tr.hasOpenRows() {
				time.Sleep(2 * time.Second) // its commit may be on the way
				if tr.hasOpenRows() {
					return true
				}
			}
			worker.Signal(syscall.SIGCONT)
			time.Sleep(3 * time.Millisecond)
		}
		return false
	})
}

// demandAborted fails the test unless the topics' logs hold rows that the consumer was not given.
func (tr *trial) demandAborted(read map[string]readers.Topic) {
	tr.T.Helper()
	aborted := tr.contents(tr.topics()...).records
	for _, topic := range read {
		aborted -= len(topic.Messages)
	}
	if aborted <= 0 {
		tr.T.Fatalf("%d messages were aborted", aborted)
	}
	tr.T.Logf("%d more messages were aborted", aborted)
}

func TestWorkerKilledInATransaction(t *testing.T) {
	tr := newTrial(t, stockCluster(t))
	a := tr.start("a")
	tr.awaitFlow()
	tr.freezeInATransaction(a)
	a.Kill()
	b := tr.start("b")
	tr.awaitFlow()
	tr.demandAborted(tr.finish(b))
}

func TestWorkerFrozenInATransaction(t *testing.T) { workerFrozenInATransaction(t, stockCluster(t)) }

func workerFrozenInATransaction(t *testing.T, c *cluster.Cluster) {
	tr := newTrial(t, c)
	a := tr.start("a")
	tr.awaitFlow()
	tr.freezeInATransaction(a)
	b := tr.start("b")
	tr.awaitFlow()
	a.Signal(syscall.SIGCONT) // it now tries to commit what b has published since
	tr.awaitMembers(2)
	tr.awaitFlow()
	b.Stop()
	tr.awaitFlow()
	tr.demandAborted(tr.finish(a))
}

// awaitMembers waits until the workers' group is stable with that many members.
func (tr *trial) awaitMembers(count int) {
	tr.T.Helper()
	e2e.Until(tr.T, "the workers have formed their group", func() bool {
		ctx, cancel := context.WithTimeout(tr.T.Context(), 5*time.Second)
		defer cancel()
		groups, err := tr.cluster.Admin.DescribeGroups(ctx, tr.Name)
		return err == nil && groups[tr.Name].State == "Stable" && len(groups[tr.Name].Members) == count
	})
}

// By default the partitions forget an idle producer after a day, and the coordinator after a week.
func TestExpiredProducerAndTransactionalIDs(t *testing.T) {
	onlyInFull(t)
	// Each sweep commits the cursor, so sweeps must be further apart than the expiry.
	tr := newTrial(t, cluster.Start(t, cluster.Options{Properties: []string{
		"producer.id.expiration.ms=3000", "producer.id.expiration.check.interval.ms=500",
		"transactional.id.expiration.ms=20000", "transaction.remove.expired.transaction.cleanup.interval.ms=500",
	}}), "NOWSTREAM_SWEEP_INTERVAL=30s")
	worker := tr.start("a")
	tr.awaitFlow()

	tr.stopEdits()
	e2e.Until(t, "the partitions have forgotten the producers", func() bool {
		producers, err := tr.cluster.Admin.DescribeProducers(t.Context(), tr.partitions(tr.topics()...))
		must(t, err)
		return len(producers.SortedProducers()) == 0
	})
	before := tr.transactions()
	tr.startEdits()
	tr.awaitFlow()

	tr.stopEdits()
	e2e.Until(t, "the coordinators have forgotten the transactional ids", func() bool { return len(tr.transactionalIDs()) == 0 })
	tr.startEdits()
	tr.awaitFlow()
	if after := tr.transactions(); after[0].ProducerID == before[0].ProducerID {
		t.Errorf("%s still has producer id %d", after[0].TxnID, after[0].ProducerID)
	}
	tr.finish(worker)
}

// Each commit takes one of a producer id's 32,767 epochs, and the coordinator answers the last with a new id.
// So does each InitProducerID, in a fraction of the time: those use up all but the last hundred.
func TestCommitsPastTheLastEpoch(t *testing.T) {
	onlyInFull(t)
	tr := newTrial(t, stockCluster(t), "KAFKA_STATE_PARTITIONS=1")
	tr.stopEdits()
	client, request := tr.Client(), kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = new(tr.Name+"-0"), 40_000
	tr.cluster.TransactionCoordinator(t, *request.TransactionalID)
	var worn *kmsg.InitProducerIDResponse
	for worn == nil || worn.ProducerEpoch < 32_667 {
		response, err := request.RequestWith(t.Context(), client)
		must(t, err)
		if err := kerr.ErrorForCode(response.ErrorCode); !errors.Is(err, kerr.ConcurrentTransactions) {
			must(t, err)
			worn = response
		}
	}

	tr.startEdits()
	worker := tr.start("a")
	tr.awaitFlow()
	if now := tr.transactions()[0]; now.ProducerID != worn.ProducerID {
		t.Fatalf("the worker began with producer id %d, want %d", now.ProducerID, worn.ProducerID)
	}
	e2e.Until(t, "the producer id has changed", func() bool { return tr.transactions()[0].ProducerID != worn.ProducerID })
	tr.awaitFlow()
	if starts := strings.Count(worker.Stderr(), "stream started"); starts != len(tr.tables) {
		t.Errorf("%d streams started %d times, so the last epoch cost a takeover", len(tr.tables), starts)
	}
	// The next owner must be able to fence the new id, and to read what both ids wrote.
	tr.freezeInATransaction(worker)
	worker.Kill()
	worker = tr.start("a")
	tr.awaitFlow()
	tr.demandAborted(tr.finish(worker))
}
