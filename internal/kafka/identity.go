package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"
)

// TopicID returns the id that tells a topic from an earlier one of the same name, or "" where brokers have none.
// Concurrent calls share a request, but never one that was sent before the call.
// For a topic that does not exist, the error holds kerr.UnknownTopicOrPartition.
func (c *Cluster) TopicID(ctx context.Context, topic string) (string, error) {
	defer c.Watch(topic)()
	found, err := c.layouts.get(ctx, c.life, topic, c.describe)
	return found.id, c.Blame(Explain(cmp.Or(err, found.err), "describe topic "+topic), topic)
}

// Bounds returns a partition's first offset and its high watermark.
func (c *Cluster) Bounds(ctx context.Context, topic string, partition int32) (start, end int64, err error) {
	defer c.Watch(topic)()
	var bounds [2]int64
	for i, which := range []int64{logEnd, logStart} {
		offsets, err := c.listOffsets(ctx, topic, []int32{partition}, which, Latest)
		if err != nil {
			return 0, 0, c.Blame(Explain(err, "find the offsets of topic "+topic), topic)
		}
		bounds[i] = offsets[partition]
	}
	return bounds[1], bounds[0], nil
}

// assumedRetention stands in for a delete.retention.ms that cannot be read. Kafka's default is a day.
const assumedRetention = time.Hour

// TombstoneRetention returns how long a compacted topic keeps a tombstone at least.
func (c *Cluster) TombstoneRetention(ctx context.Context, topic string) (time.Duration, error) {
	const forever = 100 * 365 * 24 * time.Hour
	settings, err := c.settings(ctx, topic)
	if err != nil {
		return 0, Explain(err, "read the settings of topic "+topic)
	}
	ms, err := strconv.ParseInt(settings[topic][deleteRetention], 10, 64)
	switch {
	case err != nil:
		return assumedRetention, nil
	case ms < 0 || ms > forever.Milliseconds():
		return forever, nil
	}
	return time.Duration(ms) * time.Millisecond, nil
}

// RetentionRemedy says how to let a topic keep its tombstones for a day.
func (c *Cluster) RetentionRemedy(topic string) string {
	return fmt.Sprintf("run: %s --alter --entity-type topics --entity-name %s --add-config %s=86400000", c.command("kafka-configs.sh"), topic, deleteRetention)
}

const deleteRetention = "delete.retention.ms"
