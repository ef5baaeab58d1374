package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	seeAdminPage = "(see docs/kafka-admin.md)"
	checkLogin   = "check kafka.sasl: the mechanism and its credentials"

	awaitElection    = "start the brokers that are down, and try again once leaders are elected"
	checkControllers = "check that a majority of the controllers is running, and that the brokers are not overloaded"
	checkInSync      = "start the brokers that are down, and check that the topic has at least min.insync.replicas replicas"
)

// remedies holds the answers of a broker that no retry changes.
var remedies = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:           "grant this principal Write and Read on the topic " + seeAdminPage,
	kerr.GroupAuthorizationFailed:           "grant this principal Read on the group " + seeAdminPage,
	kerr.TransactionalIDAuthorizationFailed: "grant this principal Write on the transactional id " + seeAdminPage + ", or set kafka.delivery: at_least_once",
	kerr.ClusterAuthorizationFailed:         "grant this principal Write on its topics and, before Kafka 2.8, IdempotentWrite on the cluster " + seeAdminPage,
	kerr.UnsupportedSaslMechanism:           "set kafka.sasl.mechanism to one that this listener offers",
	kerr.IllegalSaslState:                   "remove kafka.sasl, or name a listener that expects SASL in kafka.brokers",
	kerr.InvalidTopicException:              "use a topic name of at most 249 letters, digits, dots, hyphens and underscores",
	kerr.InvalidRecord:                      "check the topic's cleanup.policy, and any schema validation that the broker applies to it",
	kerr.InvalidTimestamp:                   "set this host's clock right, or widen the topic's limits on message timestamps",
	kerr.UnsupportedCompressionType:         "choose another kafka.compression",
	kerr.InvalidReplicationFactor:           "set kafka.replication_factor to no more than the number of brokers",
	kerr.InvalidPartitions:                  "correct kafka.partitions or kafka.state_partitions",
	kerr.InvalidConfig:                      "correct kafka.topic_config",
	kerr.PolicyViolation:                    "make kafka.partitions, kafka.replication_factor and kafka.topic_config meet the cluster's policy",
	kerr.InvalidSessionTimeout:              "have the brokers' group.min.session.timeout.ms set to 10000 or less",
	kerr.InvalidTransactionTimeout:          "have the brokers' transaction.max.timeout.ms set to 40000 or more",
	kerr.InconsistentGroupProtocol:          "another application uses this group; choose another name",
	kerr.GroupMaxSizeReached:                "run fewer workers, or have the brokers' group.max.size raised",
	kerr.FencedInstanceID:                   "another process took this worker_id; give each worker its own",
}

// lastingRemedies holds the answers that are retried, with what to do if they last.
var lastingRemedies = map[*kerr.Error]string{
	kerr.SaslAuthenticationFailed:     checkLogin + ", and any limit that the cluster has on new connections",
	kerr.CoordinatorNotAvailable:      "start the brokers that are down; a new cluster needs as many as its offsets.topic.replication.factor and transaction.state.log.replication.factor",
	kerr.CoordinatorLoadInProgress:    "try again once the brokers have finished starting",
	kerr.NotCoordinator:               awaitElection,
	kerr.NotController:                checkControllers,
	kerr.RequestTimedOut:              checkControllers,
	kerr.LeaderNotAvailable:           awaitElection,
	kerr.NotLeaderForPartition:        awaitElection,
	kerr.OffsetNotAvailable:           awaitElection,
	kerr.NotEnoughReplicas:            checkInSync,
	kerr.NotEnoughReplicasAfterAppend: checkInSync,
	kerr.KafkaStorageError:            "have the disks of the partition's leader checked",
	kerr.CorruptMessage:               "have the disks of the partition's leader checked",
	kerr.ThrottlingQuotaExceeded:      "try again later, or have this principal's controller_mutation_rate raised",
	kerr.UnknownTopicOrPartition:      "create the topic, or set kafka.create_topics: true",
	kerr.UnknownTopicID:               "the topic was deleted while in use; restart the workers",
	kerr.ConcurrentTransactions:       "try again once the open transaction has timed out, within a minute",
	kerr.UnsupportedVersion:           "use Kafka 2.4 or later, or a broker that speaks its requests",
}

// Final gives each failure in err a remedy, for a caller that will not try again. Nil stays nil.
func Final(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || problem.IsFatal(err) || errors.Is(err, ErrNoState) {
		return err
	}
	if outage, ok := errors.AsType[*Outage](err); ok {
		return problem.Stopf("%w", err).Remedyf("%s", outage.remedy)
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return problem.Stopf("%w", brief{err, code}).Remedyf("%s", cmp.Or(lastingRemedies[code], "look for "+code.Message+" in the brokers' logs, which give the reason"))
	}
	if errors.Is(err, errNothingSent) {
		return problem.Stopf("%w", err).Remedyf("try again; if compaction has removed the log's last offsets, it is readable after the next write to that partition")
	}
	return problem.Stopf("%w", err).Remedyf("check that the brokers are running, and that this host can reach the addresses that they advertise")
}

// IsDown reports whether err says that the brokers cannot be reached or cannot serve yet, which time alone may cure.
func IsDown(err error) bool {
	_, outage := errors.AsType[*Outage](err)
	return outage || unreachable(err) || IsAny(err,
		kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator, kerr.NotController, kerr.RequestTimedOut,
		kerr.LeaderNotAvailable, kerr.NotLeaderForPartition, kerr.OffsetNotAvailable, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend)
}

// Explain says what was being done when err happened, and makes it a Problem if it needs a person. Nil stays nil.
func Explain(err error, doing string) error {
	if err == nil {
		return nil
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok && remedies[code] != "" && !problem.IsFatal(err) {
		return problem.Stopf("%s: %w", doing, brief{err, code}).Remedyf("%s", remedies[code])
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// brief leaves out the stock description of an error code, which the remedy replaces.
type brief struct {
	error
	code *kerr.Error
}

func (b brief) Error() string {
	return strings.Replace(b.error.Error(), b.code.Error(), b.code.Message, 1)
}

func (b brief) Unwrap() error { return b.error }

// retriable reports whether the same request may succeed in a moment. That includes a refused login,
// since Connect has seen it work.
func retriable(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable && code != kerr.ConcurrentTransactions && code != kerr.SaslAuthenticationFailed {
		return false
	}
	return !problem.IsFatal(err) && !errors.Is(err, kgo.ErrClientClosed)
}

func isLoginRefused(err error) bool { return IsAny(err, kerr.SaslAuthenticationFailed) }

// IsAny reports whether err holds one of the codes.
func IsAny(err error, codes ...*kerr.Error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && slices.Contains(codes, code)
}
