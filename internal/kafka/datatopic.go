package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/problem"
)

// ErrNoTopic means that a data topic does not exist.
var ErrNoTopic = errors.New("the topic does not exist")

// Topic is a stream's topic as the brokers describe it.
type Topic struct {
	// ID is "" where brokers have none.
	Name, ID   string
	Partitions int32
	// Compacted makes it a table. A topic that also deletes by age loses rows, so it is a feed.
	Compacted bool
	// Assumed says that this login may not read cleanup.policy. Compacted is then a guess, which a stream
	// that has used the topic before must replace with what it went by then.
	Assumed bool
}

const (
	minCompactionLag = "min.compaction.lag.ms"
	// sevenDays is Kafka's default retention, so a consumer has as long to see every version as on a feed.
	sevenDays = "604800000"
)

// tableSettings are tried in turn. The last makes a feed, on a service that has no compaction.
var tableSettings = []map[string]string{
	{cleanupPolicy: "compact", minCompactionLag: sevenDays, deleteRetention: sevenDays},
	{cleanupPolicy: "compact", deleteRetention: sevenDays},
	{cleanupPolicy: "compact", minCompactionLag: sevenDays},
	{cleanupPolicy: "compact"},
	{},
}

func compactsOnly(policy string) bool {
	return strings.Contains(policy, "compact") && !strings.Contains(policy, "delete")
}

// dataSpecs lists the ways to create a data topic, the best first.
func (c *Cluster) dataSpecs(asTable bool) []topicSpec {
	if policy, set := c.cfg.TopicConfig[cleanupPolicy]; !asTable || set && !compactsOnly(policy) {
		return []topicSpec{{c.cfg.Partitions, c.cfg.TopicConfig}}
	}
	var specs []topicSpec
	for _, settings := range tableSettings {
		settings = maps.Clone(settings)
		maps.Copy(settings, c.cfg.TopicConfig)
		specs = append(specs, topicSpec{c.cfg.Partitions, settings})
	}
	return specs
}

// CreatesTable reports whether a topic that EnsureDataTopic creates is a table, given kafka.topic_config.
func (c *Cluster) CreatesTable(asTable bool) bool {
	return compactsOnly(c.dataSpecs(asTable)[0].settings[cleanupPolicy])
}

// WouldBeTable reports whether a topic is a table or, if it is missing, whether EnsureDataTopic would make it one. It creates nothing.
func (c *Cluster) WouldBeTable(ctx context.Context, name string, asTable bool) (bool, error) {
	topic, err := c.DescribeDataTopic(ctx, name)
	if errors.Is(err, ErrNoTopic) {
		return c.CreatesTable(asTable), nil
	}
	if err == nil && topic.Assumed {
		topic, err = c.assumeKind(ctx, topic, asTable)
	}
	return topic.Compacted, err
}

// ValidateDataCreation is ValidateCreation for topics that EnsureDataTopic would create. It also returns those that
// would be feeds only because the cluster refuses compaction.
func (c *Cluster) ValidateDataCreation(ctx context.Context, asTable bool, topics ...string) (refusals map[string]error, uncompacted []string, err error) {
	refusals = map[string]error{}
	for _, spec := range c.dataSpecs(asTable) {
		if c.CreatesTable(asTable) && !compactsOnly(spec.settings[cleanupPolicy]) {
			uncompacted = topics
		}
		tried, err := c.ValidateCreation(ctx, spec.partitions, spec.settings, topics...)
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(refusals, tried)
		topics = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !refusesSettings(tried[topic]) })
	}
	return refusals, uncompacted, nil
}

// EnsureDataTopic is EnsureTopic for a stream: asTable has a missing topic created as a table.
// A topic that exists is never altered, so the answer may be of the other kind.
func (c *Cluster) EnsureDataTopic(ctx context.Context, name string, asTable bool) (topic Topic, err error) {
	for attempt := 0; ; attempt++ {
		if err := c.ensure(ctx, name, asTable); err != nil {
			return Topic{}, err
		}
		topic, err = c.DescribeDataTopic(ctx, name)
		if !errors.Is(err, ErrNoTopic) || attempt == attemptsToSeeTopic || problem.Sleep(ctx, retryBackoff.Delay(attempt+1)) != nil {
			break
		}
		c.ForgetTopic(name) // it was deleted, or this broker has not heard of it yet
	}
	if err != nil || !topic.Assumed {
		return topic, err
	}
	return c.assumeKind(ctx, topic, asTable)
}

const attemptsToSeeTopic = 10

// assumeKind takes a topic that was never written to be as it would be created, by the connector or by its remedy.
// Any other is taken for a feed, whose consumers may not expect tombstones.
func (c *Cluster) assumeKind(ctx context.Context, topic Topic, asTable bool) (Topic, error) {
	unused, err := c.NeverWritten(ctx, topic.Name)
	if err != nil {
		return Topic{}, err
	}
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	if earlier, ok := c.topics.assumed[topic.Name]; ok && earlier.ID == topic.ID {
		topic.Compacted = earlier.Compacted
		return topic, nil
	}
	topic.Compacted = unused && c.CreatesTable(asTable)
	c.topics.assumed[topic.Name] = topic
	c.log.Warn("cannot tell whether the topic is a table or a feed; grant DescribeConfigs on it", "topic", topic.Name)
	return topic, nil
}

// DescribeDataTopic asks the brokers about a topic, or returns ErrNoTopic. Calls that overlap share their requests.
func (c *Cluster) DescribeDataTopic(ctx context.Context, name string) (Topic, error) {
	found, err := c.layoutOf(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	settings, err := c.configs.get(ctx, c.life, name, c.settingsOfExisting)
	if err != nil {
		return Topic{}, Explain(err, "read the settings of topic "+name)
	}
	policy, read := settings[cleanupPolicy]
	topic := Topic{Name: name, ID: found.id, Partitions: int32(len(found.leaders)), Compacted: compactsOnly(policy), Assumed: !read}
	if read {
		return topic, nil
	}
	if _, err := c.layoutOf(ctx, name); err != nil { // a topic that was deleted just now has no settings either
		return Topic{}, err
	}
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	earlier := c.topics.assumed[name]
	topic.Compacted = earlier.Compacted && earlier.ID == topic.ID
	return topic, nil
}

func (c *Cluster) layoutOf(ctx context.Context, name string) (layout, error) {
	found, err := c.layouts.get(ctx, c.life, name, c.describe)
	if err == nil && found.missing() {
		return found, fmt.Errorf("%s: %w", name, ErrNoTopic)
	}
	return found, Explain(cmp.Or(err, found.err), "describe topic "+name)
}

// settingsOfExisting is settings that does not wait for a topic which has been deleted.
func (c *Cluster) settingsOfExisting(ctx context.Context, topics ...string) (all map[string]map[string]string, err error) {
	err = Retry(ctx, func(ctx context.Context) (err error) {
		all, err = describeSettings(ctx, c.client, topics)
		if err != nil {
			layouts, _ := c.describeOnce(ctx, topics) // without an answer, all are asked about again
			topics = slices.DeleteFunc(topics, func(topic string) bool { return layouts[topic].missing() })
		}
		return err
	})
	return all, err
}

// NeverWritten reports whether no record was ever written to a topic. It needs no right to read.
func (c *Cluster) NeverWritten(ctx context.Context, name string) (bool, error) {
	defer c.Watch(name)()
	starts, err := c.beginning(ctx, name)
	if err != nil {
		return false, err
	}
	ends, err := c.listOffsets(ctx, name, slices.Collect(maps.Keys(starts)), logEnd, Latest)
	if err != nil {
		return false, c.Blame(Explain(err, "find the end of topic "+name), name)
	}
	return maps.Equal(ends, starts), nil
}

// ReadTopic visits the committed records of every partition, as Replay does. A topic that was never written is not fetched from.
func (c *Cluster) ReadTopic(ctx context.Context, name string, visit func(*kgo.Record) error) error {
	return c.ReadTopicFrom(ctx, name, nil, visit)
}

// ReadTopicFrom is ReadTopic from the given offsets on. A partition that has none is read from its beginning.
func (c *Cluster) ReadTopicFrom(ctx context.Context, name string, from map[int32]int64, visit func(*kgo.Record) error) error {
	next, err := c.beginning(ctx, name)
	if err != nil {
		return err
	}
	maps.Copy(next, from)
	return c.Replay(ctx, name, next, Latest, visit)
}

// beginning maps each of a topic's partitions to offset 0.
func (c *Cluster) beginning(ctx context.Context, name string) (map[int32]int64, error) {
	found, err := c.layoutOf(ctx, name)
	offsets := make(map[int32]int64, len(found.leaders))
	for partition := range found.leaders {
		offsets[int32(partition)] = 0
	}
	return offsets, err
}
