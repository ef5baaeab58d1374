package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// layout is what the brokers say about a topic.
type layout struct {
	leaders []int32 // by partition; negative during an election
	err     error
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
func (c *Cluster) describe(ctx context.Context, topics ...string) (map[string]layout, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	resp, err := metadataRequest(topics...).RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	layouts := make(map[string]layout, len(topics))
	for _, topic := range topics {
		layouts[topic] = layout{err: kerr.LeaderNotAvailable} // unless the answer mentions it
	}
	for _, topic := range resp.Topics {
		found := layout{leaders: make([]int32, len(topic.Partitions)), err: kerr.ErrorForCode(topic.ErrorCode)}
		for _, p := range topic.Partitions {
			if p.Partition < 0 || int(p.Partition) >= len(found.leaders) {
				found.err = kerr.LeaderNotAvailable
				break
			}
			found.leaders[p.Partition] = p.Leader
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

// cachedLeaders returns the topic's leaders by partition, which include the ones wanted.
func (c *Cluster) cachedLeaders(ctx context.Context, topic string, wanted []int32) ([]int32, error) {
	covers := func(leaders []int32) bool {
		return !slices.ContainsFunc(wanted, func(p int32) bool { return p < 0 || int(p) >= len(leaders) || leaders[p] < 0 })
	}
	c.topics.mu.Lock()
	leaders := c.topics.leaders[topic]
	c.topics.mu.Unlock()
	if covers(leaders) {
		return leaders, nil
	}
	leaders, err := c.leaders(ctx, topic)
	if err != nil {
		return nil, err
	}
	if !covers(leaders) {
		return nil, kerr.LeaderNotAvailable
	}
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	c.topics.leaders[topic] = leaders
	return leaders, nil
}

func (c *Cluster) forgetLeaders(topic string) {
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	delete(c.topics.leaders, topic)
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
func (c *Cluster) settings(ctx context.Context, topics ...string) (map[string]map[string]string, error) {
	all := make(map[string]map[string]string, len(topics))
	if len(topics) == 0 {
		return all, nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{cleanupPolicy, maxMessageBytes},
		})
	}
	return all, Retry(ctx, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		for _, resource := range resp.Resources {
			if err := kerr.ErrorForCode(resource.ErrorCode); kerr.IsRetriable(err) {
				return fmt.Errorf("%s: %w", resource.ResourceName, err)
			} else if err != nil {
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
		return nil
	})
}
