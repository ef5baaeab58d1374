// Package admin serves Kafka Connect's REST API, the metrics and the status page.
package admin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/control"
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
	// Refresh syncs the board and acts on it at once.
	Refresh(ctx context.Context) error
}

// Options is what Serve needs.
type Options struct {
	Backend   Backend
	Board     *control.Board
	ClusterID string
	// Collectors are exported beside the worker's own metrics.
	Collectors []prometheus.Collector
	LogLevel   *slog.LevelVar
	Log        *slog.Logger
}

// Serve answers on the listener until ctx ends, and then shuts down.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	server := &http.Server{Handler: http.NewServeMux(), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Routes lists what is served, as "GET /connectors".
func Routes() []string { return nil }
