package admin

import (
	"context"
	"log/slog"
	"net"
	"net/http"
)

// ServeWaiting answers for a worker that cannot start until a person acts: it is alive, and not ready, for the
// given cause. Without an answer, a liveness probe would have it restarted. It closes the listener when ctx ends.
func ServeWaiting(ctx context.Context, listener net.Listener, cause error, log *slog.Logger) error {
	s := &server{Options: Options{Log: log}}
	message := "The worker cannot start: " + cause.Error()
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.guarded((*server).about))
	mux.Handle("GET /health", s.guarded(func(_ *server, w http.ResponseWriter, _ *http.Request) error {
		return reply(w, http.StatusServiceUnavailable, healthReply{"starting", message})
	}))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, r, refusef(http.StatusServiceUnavailable, "%s", message))
	})
	return serve(ctx, listener, mux, log)
}
