package transport

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
)

// TestMain sets the proxy, which net/http reads only once. Loopback addresses bypass it.
func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"} {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("HTTPS_PROXY", "http://squid:tentacles@proxy.test:3128")
	m.Run()
}

func serve(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func serveTLS(t *testing.T, handler http.Handler, tlsConfig *tls.Config) (_ *httptest.Server, caFile string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = tlsConfig, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, savePEM(t, "CERTIFICATE", server.Certificate().Raw)
}

func TestPrivateCAAndMutualTLS(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "kafka"}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	clients := x509.NewCertPool()
	clients.AddCert(must(x509.ParseCertificate(der)))
	server, ca := serveTLS(t, newInstance(t, nil), &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients})

	cfg := settings(server.URL)
	cfg.Login = config.Login{}
	wantError(t, open(t, cfg, Options{}).Login(t.Context()), "tls.ca_file")
	cfg.TLS.CAFile = ca
	wantError(t, open(t, cfg, Options{}).Login(t.Context()), "tls.cert_file")
	certified := cfg
	certified.Login, certified.TLS.CertFile, certified.TLS.KeyFile = basicLogin, savePEM(t, "CERTIFICATE", der), saveKey(t, key)
	first := open(t, certified, Options{})
	mustFetch(t, first, tables)
	wantError(t, open(t, cfg, Options{Beside: first}).Login(t.Context()), "tls.cert_file")
	cfg.TLS.CertFile, cfg.TLS.KeyFile = savePEM(t, "CERTIFICATE", der), saveKey(t, key)
	mustFetch(t, open(t, cfg, Options{}), tables)
}

func TestHTTPSProxy(t *testing.T) {
	server, ca := serveTLS(t, newInstance(t, nil), nil)
	var tunnels record[string]
	proxy := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("squid:tentacles")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels.add(r.Host + r.Header.Get("Authorization"))
		far := must(net.Dial("tcp", server.Listener.Addr().String()))
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}))
	cfg := settings("https://example.com") // the name in httptest's certificate
	cfg.TLS.CAFile = ca
	c := open(t, cfg, Options{Dial: func(_ context.Context, network, addr string) (net.Conn, error) {
		if addr != "proxy.test:3128" {
			return nil, fmt.Errorf("dialled %s and not the proxy", addr)
		}
		return net.Dial(network, proxy.Listener.Addr().String())
	}})
	for range 5 {
		mustFetch(t, c, tables)
	}
	if got := tunnels.all(); !slices.Equal(got, []string{"example.com:443"}) {
		t.Errorf("tunnels %q, want one that is kept", got)
	}
}

func TestGatewayWithAnotherIdentityProvider(t *testing.T) {
	in := newInstance(t, nil)
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(serve(t, in).URL + "/api/now")))
	gateway := serve(t, http.StripPrefix("/itsm", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Gateway-Key") != "open sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	})))
	// This provider takes the client's secret only by basic authentication.
	provider := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Gateway-Key") != "" {
			t.Error("the gateway's key went to the provider")
		}
		if id, password, _ := r.BasicAuth(); id != "connector" || password != "client+secret" || r.PostFormValue("scope") != "read write" {
			answer(w, 401, `{"error":"invalid_client"}`)
			return
		}
		answer(w, 200, fmt.Sprintf(`{"access_token":%q,"expires_in":600}`, in.IssueAccessToken("kafka")))
	}))

	cfg := settings(gateway.URL)
	cfg.Login = clientLogin
	cfg.APIPath, cfg.TokenURL, cfg.Scope = "/itsm", provider.URL+"/token", "read write"
	cfg.ExtraHeaders = map[string]config.Secret{"x-gateway-key": secret("open sesame")}
	c := open(t, cfg, Options{})
	mustFetch(t, c, tables)

	unserviced := in.Inject(simulator.Fault{Kind: simulator.Unserviced, Times: 3})
	together(40, func(int) {
		if body := mustFetch(t, c, Request{Path: tables.Path, Batchable: true}); !strings.Contains(body, "sys_id") {
			t.Errorf("got %q", body)
		}
	})
	if got := in.Counters(); got.BatchedQueries == 0 || got.ByStatus[400] > 0 || unserviced.Fired() != 3 {
		t.Errorf("%d batched queries, statuses %v", got.BatchedQueries, got.ByStatus)
	}
}

func TestRedirectsStayOnTheHost(t *testing.T) {
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed to another host") }))
	var to atomic.Value
	server, ca := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			user, _, _ := r.BasicAuth()
			answer(w, 200, user)
			return
		}
		http.Redirect(w, r, to.Load().(string), http.StatusTemporaryRedirect)
	}), nil)
	cfg := settings(server.URL)
	cfg.TLS.CAFile, cfg.Retries = ca, 0

	to.Store("/moved")
	worked := open(t, cfg, Options{})
	if user := mustFetch(t, worked, tables); user != "kafka" {
		t.Errorf("arrived as %q", user)
	}
	for _, target := range []string{other.URL, "http://" + server.Listener.Addr().String()} {
		to.Store(target + "/moved")
		for _, login := range []config.Login{basicLogin, passwordLogin} {
			cfg.Login = login
			err := open(t, cfg, Options{}).Login(t.Context())
			if wantError(t, err, "redirected to "+target); !problem.IsFatal(err) {
				t.Errorf("at the start, %v needs a person", err)
			}
		}
		_, err := fetch(t.Context(), worked, tables)
		if wantError(t, err, "redirected to "+target); problem.IsFatal(err) {
			t.Errorf("later on, %v may pass", err)
		}
	}
}

func BenchmarkDo(b *testing.B) {
	c := open(b, settings(serve(b, status(200)).URL), Options{})
	b.ReportAllocs()
	for b.Loop() {
		if _, err := fetch(b.Context(), c, incidents); err != nil {
			b.Fatal(err)
		}
	}
}
