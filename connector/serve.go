package connector

import (
	"context"
	"net"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// api is a worker's HTTP server, which runs from before the worker starts until after it has stopped.
type api struct {
	*admin.Server
	// ended receives why the server no longer answers.
	ended chan error
	stop  func()
}

// listen leaves the worker without an api if it is to serve none.
func (w *worker) listen(ctx context.Context, cfg *config.Config) (err error) {
	if w.listener == nil && cfg.Listen != config.Off && (!w.once || cfg.ListenSet) {
		w.listener, err = net.Listen("tcp", cfg.Listen)
		if err != nil {
			return problem.Stopf("cannot serve the API: %w", err).Remedyf("set listen (NOWSTREAM_LISTEN) to a free address, or to off")
		}
	}
	if w.listener == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	w.api = api{Server: admin.NewServer(w.listener, cfg, w.log), ended: make(chan error, 2), stop: func() {
		cancel()
		<-stopped
	}}
	go func() {
		defer close(stopped)
		if err := w.api.Serve(ctx); err != nil {
			w.api.ended <- err
		}
	}()
	return nil
}

func (w *worker) pageURL() string { return "http://" + w.listener.Addr().String() + "/ui" }

// serveAPI has the server answer for a worker that has started.
func (w *worker) serveAPI(ctx context.Context) {
	clusterID, err := w.cluster.ID(ctx)
	if err != nil {
		w.log.Warn("the cluster's id is unknown", "cause", err)
	}
	err = w.api.Started(admin.Options{
		Backend: w, OffsetStore: w.store, ClusterID: clusterID, LogLevel: w.logLevel, Log: w.log,
		Collectors: []prometheus.Collector{w.instance.Client.Collector()},
	})
	if err != nil {
		w.api.ended <- err
		return
	}
	w.log.Info("serving the API, metrics and status page", "url", w.pageURL())
}
