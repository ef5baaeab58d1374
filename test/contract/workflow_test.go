package contract

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nowstream/nowstream/test/testtool"
)

func TestTheWorkflowsPassActionlint(t *testing.T) {
	workflows, err := filepath.Glob("../../.github/workflows/*.y*ml")
	if must(t, err); len(workflows) == 0 {
		t.Fatal("there is no workflow")
	}
	if output, err := exec.Command(testtool.Path(t, "actionlint"), workflows...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
