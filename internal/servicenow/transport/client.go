// Package transport makes HTTP exchanges with a ServiceNow instance: it logs in, shares a few
// connections fairly, waits out rate limits, retries, and keeps the instance's clock.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// instanceAPIPath is where the instance itself serves its APIs, whatever a gateway calls the place.
const instanceAPIPath = "/api/now"

var errClosed = errors.New("the client is closed")

// Options are a Client's surroundings.
type Options struct {
	Logger *slog.Logger
	// Dial opens every connection; nil is the default dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Once marks a finite command: a refused login fails for good instead of holding and probing.
	Once bool
	// Foreign marks a host that is no instance, and so has no table on which to prove a login.
	Foreign bool
	// Beside is a client of the same instance, under another login or other settings. The two then share its
	// max_connections, hourly budget, rate-limit pauses and metrics, but no connection and no cookie.
	Beside *Client
}

// Client talks to one host under one login. It is safe for concurrent use.
type Client struct {
	cfg    config.ServiceNow
	opts   Options
	origin *url.URL
	log    *slog.Logger

	connections  []*connection // by the number of the permit
	scheduler    *scheduler
	auth         loginState
	lockoutGuard lockoutGuard
	tokens       tokenSource
	batcher      batcher
	clock        clock
	metrics      *metrics

	life       context.Context // ends with Close
	end        context.CancelFunc
	spawning   sync.Mutex // orders spawn and Close
	background sync.WaitGroup
}

// New makes a client. It sends nothing.
func New(cfg config.ServiceNow, opts Options) (*Client, error) {
	origin, err := url.Parse(cfg.URL)
	if err != nil || origin.Host == "" {
		return nil, problem.Usagef("the instance's URL has no host").
			Remedyf("set servicenow.url, such as https://acme.service-now.com")
	}
	if cfg.MaxConnections < 1 || cfg.Timeout <= 0 {
		return nil, problem.Usagef("max_connections is %d and timeout is %s", cfg.MaxConnections, cfg.Timeout).
			Remedyf("set both above zero")
	}
	tlsConfig, err := cfg.TLS.Build()
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, opts: opts, origin: origin, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	permits := cfg.MaxConnections
	if first := opts.Beside; first != nil {
		c.scheduler, c.metrics, permits = first.scheduler, first.metrics, len(first.connections)
	} else {
		c.scheduler = newScheduler(permits, cfg.MaxRequestsPerHour)
		c.metrics = newMetrics(c.scheduler)
	}
	for range permits {
		c.connections = append(c.connections, newConnection(tlsConfig, opts.Dial))
	}
	if cfg.Password.IsSet() && !c.usesOAuth() && permits > len(refusalDelays) {
		c.lockoutGuard.unanswered = make(chan struct{}, len(refusalDelays))
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Close ends every request in flight and closes the connections.
func (c *Client) Close() {
	c.spawning.Lock()
	c.end()
	c.spawning.Unlock()
	c.background.Wait()
	if c.opts.Beside == nil {
		c.scheduler.stop()
	}
	for _, conn := range c.connections {
		conn.transport.CloseIdleConnections()
	}
}

// spawn runs work that several requests share, so that none of them can cancel it for the others.
// After Close it does nothing, and the requests end with the client's life.
func (c *Client) spawn(work func()) {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	if c.life.Err() == nil {
		c.background.Go(work)
	}
}

// bound makes ctx end with the client too.
func (c *Client) bound(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.life.Err() != nil {
		cancel(errClosed)
	}
	stop := context.AfterFunc(c.life, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Now is the instance's time in UTC, never ahead of it. Before the first reply it is the host's.
func (c *Client) Now() time.Time { return c.clock.now() }

// Do sends the request and hands a successful reply to read, which may be called again on a retry.
// An error from read that is no ErrBadReply is returned as it is.
//
// read runs while the request holds a connection, so it must not wait for another request.
func (c *Client) Do(ctx context.Context, req Request, read func(*Reply) error) error {
	if !strings.HasPrefix(req.Path, "/") {
		return fmt.Errorf("path %q does not start with a slash", req.Path)
	}
	call := c.newCall(req, read)
	if len(call.url) > maxURLBytes {
		return fmt.Errorf("the URL for %s has %d bytes, and the most is %d", call.name(), len(call.url), maxURLBytes)
	}
	ctx, release := c.bound(ctx)
	defer release()

	call.waiter = waiterOf(ctx)
	defer call.waiter.say(notice{})
	// A bulk request may queue for long while all is well, so it is watched only once it is sent.
	if !req.Bulk && !req.Streaming {
		defer c.Watch(ctx)()
	}
	if req.Batchable {
		if done, err := c.sendBatched(ctx, call); done {
			return err
		}
	}
	return c.send(ctx, call)
}
