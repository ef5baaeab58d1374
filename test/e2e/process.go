package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/testtool"
)

// patience bounds every wait. It is far more than a passing test needs, even on a busy machine.
const patience = 2 * time.Minute

// Process is a running or finished program. It is killed when its test ends.
type Process struct {
	Cmd *exec.Cmd

	t              testing.TB
	stdout, stderr testtool.Output
	ended          chan struct{}
}

// Start runs nowstream with only the given NAME=value settings: none of the user's own reach it.
func Start(t testing.TB, settings []string, args ...string) *Process {
	t.Helper()
	return StartProgram(t, settings, binary, args...)
}

// StartProgram is Start for any program.
func StartProgram(t testing.TB, settings []string, program string, args ...string) *Process {
	t.Helper()
	p := &Process{Cmd: exec.Command(program, args...), t: t, ended: make(chan struct{})}
	p.Cmd.Env = append(slices.DeleteFunc(os.Environ(), isSetting.MatchString), settings...)
	p.Cmd.Stdout, p.Cmd.Stderr, p.Cmd.WaitDelay = &p.stdout, &p.stderr, 5*time.Second
	must(t, p.Cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.Cmd.Wait() // the outcome is in ProcessState
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s\nstdout: %s\nstderr: %s", p, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

var isSetting = regexp.MustCompile(`^(NOWSTREAM|SERVICENOW|KAFKA|SCHEMA_REGISTRY)_`)

func tail(text string) string { return text[max(0, len(text)-2500):] }

func (p *Process) String() string {
	return filepath.Base(p.Cmd.Path) + " " + strings.Join(p.Cmd.Args[1:], " ")
}

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	must(p.t, p.Cmd.Process.Signal(signal))
}

// Kill ends the process with SIGKILL and waits for it.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // it may have ended already
	<-p.ended
}

// Stop sends SIGTERM and demands a clean end.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Exits(0)
}

// Ended reports whether the process is over.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns the exit status, which is -1 after a signal that was not handled.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%s has not ended", p)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Exits waits for the process, and fails the test unless it ends with that status.
func (p *Process) Exits(status int) *Process {
	p.t.Helper()
	if got := p.Wait(); got != status {
		p.t.Fatalf("%s: exit status %d, want %d", p, got, status)
	}
	return p
}

// Says fails the test unless each of the texts is in one of the outputs.
func (p *Process) Says(texts ...string) *Process {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.Stdout()+p.Stderr(), text) {
			p.t.Errorf("%s does not say %q", p, text)
		}
	}
	return p
}

// Await waits until the outputs match a regular expression, and returns its last group, or without one the match.
func (p *Process) Await(pattern string) string {
	p.t.Helper()
	var match []string
	expression := regexp.MustCompile(pattern)
	Until(p.t, p.String()+" prints "+pattern, func() bool {
		ended := p.Ended()
		if match = expression.FindStringSubmatch(p.Stdout() + p.Stderr()); match == nil && ended {
			p.t.Fatalf("%s ended without printing %s", p, pattern)
		}
		return match != nil
	})
	return match[len(match)-1]
}

// API waits until a worker serves its API, and returns the address. Set NOWSTREAM_LISTEN to 127.0.0.1:0.
func (p *Process) API() string {
	p.t.Helper()
	return p.Await(`"url":"(http://[^"]+)/ui"`)
}

// Decode reads a finished process's standard output as JSON.
func Decode[T any](p *Process) (value T) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.Stdout()), &value); err != nil {
		p.t.Fatalf("%s: %v", p, err)
	}
	return value
}

// Until polls until the condition holds, and fails the test if it never does.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for rest := 10 * time.Millisecond; !condition(); rest = min(rest*3/2, 400*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(rest)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
