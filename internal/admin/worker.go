package admin

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status/version"
)

// connectVersion is the release of Kafka Connect whose API this is. Clients such as kcctl read its first two
// numbers to learn which routes exist.
const connectVersion = "3.9.0"

func (s *server) about(w http.ResponseWriter, _ *http.Request) error {
	release, commit := version.Info()
	return reply(w, http.StatusOK, struct {
		Version   string `json:"version"`
		Commit    string `json:"commit"`
		ClusterID string `json:"kafka_cluster_id"`
	}{connectVersion + "-nowstream-" + release, commit, s.ClusterID})
}

type healthReply struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

// health is about the worker. A failed stream is no reason to take it out of service.
func (s *server) health(w http.ResponseWriter, r *http.Request) error {
	worker := s.Backend.Worker()
	if worker.Waiting != "" {
		return reply(w, http.StatusInternalServerError, healthReply{"unhealthy", "The worker waits for Kafka: " + worker.Waiting})
	}
	if !worker.Ready {
		return reply(w, http.StatusServiceUnavailable, healthReply{"starting", "The worker has not joined its group yet."})
	}
	if err := s.briefly(r.Context(), s.OffsetStore.Sync); err != nil {
		return reply(w, http.StatusInternalServerError, healthReply{"unhealthy", "The worker waits for Kafka: " + err.Error()})
	}
	return reply(w, http.StatusOK, healthReply{"healthy", "The worker is in its group, and Kafka answers."})
}

// rootLogger is the only logger there is.
const rootLogger = "root"

// levels has Log4j's names, which Connect's users know.
var levels = map[string]slog.Level{
	"TRACE": slog.LevelDebug, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo,
	"WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError,
}

type loggerLevel struct {
	Level        string `json:"level"`
	LastModified *int64 `json:"last_modified"`
}

func (s *server) level() loggerLevel {
	return loggerLevel{s.LogLevel.Level().String(), s.levelSetAt.Load()}
}

func checkLogger(r *http.Request) error {
	if name := r.PathValue("logger"); !strings.EqualFold(name, rootLogger) {
		return refusef(http.StatusNotFound, "Logger %s not found; the only one is %s", name, rootLogger)
	}
	return nil
}

func (s *server) loggers(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, map[string]loggerLevel{rootLogger: s.level()})
}

func (s *server) logger(w http.ResponseWriter, r *http.Request) error {
	if err := checkLogger(r); err != nil {
		return err
	}
	return reply(w, http.StatusOK, s.level())
}

func (s *server) setLogger(w http.ResponseWriter, r *http.Request) error {
	if err := checkLogger(r); err != nil {
		return err
	}
	if scope := r.URL.Query().Get("scope"); scope != "" && !strings.EqualFold(scope, "worker") {
		return problem.Usagef("a log level is one worker's").Remedyf("leave scope out, and send the request to each worker")
	}
	body, err := decode[loggerLevel](r, `{"level": "DEBUG"}`)
	if err != nil {
		return err
	}
	level, ok := levels[strings.ToUpper(strings.TrimSpace(body.Level))]
	if !ok {
		return problem.Usagef("%.40q is not a level", body.Level).Remedyf(`send {"level": "DEBUG"}, or INFO, WARN or ERROR`)
	}
	s.LogLevel.Set(level)
	s.levelSetAt.Store(new(time.Now().UnixMilli()))
	return reply(w, http.StatusOK, []string{rootLogger})
}
