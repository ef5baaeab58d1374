package schema

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

func mustRegistry(t *testing.T, cfg config.SchemaRegistry) *Registry {
	t.Helper()
	registry, err := NewRegistry(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	return registry
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func wantStop(t *testing.T, err error, text string) {
	t.Helper()
	if !problem.IsFatal(err) || !strings.Contains(err.Error(), text) {
		t.Errorf("want a problem with %q, got %v", text, err)
	}
}

func TestEvolution(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	writer := mustRegistry(t, config.SchemaRegistry{URL: fake.URL(), AutoRegister: true})
	reader := mustRegistry(t, config.SchemaRegistry{URL: fake.URL()})
	first := avroOf(t, "t", []Field{{Name: "a"}, {Name: "b", Kind: Reference}, {Name: "c", Kind: Reference}})
	second := avroOf(t, "t", []Field{{Name: "a", Kind: Date}, {Name: "c", Kind: Reference}, {Name: "d", Kind: Integer}})
	differences := []string{"a changed from string to date", "d added as long", "b removed"}

	_, err := reader.Register(t.Context(), "s", sr.TypeAvro, first)
	wantStop(t, err, "the subject has no version")
	if versions, err := reader.Versions(t.Context(), "s"); err != nil || len(versions) != 0 {
		t.Fatalf("an unknown subject: %v, %v", versions, err)
	}
	id, err := writer.Register(t.Context(), "s", sr.TypeAvro, first)
	if found, lookUpErr := reader.Register(t.Context(), "s", sr.TypeAvro, first); err != nil || lookUpErr != nil || found != id {
		t.Fatalf("registered %d, %v; found %d, %v", id, err, found, lookUpErr)
	}
	if read, err := reader.Schema(t.Context(), id); err != nil || !strings.Contains(read.Schema, `"default":null`) {
		t.Errorf("read back %s, %v", read.Schema, err)
	}
	_, err = reader.Schema(t.Context(), id+100)
	wantStop(t, err, "has no schema")
	_, err = reader.Register(t.Context(), "s", sr.TypeAvro, second)
	wantStop(t, err, strings.Join(differences, ", "))

	for _, code := range []int{http.StatusConflict, http.StatusUnprocessableEntity} {
		fake.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				http.Error(w, `{"message":"no"}`, code)
			}
			return r.Method == http.MethodPost
		})
		_, err = writer.Register(t.Context(), "s", sr.TypeAvro, second)
		wantStop(t, err, "since version 1, a changed from string to date")
		fake.ClearInterceptors()
	}

	if _, err := writer.Register(t.Context(), "s", sr.TypeAvro, second); err != nil {
		t.Fatal(err)
	}
	if versions, err := reader.Versions(t.Context(), "s"); err != nil || len(versions) != 2 || !slices.Equal(versions[1].Changes, differences) {
		t.Errorf("versions %+v, %v", versions, err)
	}
}

func TestOutageIsWaitedOut(t *testing.T) {
	unreachable, err := NewRegistry(config.SchemaRegistry{URL: "http://user:hunter2@registry.test", AutoRegister: true},
		func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") })
	if err != nil {
		t.Fatal(err)
	}
	registries := []*Registry{unreachable}
	for _, code := range []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, strings.Repeat("<html>\n", 1000), code) })
		registries = append(registries, mustRegistry(t, config.SchemaRegistry{URL: url}))
	}
	for _, registry := range registries {
		_, err := registry.Register(t.Context(), "s", sr.TypeAvro, `"string"`)
		if err == nil || problem.IsFatal(err) || len(err.Error()) > 400 || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want a short passing error, got %v", err)
		}
	}
}

func TestLogins(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "ann:right" && r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write([]byte("[]"))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trust := config.TLS{Enabled: true, CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	if err := os.WriteFile(trust.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, secret := range []string{"right", "wrong"} {
		for _, cfg := range []config.SchemaRegistry{{Username: "ann", Password: config.NewSecret(secret)}, {Token: config.NewSecret(secret)}} {
			cfg.URL, cfg.TLS = server.URL, trust
			if err := mustRegistry(t, cfg).Ping(t.Context()); secret == "wrong" {
				wantStop(t, err, "refuses the login")
			} else if err != nil {
				t.Error(err)
			}
		}
	}
	wantStop(t, mustRegistry(t, config.SchemaRegistry{URL: server.URL}).Ping(t.Context()), "schema_registry.tls.ca_file")
}

func TestRedirectToAnotherHostIsRefused(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, other, http.StatusTemporaryRedirect) })
	wantStop(t, mustRegistry(t, config.SchemaRegistry{URL: url, Token: config.NewSecret("x")}).Ping(t.Context()), "redirects to "+other)
}

func TestAddress(t *testing.T) {
	if registry, err := NewRegistry(config.SchemaRegistry{}, nil); registry != nil || err != nil {
		t.Errorf("without a URL: %v, %v", registry, err)
	}
	_, err := NewRegistry(config.SchemaRegistry{URL: "registry:8081"}, nil)
	wantStop(t, err, "not an http or https address")
	wantStop(t, mustRegistry(t, config.SchemaRegistry{URL: serve(t, http.NotFound)}).Ping(t.Context()), "is not a schema registry")
}

func TestALoginThatMayNotListSubjects(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	registry := mustRegistry(t, config.SchemaRegistry{URL: url, AutoRegister: true})
	if err := registry.Ping(t.Context()); err != nil {
		t.Error(err)
	}
	_, err := registry.Register(t.Context(), "incident-value", sr.TypeAvro, `"string"`)
	wantStop(t, err, "denies access")
}
