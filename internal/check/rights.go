package check

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/internal/kafka"
)

// checkRights names each right on a topic that docs/kafka-admin.md asks for and the principal lacks.
func (b brokers) checkRights(topic string, allowed []kadm.ACLOperation, state kafka.State) {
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
	default:
		b.add(Note, "kafka", "this principal may not read topic "+topic+", which only verify and share --confirm do", grant("Read"))
	}
	switch {
	case !lacks(kadm.OpDescribeConfigs) || isState && state.PolicyUnread: // checkState has said so
	case isState:
		b.add(Warning, "kafka", "this principal may not see whether topic "+topic+" is compacted", grant("DescribeConfigs"))
	default:
		b.add(Warning, "kafka", "this principal may not see the size limit of topic "+topic+", so kafka.max_message_bytes stands for it", grant("DescribeConfigs"))
	}
}
