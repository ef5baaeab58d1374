package share

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Topics returns the topics of a share's own rows or items.
func Topics(cfg *config.Config, s config.Share) []string {
	patterns := s.Topics
	if len(patterns) == 0 {
		patterns = []string{s.Topic}
	}
	topics := make([]string, len(patterns))
	for i, pattern := range patterns {
		s.Topic = pattern
		topics[i] = s.TopicName(cfg.ServiceNow.InstanceName)
	}
	return topics
}

// AllTopics adds to Topics those of the related records.
func AllTopics(cfg *config.Config, s config.Share) []string {
	topics := Topics(cfg, s)
	for _, kind := range slices.Concat(s.With, s.Related) {
		topics = append(topics, RelatedTopic(topics, kind))
	}
	return topics
}

// TransactionalID returns the id under which a share writes.
func TransactionalID(cfg *config.Config, name string) string { return cfg.Name + "-share-" + name }

func (r *run) ensureTopic(ctx context.Context, topic string) error {
	switch {
	case topic == RelatedTopic(r.topics, config.WithAttachments), topic == RelatedTopic(r.topics, config.WithChanges):
		// A file's chunks share one key, and so do a row's saves.
		return r.Cluster.EnsureUncompactedTopic(ctx, topic, r.cfg.Kafka.Partitions)
	case topic != r.topics[0] || r.settings.OrderBy == "":
		return r.Cluster.EnsureTopic(ctx, topic)
	}
	if err := r.Cluster.EnsureOrderedTopic(ctx, topic); err != nil {
		return err
	}
	if count, err := r.Cluster.Partitions(ctx, topic); err == nil && count > 1 {
		r.Status.Warn(problem.Warnf("%s has %d partitions, and order_by holds only within each", topic, count).
			Remedyf("share to a topic with one"))
	}
	return nil
}
