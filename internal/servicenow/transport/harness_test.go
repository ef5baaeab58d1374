package transport

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
)

const (
	probePath = "/api/now/v2/table/sys_db_object"
	emptyPage = `{"result":[]}`
)

var (
	incidents  = Request{Path: "/v2/table/incident"}
	basicLogin = config.Login{Username: "kafka", Password: config.NewSecret("correct horse")}
)

func settings(url string) config.ServiceNow {
	cfg := config.Default().ServiceNow
	cfg.URL, cfg.Login = url, basicLogin
	return cfg
}

// pipes is a listener without sockets, so that a server can run in virtual time.
type pipes struct {
	conns chan net.Conn
	done  chan struct{}
	close func()
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.done:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { p.close(); return nil }
func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.done:
		return nil, net.ErrClosed
	}
}

// record is a list that handlers and tests share.
type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
	return len(r.items)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

type logLines struct{ record[string] }

func (l *logLines) Write(p []byte) (int, error) {
	l.add(string(p))
	return len(p), nil
}

func (l *logLines) count(text string) int { return strings.Count(strings.Join(l.all(), ""), text) }

// rig is a client and its server, inside a synctest bubble.
type rig struct {
	*Client
	logs logLines
}

func newRig(t *testing.T, handler http.Handler, adjust ...func(*config.ServiceNow, *Options)) *rig {
	t.Helper()
	listener := &pipes{conns: make(chan net.Conn), done: make(chan struct{})}
	listener.close = sync.OnceFunc(func() { close(listener.done) })
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })

	r := &rig{}
	cfg := settings("http://acme.test")
	opts := Options{Dial: listener.dial, Logger: slog.New(slog.NewTextHandler(&r.logs, nil))}
	for _, change := range adjust {
		change(&cfg, &opts)
	}
	r.Client = open(t, cfg, opts)
	return r
}

func open(t testing.TB, cfg config.ServiceNow, opts Options) *Client {
	t.Helper()
	c, err := New(cfg, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func connections(n int) func(*config.ServiceNow, *Options) {
	return func(cfg *config.ServiceNow, _ *Options) { cfg.MaxConnections = n }
}

// loggedIn answers the login's probe itself, and leaves the rest to next.
func loggedIn(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == probePath {
			answer(w, http.StatusOK, emptyPage)
			return
		}
		next(w, r)
	}
}

func answer(w http.ResponseWriter, status int, body string) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func fetch(ctx context.Context, c *Client, req Request) (string, error) {
	var body bytes.Buffer
	err := c.Do(ctx, req, func(reply *Reply) error {
		body.Reset()
		_, err := body.ReadFrom(reply.Body)
		return err
	})
	return body.String(), err
}

func mustFetch(t *testing.T, c *Client, req Request) string {
	t.Helper()
	body, err := fetch(t.Context(), c, req)
	if err != nil {
		t.Errorf("%s: %v", req.Path, err)
	}
	return body
}

func together(n int, work func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { work(i) })
	}
	group.Wait()
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
