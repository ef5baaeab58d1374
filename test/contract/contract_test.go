package contract

import (
	"cmp"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/simulator"
)

const tableVariable = "NOWSTREAM_TEST_TABLE"

// fromEnvironment is a flag, so that `make test` never reaches an instance that a shell happens to name.
var fromEnvironment = flag.Bool("from-environment", false, "check the instance that the SERVICENOW_ variables name, if they name one")

func TestTheInstance(t *testing.T) {
	var in instance
	if *fromEnvironment && os.Getenv("SERVICENOW_URL") != "" {
		cfg, err := config.Load("")
		must(t, err)
		in = connect(t, cfg, cmp.Or(os.Getenv(tableVariable), "incident"))
		t.Logf("checking %s on %s", in.table, cfg.ServiceNow.URL)
	} else {
		in = serve(t, simulated(t, simulator.Options{}))
		t.Log("checking the simulator; `make contract` with SERVICENOW_URL and a login checks a real instance")
	}
	for _, a := range assumptions {
		t.Run(a.name, func(t *testing.T) {
			err := in.try(a)
			if err != nil {
				err = in.try(a) // someone may have edited a row of the sample
			}
			if errors.Is(err, errUndecided) && *fromEnvironment {
				t.Skip(err)
			} else if err != nil {
				t.Errorf("%v\nWhat rests on this: %s", err, a.rests)
			}
		})
	}
}

func TestTheChecksOnlyRead(t *testing.T) {
	sim := simulated(t, simulator.Options{})
	in := serve(t, sim)
	for _, a := range assumptions {
		must(t, in.try(a))
	}
	for _, request := range sim.Requests() {
		if request.Method != http.MethodGet && request.API != simulator.BatchAPI {
			t.Errorf("%s %s", request.Method, request.URL)
		}
	}
	t.Logf("%d requests", sim.Counters().Requests)
}

func TestThePageListsEveryAssumption(t *testing.T) {
	page, err := os.ReadFile("../../docs/testing.md")
	must(t, err)
	for _, a := range assumptions {
		if line := "| " + a.name + " | " + a.rests + " |"; !strings.Contains(strings.ReplaceAll(string(page), "`", ""), line) {
			t.Errorf("docs/testing.md lacks: %s", line)
		}
	}
}

// connect logs in once, before any check, since failed logins lock an account.
func connect(t *testing.T, cfg *config.Config, table string) instance {
	must(t, cfg.Require(config.NeedInstance))
	client, err := transport.New(cfg.ServiceNow, transport.Options{Logger: slog.New(slog.DiscardHandler), Once: true})
	must(t, err)
	t.Cleanup(client.Close)
	must(t, client.Login(t.Context()))
	return instance{ctx: t.Context(), client: client, apiPath: cfg.ServiceNow.APIPath, noDomain: cfg.ServiceNow.QueryNoDomain, table: table}
}

// simulated returns an instance in which most incidents share a second, and one has been deleted.
func simulated(t *testing.T, options simulator.Options) *simulator.Instance {
	sim := simulator.New(options)
	t.Cleanup(sim.Close)
	sim.Seed(simulator.Sample{Incidents: 6, Users: 3})
	second := time.Now().Add(-time.Hour)
	sim.Generate(simulator.Bulk{Table: "incident", Rows: 10, From: second, To: second})
	sim.Delete("incident", sim.IDs("incident")[0])
	sim.Encrypt("incident", "description", simulator.FieldEncryption)
	sim.Encrypt("sys_user", "phone", simulator.EdgeEncryption)
	sim.OverrideDisplay("cmdb_ci_server", "asset_tag")
	sim.SeedCatalog()
	sim.Delete("sc_item_option_mtom", sim.IDs("sc_item_option_mtom")[0])
	sim.Insert("sc_item_option", simulator.Row{"item_option_new": sim.Insert("item_option_new", simulator.Row{"type": simulator.MaskedVariable})})
	sim.AddFlowVariable("a1", "token", "password2")
	sim.Archive("incident", sim.Insert("incident", simulator.Row{"caller_id": sim.IDs("sys_user")[0]}))
	return sim
}

func serve(t *testing.T, handler http.Handler) instance {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	cfg, err := config.Parse([]byte("servicenow: {retries: 0, gzip: false}"), map[string]string{
		"SERVICENOW_URL": server.URL, "SERVICENOW_USERNAME": simulator.DefaultUsername, "SERVICENOW_PASSWORD": simulator.DefaultPassword,
	})
	must(t, err)
	return connect(t, cfg, "incident")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
