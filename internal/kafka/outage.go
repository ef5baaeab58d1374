package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/problem"
)

// answerTimeout is how long a broker may take over a metadata request before it counts as silent.
const answerTimeout = 3 * time.Second

// Outage is a state of the cluster that holds work up until it is repaired. It is no Problem: work is tried again.
type Outage struct {
	// Topics says what is wrong with each topic that cannot be read or written.
	Topics map[string]string
	// Brokers says what is wrong apart from any topic, or is empty.
	Brokers string

	everyTopic bool // no broker answers
	remedy     string
	failure    error // what it made fail, if anything
}

func (o *Outage) Unwrap() error { return o.failure }

func (o *Outage) Error() string {
	const shown = 3
	topics := slices.Sorted(maps.Keys(o.Topics))
	var parts []string
	for _, topic := range topics[:min(len(topics), shown)] {
		parts = append(parts, "topic "+topic+": "+o.Topics[topic])
	}
	if len(topics) > shown {
		parts = append(parts, fmt.Sprintf("%d more topics are affected", len(topics)-shown))
	}
	text := cmp.Or(strings.Join(parts, "; "), o.Brokers)
	if o.failure != nil {
		return o.failure.Error() + ": " + text
	}
	return text
}

// Affecting returns the part of an outage that stops these topics, or nil.
func (o *Outage) Affecting(topics ...string) *Outage {
	if o == nil || o.everyTopic {
		return o
	}
	part := &Outage{Topics: map[string]string{}, remedy: o.remedy}
	for _, topic := range topics {
		if cause, ok := o.Topics[topic]; ok {
			part.Topics[topic] = cause
		}
	}
	if len(part.Topics) == 0 {
		return nil
	}
	return part
}

// Diagnose asks every broker about the topics, and returns nil if all is well. It takes up to 3 seconds for each
// round of questions that a broker leaves unanswered. Topics that are missing or forbidden are no outage.
func (c *Cluster) Diagnose(ctx context.Context, topics ...string) *Outage {
	bounded, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	metadata, err := firstAnswer(bounded, slices.Concat(c.client.SeedBrokers(), c.client.DiscoveredBrokers()), topics...)
	if refusal := c.logins.refusal(); err != nil && refusal != nil {
		return &Outage{everyTopic: true, Brokers: "the brokers refuse a login that has worked: " + refusal.Error(), remedy: checkLogin}
	}
	if err != nil {
		return &Outage{
			everyTopic: true, Brokers: "no broker answers at " + strings.Join(c.cfg.Brokers, ","),
			remedy: "start the brokers, or restore the network between them and this host",
		}
	}
	view := clusterView{addresses: c.learnBrokers(metadata), listed: map[int32]bool{}}
	view.silent = c.silentBrokers(ctx, metadata)
	for _, broker := range metadata.Brokers {
		view.listed[broker.NodeID] = true
		if view.settings == nil && !view.silent[broker.NodeID] {
			bounded, cancel := context.WithTimeout(ctx, answerTimeout)
			view.settings, _ = describeSettings(bounded, c.client.Broker(int(broker.NodeID)), topics) // unread, they count as the default
			cancel()
		}
	}
	return view.outage(metadata.Topics)
}

// learnBrokers returns every address seen so far, since a broker that is down leaves the metadata.
func (c *Cluster) learnBrokers(metadata *kmsg.MetadataResponse) map[int32]string {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	for _, broker := range metadata.Brokers {
		c.health.addresses[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	return maps.Clone(c.health.addresses)
}

// silentBrokers does not trust the metadata, which stands still while the controllers lack a quorum.
func (c *Cluster) silentBrokers(ctx context.Context, metadata *kmsg.MetadataResponse) map[int32]bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	silent := map[int32]bool{}
	for _, broker := range metadata.Brokers {
		asking.Go(func() {
			if _, err := firstAnswer(ctx, []*kgo.Broker{c.client.Broker(int(broker.NodeID))}); err != nil {
				mu.Lock()
				defer mu.Unlock()
				silent[broker.NodeID] = true
			}
		})
	}
	asking.Wait()
	return silent
}

// clusterView is what is known of the brokers at one moment.
type clusterView struct {
	addresses      map[int32]string
	listed, silent map[int32]bool
	settings       map[string]map[string]string
}

func (v clusterView) outage(topics []kmsg.MetadataResponseTopic) *Outage {
	o := &Outage{Topics: map[string]string{}, remedy: "bring those brokers back, or restore the network to them"}
	for _, topic := range topics {
		if topic.Topic == nil {
			continue
		}
		slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		minInSync, _ := strconv.Atoi(v.settings[*topic.Topic][minInSyncReplicas])
		var causes []string
		for _, p := range topic.Partitions {
			if cause := v.partitionFault(p, minInSync); cause != "" {
				causes = append(causes, fmt.Sprintf("partition %d %s", p.Partition, cause))
			}
		}
		if len(causes) == 1 {
			o.Topics[*topic.Topic] = causes[0]
		} else if len(causes) > 1 {
			o.Topics[*topic.Topic] = fmt.Sprintf("%s (%d of %d partitions are affected)", causes[0], len(causes), len(topic.Partitions))
		}
	}
	o.Brokers = v.describe(slices.Collect(maps.Keys(v.silent)))
	if o.Brokers == "" && len(o.Topics) == 0 {
		return nil
	}
	return o
}

func (v clusterView) partitionFault(p kmsg.MetadataResponseTopicPartition, minInSync int) string {
	lacking := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool {
		return slices.Contains(p.ISR, id) && v.listed[id] && !v.silent[id]
	})
	switch inSync := len(p.Replicas) - len(lacking); {
	case p.Leader < 0 || !v.listed[p.Leader] || v.silent[p.Leader]:
		return "has no working leader, as " + cmp.Or(v.describe(lacking), "an election is under way")
	case inSync < min(minInSync, len(p.Replicas)):
		return fmt.Sprintf("has too few in-sync replicas, %d where min.insync.replicas is %d, as %s", inSync, minInSync, v.describe(lacking))
	}
	return ""
}

// describe says what is wrong with each of the brokers.
func (v clusterView) describe(brokers []int32) string {
	var parts []string
	for _, id := range slices.Sorted(slices.Values(brokers)) {
		name := fmt.Sprint("broker ", id)
		if address := v.addresses[id]; address != "" {
			name += " (" + address + ")"
		}
		switch {
		case v.silent[id]:
			parts = append(parts, name+" does not answer")
		case v.listed[id]:
			parts = append(parts, name+" is out of sync")
		default:
			parts = append(parts, name+" is down")
		}
	}
	return strings.Join(parts, " and ")
}

// FailFast runs an operation for a person who is waiting. Once it is slow and an outage explains that,
// it is cancelled, and the error is a Problem that names the outage.
func (c *Cluster) FailFast(ctx context.Context, topics []string, operation func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for problem.Sleep(ctx, slowOperation) == nil {
			if outage := c.Diagnose(ctx, topics...); outage != nil {
				cancel(outage)
			}
		}
	}()
	err := operation(ctx)
	if outage, ok := errors.AsType[*Outage](context.Cause(ctx)); ok && err != nil {
		err = outage
	}
	return Final(err)
}
