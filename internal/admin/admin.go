// Package admin serves Kafka Connect's REST API, the metrics and the status page.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// Backend is the worker that the server speaks for. Its methods are called concurrently.
type Backend interface {
	// Config returns the current configuration, which changes on reload.
	Config() *config.Config
	// Streams returns every stream that this worker knows: from the file, expanded patterns and definitions.
	Streams() []config.Stream
	// Worker describes this process and the streams that it owns, fresher than the status records do.
	Worker() status.Worker
	// Details returns false unless this worker owns the stream.
	Details(stream string) (status.Details, bool)
	// Validate checks a stream against the instance's dictionary. Mistakes are usage problems, joined.
	Validate(ctx context.Context, s config.Stream) error
	// Refresh syncs the offset store and acts on it at once.
	Refresh(ctx context.Context) error
}

// Options is what a Server needs of a worker that has started.
type Options struct {
	Backend     Backend
	OffsetStore *cursor.OffsetStore
	ClusterID   string
	// Collectors are exported beside the worker's own metrics.
	Collectors []prometheus.Collector
	LogLevel   *slog.LevelVar
	Log        *slog.Logger
}

const (
	maxBodyBytes   = 1 << 20
	maxHeaderBytes = 32 << 10
	readTimeout    = 10 * time.Second
	// requestTimeout bounds all the work of a request, and leaves time to say that it ran out.
	requestTimeout = 25 * time.Second
	writeTimeout   = requestTimeout + 5*time.Second
	idleTimeout    = 2 * time.Minute
	shutdownGrace  = time.Second
	// syncTimeout is how long a read waits for Kafka before it answers with what is already known.
	syncTimeout = 2 * time.Second
	// startTimeout is how long a request waits for a worker that is starting. Its body must still be readable then.
	startTimeout = readTimeout / 2
	// ownerTimeout is how long an answer waits for a stream's owner to act.
	ownerTimeout = 10 * time.Second
)

type server struct {
	Options
	loopback bool
	origins  *http.CrossOriginProtection
	metrics  http.Handler
	// defining admits one change of a definition at a time, since each reads before it writes.
	defining chan struct{}
	// validating admits one validation at a time, since each queries the instance and needs no token.
	validating chan struct{}
	// levelSetAt is in epoch milliseconds, and nil until the log level is changed over the API.
	levelSetAt atomic.Pointer[int64]
}

// Server answers for a worker from its first moment, so that its page and its probes say why it cannot start.
type Server struct {
	listener net.Listener
	log      *slog.Logger
	starting *starting
	// api is set before started is closed.
	api     http.Handler
	started chan struct{}
}

// NewServer returns a server that answers as a worker that is starting, once Serve is called.
func NewServer(listener net.Listener, cfg *config.Config, log *slog.Logger) *Server {
	s := &Server{listener: listener, log: log, started: make(chan struct{})}
	s.starting = newStarting(cfg, log, s.awaitStart)
	return s
}

// CannotStart gives the cause for which the worker waits.
func (s *Server) CannotStart(cause error) { s.starting.cause.Store(new(problem.Plain(cause))) }

// Started has the whole API served from now on.
func (s *Server) Started(options Options) (err error) {
	api := &server{
		Options:    options,
		loopback:   isLoopback(s.listener.Addr().String()),
		origins:    http.NewCrossOriginProtection(),
		defining:   make(chan struct{}, 1),
		validating: make(chan struct{}, 1),
	}
	api.metrics, err = newMetrics(s.log, append(options.Collectors, prometheus.CollectorFunc(api.collect))...)
	if err != nil {
		return fmt.Errorf("register metrics: %w", err)
	}
	s.api = api.handler()
	close(s.started)
	return nil
}

// awaitStart returns the API once there is one, or nil if ctx ends first.
func (s *Server) awaitStart(ctx context.Context) http.Handler {
	select {
	case <-s.started:
		return s.api
	case <-ctx.Done():
		return nil
	}
}

// Serve answers until ctx ends, and then shuts down. It closes the listener.
func (s *Server) Serve(ctx context.Context) error {
	return serve(ctx, s.listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		select {
		case <-s.started:
			s.api.ServeHTTP(w, r)
		default:
			s.starting.ServeHTTP(w, r)
		}
	}), s.log)
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) (err error) {
	web := &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	ended := make(chan error, 1)
	go func() { ended <- web.Serve(listener) }()
	select {
	case err := <-ended:
		return errors.Join(fmt.Errorf("serve on %s: %w", listener.Addr(), err), web.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		err = web.Close()
	}
	if served := <-ended; !errors.Is(served, http.ErrServerClosed) {
		return served
	}
	return err
}
