package check

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/status"
)

// checkRights names each right on a topic that docs/kafka-admin.md asks for and the principal lacks.
// writer is nil for a topic that is no stream's.
func (b brokers) checkRights(topic string, allowed []kadm.ACLOperation, state kafka.State, writer *stream) {
	if len(allowed) == 0 || slices.Contains(allowed, kadm.OpAll) { // brokers before 2.3 do not tell
		return
	}
	lacks := func(operation kadm.ACLOperation) bool { return !slices.Contains(allowed, operation) }
	grant := func(right string) string { return "grant it " + right + " on the topic (see docs/kafka-admin.md)" }
	isState := topic == state.Offsets || topic == state.Ledger

	if lacks(kadm.OpWrite) {
		b.add(Problem, "kafka", "this principal may not write to topic "+topic, grant("Write"))
	}
	switch {
	case !lacks(kadm.OpRead) || topic == state.DeadLetters:
	case isState:
		b.add(Problem, "kafka", "this principal may not read topic "+topic, grant("Read"))
	case writer != nil && writer.HasEnvelope():
		b.add(Warning, "kafka", "this principal may not read topic "+topic+", so its stream stops if the ledger is lost, and verify cannot run", grant("Read"))
	case writer != nil && writer.topicKind == status.TopicTable:
		b.add(Warning, "kafka", "this principal may not read topic "+topic+", so a lost ledger cannot be rebuilt from it, and verify cannot run", grant("Read"))
	default:
		b.add(Note, "kafka", "this principal may not read topic "+topic+", which only verify and share --confirm do", grant("Read"))
	}
	switch {
	case !lacks(kadm.OpDescribeConfigs) || isState && state.PolicyUnread: // checkState has said so
	case isState:
		b.add(Warning, "kafka", "this principal may not see whether topic "+topic+" is compacted", grant("DescribeConfigs"))
	case writer != nil:
		b.add(Warning, "kafka", "this principal may not see the size limit of topic "+topic+", nor whether it is a table or a feed, so both are assumed", grant("DescribeConfigs"))
	default:
		b.add(Warning, "kafka", "this principal may not see the size limit of topic "+topic+", so kafka.max_message_bytes stands for it", grant("DescribeConfigs"))
	}
}
