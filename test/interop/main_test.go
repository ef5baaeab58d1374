//go:build interop && linux

package interop_test

import (
	"flag"
	"testing"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
)

var full = flag.Bool("full", false, "run every trial, and not only the selection for CI")

var sharedCluster *cluster.Cluster

func TestMain(m *testing.M) {
	defer func() {
		if sharedCluster != nil {
			sharedCluster.Close()
		}
	}()
	e2e.Main(m)
}

// onlyInFull leaves a trial out of the selection for CI.
func onlyInFull(t *testing.T) {
	t.Helper()
	if !*full {
		t.Skip("only with FULL=1")
	}
}

// stockCluster returns three healthy brokers with default settings and no topics, which the trials use one after another.
// A trial may leave nodes stopped or frozen.
func stockCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	if sharedCluster == nil {
		sharedCluster = cluster.Launch(t, cluster.Options{})
	}
	c := sharedCluster
	t.Cleanup(func() { c.LogIfFailed(t) })
	c.Heal(t)
	// Or each trial would make the brokers slower to restart.
	topics, err := c.Admin.ListTopics(t.Context())
	must(t, err)
	_, err = c.Admin.DeleteTopics(t.Context(), topics.Names()...)
	must(t, err)
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
