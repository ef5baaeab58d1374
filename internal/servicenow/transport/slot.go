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

// seat is the right to have one request in flight. Clients that share a scheduler take turns on it.
type seat struct {
	number int
	last   *slot
}

// occupy returns a client's slot for the seat, and closes another's idle connection so that only one is open.
func (s *seat) occupy(slots []*slot) *slot {
	own := slots[s.number]
	if s.last != nil && s.last != own {
		s.last.transport.CloseIdleConnections()
	}
	s.last = own
	return own
}

// slot is what one client uses on one seat. It has its own connection and its own cookies,
// since the instance runs the requests of one session one at a time.
type slot struct {
	transport *http.Transport
	client    http.Client
	login     *grant // whose session the cookies hold

	compressed *bufio.Reader
	inflater   gzip.Reader
}

func newSlot(tlsConfig *tls.Config, dial func(context.Context, string, string) (net.Conn, error)) *slot {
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
	return &slot{transport: transport, client: http.Client{Transport: transport}}
}

// use starts a new session when the login has changed, or a cookie could stand in for credentials.
func (s *slot) use(login *grant) {
	if s.login != login {
		s.login = login
		s.client.Jar, _ = cookiejar.New(nil) // never fails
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
	inflate *slot // set until the gzip header has been read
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
	s := b.inflate
	if s.compressed == nil {
		s.compressed = bufio.NewReaderSize(nil, bufferBytes)
	}
	s.compressed.Reset(b.source)
	if err := s.inflater.Reset(s.compressed); err != nil {
		return err
	}
	b.source, b.inflate = &s.inflater, nil
	return nil
}

// silenceGuard runs the timeout only while a read waits, so that neither a long download nor a
// slow consumer trips it.
type silenceGuard struct {
	source  io.Reader
	timer   *time.Timer
	timeout time.Duration
}

func (g silenceGuard) Read(p []byte) (int, error) {
	g.timer.Reset(g.timeout)
	defer g.timer.Stop()
	return g.source.Read(p)
}
