package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/testtool"
)

// onTerminal runs nowstream to its end, and returns what it sent to its terminal.
func onTerminal(s *e2e.Site, args string) string {
	s.T.Helper()
	return e2e.StartProgram(s.T, s.Settings, testtool.Path(s.T, "script"), "-qec", e2e.Binary()+" "+args, "/dev/null").Exits(0).Stdout()
}

func TestATerminalGetsTextLogsAndAProgressBar(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident").With("NOWSTREAM_PAGE_SIZE=50")
	s.Instance.Generate(simulator.Bulk{Table: "incident", Rows: 1500})
	s.Instance.Configure(func(b *simulator.Behavior) { b.RowLatency = 10 * time.Millisecond })
	screen := onTerminal(s, "run --once")
	matches(t, screen, `backfill +\d+% .*\(\d+/\d+, \d+ rows/s\) \[\w+:\w+\]`)
	matches(t, screen, `level=INFO msg="stream started"`)
	matches(t, screen, `(^|\r)STREAM .*\r\nincident +\S+ +1550 `)
	s.Instance.Configure(func(b *simulator.Behavior) { b.RowLatency = time.Millisecond })
	matches(t, onTerminal(s.With("NOWSTREAM_PAGE_SIZE=200"), "verify incident"), `reading the table +\d+% `)
	for line := range strings.Lines(screen) {
		// What follows the last carriage return is what stays on the screen.
		line = strings.TrimRight(line, "\r\n")
		if strings.Contains(line[strings.LastIndex(line, "\r")+1:], "rows/") {
			t.Errorf("the bar was left in %q", line)
		}
	}
}
