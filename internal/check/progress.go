package check

import (
	"context"
	"errors"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

// checkProgressTopic only warns, since streams run without that topic.
func (b brokers) checkProgressTopic(ctx context.Context) error {
	topic := kafka.ProgressTopic(b.cfg.Name)
	_, err := b.cluster.DescribeDataTopic(ctx, topic)
	switch missing := errors.Is(err, kafka.ErrNoTopic); {
	case missing && b.cfg.Kafka.CreateTopics:
		var refusals map[string]error
		refusals, err = b.cluster.ValidateCreation(ctx, 1, map[string]string{"cleanup.policy": "compact"}, topic)
		if refusals[topic] != nil {
			err = problem.Stopf("topic %s does not exist, and cannot be created: %w", topic, refusals[topic]).
				Remedyf("grant Create on the topic, or have it made beforehand (see docs/kafka-admin.md)")
		} else if err == nil {
			b.add(Note, "kafka", "the first run will create the topic "+topic+", which tells consumers how complete their topics are", "")
		}
	case missing, err == nil:
		err = b.cluster.EnsureProgressTopic(ctx, topic) // it exists or may not be created, so this only looks
	}
	if !problem.IsFatal(err) {
		return err
	}
	cause, remedy := problem.Split(err)
	b.add(Warning, "kafka", cause+", so consumers will not be told how complete their topics are", remedy)
	return nil
}
