// Package testtool finds the outside programs that some tests use as independent witnesses, and gathers their output.
package testtool

import (
	"os"
	"os/exec"
	"testing"
)

// Path returns the program's path. Without the program the test is skipped, so that `make test` needs only Go.
func Path(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		missing(t, program)
	}
	return path
}

// AvroPython returns a Python interpreter that has Apache's Avro library.
func AvroPython(t testing.TB) string {
	t.Helper()
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.Command(python, "-c", "import avro").Run() == nil {
			return python
		}
	}
	missing(t, "Python with Apache Avro")
	return ""
}

// missing fails instead of skipping where every tool is meant to be installed.
func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("NOWSTREAM_TEST_REQUIRE_TOOLS") != "" {
		t.Fatalf("%s is not installed", what)
	}
	t.Skipf("%s is not installed", what)
}
