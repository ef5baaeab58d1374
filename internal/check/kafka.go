package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/status"
)

// kafkaTimeout bounds all that is asked of a cluster that has answered once.
const kafkaTimeout = time.Minute

// brokers is a checker that has reached Kafka.
type brokers struct {
	*checker
	cluster *kafka.Cluster
}

func (c *checker) checkKafka(ctx context.Context, streams []*stream) {
	cluster, err := kafka.Connect(ctx, c.cfg.Kafka, kafka.Options{Logger: c.Logger, Dial: c.Dial})
	if c.fail("kafka", err) {
		return
	}
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	b := brokers{c, cluster}

	state := kafka.StateOf(c.cfg.Name)
	topics := []string{state.Offsets, state.Ledger, state.DeadLetters}
	for _, s := range streams {
		topics = append(append(topics, c.topicOf(s)), c.relatedTopics(s)...)
	}
	for _, s := range c.activeShares() {
		topics = append(topics, share.AllTopics(c.cfg, s)...)
	}
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	if outage := cluster.Diagnose(ctx, topics...); outage != nil {
		c.fail("kafka", kafka.Final(outage))
		return // every other question would wait for it
	}
	c.fail("kafka", cluster.FailFast(ctx, topics, func(ctx context.Context) error {
		state := b.checkState(ctx, streams)
		b.checkKinds(ctx, streams)
		b.checkRelatedTopics(ctx, streams)
		b.failed(ctx, b.checkTopics(ctx, topics, state, streams))
		b.failed(ctx, b.checkProgressTopic(ctx))
		b.failed(ctx, b.checkReplication(ctx, topics))
		b.failed(ctx, b.checkGroup(ctx))
		if c.cfg.Kafka.Delivery == config.ExactlyOnce {
			b.failed(ctx, b.checkTransactions(ctx, max(int(state.Partitions), c.cfg.Kafka.StatePartitions, 1)))
		}
		return ctx.Err()
	}))
}

// failed reports each part of err with its remedy, unless an outage has cut the check short and is the cause.
func (b brokers) failed(ctx context.Context, err error) bool {
	for _, part := range problem.List(err) {
		if !errors.Is(ctx.Err(), context.Canceled) {
			b.fail("kafka", kafka.Final(part))
		}
	}
	return err != nil
}

func (b brokers) checkState(ctx context.Context, streams []*stream) kafka.State {
	state, err := b.cluster.InspectState(ctx, b.cfg.Name)
	for _, part := range problem.List(err) {
		if problem.IsFatal(part) || !errors.Is(part, kafka.ErrNoState) {
			b.failed(ctx, part)
		}
	}
	if err == nil { // the stored layout tells whether partitions have been added
		if store, err := cursor.Inspect(ctx, b.cluster, b.cfg.Name); !b.failed(ctx, err) {
			b.checkCursors(store, streams)
		}
	}
	if state.PolicyUnread {
		b.add(Warning, "kafka", "it cannot be seen whether the state topics are compacted", "grant this principal DescribeConfigs on "+state.Offsets+" and "+state.Ledger)
	}
	return state
}

func (b brokers) checkReplication(ctx context.Context, topics []string) error {
	thin, err := b.cluster.ThinReplication(ctx, topics...)
	b.report(Warning, "kafka", errors.Join(thin...))
	return err
}

// checkCursors finds the streams that would refuse their stored cursor.
func (c *checker) checkCursors(store *cursor.OffsetStore, streams []*stream) {
	if c.cfg.ServiceNow.URL != "" {
		if err := plan.AdmitInstance(store, c.cfg, c.settings); c.fail("configuration", err) {
			return
		}
	}
	for _, s := range having(streams, func(s *stream) bool { return s.plan != nil && !store.Moving(s.Name) }) {
		if stored, err := store.Cursor(s.Name); !c.fail(s.subject(), err) {
			c.fail(s.subject(), s.plan.CheckSource(stored, c.cfg.ServiceNow))
		}
	}
}

// checkTopics asks for each topic's rights. It sends the request itself, since kadm stops at the first refusal.
func (b brokers) checkTopics(ctx context.Context, topics []string, state kafka.State, streams []*stream) error {
	client, err := b.cluster.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.IncludeTopicAuthorizedOperations = false, true
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	var reply *kmsg.MetadataResponse
	err = kafka.Retry(ctx, func(ctx context.Context) (err error) {
		reply, err = request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			if err := kerr.ErrorForCode(topic.ErrorCode); kerr.IsRetriable(err) && !kafka.IsAny(err, kerr.UnknownTopicOrPartition) {
				return fmt.Errorf("%s: %w", *topic.Topic, err)
			}
		}
		return nil
	})
	if err != nil {
		return kafka.Explain(err, "describe the topics")
	}
	writers := map[string]*stream{}
	for _, s := range streams {
		writers[b.topicOf(s)] = s
	}
	var missing, missingTables, missingState []string
	for _, topic := range reply.Topics {
		name, err := *topic.Topic, kerr.ErrorForCode(topic.ErrorCode)
		isState := name == state.Offsets || name == state.Ledger
		switch absent := kafka.IsAny(err, kerr.UnknownTopicOrPartition); {
		case absent && isState:
			missingState = append(missingState, name)
		case absent && writers[name] != nil && writers[name].asTable:
			missingTables = append(missingTables, name)
		case absent:
			missing = append(missing, name)
		case err != nil:
			b.failed(ctx, kafka.Explain(err, "describe topic "+name))
			continue
		}
		// Kafka lists the rights on a topic before it exists.
		b.checkRights(name, kadm.DecodeACLOperations(topic.AuthorizedOperations), state, writers[name])
	}
	if !b.cfg.Kafka.CreateTopics {
		each(missing, batchSize, func(topic string) { b.failed(ctx, b.cluster.EnsureTopic(ctx, topic)) }) // it only looks
		each(missingTables, batchSize, func(topic string) {
			_, err := b.cluster.EnsureDataTopic(ctx, topic, true)
			b.failed(ctx, err)
		})
		return nil
	}
	refusals, err := b.cluster.ValidateCreation(ctx, b.cfg.Kafka.StatePartitions, map[string]string{"cleanup.policy": "compact"}, missingState...)
	if err != nil {
		return err
	}
	b.reportCreation(ctx, "compacted topics", missingState, refusals)
	refusals, _, err = b.cluster.ValidateDataCreation(ctx, false, missing...)
	if err != nil {
		return err
	}
	tableRefusals, uncompacted, err := b.cluster.ValidateDataCreation(ctx, true, missingTables...)
	if err != nil {
		return err
	}
	maps.Copy(refusals, tableRefusals)
	b.reportCreation(ctx, "topics", append(missing, missingTables...), refusals)
	for _, s := range having(streams, func(s *stream) bool {
		return slices.Contains(uncompacted, b.topicOf(s)) && refusals[b.topicOf(s)] == nil
	}) {
		s.topicKind = status.TopicFeed
		b.add(Warning, s.subject(), "the cluster refuses to compact topic "+b.topicOf(s)+", so it will be a feed, which loses its rows with age", "have compaction allowed")
	}
	return nil
}

// reportCreation says what came of a creation that the brokers validated without carrying it out.
func (b brokers) reportCreation(ctx context.Context, kind string, topics []string, refusals map[string]error) {
	var valid []string
	for _, topic := range slices.Sorted(slices.Values(topics)) {
		if kafka.IsAny(refusals[topic], kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed) {
			b.add(Problem, "kafka", "topic "+topic+" does not exist, and this principal may not create it",
				"grant it Create on the topic, or have the topic made beforehand (see docs/kafka-admin.md)")
		} else if !b.failed(ctx, kafka.Explain(refusals[topic], "create topic "+topic)) {
			valid = append(valid, topic)
		}
	}
	if len(valid) > 0 {
		b.add(Note, "kafka", "the first run will create the "+kind+" "+some(valid), "")
	}
}

// checkGroup waits for the coordinator, which a new cluster elects only once it is asked for one.
func (b brokers) checkGroup(ctx context.Context) error {
	err := kafka.Retry(ctx, func(ctx context.Context) error {
		groups, err := b.cluster.Admin().DescribeGroups(kadm.WithAuthorizedOps(ctx), b.cfg.Name)
		group := groups[b.cfg.Name]
		switch {
		case err != nil:
			return err
		case kafka.IsAny(group.Err, kerr.GroupIDNotFound):
			return nil
		case group.Err == nil && len(group.AuthorizedOperations) > 0 && !slices.Contains(group.AuthorizedOperations, kadm.OpRead):
			return kerr.GroupAuthorizationFailed
		}
		return group.Err
	})
	return kafka.Explain(err, "describe group "+b.cfg.Name)
}

// checkTransactions only looks for the coordinators: taking a producer id would fence a running worker.
func (b brokers) checkTransactions(ctx context.Context, partitions int) error {
	const fallBack = "set kafka.delivery: at_least_once"
	var versions kadm.BrokersApiVersions
	err := kafka.Retry(ctx, func(ctx context.Context) (err error) {
		versions, err = b.cluster.Admin().ApiVersions(ctx)
		return err
	})
	if err != nil {
		return kafka.Explain(err, "list the brokers' APIs")
	}
	for _, broker := range versions {
		if _, ok := broker.KeyMaxVersion(kmsg.EndTxn.Int16()); !ok && broker.Err == nil {
			return problem.Stopf("the cluster has no transactions").Remedyf(fallBack)
		}
	}
	ids := make([]string, partitions)
	for i := range ids {
		ids[i] = fmt.Sprintf("%s-%d", b.cfg.Name, i)
	}
	for _, s := range b.activeShares() {
		ids = append(ids, share.TransactionalID(b.cfg, s.Name))
	}
	err = kafka.Retry(ctx, func(ctx context.Context) error {
		for _, found := range b.cluster.Admin().FindTxnCoordinators(ctx, ids...).Sorted() {
			if found.Err != nil {
				return kafka.Explain(found.Err, "find the coordinator of transactional id "+found.Name)
			}
		}
		return nil
	})
	if kafka.IsAny(err, kerr.CoordinatorNotAvailable) {
		return problem.Stopf("%w", err).
			Remedyf("have transactions enabled, with transaction.state.log.replication.factor no higher than the number of brokers, or " + fallBack)
	}
	return err
}
