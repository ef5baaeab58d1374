package e2e_test

import (
	"testing"

	// The import makes a change to the program invalidate cached results.
	_ "github.com/nowstream/nowstream/internal/cli"
	"github.com/nowstream/nowstream/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
