// Package plantest gives tests a catalog and plans over a seeded sandbox, in virtual time.
package plantest

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/schema"
)

// Quiet is a logger that writes nothing.
var Quiet = slog.New(slog.DiscardHandler)

// World is a sandbox with a client and an empty catalog.
type World struct {
	*sandbox.Sandbox
	Client  *servicenow.Client
	Catalog *discovery.Catalog
	t       *testing.T
}

// Run runs a test in a synctest bubble.
func Run(t *testing.T, test func(t *testing.T, w *World)) { RunWith(t, sandbox.Options{}, test) }

// RunWith is Run for a sandbox with options.
func RunWith(t *testing.T, options sandbox.Options, test func(t *testing.T, w *World)) {
	synctest.Test(t, func(t *testing.T) {
		box := Must(sandbox.StartVirtual(options))
		defer box.Close()
		box.Instance.Seed(simulator.Sample{Incidents: 30, Users: 10})
		client := Must(servicenow.New(box.Config.ServiceNow, transport.Options{Logger: Quiet, Dial: box.Network.Dial, Once: true}))
		defer client.Close()
		test(t, &World{Sandbox: box, Client: client, Catalog: discovery.NewCatalog(client, Quiet), t: t})
	})
}

// Must panics on an error that a test's set-up does not expect.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Load reads a configuration file that points at the sandbox.
func (w *World) Load(yaml string) *config.Config { return Must(config.Parse([]byte(yaml), w.Env)) }

// Planner returns a planner for the configuration.
func (w *World) Planner(cfg *config.Config) *plan.Planner {
	w.Catalog.SetPrivacy(discovery.NewPrivacy(cfg))
	return plan.NewPlanner(cfg, w.Client, w.Catalog, Must(schema.NewRegistry(cfg.SchemaRegistry, w.Network.Dial)))
}

// Plan plans one stream, given as the inside of a YAML flow mapping: "table: incident, fields: [number]".
func (w *World) Plan(settings string) (*plan.Plan, error) {
	cfg := w.Load("streams: [{" + settings + "}]")
	return w.Planner(cfg).Plan(w.t.Context(), cfg.Streams[0])
}

// WantText fails the test unless text holds every part.
func WantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}
