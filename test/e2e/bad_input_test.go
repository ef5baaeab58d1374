package e2e_test

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
)

// errorLines returns the errors that a process printed, having checked that each has a remedy.
func errorLines(t *testing.T, p *e2e.Process) (lines []string) {
	t.Helper()
	for line := range strings.Lines(p.Stderr()) {
		if text, ok := strings.CutPrefix(line, "error: "); ok {
			matches(t, text, `; \S`)
			lines = append(lines, text)
		}
	}
	return lines
}

// refused demands the exit status and exactly one error, which matches the pattern.
func refused(t *testing.T, p *e2e.Process, status int, pattern string) {
	t.Helper()
	lines := errorLines(t, p.Exits(status))
	if len(lines) != 1 {
		t.Fatalf("%d errors, want one", len(lines))
	}
	matches(t, lines[0], pattern)
	equal(t, "standard output", p.Stdout(), "")
}

func TestBadInputAtStartUp(t *testing.T) {
	t.Parallel()
	setting := func(settings ...string) func(*e2e.Site) *e2e.Process {
		return func(s *e2e.Site) *e2e.Process { return s.With(settings...).Start("run") }
	}
	file := func(yaml string) func(*e2e.Site) *e2e.Process {
		return func(s *e2e.Site) *e2e.Process {
			return s.With("NOWSTREAM_TABLES=").Start("run", "--config", s.File("nowstream.yaml", yaml))
		}
	}
	for _, c := range []struct {
		name    string
		start   func(*e2e.Site) *e2e.Process
		status  int
		pattern string
	}{
		{"wrong password", func(s *e2e.Site) *e2e.Process {
			return s.With("SERVICENOW_PASSWORD="+simulator.SecretMarker+"wrong").Start("run", "--once")
		}, 1, `(?i)401.*password`},
		{"no password", setting("SERVICENOW_PASSWORD="), 2, `SERVICENOW_PASSWORD`},
		{"unknown table", setting("NOWSTREAM_TABLES=incident,incidnet"), 2, `incidnet.*incident`},
		{"misspelt field", setting("NOWSTREAM_FIELDS=number,caler_id"), 2, `caler_id.*caller_id`},
		{"misspelt filter", setting("NOWSTREAM_FILTER=priorty=1"), 2, `filter.*priorty.*priority`},
		{"ambiguous date", setting("NOWSTREAM_START=01/02/2020"), 2, `ambiguous`},
		{"no streams", setting("NOWSTREAM_TABLES="), 2, `NOWSTREAM_TABLES`},
		{"unknown setting", file("streams:\n  - table: incident\n    pol_interval: 1s\n"), 2, `3.*pol_interval.*poll_interval`},
		{"missing file", func(s *e2e.Site) *e2e.Process { return s.Start("run", "--config", s.T.TempDir()+"/absent.yaml") }, 2, `absent\.yaml`},
		{"unreachable broker", func(s *e2e.Site) *e2e.Process {
			stopped, err := sandbox.NewBroker(sandbox.BrokerOptions{})
			must(s.T, err)
			s.T.Cleanup(stopped.Close)
			stopped.Stop()
			return s.With("KAFKA_BROKERS=" + stopped.Addr()).Start("run")
		}, 1, `127\.0\.0\.1.*(?i:brokers)`},
		{"unreachable instance", func(s *e2e.Site) *e2e.Process {
			s.Instance.Inject(simulator.Fault{Kind: simulator.GatewayError})
			return s.With("SERVICENOW_RETRIES=0").Start("run", "--once")
		}, 1, `502`},
		{"unreachable registry", func(s *e2e.Site) *e2e.Process {
			s.Registry.Close()
			return s.With("NOWSTREAM_FORMAT=avro", "SCHEMA_REGISTRY_URL="+s.Registry.URL()).Start("run")
		}, 1, `registry`},
		{"state topic not compacted", func(s *e2e.Site) *e2e.Process {
			_, err := kadm.NewClient(s.Client()).CreateTopic(s.T.Context(), 1, -1, map[string]*string{"cleanup.policy": new("delete")}, s.Name+".offsets")
			must(s.T, err)
			return s.Start("run")
		}, 1, `\.offsets.*compact`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := e2e.Seeded(t, "incident")
			refused(t, c.start(s), c.status, c.pattern)
			equal(t, "rows published", len(s.Messages(s.Topic("incident"))), 0)
		})
	}
}

func TestBadCredentialsDoNotLockTheAccount(t *testing.T) {
	t.Parallel()
	for login, settings := range map[string][]string{
		"basic": nil,
		"oauth": {"SERVICENOW_CLIENT_ID=" + simulator.DefaultClientID, "SERVICENOW_CLIENT_SECRET=" + simulator.DefaultClientSecret},
	} {
		for _, command := range []string{"run", "run --once", "check", "discover", "payload u_t0001"} {
			t.Run(login+" "+command, func(t *testing.T) {
				t.Parallel()
				s := e2e.New(t, sandbox.Options{})
				tables := s.Instance.GenerateTables("u_t", 30, 1)
				p := s.With(settings...).With("SERVICENOW_PASSWORD="+simulator.SecretMarker+"wrong", "NOWSTREAM_TABLES="+strings.Join(tables, ",")).
					Start(strings.Fields(command)...)
				if command == "run" {
					p.Await(waitsForPassword)
					p.Signal(os.Interrupt)
				}
				p.Exits(1)
				if failed := s.Instance.Counters().FailedLogins; failed < 1 || failed > 2 {
					t.Errorf("%d failed logins, want one or two", failed)
				}
			})
		}
	}
}

func TestEveryMistakeGetsALineOfItsOwn(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	yaml := "streams:\n  - {table: incident, fields: [numbr, stat]}\n  - problm\n"
	lines := errorLines(t, s.Start("run", "-c", s.File("nowstream.yaml", yaml)).Exits(2))
	equal(t, "errors", len(lines), 3)
	matches(t, strings.Join(lines, ""), `numbr.*\n.*stat.*\n.*problm`)
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for args, pattern := range map[string]string{
		"stauts":                           `unknown command.*did you mean status\?`,
		"run --onec":                       `--onec.*nowstream run --help`,
		"run incident":                     `unexpected argument "incident"`,
		"payload":                          `STREAM is missing`,
		"offsets":                          `needs a command.*offsets list`,
		"offsets lst":                      `no command "lst"`,
		"offsets set incident":             `"time" not set`,
		"status":                           `KAFKA_BROKERS`,
		"demo --duration soon":             `soon`,
		"import confluent absent.json":     `absent\.json`,
		"simulate --rows 0":                `--rows`,
		"simulate --activity NaN":          `--activity`,
		"simulate --deny incidnet":         `--deny.*incidnet`,
		"simulate --hide-column incident":  `--hide-column.*caller_id`,
		"simulate --fault gremlins":        `gremlins.*rate-limited`,
		"simulate --fault server-error=10": `share`,
		"simulate --time-zone Mars":        `--time-zone.*Mars`,
	} {
		t.Run(args, func(t *testing.T) {
			refused(t, e2e.Start(t, nil, strings.Fields(args)...), 2, pattern)
		})
	}
}
