//go:build interop && linux

package interop_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/nowstream/nowstream/test/interop/cluster"
)

// TestContract is the Kafka half of `make contract`.
func TestContract(t *testing.T) {
	onlyInFull(t)
	// It leaves hundreds of topics, which would slow the shared cluster down.
	c := cluster.Start(t, cluster.Options{})
	suite := exec.Command("go", "test", "github.com/nowstream/nowstream/test/e2e", "-count", "1", "-timeout", "25m", "-parallel", "2")
	suite.Env = append(os.Environ(), "NOWSTREAM_TEST_BROKERS="+c.Brokers())
	succeeds(t, suite)
	topics, err := c.Admin.ListTopics(t.Context())
	must(t, err)
	if len(topics) == 0 {
		t.Error("the suite did not use the cluster")
	}
	t.Logf("the suite made %d topics", len(topics))
}
