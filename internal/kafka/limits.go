package kafka

import (
	"cmp"
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// batchOverhead covers a batch's header and the length prefixes of one record with a hundred headers.
	batchOverhead = 512
	// A topic's limit is held between these: the client refuses tiny batches, and a broker requests above 100 MiB.
	minBatchBytes = 2 * batchOverhead
	maxBatchBytes = 64 << 20
	// defaultBatchBytes is Kafka's own default for max.message.bytes.
	defaultBatchBytes = 1048588
	// defaultRequestBytes is Kafka's own default for socket.request.max.bytes.
	defaultRequestBytes = 100 << 20
	// requestOverhead covers what a request holds beside one batch: the client's, the transaction's and the topic's names.
	requestOverhead = 1024
)

// RecordBytes is the size that MaxRecordBytes bounds.
func RecordBytes(r *kgo.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}

// MaxRecordBytes returns the most that one record's key, value and headers may hold. Call EnsureTopic first.
func (c *Cluster) MaxRecordBytes(topic string) int { return c.MaxBatchBytes(topic) - batchOverhead }

// MaxBatchBytes returns the topic's max.message.bytes, or the configured stand-in where that cannot be read.
// It is less if one request would not hold that much.
func (c *Cluster) MaxBatchBytes(topic string) int {
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	return min(max(cmp.Or(c.topics.limits[topic], c.cfg.MaxMessageBytes, defaultBatchBytes), minBatchBytes), maxBatchBytes, c.MaxRequestBytes()-requestOverhead)
}

// MaxRequestBytes returns the most that one request to a broker may hold.
func (c *Cluster) MaxRequestBytes() int { return cmp.Or(c.cfg.MaxRequestBytes, defaultRequestBytes) }

func (c *Cluster) learnLimits(settings map[string]map[string]string) {
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	for topic, values := range settings {
		if limit, err := strconv.Atoi(values[maxMessageBytes]); err == nil {
			c.topics.limits[topic] = limit
		}
	}
}

// RefreshLimit reads a topic's max.message.bytes again. If that fails, the known limit stands.
func (c *Cluster) RefreshLimit(ctx context.Context, topic string) {
	if settings, err := c.settings(ctx, topic); err == nil {
		c.learnLimits(settings)
	}
}

// LowerLimit learns from records of one partition, in order, that were refused as too large when sent in
// batches of up to tried bytes. A record is ruled out only once it has been refused in a batch of its own.
func (c *Cluster) LowerLimit(ctx context.Context, tried int, refused []*kgo.Record) {
	topic := refused[0].Topic
	if c.MaxBatchBytes(topic) < tried {
		return // another writer has learnt it already
	}
	c.RefreshLimit(ctx, topic)
	if c.MaxBatchBytes(topic) < tried {
		return // the topic was reconfigured
	}

	// Only the first batch was refused; the rest failed with it.
	var total, largest, count int
	for _, record := range refused {
		size := RecordBytes(record)
		if count > 0 && total+size > tried {
			break
		}
		total, largest, count = total+size, max(largest, size), count+1
	}
	limit := max(total/2, largest) + batchOverhead
	if count == 1 || limit >= tried {
		limit = min(largest+batchOverhead, tried) - 1
	}
	c.topics.mu.Lock()
	c.topics.limits[topic] = limit
	c.topics.mu.Unlock()
	c.log.Warn("Kafka refused a batch as too large; grant DescribeConfigs on the topic, or set kafka.max_message_bytes to its limit",
		"topic", topic, "assumed_limit", limit)
}
