package check_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestAnUnusableProgressTopicIsOnlyAWarning(t *testing.T) {
	allow := func(resource kmsg.ACLResourceType, name string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: name, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true}
	}
	acls := []kfake.ACL{allow(kmsg.ACLResourceTypeGroup, "nowstream", kadm.OpRead), allow(kmsg.ACLResourceTypeTransactionalId, "nowstream-", kadm.OpWrite)}
	for _, topic := range []string{"nowstream.offsets", "nowstream.ledger", "nowstream.dead-letters", "servicenow."} {
		acls = append(acls, allow(kmsg.ACLResourceTypeTopic, topic, kadm.OpAll))
	}
	describe := allow(kmsg.ACLResourceTypeTopic, "nowstream.", kadm.OpDescribe)
	for says, options := range map[string][]kfake.Opt{
		"describe topic nowstream.progress":         {kfake.User("PLAIN", "user", "secret", acls...)},
		"nowstream.progress does not exist":         {kfake.User("PLAIN", "user", "secret", append([]kfake.ACL{describe}, acls...)...)},
		"may not write to topic nowstream.progress": {kfake.User("PLAIN", "user", "secret", append([]kfake.ACL{describe}, acls...)...), kfake.SeedTopics(1, "nowstream.progress")},
	} {
		broker := sandbox.BrokerOptions{Extra: append(options, kfake.EnableSASL(), kfake.EnableACLs())}
		plantest.RunWith(t, sandbox.Options{Broker: broker}, func(t *testing.T, w *world) {
			_, text := examine(t, w, incident+"\nkafka: {sasl: {mechanism: PLAIN, username: user, password: secret}}")
			plantest.WantText(t, text, says, "how complete", "0 problems, 1 warning")
		})
	}
}

func TestTheEstimateOfTheLedgerAllowsForPrevious(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		report, text := examine(t, w, "streams: [{table: incident, previous: true, fields: [number, state]}]")
		if e := report.Estimate; e.LedgerRows != 30 || e.LedgerBytes != 30*(100+3*24) {
			t.Errorf("%+v", e)
		}
		plantest.WantText(t, text, "will create the topic nowstream.progress")
	})
}
