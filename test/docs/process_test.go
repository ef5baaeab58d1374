package docs

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/interp"

	"github.com/nowstream/nowstream/test/testtool"
)

// command gives a program the shell's streams and none of its variables, so that no proxy or dot file applies.
func (s *shell) command(ctx context.Context, call interp.HandlerContext, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = call.Stdin, call.Stdout, call.Stderr
	return cmd
}

// finish runs a command to its end, and hands the shell its exit status.
func finish(cmd *exec.Cmd) error {
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return interp.ExitStatus(exit.ExitCode())
	}
	return err
}

// process is a command that does not end by itself.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr testtool.Output
	ended          chan struct{}
	err            error
}

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		p.err = cmd.Wait()
	}()
	return p, nil
}

// until waits for a condition. If it never holds, the process is killed.
func (p *process) until(ctx context.Context, what string, condition func() bool) error {
	for !condition() {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-p.ended:
			return fmt.Errorf("it ended with %s before it %s:\n%s", p.cmd.ProcessState, what, &p.stderr)
		case <-ctx.Done():
			return fmt.Errorf("it never %s:\n%s%w", what, &p.stderr, errors.Join(ctx.Err(), p.cmd.Process.Kill()))
		}
	}
	return nil
}

// stop sends SIGTERM, and demands a clean end.
func (p *process) stop() error {
	err := p.cmd.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.ended
	if err = errors.Join(err, p.err); err != nil {
		return fmt.Errorf("%s did not end cleanly: %w\n%s", p.cmd.Args, err, &p.stderr)
	}
	return nil
}

// glimpse runs a command until its standard output matches, and then stops it.
func glimpse(ctx context.Context, cmd *exec.Cmd, pattern string) error {
	out := cmd.Stdout
	p, err := start(cmd)
	if err != nil {
		return err
	}
	if err := p.until(ctx, "printed "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(p.stdout.String()) }); err != nil {
		return err
	}
	stopped := p.stop()
	_, err = fmt.Fprint(out, &p.stdout)
	return errors.Join(stopped, err)
}
