package connector

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

// progressRetryInterval is how often a worker that has no progress topic looks for one.
const progressRetryInterval = time.Minute

// progressTopic is <name>.progress. It serves consumers alone, so streams run without it where it is missing or denied.
type progressTopic struct {
	usable atomic.Bool

	// The rest belongs to the worker's start, and then to watchStateTopics.
	watched watchedTopic
	retryAt time.Time
	warned  bool
}

// ensureProgressTopic creates the topic, also after it was deleted, and notices when an administrator has.
func (w *worker) ensureProgressTopic(ctx context.Context) {
	p := &w.progress
	if p.usable.Load() && !p.watched.lost(ctx, w.cluster) || time.Now().Before(p.retryAt) {
		return
	}
	p.usable.Store(false)
	p.watched = watchedTopic{name: kafka.ProgressTopic(w.config().Name)}
	err := w.cluster.EnsureProgressTopic(ctx, p.watched.name)
	if err == nil {
		p.usable.Store(true)
		return
	}
	p.retryAt = time.Now().Add(progressRetryInterval)
	if !p.warned && ctx.Err() == nil {
		cause, remedy := problem.Split(err)
		w.log.Warn("streams run, but consumers are not told how complete their topics are", "cause", cause, "remedy", remedy)
		p.warned = true
	}
}

func (r runningTask) ProgressTopic() string {
	if w := r.task.worker; w.progress.usable.Load() {
		return kafka.ProgressTopic(w.config().Name)
	}
	return ""
}
