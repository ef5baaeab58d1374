//go:build interop && linux

package interop_test

import (
	_ "embed"
	"os/exec"
	"testing"

	"github.com/nowstream/nowstream/test/interop/deps"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/testtool"
)

//go:embed checkstyle.pom.xml
var checkstylePOM string

// The compiler's own warnings fail deps.Compile.
func TestLintJava(t *testing.T) {
	succeeds(t, exec.Command(testtool.Path(t, "java"), "-XX:TieredStopAtLevel=1", "-Dorg.checkstyle.google.severity=error",
		"-cp", deps.ClassPath(t, checkstylePOM), "com.puppycrawl.tools.checkstyle.Main", "-c", "/google_checks.xml", ".", recipes))
}

func TestLintPython(t *testing.T) {
	python := readers.Interpreter(t)
	succeeds(t, exec.Command(python, "-m", "ruff", "check", "--no-cache", "--extend-select", "ANN,B,I,UP", ".", recipes))
	succeeds(t, exec.Command(python, "-m", "ruff", "format", "--no-cache", "--diff", ".", recipes))
	succeeds(t, exec.Command(python, "-m", "mypy", "--strict", "--cache-dir", t.TempDir(), ".", recipes))
}

func succeeds(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", command, err, output)
	}
}
