package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// ErrNoState means that the state topics have not been created yet.
var ErrNoState = errors.New("no state in Kafka yet")

// State names the topics that hold a connector's state.
type State struct {
	Offsets, Ledger, DeadLetters string
	Partitions                   int32 // of Offsets, and of Ledger
	// PolicyUnread is set when this login may not read the topics' settings, so that compaction is taken on trust.
	PolicyUnread bool
}

// StateOf returns the names of a connector's state topics.
func StateOf(name string) State {
	return State{Offsets: name + ".offsets", Ledger: name + ".ledger", DeadLetters: name + ".dead-letters"}
}

// stateSettings are tried in turn, since hosted clusters refuse some settings. Only closed segments are
// compacted, and some brokers keep tombstones for ever unless told otherwise.
var stateSettings = []map[string]string{
	{cleanupPolicy: "compact", "segment.ms": "3600000", "delete.retention.ms": "86400000"},
	{cleanupPolicy: "compact", "segment.ms": "3600000"},
	{cleanupPolicy: "compact", "delete.retention.ms": "86400000"},
	{cleanupPolicy: "compact"},
}

// EnsureState creates the state topics, if create_topics allows, and checks them.
func (c *Cluster) EnsureState(ctx context.Context, name string) (State, error) {
	state, err := c.loadState(ctx, name, c.cfg.CreateTopics)
	c.topics.mu.Lock()
	c.topics.written[state.Offsets], c.topics.written[state.Ledger] = true, true
	c.topics.mu.Unlock()
	if err == nil && state.PolicyUnread {
		c.log.Warn("cannot check that the state topics are compacted; grant DescribeConfigs on them", "topics", state.Offsets+","+state.Ledger)
	}
	if err == nil || errors.Is(err, ErrNoState) {
		err = errors.Join(err, c.EnsureTopic(ctx, state.DeadLetters))
	}
	return state, err
}

func (c *Cluster) writesState(topic string) bool {
	c.topics.mu.Lock()
	defer c.topics.mu.Unlock()
	return c.topics.written[topic]
}

// InspectState checks the state topics and changes nothing. The names are set even with an error.
func (c *Cluster) InspectState(ctx context.Context, name string) (State, error) {
	state, err := c.loadState(ctx, name, false)
	if !c.cfg.CreateTopics && (err == nil || errors.Is(err, ErrNoState)) {
		err = errors.Join(err, c.EnsureTopic(ctx, state.DeadLetters))
	}
	return state, err
}

func (c *Cluster) loadState(ctx context.Context, name string, create bool) (State, error) {
	state := StateOf(name)
	counts, err := c.statePartitions(ctx, create, state.Offsets, state.Ledger)
	if err != nil {
		return state, err
	}
	state.Partitions = int32(counts[state.Offsets])

	settings, err := c.settings(ctx, state.Offsets, state.Ledger)
	if err != nil {
		return state, Explain(err, "read the settings of the state topics")
	}
	c.learnLimits(settings)
	var faults []error
	for _, topic := range []string{state.Offsets, state.Ledger} {
		switch policy, read := settings[topic][cleanupPolicy]; {
		case !read:
			state.PolicyUnread = true
		case strings.TrimSpace(policy) != "compact":
			faults = append(faults, problem.Stopf("state topic %s has cleanup.policy=%s, so Kafka would delete state by age; it must be compacted only", topic, policy).
				Remedyf("%s", c.policyRemedy(topic, "compact")))
		}
	}
	if counts[state.Offsets] != counts[state.Ledger] {
		fewer, more := state.Offsets, state.Ledger
		if counts[fewer] > counts[more] {
			fewer, more = more, fewer
		}
		faults = append(faults, problem.Stopf("state topic %s has %d partitions and %s has %d; they must be equal", fewer, counts[fewer], more, counts[more]).
			Remedyf("if they hold no state yet, run: %s --alter --topic %s --partitions %d; otherwise start afresh under another name",
				c.command("kafka-topics.sh"), fewer, counts[more]))
	}
	return state, errors.Join(faults...)
}

// statePartitions counts the topics' partitions, first creating those that are missing if it may.
func (c *Cluster) statePartitions(ctx context.Context, create bool, topics ...string) (map[string]int, error) {
	layouts, err := c.describe(ctx, topics...)
	if err != nil {
		return nil, Explain(err, "describe the state topics")
	}
	counts := make(map[string]int)
	wanted := c.cfg.StatePartitions
	for _, topic := range topics {
		if found := layouts[topic]; found.err == nil {
			counts[topic], wanted = len(found.leaders), len(found.leaders)
		} else if !found.missing() {
			return nil, Explain(found.err, "describe topic "+topic)
		}
	}

	var absent []error
	for _, topic := range topics {
		switch {
		case counts[topic] > 0:
		case create:
			counts[topic], err = c.createState(ctx, topic, wanted)
			if err != nil {
				return nil, err
			}
			wanted = counts[topic] // a worker with other settings may have been first
		case c.cfg.CreateTopics:
			return nil, fmt.Errorf("%w: topic %s does not exist", ErrNoState, topic)
		default:
			absent = append(absent, problem.Stopf("%w: topic %s does not exist", ErrNoState, topic).
				Remedyf("%s", c.createRemedy(topic, topicSpec{wanted, stateSettings[0]})))
		}
	}
	return counts, errors.Join(absent...)
}

func (c *Cluster) createState(ctx context.Context, topic string, partitions int) (int, error) {
	var specs []topicSpec
	for _, settings := range stateSettings {
		specs = append(specs, topicSpec{partitions, settings})
	}
	refusals, err := c.createFirstAllowed(ctx, specs, topic)
	if err := cmp.Or(Explain(err, "create topic "+topic), refusals[topic]); err != nil {
		return 0, err
	}
	var count int32
	err = Retry(ctx, func(ctx context.Context) (err error) { // brokers learn of a topic one by one
		count, err = c.Partitions(ctx, topic)
		return err
	})
	return int(count), err
}
