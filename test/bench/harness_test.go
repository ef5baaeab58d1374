package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
)

var (
	runs    = flag.Int("runs", 3, "how many runs each median is taken of")
	figures = flag.String("figures", "", "add each figure to this file, as a line of JSON")
	profile = flag.String("profile", "", "write the profiles of nowstream's last run to this folder")
	shrink  = flag.Int("shrink", 1, "divide the rows of the largest cases by this, to try them out")
)

func benchmarking() bool { return flag.Lookup("test.bench").Value.String() != "" }

func TestMain(m *testing.M) {
	if flag.Parse(); !benchmarking() {
		m.Run()
		return
	}
	e2e.Main(m)
}

// report prints a figure, and fails if it misses its target.
func report(t testing.TB, f Figure) {
	t.Helper()
	fmt.Println(f)
	if f.Missed() {
		t.Errorf("missed: %s", f.Name)
	}
	if *figures != "" {
		file, err := os.OpenFile(*figures, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		must(t, err)
		must(t, json.NewEncoder(file).Encode(f))
		must(t, file.Close())
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// samples are one figure's values, a run each.
type samples []float64

func (s *samples) add(value float64) { *s = append(*s, value) }

func (s samples) median() float64 {
	return (s.quantile(0.5) + slices.Sorted(slices.Values(s))[(len(s)-1)/2]) / 2
}

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)))]
}

// incidents starts a site whose incident table has so many rows of 90 columns.
func incidents(b *testing.B, rows int) *e2e.Site {
	s := e2e.New(b, sandbox.Options{Tables: []string{"incident"}})
	s.Instance.Seed(simulator.Sample{})
	s.Instance.Generate(simulator.Bulk{Table: "incident", Rows: rows - s.Instance.Count("incident")})
	return s
}

// narrow starts a site with one table of 8 columns.
func narrow(b *testing.B, bulk simulator.Bulk) *e2e.Site {
	s := e2e.New(b, sandbox.Options{Tables: []string{bulk.Table}})
	s.Instance.CreateTable(simulator.NarrowTable(bulk.Table))
	s.Instance.Generate(bulk)
	return s
}

// slowDown makes an instance take as long as a real one might.
func slowDown(s *e2e.Site) {
	s.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency, b.RowLatency = pageLatency, rowLatency })
}

// afresh returns the site with an empty broker of its own, which the caller closes to free its memory.
func afresh(s *e2e.Site) *e2e.Site {
	broker, err := sandbox.NewBroker(sandbox.BrokerOptions{})
	must(s.T, err)
	fresh, box := s.With("KAFKA_BROKERS="+broker.Addr()), *s.Sandbox
	box.Broker = broker
	fresh.Sandbox, fresh.Brokers = &box, broker.Addr()
	return fresh
}

var built = map[string]string{}

// program builds one of this folder's commands, once.
func program(t testing.TB, name string) string {
	if built[name] == "" {
		path := filepath.Join(filepath.Dir(e2e.Binary()), name)
		if output, err := exec.Command("go", "build", "-o", path, "./"+name).CombinedOutput(); err != nil {
			t.Fatalf("build %s: %v\n%s", name, err, output)
		}
		built[name] = path
	}
	return built[name]
}

// process is a program whose use of the machine is measured.
type process struct {
	*e2e.Process
	peakMB chan float64
}

func nowstream(s *e2e.Site, args ...string) process {
	if *profile != "" {
		return measure(e2e.StartProgram(s.T, s.With("PROFILE="+*profile, "GOGC=40").Settings, program(s.T, "profiled"), args...))
	}
	return measure(s.Start(args...))
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// measure follows the kernel's high-water mark of resident memory. The one that wait reports is of no use,
// since a child inherits its parent's.
func measure(p *e2e.Process) process {
	peakMB := make(chan float64, 1)
	go func() {
		var kB float64
		for ; !p.Ended(); time.Sleep(20 * time.Millisecond) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid)) // gone once the process is
			if match := highWaterMark.FindSubmatch(status); match != nil {
				kB, _ = strconv.ParseFloat(string(match[1]), 64)
			}
		}
		peakMB <- kB * 1024 / 1e6
	}()
	return process{p, peakMB}
}

// cost waits for a clean end, and returns the CPU time, the kernel's share included, and the peak memory.
func (p process) cost(t testing.TB) (cpuSeconds, peakMB float64) {
	t.Helper()
	return p.costWithStatus(t, 0)
}

func (p process) costWithStatus(t testing.TB, status int) (cpuSeconds, peakMB float64) {
	t.Helper()
	state := p.Exits(status).Cmd.ProcessState
	if peakMB = <-p.peakMB; peakMB == 0 {
		t.Fatal("memory cannot be measured without Linux's /proc")
	}
	return (state.UserTime() + state.SystemTime()).Seconds(), peakMB
}
