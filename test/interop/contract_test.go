//go:build interop && linux

package interop_test

import (
	"os"
	"os/exec"
	"testing"
)

// TestContract is the Kafka half of `make contract`.
func TestContract(t *testing.T) {
	onlyInFull(t)
	c := stockCluster(t)
	suite := exec.Command("go", "test", "github.com/nowstream/nowstream/test/e2e", "-count", "1", "-timeout", "25m")
	suite.Env = append(os.Environ(), "NOWSTREAM_TEST_BROKERS="+c.Brokers())
	succeeds(t, suite)
	topics, err := c.Admin.ListTopics(t.Context())
	must(t, err)
	if len(topics) == 0 {
		t.Error("the suite did not use the cluster")
	}
	t.Logf("the suite made %d topics", len(topics))
}
