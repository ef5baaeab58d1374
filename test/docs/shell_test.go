package docs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/testtool"
)

// patience bounds each statement. It is far more than a passing one needs, even on a busy machine.
const patience = 2 * time.Minute

var (
	tested = []string{"nowstream", "curl", "kcat"}
	// filters work on text alone, and run as they are.
	filters = []string{"jq", "grep", "head", "tail", "cat", "sort", "wc"}
	// notRun would build, install or administer something outside the sandbox. Of make, the target must exist.
	notRun = []string{"make", "go", "git", "docker", "helm", "kubectl"}
)

func TestCommandsRun(t *testing.T) {
	eachPage(t, "sh", func(t *testing.T, p page) {
		s := newShell(t)
		for _, b := range p.blocks {
			switch b.language {
			case "yaml":
				must(t, os.WriteFile(filepath.Join(s.dir, "nowstream.yaml"), []byte(b.text), 0o600))
			case "sh":
				if err := s.run(b); err != nil {
					t.Fatalf("%s:%v", p.path, err)
				}
			}
		}
	})
}

func TestWhatNeverEndsIsStopped(t *testing.T) {
	t.Parallel()
	must(t, newShell(t).run(block{text: "nowstream simulate --rows 5 &\nkcat -C -b localhost:9092 -t servicenow.incident | grep INC"}))
}

func TestAWrongCommandFails(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	for _, test := range [][2]string{
		{"nowstream version --wrong", "exit status 2, not 0"},
		{"nowstream version # exits 3", "exit status 0, not 3"},
		{"nowstream payload wrong | cat", "exit status 2"},
		{"nowstream run --wrong", "ended"},
		{"NOWSTREAM_FORMAT=wrong nowstream version", "NOWSTREAM_FORMAT"},
		{"true || nowstream version", "never ran"},
		{"wrong version", "unknown program"},
		{"make wrong", "no target"},
		{`curl -s "$URL/api/now/table/incident"`, "401"},
	} {
		if err := s.run(block{text: test[0]}); err == nil || !strings.Contains(err.Error(), test[1]) {
			t.Errorf("%s: got %v, want %q", test[0], err, test[1])
		}
	}
}

// shell is a reader's terminal, for one page.
type shell struct {
	*sandbox.Sandbox
	t      *testing.T
	dir    string
	runner *interp.Runner
	output *testtool.Output
	// worker serves its API at api. It changes only in a statement that runs nothing else.
	worker *process
	api    string

	mu  sync.Mutex
	ran map[syntax.Pos]bool
}

func newShell(t *testing.T) *shell {
	box, err := sandbox.Start(sandbox.Options{})
	must(t, err)
	t.Cleanup(box.Close)
	box.Instance.Seed(simulator.Sample{Incidents: 30, Users: 10})
	s := &shell{Sandbox: box, t: t, dir: t.TempDir(), output: new(testtool.Output)}
	must(t, os.CopyFS(filepath.Join(s.dir, "examples"), os.DirFS(filepath.Join(root, "examples"))))
	s.runner, err = interp.New(
		interp.Dir(s.dir), interp.StdIO(nil, s.output, s.output), interp.Params("-u", "-o", "pipefail"),
		interp.Env(expand.ListEnviron("PATH="+os.Getenv("PATH"), "HOME="+s.dir, "URL="+box.InstanceURL)),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return s.exec }))
	must(t, err)
	t.Cleanup(func() {
		if err := s.stopWorker(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *shell) run(b block) error {
	script, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(b.text), "")
	if err != nil {
		return fmt.Errorf("%d: %w", b.line, err)
	}
	for _, statement := range script.Stmts {
		source := b.text[statement.Pos().Offset():statement.End().Offset()]
		if err := s.runStatement(statement, source); err != nil {
			return fmt.Errorf("%d: %s\n%w\n%s", b.line+int(statement.Pos().Line())-1, source, err, s.output)
		}
	}
	return nil
}

var (
	exits       = regexp.MustCompile(`\bexits (\d+)`)
	needsWorker = regexp.MustCompile(`:8083\b|\bkcat |\bnowstream (status|verify|resync|offsets)\b`)
)

func (s *shell) runStatement(statement *syntax.Stmt, source string) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	s.ran = map[syntax.Pos]bool{}
	s.output.Reset()
	calls := s.testedCalls(statement)
	if s.worker == nil && needsWorker.MatchString(source) {
		if err := s.provideWorker(ctx); err != nil {
			return err
		}
	}
	statement.Background = false // whatever does not end by itself is dealt with anyway
	var got, want interp.ExitStatus
	if err := s.runner.Run(ctx, statement); err != nil && !errors.As(err, &got) {
		return err
	}
	for _, comment := range statement.Comments {
		if match := exits.FindStringSubmatch(comment.Text); match != nil {
			status, _ := strconv.Atoi(match[1])
			want = interp.ExitStatus(status)
		}
	}
	if got != want {
		return fmt.Errorf("exit status %d, not %d", int(got), int(want))
	}
	if slices.ContainsFunc(calls, func(at syntax.Pos) bool { return !s.ran[at] }) {
		return errors.New("a command in it never ran")
	}
	return nil
}

// testedCalls finds the commands that must run, and makes sure that the statement's outside programs are installed.
func (s *shell) testedCalls(statement *syntax.Stmt) (calls []syntax.Pos) {
	syntax.Walk(statement, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			program := path.Base(call.Args[0].Lit())
			if slices.Contains(tested, program) {
				calls = append(calls, call.Args[0].Pos())
			}
			if program != "nowstream" && slices.Contains(slices.Concat(tested, filters), program) {
				testtool.Path(s.t, program)
			}
		}
		return true
	})
	return calls
}

// exec runs each program that the shell calls for, with its arguments expanded.
func (s *shell) exec(ctx context.Context, args []string) error {
	call := interp.HandlerCtx(ctx)
	s.mu.Lock()
	s.ran[call.Pos] = true
	s.mu.Unlock()
	program, args := path.Base(args[0]), s.readdress(args[1:])
	switch {
	case program == "nowstream", program == "make" && slices.Equal(args, []string{"demo"}):
		return s.nowstream(ctx, call, args)
	case program == "go" && len(args) > 1 && args[0] == "run" && strings.Contains(args[1], "cmd/nowstream"):
		return s.nowstream(ctx, call, args[2:])
	case program == "curl":
		return s.curl(ctx, call, args)
	case program == "kcat":
		return s.kcat(ctx, call, args)
	case program == "sleep": // a page only sleeps between the tries of a loop
		return problem.Sleep(ctx, time.Second)
	case slices.Contains(filters, program):
		return finish(s.command(ctx, call, program, args))
	case !slices.Contains(notRun, program):
		return fmt.Errorf("unknown program %s: teach test/docs about it, or mark the block as text", program)
	}
	s.t.Logf("not run: %s %s", program, strings.Join(args, " "))
	if program == "make" {
		return targetsExist(args)
	}
	return nil
}

func targetsExist(args []string) error {
	makefile, err := os.ReadFile(filepath.Join(root, "Makefile"))
	for _, target := range args {
		if err == nil && !strings.HasPrefix(target, "-") && !strings.Contains(target, "=") && !strings.Contains(string(makefile), "\n"+target+":") {
			return fmt.Errorf("the Makefile has no target %s", target)
		}
	}
	return err
}
