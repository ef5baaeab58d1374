package e2e

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

// Site is one test's instance, brokers and registry, and the settings that point nowstream at them.
type Site struct {
	// Sandbox has the instance. Its Broker and Registry stand idle where the environment names real ones.
	*sandbox.Sandbox
	T testing.TB
	// Name is the connector's, and starts the name of each of its topics.
	Name                 string
	Brokers, RegistryURL string
	// Settings are the NAME=value lines that processes get. A later one overrides an earlier one.
	Settings []string

	readers map[string]*reader
}

// New starts a site, whose instance has no data yet. Its workers do not listen. To judge a topic, ask for
// the instance's KeepHistory.
func New(t testing.TB, options sandbox.Options) *Site {
	t.Helper()
	box, err := sandbox.Start(options)
	must(t, err)
	t.Cleanup(box.Close)
	s := &Site{
		Sandbox: box, T: t, Name: "e2e-" + strings.ToLower(rand.Text()[:10]), readers: map[string]*reader{},
		Brokers:     cmp.Or(os.Getenv("NOWSTREAM_TEST_BROKERS"), box.Broker.Addr()),
		RegistryURL: cmp.Or(os.Getenv("NOWSTREAM_TEST_REGISTRY_URL"), box.Registry.URL()),
	}
	s.Settings = append(box.Environ(), "KAFKA_BROKERS="+s.Brokers, "SCHEMA_REGISTRY_URL="+s.RegistryURL,
		"NOWSTREAM_NAME="+s.Name, "NOWSTREAM_TOPIC="+s.Topic("{table}"), "NOWSTREAM_LISTEN=off")
	return s
}

// Seeded is New with the sample data, an instance that keeps its history, and a stream for each table.
func Seeded(t testing.TB, tables ...string) *Site {
	t.Helper()
	s := New(t, sandbox.Options{Tables: tables, Instance: simulator.Options{KeepHistory: true}})
	s.Instance.Seed(simulator.Sample{Incidents: 50, Users: 10})
	return s
}

// With returns the same site with more NAME=value settings.
func (s *Site) With(settings ...string) *Site {
	other := *s
	other.Settings = slices.Concat(s.Settings, settings)
	return &other
}

// Topic returns the topic of a table's stream.
func (s *Site) Topic(table string) string { return s.Name + ".servicenow." + table }

// File writes a temporary file, and returns its path.
func (s *Site) File(name, content string) string {
	s.T.Helper()
	path := filepath.Join(s.T.TempDir(), name)
	must(s.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Start starts nowstream. The test fails if the process ever prints a secret.
func (s *Site) Start(args ...string) *Process {
	s.T.Helper()
	p := Start(s.T, s.Settings, args...)
	s.T.Cleanup(func() {
		for _, secret := range []string{simulator.SecretMarker, simulator.DefaultPassword, simulator.DefaultClientSecret} {
			if strings.Contains(p.Stdout()+p.Stderr(), secret) {
				s.T.Errorf("%s printed the secret %s", p, secret)
			}
		}
	})
	return p
}

// Run runs nowstream to its end, which must be a success.
func (s *Site) Run(args ...string) *Process {
	s.T.Helper()
	return s.Start(args...).Exits(0)
}
