package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// idLookups gathers the calls of TopicID that arrive while a request is under way, for the next request.
type idLookups struct {
	mu      sync.Mutex
	waiting *idLookup
	running bool
}

type idLookup struct {
	topics map[string]bool
	done   chan struct{}
	found  map[string]kmsg.MetadataResponseTopic
	err    error
}

// TopicID returns the id that tells a topic from an earlier one of the same name, or "" where brokers have none.
// Concurrent calls share a request, but never one that was sent before the call.
// For a topic that does not exist, the error holds kerr.UnknownTopicOrPartition.
func (c *Cluster) TopicID(ctx context.Context, topic string) (string, error) {
	defer c.Watch(topic)()
	var answer kmsg.MetadataResponseTopic
	err := Retry(ctx, func(ctx context.Context) error {
		lookup := c.joinLookup(topic)
		select {
		case <-lookup.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if lookup.err != nil {
			return lookup.err
		}
		var mentioned bool
		if answer, mentioned = lookup.found[topic]; !mentioned {
			return kerr.LeaderNotAvailable
		}
		if answer.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return nil // an answer, which is not waited out
		}
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	if err == nil {
		err = kerr.ErrorForCode(answer.ErrorCode)
	}
	if err != nil || answer.TopicID == [16]byte{} {
		return "", c.Blame(Explain(err, "describe topic "+topic), topic)
	}
	return base64.RawURLEncoding.EncodeToString(answer.TopicID[:]), nil
}

func (c *Cluster) joinLookup(topic string) *idLookup {
	c.ids.mu.Lock()
	defer c.ids.mu.Unlock()
	if c.ids.waiting == nil {
		c.ids.waiting = &idLookup{topics: map[string]bool{}, done: make(chan struct{})}
	}
	c.ids.waiting.topics[topic] = true
	if !c.ids.running {
		c.ids.running = true
		go c.serveLookups()
	}
	return c.ids.waiting
}

func (c *Cluster) serveLookups() {
	for {
		c.ids.mu.Lock()
		lookup := c.ids.waiting
		c.ids.waiting, c.ids.running = nil, lookup != nil
		c.ids.mu.Unlock()
		if lookup == nil {
			return
		}
		lookup.found, lookup.err = c.lookUp(slices.Sorted(maps.Keys(lookup.topics)))
		close(lookup.done)
	}
}

func (c *Cluster) lookUp(topics []string) (map[string]kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(c.life, patience)
	defer cancel()
	resp, err := metadataRequest(topics...).RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	found := make(map[string]kmsg.MetadataResponseTopic, len(topics))
	for _, topic := range resp.Topics {
		if topic.Topic != nil {
			found[*topic.Topic] = topic
		}
	}
	return found, nil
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
