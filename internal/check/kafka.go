package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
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

	state, err := cluster.InspectState(ctx, c.cfg.Name)
	for _, part := range problem.List(err) {
		if problem.NeedsPerson(part) || !errors.Is(part, kafka.ErrNoState) {
			c.fail("kafka", part)
		}
	}
	if err == nil { // the stored layout tells whether partitions have been added
		if board, err := control.Inspect(ctx, cluster, c.cfg.Name); !c.fail("kafka", err) {
			c.checkCursors(board, streams)
		}
	}
	if state.PolicyUnread {
		c.add(Warning, "kafka", "it cannot be seen whether the state topics are compacted", "grant this principal DescribeConfigs on "+state.Offsets+" and "+state.Ledger)
	}
	topics := []string{state.Offsets, state.Ledger, state.DeadLetters}
	for _, s := range streams {
		topics = append(topics, s.TopicName(c.cfg.ServiceNow.InstanceName))
	}
	for _, s := range c.activeShares() {
		topics = append(topics, share.AllTopics(c.cfg, s)...)
	}
	c.fail("kafka", b.checkTopics(ctx, slices.Compact(slices.Sorted(slices.Values(topics))), state))
	b.checkCompactedKeys(ctx, streams)
	c.fail("kafka", b.checkGroup(ctx))
	if c.cfg.Kafka.Delivery == config.ExactlyOnce {
		c.fail("kafka", b.checkTransactions(ctx, max(int(state.Partitions), c.cfg.Kafka.StatePartitions, 1)))
	}
}

// checkCursors finds the streams that would refuse their stored cursor.
func (c *checker) checkCursors(board *control.Board, streams []*stream) {
	for _, s := range having(streams, func(s *stream) bool { return s.plan != nil && !board.Moving(s.Name) }) {
		if stored, err := board.Cursor(s.Name); !c.fail(s.subject(), err) {
			c.fail(s.subject(), s.plan.CheckSource(stored.Source, c.cfg.ServiceNow))
		}
	}
}

// checkTopics asks for each topic's rights. It sends the request itself, since kadm stops at the first refusal.
func (b brokers) checkTopics(ctx context.Context, topics []string, state kafka.State) error {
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
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return kafka.Explain(err, "describe the topics")
	}
	var missing, missingState []string
	for _, topic := range reply.Topics {
		name, err := *topic.Topic, kerr.ErrorForCode(topic.ErrorCode)
		isState := name == state.Offsets || name == state.Ledger
		switch absent := kafka.IsAny(err, kerr.UnknownTopicOrPartition); {
		case absent && isState:
			missingState = append(missingState, name)
		case absent:
			missing = append(missing, name)
		case err != nil:
			b.fail("kafka", kafka.Explain(err, "describe topic "+name))
		default:
			b.checkRights(name, kadm.DecodeACLOperations(topic.AuthorizedOperations), isState)
		}
	}
	if !b.cfg.Kafka.CreateTopics {
		each(missing, batchSize, func(topic string) { b.fail("kafka", b.cluster.EnsureTopic(ctx, topic)) }) // it only looks
		return nil
	}
	return errors.Join(
		b.checkCreation(ctx, "compacted topics", missingState, b.cfg.Kafka.StatePartitions, map[string]string{"cleanup.policy": "compact"}),
		b.checkCreation(ctx, "topics", missing, b.cfg.Kafka.Partitions, b.cfg.Kafka.TopicConfig))
}

func (b brokers) checkRights(topic string, allowed []kadm.ACLOperation, isState bool) {
	if len(allowed) == 0 || slices.Contains(allowed, kadm.OpAll) { // brokers before 2.3 do not tell
		return
	}
	if !slices.Contains(allowed, kadm.OpWrite) {
		b.add(Problem, "kafka", "this principal may not write to topic "+topic, "grant it Write on the topic (see docs/kafka-admin.md)")
	}
	if isState && !slices.Contains(allowed, kadm.OpRead) {
		b.add(Problem, "kafka", "this principal may not read topic "+topic, "grant it Read on the topic (see docs/kafka-admin.md)")
	}
}

// checkCreation has the brokers validate the creation of topics without carrying it out.
func (b brokers) checkCreation(ctx context.Context, kind string, topics []string, partitions int, settings map[string]string) error {
	const topicsPerRequest = 100
	values := map[string]*string{}
	for name, value := range settings {
		values[name] = &value
	}
	var valid []string
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
		results, err := b.cluster.Admin().ValidateCreateTopics(ctx, int32(partitions), int16(b.cfg.Kafka.ReplicationFactor), values, chunk...)
		if err != nil {
			return kafka.Explain(err, "validate the creation of topics")
		}
		for _, result := range results.Sorted() {
			if kafka.IsAny(result.Err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed) {
				b.add(Problem, "kafka", "topic "+result.Topic+" does not exist, and this principal may not create it",
					"grant it Create on the topic, or have the topic made beforehand (see docs/kafka-admin.md)")
			} else if !b.fail("kafka", kafka.Explain(result.Err, "create topic "+result.Topic)) {
				valid = append(valid, result.Topic)
			}
		}
	}
	if len(valid) > 0 {
		b.add(Note, "kafka", "the first run will create the "+kind+" "+some(valid), "")
	}
	return nil
}

// checkCompactedKeys warns where compaction would keep one of several rows that share a key.
func (b brokers) checkCompactedKeys(ctx context.Context, streams []*stream) {
	for _, s := range having(streams, func(s *stream) bool { return s.KeyField != "sys_id" }) {
		topic := s.TopicName(b.cfg.ServiceNow.InstanceName)
		// For a topic that is missing or whose settings may not be read, the policy is the one it would be made with.
		policy := cmp.Or(b.cluster.CleanupPolicy(ctx, topic), b.cfg.Kafka.TopicConfig["cleanup.policy"])
		if strings.Contains(policy, "compact") {
			b.add(Warning, s.subject(), fmt.Sprintf("topic %s is compacted, so of the rows that share a %s only the last is kept", topic, s.KeyField),
				"unless that field is unique, use key_field: sys_id or cleanup.policy=delete")
		}
	}
}

func (b brokers) checkGroup(ctx context.Context) error {
	doing := "describe group " + b.cfg.Name
	groups, err := b.cluster.Admin().DescribeGroups(kadm.WithAuthorizedOps(ctx), b.cfg.Name)
	group := groups[b.cfg.Name]
	switch {
	case err != nil:
		return kafka.Explain(err, doing)
	case kafka.IsAny(group.Err, kerr.GroupIDNotFound):
		return nil
	case group.Err == nil && len(group.AuthorizedOperations) > 0 && !slices.Contains(group.AuthorizedOperations, kadm.OpRead):
		return kafka.Explain(kerr.GroupAuthorizationFailed, doing)
	}
	return kafka.Explain(group.Err, doing)
}

// checkTransactions only looks for the coordinators: taking a producer id would fence a running worker.
func (b brokers) checkTransactions(ctx context.Context, partitions int) error {
	const fallBack = "set kafka.delivery: at_least_once"
	versions, err := b.cluster.Admin().ApiVersions(ctx)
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
	if err != nil && !problem.NeedsPerson(err) {
		return problem.Stopf("%w", err).
			Remedyf("have transactions enabled, with transaction.state.log.replication.factor no higher than the number of brokers, or " + fallBack)
	}
	return err
}
