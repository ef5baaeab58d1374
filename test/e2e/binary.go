// Package e2e runs the built program as its users do: as processes, over sockets.
//
// Each test gets a simulated instance, an embedded broker and a registry. If NOWSTREAM_TEST_BROKERS or
// NOWSTREAM_TEST_REGISTRY_URL is set, those servers are used instead, under names that no other test has.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

var binary string

// Main builds the program, runs the tests and removes it again. Call it from TestMain.
func Main(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "nowstream-e2e")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "nowstream")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	build := exec.Command("go", "build", "-ldflags=-w", "-o", binary, "github.com/nowstream/nowstream/cmd/nowstream")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build nowstream: %w\n%s", err, output)
	}
	m.Run() // the test binary exits with its result when TestMain returns
	return nil
}

// Binary returns the path of the program that Main built.
func Binary() string { return binary }
