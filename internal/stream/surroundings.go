package stream

import (
	"context"
	"errors"

	"github.com/nowstream/nowstream/internal/kafka"
)

// checkSurroundings notices what changes no row: a topic that was deleted or altered, a new dictionary, a new grant.
func (l *loop) checkSurroundings(ctx context.Context) error {
	stored := l.State.cursor.Topic
	topic, err := l.Cluster.DescribeDataTopic(ctx, stored.Name)
	if errors.Is(err, kafka.ErrNoTopic) || err == nil && (differ(stored.ID, topic.ID) || l.withKnownKind(topic).Compacted != stored.IsTable()) {
		l.Cluster.ForgetTopic(stored.Name)
		return errReopen
	}
	if err != nil {
		return err
	}
	if err := l.checkRelatedTopics(ctx, topic); err != nil {
		return err
	}
	if err := l.checkDictionary(ctx); err != nil {
		return err
	}
	if l.auditFailure != nil && l.Audit.Check(ctx, l.plan.Classes) == nil {
		l.auditFailure = nil
	}
	return l.dropFormat1(ctx)
}

// checkDictionary lets a quiet stream see a column turn secret. One check of the dictionary serves all streams.
func (l *loop) checkDictionary(ctx context.Context) (err error) {
	catalog := l.Instance.Catalog
	// Do holds a lock, on which every other stream would wait for as long as the instance takes.
	due := false
	l.DictionaryCheck.Do(func() { due = true })
	if due {
		err = catalog.Refresh(ctx)
	}
	revision := catalog.Revision()
	if err != nil || revision == l.revision {
		return err
	}
	current, err := l.plan.Current(ctx)
	if err != nil {
		return err
	}
	if err := l.adopt(ctx, current); err != nil {
		return err
	}
	l.revision = revision
	return nil
}
