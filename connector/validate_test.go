package connector_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
	"github.com/nowstream/nowstream/test/rig"
)

func TestADefinitionWhoseTopicCollidesIsRefused(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.NarrowTable("u_a$b"))
		listener := plantest.Must(r.Network.Listen("127.0.0.1:8083"))
		c := connector.New(r.Load("first", stream("topic: servicenow.u_a_b")),
			connector.WithLogger(plantest.Quiet), connector.WithDialer(r.Network.Dial), connector.WithListener(listener))
		ctx, cancel := context.WithCancel(r.T.Context())
		ended := make(chan error)
		go func() { ended <- c.Run(ctx) }()
		defer func() {
			cancel()
			if err := <-ended; err != nil {
				r.T.Error(err)
			}
		}()
		time.Sleep(10 * time.Second)

		client := http.Client{Transport: &http.Transport{DialContext: r.Network.Dial, DisableKeepAlives: true}}
		define := func(settings string) (int, string) {
			reply, err := client.Post("http://127.0.0.1:8083/connectors", "application/json", strings.NewReader(`{"name":"a","config":{`+settings+`}}`))
			if err != nil {
				r.T.Fatal(err)
			}
			defer func() { _ = reply.Body.Close() }()
			return reply.StatusCode, string(plantest.Must(io.ReadAll(reply.Body)))
		}
		if code, body := define(`"table":"u_a$b"`); code != http.StatusBadRequest || !strings.Contains(body, "both become servicenow.u_a_b") {
			r.T.Errorf("a collision: %d %s", code, body)
		}
		if code, body := define(`"table":"u_item","topic":"servicenow.u_a_b"`); code != http.StatusBadRequest || !strings.Contains(body, "delete the other's rows") {
			r.T.Errorf("the same rows on a table: %d %s", code, body)
		}
		if code, body := define(`"table":"u_a$b","topic":"servicenow.u_a_b"`); code != http.StatusCreated {
			r.T.Errorf("a topic that is shared on purpose: %d %s", code, body)
		}
	})
}

func TestLoadConfigLetsTheEnvironmentOverrideTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nowstream.yaml")
	if err := os.WriteFile(path, []byte("name: filed\ndefaults: {page_size: 7}"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NOWSTREAM_NAME", "varied")
	if cfg, err := connector.LoadConfig(path); err != nil || config.Unseal(cfg).Name != "varied" || config.Unseal(cfg).Defaults.PageSize != 7 {
		t.Errorf("%+v, %v", cfg, err)
	}
}
