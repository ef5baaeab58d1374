package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/test/plantest"
)

var mountedSecret = regexp.MustCompile(`/run/secrets/\w+`)

// The plans are made in virtual time, on a network that holds nothing but the sandbox.
func TestConfigurationsLoadAndPlan(t *testing.T) {
	eachPage(t, "yaml", func(t *testing.T, p page) {
		for _, b := range p.in("yaml") {
			t.Run(fmt.Sprint("line ", b.line), func(t *testing.T) {
				plantest.Run(t, func(t *testing.T, w *plantest.World) {
					w.Instance.SeedCatalog()
					must(t, loadAndPlan(t, w, b.text))
				})
			})
		}
	})
}

func TestAWrongConfigurationFails(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		for _, text := range []string{"streams: [{table: incident, feilds: [number]}]", "streams: [{table: incident, fields: [nubmer]}]", "shares: [{table: incident, filter: a=1}]"} {
			if loadAndPlan(t, w, text) == nil {
				t.Errorf("%s passes", text)
			}
		}
	})
}

func loadAndPlan(t *testing.T, w *plantest.World, text string) error {
	// A secret that a container would have mounted is read from a file of the test's.
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("mounted"), 0o600))
	text = mountedSecret.ReplaceAllLiteralString(text, secret)
	// The block's own addresses and login are loaded as they stand, unless it leaves them to the environment.
	cfg, err := config.Parse([]byte(text), nil)
	if err != nil {
		if cfg, err = config.Parse([]byte(text), w.Env); err != nil {
			return err
		}
	}
	cfg.SchemaRegistry = w.Config.SchemaRegistry
	if cfg.ServiceNow.URL == "" {
		cfg.ServiceNow.InstanceName = w.Config.ServiceNow.InstanceName
	}
	streams := cfg.Streams
	for _, share := range cfg.Shares {
		if err := cfg.CheckShare(&share); err != nil {
			return err
		}
		if share.Endpoint == nil {
			streams = append(streams, share.Stream)
		}
	}
	for _, stream := range streams {
		if !slices.Contains(w.Instance.Tables(), stream.Table) {
			t.Logf("%s is not planned, since the simulator has no such table", stream.Table)
		} else if _, err := w.Planner(cfg).Plan(t.Context(), stream); err != nil {
			return err
		}
	}
	return nil
}
