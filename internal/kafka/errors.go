package kafka

import (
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
)

// remedies holds the answers of a broker that no retry changes.
var remedies = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:           "grant this principal Write and Read on the topic " + seeAdminPage,
	kerr.GroupAuthorizationFailed:           "grant this principal Read on the group " + seeAdminPage,
	kerr.TransactionalIDAuthorizationFailed: "grant this principal Write on the transactional id " + seeAdminPage + ", or set kafka.delivery: at_least_once",
	kerr.ClusterAuthorizationFailed:         "grant this principal Write on its topics and, before Kafka 2.8, IdempotentWrite on the cluster " + seeAdminPage,
	kerr.SaslAuthenticationFailed:           checkLogin,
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

// Explain says what was being done when err happened, and makes it a Problem if it needs a person. Nil stays nil.
func Explain(err error, doing string) error {
	if err == nil {
		return nil
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok && remedies[code] != "" && !problem.NeedsPerson(err) {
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

// passing reports whether the same request may succeed in a moment.
func passing(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable && code != kerr.ConcurrentTransactions {
		return false
	}
	return !problem.NeedsPerson(err) && !errors.Is(err, kgo.ErrClientClosed)
}

// IsAny reports whether err holds one of the codes.
func IsAny(err error, codes ...*kerr.Error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && slices.Contains(codes, code)
}
