package e2e_test

import (
	"testing"

	"github.com/nowstream/nowstream/internal/e2e"
)

func TestRunOnce(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "sys_user")
	t.Log(s.Run("run", "--once").Stdout())
	s.InStep("incident", "sys_user")
}
