package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	cleanupPolicy     = "cleanup.policy"
	maxMessageBytes   = "max.message.bytes"
	minInSyncReplicas = "min.insync.replicas"

	// topicsPerRequest keeps a creation below the controller's cap of 10,000 partitions in one request.
	topicsPerRequest = 100
)

// topicCache remembers what has been learnt about topics.
type topicCache struct {
	turn        chan struct{}               // held by the caller that is preparing the pending topics for everyone
	replication atomic.Pointer[replication] // nil until the controller has been asked

	mu      sync.Mutex
	ready   map[string]bool
	limits  map[string]int  // the largest batch
	written map[string]bool // the state topics, if this process writes them
	pending map[string]*topicRequest
	// assumed holds the data topics whose cleanup.policy may not be read.
	assumed map[string]Topic
	// created holds when this process created each topic.
	created map[string]time.Time
}

// newTopicAge is for how long a broker that lacks a topic is taken not to have heard of it yet.
const newTopicAge = 5 * time.Second

func (t *topicCache) noteCreated(topic string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.created[topic] = time.Now()
}

func (t *topicCache) isNew(topic string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.created[topic]) < newTopicAge
}

type topicRequest struct {
	asTable   bool
	done      chan struct{}
	err       error
	abandoned bool // the caller that took it up was cancelled
}

func newTopicCache() topicCache {
	return topicCache{
		turn:    make(chan struct{}, 1),
		ready:   make(map[string]bool),
		limits:  make(map[string]int),
		written: make(map[string]bool),
		assumed: make(map[string]Topic),
		created: make(map[string]time.Time),
		pending: make(map[string]*topicRequest),
	}
}

// request queues a topic, or returns nil if it is ready.
func (t *topicCache) request(topic string, asTable bool) *topicRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ready[topic] {
		return nil
	}
	if t.pending[topic] == nil {
		t.pending[topic] = &topicRequest{asTable: asTable, done: make(chan struct{})}
	}
	return t.pending[topic]
}

// EnsureTopic makes sure that a topic exists, creating it if create_topics allows.
// Calls that overlap share their requests, and later ones are free.
func (c *Cluster) EnsureTopic(ctx context.Context, topic string) error {
	return c.ensure(ctx, topic, false)
}

func (c *Cluster) ensure(ctx context.Context, topic string, asTable bool) error {
	for ctx.Err() == nil {
		request := c.topics.request(topic, asTable)
		if request == nil {
			return nil
		}
		select {
		case <-request.done:
		case c.topics.turn <- struct{}{}:
			c.preparePending(ctx, false)
			c.preparePending(ctx, true)
			<-c.topics.turn
		case <-ctx.Done():
			return ctx.Err()
		}
		// Whoever had the turn has finished every request that was made before.
		if !request.abandoned {
			return request.err
		}
	}
	return ctx.Err()
}

// EnsureOrderedTopic is EnsureTopic that gives a new topic one partition, unless the user chose a number.
func (c *Cluster) EnsureOrderedTopic(ctx context.Context, topic string) error {
	return c.ensureAs(ctx, topicSpec{max(c.cfg.Partitions, 1), c.cfg.TopicConfig}, topic)
}

// EnsureUncompactedTopic is EnsureTopic for records that must all be kept though they share a key.
// A new topic gets so many partitions, or with -1 the broker's default.
func (c *Cluster) EnsureUncompactedTopic(ctx context.Context, topic string, partitions int) error {
	settings := map[string]string{}
	maps.Copy(settings, c.cfg.TopicConfig)
	settings[cleanupPolicy] = "delete"
	if err := c.ensureAs(ctx, topicSpec{partitions, settings}, topic); err != nil {
		return err
	}
	if strings.Contains(c.CleanupPolicy(ctx, topic), "compact") {
		return problem.Stopf("topic %s is compacted, so of its records that share a key only the last would be kept", topic).
			Remedyf("%s", c.policyRemedy(topic, "delete"))
	}
	return nil
}

func (c *Cluster) ensureAs(ctx context.Context, spec topicSpec, topic string) error {
	failures, err := c.prepare(ctx, []topicSpec{spec}, topic)
	return cmp.Or(failures[topic], Explain(err, "prepare topic "+topic))
}

// ForgetTopic makes the next EnsureTopic look again, after the topic has proved to be gone.
func (c *Cluster) ForgetTopic(topic string) {
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	delete(c.topics.ready, topic)
}

func (c *Cluster) preparePending(ctx context.Context, asTable bool) {
	c.topics.mu.Lock()
	topics := slices.DeleteFunc(slices.Sorted(maps.Keys(c.topics.pending)), func(topic string) bool { return c.topics.pending[topic].asTable != asTable })
	c.topics.mu.Unlock()
	if len(topics) == 0 {
		return
	}
	failures, err := c.prepare(ctx, c.dataSpecs(asTable), topics...)

	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	for _, topic := range topics {
		request := c.topics.pending[topic]
		delete(c.topics.pending, topic)
		request.err = cmp.Or(failures[topic], Explain(err, "prepare topic "+topic))
		request.abandoned = request.err != nil && ctx.Err() != nil
		c.topics.ready[topic] = request.err == nil
		close(request.done)
	}
}

// prepare describes before it creates, so that topics made beforehand need no right to create.
// It returns the failures of single topics, and an error that concerns them all.
func (c *Cluster) prepare(ctx context.Context, specs []topicSpec, topics ...string) (map[string]error, error) {
	layouts, err := c.describe(ctx, topics...)
	if err != nil {
		return nil, err
	}
	failures := make(map[string]error)
	var missing []string
	for _, topic := range topics {
		switch {
		case !layouts[topic].missing():
			failures[topic] = Explain(layouts[topic].err, "describe topic "+topic)
		case c.cfg.CreateTopics:
			missing = append(missing, topic)
		default:
			failures[topic] = problem.Stopf("topic %s does not exist", topic).Remedyf("%s", c.createRemedy(topic, specs[0]))
		}
	}
	for some := range slices.Chunk(missing, topicsPerRequest) {
		refusals, err := c.createFirstAllowed(ctx, specs, some...)
		if err != nil {
			return failures, err
		}
		maps.Copy(failures, refusals)
	}
	present := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return failures[topic] != nil })
	settings, err := c.settings(ctx, present...)
	c.learnLimits(settings)
	return failures, err
}

type topicSpec struct {
	partitions int
	settings   map[string]string
}

// createFirstAllowed tries the specs in turn, since hosted clusters refuse some settings.
func (c *Cluster) createFirstAllowed(ctx context.Context, specs []topicSpec, topics ...string) (map[string]error, error) {
	refusals, err := c.create(ctx, specs[0], topics...)
	again := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !refusesSettings(refusals[topic]) })
	if err != nil || len(again) == 0 || len(specs) == 1 {
		return refusals, err
	}
	c.log.Info("the cluster refuses a new topic's settings, so fewer are tried", "cause", refusals[again[0]])
	later, err := c.createFirstAllowed(ctx, specs[1:], again...)
	for _, topic := range again {
		refusals[topic] = later[topic]
	}
	return refusals, err
}

// refusesSettings reports whether a topic that was refused with err might be created with other settings.
func refusesSettings(err error) bool {
	return IsAny(err, kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidRequest)
}

// create makes topics and waits for their leaders. It returns the brokers' refusals by topic.
func (c *Cluster) create(ctx context.Context, spec topicSpec, topics ...string) (map[string]error, error) {
	results, err := c.createReplicated(ctx, c.admin.CreateTopics, spec, topics...)
	if err != nil {
		return nil, err
	}

	refusals := make(map[string]error)
	var made []string
	for _, topic := range topics {
		switch result := results[topic]; {
		case result.Err == nil:
			c.log.Info("created topic", "topic", topic)
			c.topics.noteCreated(topic)
			made = append(made, topic)
		case IsAny(result.Err, kerr.TopicAlreadyExists): // another worker was first
			made = append(made, topic)
		case IsAny(result.Err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed):
			refusals[topic] = problem.Stopf("topic %s does not exist, and this login may not create it", topic).
				Remedyf("grant Create on the topic, or %s", c.createRemedy(topic, spec))
		case result.ErrMessage != "":
			refusals[topic] = Explain(fmt.Errorf("%w: %q", result.Err, result.ErrMessage), "create topic "+topic)
		default:
			refusals[topic] = Explain(result.Err, "create topic "+topic)
		}
	}
	return refusals, c.awaitLeaders(ctx, made)
}

func (c *Cluster) awaitLeaders(ctx context.Context, topics []string) error {
	return Retry(ctx, func(ctx context.Context) error {
		layouts, err := c.describe(ctx, topics...)
		for topic, found := range layouts {
			if found.err != nil || len(found.leaders) == 0 || slices.Min(found.leaders) < 0 {
				return fmt.Errorf("new topic %s: %w", topic, cmp.Or[error](found.err, kerr.LeaderNotAvailable))
			}
		}
		return err
	})
}

func (c *Cluster) createRemedy(topic string, spec topicSpec) string {
	command := c.command("kafka-topics.sh") + " --create --topic " + topic
	if spec.partitions > 0 {
		command += fmt.Sprintf(" --partitions %d", spec.partitions)
	}
	r := c.assumedReplication()
	settings := r.addTo(spec.settings)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		command += fmt.Sprintf(" --config %s=%s", name, settings[name])
	}
	if r.factor > 1 {
		command += fmt.Sprintf(" --replication-factor %d", r.factor)
	}
	return "create it: " + command
}

func (c *Cluster) policyRemedy(topic, policy string) string {
	return fmt.Sprintf("run: %s --alter --entity-type topics --entity-name %s --add-config cleanup.policy=%s", c.command("kafka-configs.sh"), topic, policy)
}

// command begins a line for one of Kafka's own tools.
func (c *Cluster) command(tool string) string {
	return tool + " --bootstrap-server " + c.cfg.Brokers[0]
}
