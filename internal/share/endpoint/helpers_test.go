package endpoint

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/simulator"
)

// rig is a simulated instance on loopback with one scripted handler.
type rig struct {
	testing.TB
	instance *simulator.Instance
	url      string
	log      bytes.Buffer
}

func newRig(t testing.TB, handler http.HandlerFunc) *rig {
	r := &rig{TB: t, instance: simulator.New(simulator.Options{})}
	t.Cleanup(r.instance.Close)
	r.instance.Mount("/", handler)
	r.url = serve(t, r.instance)
	return r
}

func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// try opens an endpoint that is written as in a configuration file, without the outer braces.
func (r *rig) try(settings string) (*Reader, error) {
	cfg, err := config.Parse([]byte("shares: [{name: orders, endpoint: {"+settings+"}}]"), map[string]string{
		"SERVICENOW_URL": r.url, "SERVICENOW_RETRIES": "1",
		"SERVICENOW_USERNAME": simulator.DefaultUsername, "SERVICENOW_PASSWORD": simulator.DefaultPassword,
	})
	if err != nil {
		return nil, err
	}
	share := cfg.Share("orders")
	if err := cfg.CheckShare(&share); err != nil {
		return nil, err
	}
	opts := transport.Options{Logger: slog.New(slog.NewTextHandler(&r.log, nil))}
	client, err := transport.New(cfg.ServiceNow, opts)
	if err != nil {
		return nil, err
	}
	r.Cleanup(client.Close)
	source, err := Open(*share.Endpoint, client, cfg.ServiceNow, opts)
	if err == nil {
		r.Cleanup(source.Close)
	}
	return source, err
}

func (r *rig) open(settings string) (*Reader, Cursor) {
	r.Helper()
	source, err := r.try(settings)
	if err != nil {
		r.Fatal(err)
	}
	start, err := source.Start(nil)
	if err != nil {
		r.Fatal(err)
	}
	return source, start
}

type outcome struct {
	items   []string
	cursors []Cursor // after each item and each page
	pages   []Page
	err     error
}

func (r *rig) read(source *Reader, from Cursor) (o outcome) {
	o.err = source.Read(r.Context(), from, Sink{
		Item: func(object []byte, next Cursor) error {
			o.items, o.cursors = append(o.items, string(object)), append(o.cursors, next)
			return nil
		},
		Page: func(page Page) error {
			o.pages, o.cursors = append(o.pages, page), append(o.cursors, page.Next)
			return nil
		},
	})
	return o
}

func (r *rig) export(settings string) outcome {
	r.Helper()
	return r.read(r.open(settings))
}

// orders lists the items from and up to two positions, of so many in all.
func orders(from, to, all int) []string {
	var items []string
	for id := from; id < min(to, all); id++ {
		items = append(items, fmt.Sprintf(`{"id":%d}`, id))
	}
	return items
}

func writeOrders(w http.ResponseWriter, items []string, more string) {
	_, _ = fmt.Fprintf(w, `{"result":[%s]%s}`, strings.Join(items, ","), more)
}

func param(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.URL.Query().Get(name))
	return n
}

func stored(t *testing.T, at Cursor) (loaded Cursor) {
	encoded, err := json.Marshal(at)
	if err == nil {
		err = json.Unmarshal(encoded, &loaded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
