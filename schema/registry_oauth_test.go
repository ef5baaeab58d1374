package schema

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

func TestOAuthWithConfluentCloudsHeaders(t *testing.T) {
	var grants atomic.Int32
	provider := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.FormValue("audience") != "registry" || r.Header.Get("Target-Sr-Cluster") != "":
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, `{"error":"access_denied"}`)
		default:
			grants.Add(1)
			_, _ = io.WriteString(w, `{"access_token":"good","expires_in":3600}`)
		}
	})
	cfg := config.SchemaRegistry{TokenURL: provider, ClientID: "app", ClientSecret: config.NewSecret("secret")}
	cfg.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if h := r.Header; h.Get("Authorization") != "Bearer good" || h.Get("Target-Sr-Cluster") != "lsrc-1" || h.Get("Confluent-Identity-Pool-Id") != "pool-1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, "[]")
	})
	wantStop(t, mustRegistry(t, cfg).Ping(t.Context()), "audience")
	cfg.Audience = "registry"
	wantStop(t, mustRegistry(t, cfg).Ping(t.Context()), "extra_headers")

	cfg.ExtraHeaders = map[string]config.Secret{"target-sr-cluster": config.NewSecret("lsrc-1"), "Confluent-Identity-Pool-Id": config.NewSecret("pool-1")}
	grants.Store(0)
	registry := mustRegistry(t, cfg)
	for range 3 {
		if err := registry.Ping(t.Context()); err != nil || grants.Load() != 1 {
			t.Errorf("got %v after %d grants", err, grants.Load())
		}
	}
	cfg.TokenURL += "/down"
	if err := mustRegistry(t, cfg).Ping(t.Context()); err == nil || problem.IsFatal(err) {
		t.Errorf("got %v, want a passing error", err)
	}
}
