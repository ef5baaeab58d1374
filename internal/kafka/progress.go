package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/internal/problem"
)

// ProgressTopic names the topic that tells consumers how complete each stream's topic is.
func ProgressTopic(name string) string { return name + ".progress" }

// EnsureProgressTopic creates that topic if create_topics allows, and fails unless this login may write to it.
func (c *Cluster) EnsureProgressTopic(ctx context.Context, topic string) error {
	var specs []topicSpec
	for _, settings := range stateSettings {
		specs = append(specs, topicSpec{1, settings})
	}
	failures, err := c.prepare(ctx, specs, topic)
	if err := cmp.Or(failures[topic], Explain(err, "prepare topic "+topic)); err != nil {
		return err
	}
	described, err := c.admin.ListTopics(kadm.WithAuthorizedOps(ctx), topic)
	if err != nil {
		return Explain(err, "describe topic "+topic)
	}
	// Brokers before 2.3 list no rights.
	if allowed := described[topic].AuthorizedOperations; len(allowed) > 0 && !slices.Contains(allowed, kadm.OpWrite) && !slices.Contains(allowed, kadm.OpAll) {
		return problem.Stopf("this login may not write to topic %s", topic).Remedyf("grant it Write on the topic")
	}
	return nil
}

// EndOffsets returns the high watermark of each of a topic's partitions. It needs no right to read.
func (c *Cluster) EndOffsets(ctx context.Context, name string) (map[int32]int64, error) {
	defer c.Watch(name)()
	starts, err := c.beginning(ctx, name)
	if err != nil {
		return nil, err
	}
	ends, err := c.listOffsets(ctx, name, slices.Collect(maps.Keys(starts)), logEnd, Latest)
	return ends, c.Blame(Explain(err, "find the end of topic "+name), name)
}
