package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// layout is what the brokers say about a topic.
type layout struct {
	id       string  // "" where brokers have none
	leaders  []int32 // by partition; negative during an election
	replicas int     // of the partition that has the fewest
	err      error
}

func (l layout) missing() bool { return IsAny(l.err, kerr.UnknownTopicOrPartition) }

// metadataRequest asks about these topics alone, and never creates one.
func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would mean all
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	return req
}

// describe always asks the brokers: kadm would answer from a cache that can predate a topic.
// It waits out a topic that is retriably unavailable, such as one that is being created, or that some brokers have yet to hear of.
func (c *Cluster) describe(ctx context.Context, topics ...string) (layouts map[string]layout, err error) {
	defer c.Watch(topics...)()
	err = Retry(ctx, func(ctx context.Context) (err error) {
		layouts, err = c.describeOnce(ctx, topics)
		for topic, found := range layouts {
			if kerr.IsRetriable(found.err) && (!found.missing() || c.topics.isNew(topic)) {
				return fmt.Errorf("%s: %w", topic, found.err)
			}
		}
		return err
	})
	return layouts, c.Blame(err, topics...)
}

func (c *Cluster) describeOnce(ctx context.Context, topics []string) (map[string]layout, error) {
	resp, err := metadataRequest(topics...).RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	layouts := make(map[string]layout, len(topics))
	for _, topic := range topics {
		layouts[topic] = layout{err: kerr.LeaderNotAvailable} // unless the answer mentions it
	}
	for _, topic := range resp.Topics {
		found := layout{leaders: make([]int32, len(topic.Partitions)), replicas: math.MaxInt, err: kerr.ErrorForCode(topic.ErrorCode)}
		if topic.TopicID != [16]byte{} {
			found.id = base64.RawURLEncoding.EncodeToString(topic.TopicID[:])
		}
		for _, p := range topic.Partitions {
			if p.Partition < 0 || int(p.Partition) >= len(found.leaders) {
				found.err = kerr.LeaderNotAvailable
				break
			}
			found.leaders[p.Partition], found.replicas = p.Leader, min(found.replicas, len(p.Replicas))
		}
		if topic.Topic != nil {
			layouts[*topic.Topic] = found
		}
	}
	return layouts, nil
}

func (c *Cluster) leaders(ctx context.Context, topic string) ([]int32, error) {
	layouts, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	return layouts[topic].leaders, layouts[topic].err
}

// Partitions returns the number of a topic's partitions. For a topic that does not exist,
// the error holds kerr.UnknownTopicOrPartition.
func (c *Cluster) Partitions(ctx context.Context, topic string) (int32, error) {
	leaders, err := c.leaders(ctx, topic)
	return int32(len(leaders)), Explain(err, "describe topic "+topic)
}

// CleanupPolicy returns a topic's cleanup.policy, or "" if the topic is missing or its settings cannot be read.
func (c *Cluster) CleanupPolicy(ctx context.Context, topic string) string {
	if _, err := c.leaders(ctx, topic); err != nil {
		return "" // settings would wait for it to appear
	}
	settings, _ := c.settings(ctx, topic)
	return settings[topic][cleanupPolicy]
}

// settings returns each topic's configuration, leaving out the topics whose configuration this login may not read.
func (c *Cluster) settings(ctx context.Context, topics ...string) (all map[string]map[string]string, err error) {
	err = Retry(ctx, func(ctx context.Context) (err error) {
		all, err = describeSettings(ctx, c.client, topics)
		return err
	})
	return all, err
}

// describeSettings returns what it could read even with an error.
func describeSettings(ctx context.Context, via kmsg.Requestor, topics []string) (map[string]map[string]string, error) {
	all := make(map[string]map[string]string, len(topics))
	if len(topics) == 0 {
		return all, nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{cleanupPolicy, maxMessageBytes, minInSyncReplicas, deleteRetention},
		})
	}
	resp, err := req.RequestWith(ctx, via)
	if err != nil {
		return all, err
	}
	var failure error
	for _, resource := range resp.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			if kerr.IsRetriable(err) {
				failure = fmt.Errorf("%s: %w", resource.ResourceName, err)
			}
			continue
		}
		values := make(map[string]string)
		for _, setting := range resource.Configs {
			if setting.Value != nil {
				values[setting.Name] = *setting.Value
			}
		}
		all[resource.ResourceName] = values
	}
	return all, failure
}

// The timestamps that stand for the two ends of a log, and the isolation level that stops at the last stable offset.
const (
	logEnd, logStart = -1, -2
	readCommitted    = 1
)

// listOffsets returns an offset for every one of the partitions, or an error.
func (c *Cluster) listOffsets(ctx context.Context, topic string, partitions []int32, which int64, until Horizon) (map[int32]int64, error) {
	offsets := make(map[int32]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	if until == Stable {
		req.IsolationLevel = readCommitted
	}
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, partition := range partitions {
		want := kmsg.NewListOffsetsRequestTopicPartition()
		want.Partition, want.Timestamp = partition, which
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, want)
	}
	return offsets, Retry(ctx, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		for _, answer := range resp.Topics {
			for _, p := range answer.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return err
				}
				if p.Offset >= 0 {
					offsets[p.Partition] = p.Offset
				}
			}
		}
		if len(offsets) < len(partitions) {
			return kerr.OffsetNotAvailable
		}
		return nil
	})
}
