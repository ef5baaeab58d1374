package connector

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

const stateCheckInterval = 4 * time.Second

var errLedgerLost = errors.New("the ledger topic was deleted")

// watchedTopic notices that a topic has been deleted, whether or not it has been created again.
type watchedTopic struct {
	name, id string
	// misses counts the answers in a row that it is missing, since a broker that is starting can give one.
	misses int
}

func (t *watchedTopic) lost(ctx context.Context, cluster *kafka.Cluster) bool {
	switch id, err := cluster.TopicID(ctx, t.name); {
	case kafka.IsAny(err, kerr.UnknownTopicOrPartition):
		t.misses++
		return t.misses > 1
	case err != nil: // an outage is reported elsewhere
		return false
	default:
		was := t.id
		t.id, t.misses = id, 0
		return was != "" && id != "" && id != was
	}
}

// watchStateTopics creates a ledger topic that was deleted, and has the streams rebuild it. It returns the cause
// if the worker cannot go on, as without the offsets topic: all that it knows of its streams and its group came from there.
func (w *worker) watchStateTopics(ctx context.Context) error {
	offsets, ledger := watchedTopic{name: w.store.Offsets}, watchedTopic{name: w.store.Ledger}
	// The record of a worker that has just moved the state may be hidden behind an open transaction.
	former := w.store.Instance()
	for ; ctx.Err() == nil; _ = problem.Sleep(ctx, stateCheckInterval) {
		if offsets.lost(ctx, w.cluster) {
			return problem.Stopf("the state topic %s was deleted while in use", offsets.name).
				Remedyf("start the worker again, which creates it and starts each stream afresh; define again any stream that was made over the API")
		}
		if instance := w.store.Instance(); instance == w.config().ServiceNow.InstanceID() {
			former = instance
		} else if instance != former {
			return problem.Stopf("a worker for the instance %.80q has taken the name %s", instance, w.config().Name).
				Remedyf("give the workers of each instance their own name (NOWSTREAM_NAME)")
		}
		w.ensureProgressTopic(ctx)
		if !ledger.lost(ctx, w.cluster) || offsets.misses > 0 {
			continue
		}
		if _, err := w.cluster.EnsureState(ctx, w.config().Name); problem.IsFatal(err) {
			return err
		} else if err != nil {
			continue
		}
		w.log.Warn("the ledger topic was deleted, so it is rebuilt", "topic", ledger.name)
		ledger = watchedTopic{name: ledger.name}
		for _, p := range w.owned() {
			p.ledgerLost.Store(true)
			p.wake.Send()
		}
	}
	return nil
}
