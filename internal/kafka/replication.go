package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// With three replicas and two in sync, one broker can stop without an outage, and one disk fail without loss.
	safeReplicas = 3
	safeInSync   = 2

	brokerDefault = -1
)

// replication is how a new topic is replicated.
type replication struct {
	factor    int    // or brokerDefault
	minInSync string // "" leaves the cluster's own
}

func (r replication) addTo(settings map[string]string) map[string]string {
	all := map[string]string{}
	if r.minInSync != "" {
		all[minInSyncReplicas] = r.minInSync
	}
	maps.Copy(all, settings)
	return all
}

// assumedReplication goes by the settings and the brokers in sight.
func (c *Cluster) assumedReplication() replication {
	if c.cfg.ReplicationFactor > 0 {
		return c.replicationOf(c.cfg.ReplicationFactor)
	}
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	return c.replicationOf(min(safeReplicas, len(c.health.addresses)))
}

func (c *Cluster) replicationOf(factor int) replication {
	r := replication{factor, c.cfg.TopicConfig[minInSyncReplicas]}
	if r.minInSync == "" && factor >= safeReplicas {
		r.minInSync = strconv.Itoa(safeInSync)
	}
	return r
}

// replication has the controller validate the creation of a missing topic in several ways. That shows the cluster's
// defaults and policy with no right on the cluster, and counts the brokers that are down, which metadata leaves out.
func (c *Cluster) replication(ctx context.Context, partitions int, topic string) (replication, error) {
	if known := c.topics.replication.Load(); known != nil {
		return *known, nil
	}
	var failure error
	validate := func(r replication) kadm.CreateTopicResponse {
		results, err := c.createTopics(ctx, c.admin.ValidateCreateTopics, topicSpec{partitions, r.addTo(nil)}, r.factor, topic)
		failure = cmp.Or(failure, err)
		return results[topic]
	}
	chosen := replication{factor: cmp.Or(c.cfg.ReplicationFactor, brokerDefault)}
	stock := validate(chosen)
	if failure != nil || stock.Err != nil {
		return c.assumedReplication(), failure // the creation itself will say what is wrong
	}

	replicas := max(int(stock.ReplicationFactor), chosen.factor, 1) // the answer lacks it without DescribeConfigs
	for factor := safeReplicas; c.cfg.ReplicationFactor <= 0 && factor > replicas && failure == nil; factor-- {
		if validate(replication{factor: factor}).Err == nil {
			chosen.factor, replicas = factor, factor
		}
	}
	chosen.minInSync = c.replicationOf(replicas).minInSync
	if chosen.minInSync != "" && c.cfg.TopicConfig[minInSyncReplicas] == "" {
		own := stock.Configs[minInSyncReplicas]
		// Some hosted clusters refuse the setting, and see to it themselves.
		if inSync, _ := strconv.Atoi(own.MaybeValue()); inSync >= safeInSync || validate(chosen).Err != nil {
			chosen.minInSync = ""
		}
	}
	if failure == nil {
		c.topics.replication.Store(&chosen)
	}
	return chosen, failure
}

// ThinReplication returns a Problem for each way in which the existing ones of these topics are less safe than
// the cluster allows. What the settings ask for is taken to be meant.
func (c *Cluster) ThinReplication(ctx context.Context, topics ...string) (thin []error, err error) {
	layouts, err := c.describe(ctx, topics...)
	if err != nil {
		return nil, Explain(err, "describe the topics")
	}
	maps.DeleteFunc(layouts, func(_ string, l layout) bool { return l.err != nil })
	existing := slices.Sorted(maps.Keys(layouts))
	settings, err := c.settings(ctx, existing...)
	if err != nil {
		return nil, Explain(err, "read the settings of the topics")
	}
	wanted := c.assumedReplication().factor
	wantedInSync, _ := strconv.Atoi(c.replicationOf(safeReplicas).minInSync)
	var few, lax []string
	for _, topic := range existing {
		replicas := layouts[topic].replicas
		inSync, unread := strconv.Atoi(settings[topic][minInSyncReplicas])
		if replicas < min(wanted, safeReplicas) {
			few = append(few, fmt.Sprintf("%s (%d)", topic, replicas))
		} else if unread == nil && replicas >= safeReplicas && inSync < min(wantedInSync, safeInSync) {
			lax = append(lax, topic)
		}
	}
	if len(few) > 0 {
		thin = append(thin, problem.Stopf("these topics have fewer than %d replicas, so a stopped broker can stall the streams and a lost disk lose data: %s", min(wanted, safeReplicas), some(few)).
			Remedyf("add replicas with kafka-reassign-partitions.sh %s", seeAdminPage))
	}
	if len(lax) > 0 {
		thin = append(thin, problem.Stopf("these topics have min.insync.replicas=1, so a write that only one broker holds counts as committed: %s", some(lax)).
			Remedyf("for each, run: %s --alter --entity-type topics --entity-name %s --add-config %s=%d", c.command("kafka-configs.sh"), lax[0], minInSyncReplicas, safeInSync))
	}
	return thin, nil
}

func some(names []string) string {
	const shown = 6
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// ValidateCreation returns, by topic, why the brokers would refuse to create these missing topics. It creates none.
func (c *Cluster) ValidateCreation(ctx context.Context, partitions int, settings map[string]string, topics ...string) (map[string]error, error) {
	refusals := map[string]error{}
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
		results, err := c.createReplicated(ctx, c.admin.ValidateCreateTopics, topicSpec{partitions, settings}, chunk...)
		if err != nil {
			return nil, Explain(err, "validate the creation of topics")
		}
		for topic, result := range results {
			if !errors.Is(result.Err, kerr.TopicAlreadyExists) {
				refusals[topic] = result.Err
			}
		}
	}
	return refusals, nil
}

// creator is kadm's CreateTopics or ValidateCreateTopics.
type creator func(context.Context, int32, int16, map[string]*string, ...string) (kadm.CreateTopicResponses, error)

func (c *Cluster) createReplicated(ctx context.Context, create creator, spec topicSpec, topics ...string) (kadm.CreateTopicResponses, error) {
	defer c.Watch()()
	r, err := c.replication(ctx, spec.partitions, topics[0])
	if err != nil {
		return nil, err
	}
	return c.createTopics(ctx, create, topicSpec{spec.partitions, r.addTo(spec.settings)}, r.factor, topics...)
}

// createTopics asks again for the topics whose refusal is retriable.
func (c *Cluster) createTopics(ctx context.Context, create creator, spec topicSpec, factor int, topics ...string) (kadm.CreateTopicResponses, error) {
	settings := make(map[string]*string, len(spec.settings))
	for name, value := range spec.settings {
		settings[name] = &value
	}
	all := kadm.CreateTopicResponses{}
	return all, Retry(ctx, func(ctx context.Context) error {
		results, err := create(ctx, int32(cmp.Or(spec.partitions, brokerDefault)), int16(factor), settings, topics...)
		if err != nil {
			return err
		}
		maps.Copy(all, results)
		topics = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !kerr.IsRetriable(results[topic].Err) })
		if len(topics) > 0 {
			return results[topics[0]].Err
		}
		return nil
	})
}
