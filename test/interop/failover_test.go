//go:build interop && linux

package interop_test

import (
	"syscall"
	"testing"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
)

// startPair starts two workers, and waits until they share the streams.
func (tr *trial) startPair() []*e2e.Process {
	tr.T.Helper()
	workers := []*e2e.Process{tr.start("a"), tr.start("b")}
	tr.awaitMembers(2)
	tr.awaitFlow()
	return workers
}

// failOver breaks the node that has a role, and demands that another takes the role, and that changes flow
// both without the node and once it is back.
func (tr *trial) failOver(role func() *cluster.Node, fault func(*cluster.Node)) {
	tr.T.Helper()
	broken := role()
	fault(broken)
	tr.awaitFlow()
	e2e.Until(tr.T, "another node has taken over", func() bool { return role() != broken })
	tr.cluster.Heal(tr.T)
	tr.awaitFlow()
}

func TestRollingRestartOfTheBrokers(t *testing.T) {
	tr := newTrial(t, stockCluster(t), "KAFKA_PARTITIONS=3")
	workers := tr.startPair()
	for _, node := range tr.cluster.Nodes {
		node.Stop(t)
		tr.awaitFlow()
		tr.cluster.Heal(t)
	}
	tr.awaitFlow()
	topics, err := tr.cluster.Admin.ListTopics(t.Context(), append(tr.topics(), tr.Name+".offsets")...)
	must(t, err)
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			if partition.LeaderEpoch == 0 {
				t.Errorf("partition %d of %s never changed its leader", partition.Partition, topic.Topic)
			}
		}
	}
	tr.finish(workers...)
}

func TestTransactionCoordinatorKilled(t *testing.T) {
	tr := newTrial(t, stockCluster(t), "KAFKA_STATE_PARTITIONS=1")
	worker := tr.start("a")
	tr.awaitFlow()
	tr.failOver(func() *cluster.Node { return tr.cluster.TransactionCoordinator(t, tr.Name+"-0") }, func(node *cluster.Node) {
		// So that the next coordinator inherits an open transaction.
		tr.freezeInATransaction(worker)
		node.Kill()
		worker.Signal(syscall.SIGCONT)
	})
	tr.finish(worker)
}

func TestGroupCoordinatorKilled(t *testing.T) {
	onlyInFull(t)
	tr := newTrial(t, stockCluster(t))
	workers := tr.startPair()
	tr.failOver(func() *cluster.Node { return tr.cluster.GroupCoordinator(t, tr.Name) }, (*cluster.Node).Kill)
	tr.awaitMembers(2)
	tr.finish(workers...)
}

func TestBrokerFrozen(t *testing.T) {
	onlyInFull(t)
	tr := newTrial(t, stockCluster(t))
	workers := tr.startPair()
	tr.failOver(func() *cluster.Node { return tr.cluster.Leader(t, tr.Topic("incident"), 0) }, func(node *cluster.Node) { node.Freeze(t) })
	tr.finish(workers...)
}
