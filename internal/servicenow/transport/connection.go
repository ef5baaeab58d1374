package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	// connectTimeout bounds the dial and the handshake each, so that a host which is down is not
	// taken for a slow query.
	connectTimeout = 15 * time.Second
	idleTimeout    = 90 * time.Second
	bufferBytes    = 64 << 10
	maxHeaderBytes = 1 << 20
	maxRedirects   = 5
)

// permit is the right to have one request in flight. Clients that share a scheduler share its permits.
type permit struct {
	number int
	last   *connection
	// sent and liveEnded are how things stood when the permit was granted.
	sent      sample
	liveEnded int
}

// connectionOf returns a client's connection for the permit, and closes another's idle connection so that only one is open.
func (p *permit) connectionOf(connections []*connection) *connection {
	own := connections[p.number]
	if p.last != nil && p.last != own {
		p.last.transport.CloseIdleConnections()
	}
	p.last = own
	return own
}

// connection is what one client uses under one permit. Each has its own socket and cookies,
// since the instance runs the requests of one session one at a time.
type connection struct {
	transport *http.Transport
	client    http.Client
	login     *grant // whose session the cookies hold

	compressed *bufio.Reader
	inflater   gzip.Reader
}

func newConnection(tlsConfig *tls.Config, dial func(context.Context, string, string) (net.Conn, error)) *connection {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			return dial(ctx, network, addr)
		},
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    1,
		MaxResponseHeaderBytes: maxHeaderBytes,
		ReadBufferSize:         bufferBytes,
		DisableCompression:     true,
	}
	return &connection{transport: transport, client: http.Client{Transport: transport}}
}

// use starts a new session when the login has changed, or a cookie could stand in for credentials.
func (conn *connection) use(login *grant) {
	if conn.login != login {
		conn.login = login
		conn.client.Jar, _ = cookiejar.New(nil) // never fails
	}
}

// redirectError is a redirect that was not followed.
type redirectError struct{ to string }

func (e *redirectError) Error() string {
	return "redirected to " + e.to + ", where credentials do not follow"
}

func stayOnHost(next *http.Request, via []*http.Request) error {
	if !SameOrigin(next.URL, via[0].URL) {
		return &redirectError{to: printable(next.URL.Scheme + "://" + next.URL.Host)}
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("redirected more than %d times", maxRedirects)
	}
	return nil
}

// SameOrigin reports whether two URLs have one scheme, host and port, and so may share credentials.
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && portOf(a) == portOf(b)
}

func portOf(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

// body reads a reply, and remembers a failure of the wire whatever the reader above makes of it.
type body struct {
	source  io.Reader
	inflate *connection // set until the gzip header has been read
	failure error
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.failure != nil {
		return 0, b.failure
	}
	if b.inflate != nil {
		err = b.startInflating()
	}
	if err == nil {
		n, err = b.source.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		b.failure = fmt.Errorf("%w: the body broke off: %w", ErrBadReply, err)
		return n, b.failure
	}
	return n, err
}

func (b *body) startInflating() error {
	conn := b.inflate
	if conn.compressed == nil {
		conn.compressed = bufio.NewReaderSize(nil, bufferBytes)
	}
	conn.compressed.Reset(b.source)
	if err := conn.inflater.Reset(conn.compressed); err != nil {
		return err
	}
	b.source, b.inflate = &conn.inflater, nil
	return nil
}

// idleTimeoutReader runs the timeout only while a read waits, so that neither a long download nor a
// slow consumer trips it.
type idleTimeoutReader struct {
	source  io.Reader
	timer   *time.Timer
	timeout time.Duration
}

func (r idleTimeoutReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.timeout)
	defer r.timer.Stop()
	return r.source.Read(p)
}
