// Package connector runs nowstream inside a Go program: it streams ServiceNow tables to Kafka, as one worker of a group.
//
// What examples/embed uses keeps working in later releases. The rest may change.
package connector

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
)

// Config holds the settings that the manual describes. It is opaque: get one from LoadConfig or ParseConfig.
type Config = config.Sealed

// StreamStatus is a stream's state, lag and counts, as `nowstream status --json` shows them.
type StreamStatus = status.Stream

// LoadConfig reads a YAML file, if path is not empty, and lets the process's environment override it.
func LoadConfig(path string) (*Config, error) { return seal(config.Load(path)) }

// ParseConfig reads settings from YAML text, and lets the given environment variables override them.
func ParseConfig(yaml []byte, environment map[string]string) (*Config, error) {
	return seal(config.Parse(yaml, environment))
}

func seal(cfg *config.Config, err error) (*Config, error) {
	if err != nil {
		return nil, err
	}
	return config.Seal(cfg), nil
}

// Connector is one worker. Run it once at a time; its other methods are safe for concurrent use.
type Connector struct {
	config   *config.Config
	log      *slog.Logger
	logLevel *slog.LevelVar
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	listener net.Listener

	worker atomic.Pointer[worker]
}

// Option changes how a Connector meets the program around it.
type Option func(*Connector)

// WithLogger sets where logs go. The default is slog.Default.
func WithLogger(log *slog.Logger) Option { return func(c *Connector) { c.log = log } }

// WithLogLevel gives the level that the API's /admin/loggers shows and changes.
func WithLogLevel(level *slog.LevelVar) Option { return func(c *Connector) { c.logLevel = level } }

// WithDialer sets how connections to the instance, the brokers and the registry are made. TLS goes on top.
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return func(c *Connector) { c.dial = dial }
}

// WithListener serves the API there, whatever the listen setting says. The Connector closes it.
func WithListener(listener net.Listener) Option { return func(c *Connector) { c.listener = listener } }

// New returns a connector. It connects to nothing until it is run.
func New(cfg *Config, options ...Option) *Connector {
	c := &Connector{config: config.Unseal(cfg), log: slog.Default(), logLevel: new(slog.LevelVar)}
	for _, option := range options {
		option(c)
	}
	return c
}

// Run streams until ctx ends, and then returns nil. It returns an error if it cannot start, or loses its place
// in the group for good. While it serves the API, it waits for brokers that are down at the start.
// A stream that fails later does not end it: see Streams.
func (c *Connector) Run(ctx context.Context) error {
	if err := c.run(ctx, false); ctx.Err() == nil {
		return err
	}
	return nil
}

// RunOnce catches every stream up to the present and returns. It fails if any stream does, or if ctx ends first.
func (c *Connector) RunOnce(ctx context.Context) error { return c.run(ctx, true) }

func (c *Connector) run(ctx context.Context, once bool) error {
	ctx, cancel := context.WithCancel(ctx)
	w := newWorker(c, once)
	defer w.close()
	defer cancel()
	if err := w.start(ctx); err != nil {
		return err
	}
	c.worker.Store(w)
	return w.run(ctx)
}

// Reload applies the streams, shares and patterns of a new configuration, and restarts the streams that have failed.
// Connections keep their settings until the next start. If it returns an error, nothing has changed.
func (c *Connector) Reload(ctx context.Context, cfg *Config) error {
	w := c.worker.Load()
	if w == nil {
		return errors.New("the connector has not started yet")
	}
	return w.reload(ctx, config.Unseal(cfg))
}

// Streams returns, sorted by name, the streams that this worker owns, or owned when its run ended.
func (c *Connector) Streams() []StreamStatus {
	if w := c.worker.Load(); w != nil {
		return w.Worker().Streams
	}
	return nil
}
