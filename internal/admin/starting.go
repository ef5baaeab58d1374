package admin

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status/version"
)

// starting serves what needs neither Kafka nor the instance: the page, the probes, and the metrics of the process.
type starting struct {
	http.ServeMux
	// cause is nil unless the worker waits for something that is wrong.
	cause atomic.Pointer[string]
}

func newStarting(cfg *config.Config, log *slog.Logger, awaitStart func(context.Context) http.Handler) *starting {
	st, s := &starting{}, &server{Options: Options{Log: log}}
	release, commit := version.Info()
	s.metrics, _ = newMetrics(log, prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { // these cannot clash
		samples(out).add(buildInfo, 1, release, commit)
		samples(out).add(workerReady, 0)
	}))
	for path, handle := range map[string]handler{
		"/": (*server).about, "/ui": (*server).page, "/ui/{file}": (*server).page, "/metrics": (*server).serveMetrics,
		"/health": func(_ *server, w http.ResponseWriter, _ *http.Request) error {
			return reply(w, http.StatusServiceUnavailable, healthReply{"starting", st.message()})
		},
		"/status": func(_ *server, w http.ResponseWriter, _ *http.Request) error {
			answer := overview{Name: cfg.Name, Instance: cfg.ServiceNow.InstanceName, Version: release, At: time.Now().UTC(), Streams: []streamOverview{}}
			if cause := st.cause.Load(); cause != nil {
				answer.CannotStart = *cause
			}
			return reply(w, http.StatusOK, answer)
		},
	} {
		for _, pattern := range patterns(path) {
			st.Handle("GET "+pattern, s.guarded(handle))
		}
	}
	st.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		// While nothing is known to be wrong, the start is a matter of moments.
		if st.cause.Load() == nil {
			ctx, cancel := context.WithTimeout(r.Context(), startTimeout)
			defer cancel()
			if api := awaitStart(ctx); api != nil {
				api.ServeHTTP(w, r)
				return
			}
		}
		s.fail(w, r, refusef(http.StatusServiceUnavailable, "%s", st.message()))
	})
	return st
}

func (st *starting) message() string {
	if cause := st.cause.Load(); cause != nil {
		return "The worker cannot start: " + *cause
	}
	return "The worker is starting."
}
