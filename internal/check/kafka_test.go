package check_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/check"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/schema"
	"github.com/nowstream/nowstream/test/plantest"
)

// connect returns a cluster that the caller closes.
func connect(t *testing.T, w *world) *kafka.Cluster {
	return plantest.Must(kafka.Connect(t.Context(), w.Config.Kafka, kafka.Options{Logger: plantest.Quiet, Dial: w.Network.Dial}))
}

func TestStateTopicsMustBeCompacted(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		cluster := connect(t, w)
		defer cluster.Close()
		plantest.Must(cluster.Admin().CreateTopics(t.Context(), 2, 1, nil, "nowstream.offsets", "nowstream.ledger"))
		_, text := examine(t, w, incident)
		plantest.WantText(t, text, "state topic nowstream.offsets has cleanup.policy=delete", "state topic nowstream.ledger", "kafka-configs.sh", "2 problems")
	})
}

func TestTheFirstCheckOnANewCluster(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		electing := w.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Group: "nowstream", Err: kerr.CoordinatorNotAvailable, Count: -1})
		_, text := examine(t, w, incident)
		plantest.WantText(t, text, "COORDINATOR_NOT_AVAILABLE", "offsets.topic.replication.factor", "1 problem,")
		time.AfterFunc(8*time.Second, electing.Remove)
		if report, text := examine(t, w, incident); len(troubles(report)) > 0 {
			t.Error(text)
		}
	})
}

func TestThinReplicationIsAWarning(t *testing.T) {
	plantest.RunWith(t, sandbox.Options{Broker: sandbox.BrokerOptions{Nodes: 3}}, func(t *testing.T, w *world) {
		cluster := connect(t, w)
		defer cluster.Close()
		plantest.Must(cluster.EnsureState(t.Context(), "nowstream"))
		plantest.Must(cluster.Admin().CreateTopics(t.Context(), 2, 1, nil, "servicenow.incident"))
		_, text := examine(t, w, incident)
		plantest.WantText(t, text, "fewer than 3 replicas", "servicenow.incident (1)", "0 problems, 1 warning")
	})
}

func TestKafkaACLs(t *testing.T) {
	allow := func(resource kmsg.ACLResourceType, name string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: name, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true}
	}
	broker := sandbox.BrokerOptions{Extra: []kfake.Opt{
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.SeedTopics(1, "servicenow.incident"),
		kfake.User("PLAIN", "few", "secret",
			allow(kmsg.ACLResourceTypeTopic, "nowstream", kadm.OpDescribe), allow(kmsg.ACLResourceTypeTopic, "servicenow.incident", kadm.OpDescribe)),
		kfake.User("PLAIN", "enough", "secret",
			allow(kmsg.ACLResourceTypeTopic, "nowstream", kadm.OpAll), allow(kmsg.ACLResourceTypeTopic, "servicenow.", kadm.OpAll),
			allow(kmsg.ACLResourceTypeGroup, "nowstream", kadm.OpRead), allow(kmsg.ACLResourceTypeTransactionalId, "nowstream-", kadm.OpWrite)),
	}}
	plantest.RunWith(t, sandbox.Options{Broker: broker}, func(t *testing.T, w *world) {
		as := func(user string) string {
			return "streams: [{table: incident}, {table: sys_user}]\nkafka: {sasl: {mechanism: PLAIN, password: secret, username: " + user + "}}"
		}
		_, text := examine(t, w, as("few"))
		plantest.WantText(t, text, "may not write to topic servicenow.incident", "describe topic servicenow.sys_user",
			"may not read topic servicenow.incident, so a lost ledger cannot be rebuilt", "may not see the size limit of topic servicenow.incident, nor whether it is a table",
			"nowstream.offsets does not exist, and this principal may not create it", "Read on the group", "Write on the transactional id")
		if report, text := examine(t, w, as("enough")); len(troubles(report)) > 0 {
			t.Error(text)
		}
	})
}

func TestAClusterWithoutTransactions(t *testing.T) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), -1)
	plantest.RunWith(t, sandbox.Options{Broker: sandbox.BrokerOptions{Versions: versions}}, func(t *testing.T, w *world) {
		_, text := examine(t, w, incident)
		plantest.WantText(t, text, "the cluster has no transactions", "at_least_once")
		if report, text := examine(t, w, incident+"\nkafka: {delivery: at_least_once}"); !report.OK {
			t.Error(text)
		}
	})
}

func TestARetypedColumnThatTheRegistryWouldRefuse(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		if err := plantest.Must(w.Plan("table: incident, format: avro")).Register(t.Context()); err != nil {
			t.Fatal(err)
		}
		const yaml = "streams: [{table: incident, format: avro}]"
		w.Instance.AddColumn("incident", simulator.Column{Name: "u_new"})
		if report, text := examine(t, w, yaml); len(troubles(report)) > 0 {
			t.Error(text)
		}
		w.Instance.RetypeColumn("incident", "cause", "boolean")
		_, text := examine(t, w, yaml)
		plantest.WantText(t, text, "not backward compatible", "cause")
		if n := len(versions(t, w)); n != 1 {
			t.Errorf("the check registered a schema: %d versions", n)
		}
	})
}

func versions(t *testing.T, w *world) []schema.Version {
	registry := plantest.Must(schema.NewRegistry(w.Config.SchemaRegistry, w.Network.Dial))
	return plantest.Must(registry.Versions(t.Context(), "servicenow.incident-value"))
}

func TestOverSockets(t *testing.T) {
	box := plantest.Must(sandbox.Start(sandbox.Options{Tables: []string{"incident", "sys_user"}}))
	defer box.Close()
	box.Instance.Seed(simulator.Sample{Incidents: 30})
	if report := plantest.Must(check.Run(t.Context(), box.Config, check.Options{})); !report.OK || len(report.Streams) != 2 || len(troubles(report)) > 0 {
		t.Errorf("%+v", report)
	}
}

func TestAChangedPartitionCount(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		cluster := connect(t, w)
		defer cluster.Close()
		store := plantest.Must(cursor.Open(t.Context(), cluster, "nowstream"))
		if report, text := examine(t, w, incident); len(troubles(report)) > 0 {
			t.Error(text)
		}
		plantest.Must(cluster.Admin().CreatePartitions(t.Context(), 1, store.Offsets, store.Ledger))
		_, text := examine(t, w, incident)
		plantest.WantText(t, text, fmt.Sprintf("had %d partitions and now has %d", store.Partitions, store.Partitions+1), "1 problem,")
	})
}

func TestStateTopicsWhoseSettingsAreHidden(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		cluster := connect(t, w)
		defer cluster.Close()
		plantest.Must(cluster.EnsureState(t.Context(), "nowstream"))
		w.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		_, text := examine(t, w, incident)
		plantest.WantText(t, text, "whether the state topics are compacted", "DescribeConfigs on nowstream.offsets", "0 problems, 1 warning")
	})
}

func TestNamedShares(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		report, text := examine(t, w, "shares: [{name: good, table: incident, with: [journal]}, {name: idle, table: nonesuch, active: false}]")
		if len(troubles(report)) > 0 {
			t.Error(text)
		}
		plantest.WantText(t, text, "servicenow.share.good.journal")
		_, text = examine(t, w, `profiles: {guest: {username: guest, password: not-the-password}}
shares:
  - {name: a, table: incidnet}
  - {name: b, table: incident, filter: activ=true}
  - {name: c, table: incident, as: guest}
  - {name: d, table: sys_user, fields: [user_password]}`)
		plantest.WantText(t, text, "share a: ", "did you mean incident?", "share b: filter", "did you mean active?",
			"share c: ", `the login of user "guest"`, "share d: fields: user_password is secret", "3 problems, 1 warning")
	})
}

func TestAnOldFeedAndAnotherInstancesState(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		cluster := connect(t, w)
		defer cluster.Close()
		plantest.Must(cluster.Admin().CreateTopics(t.Context(), 1, 1, nil, "servicenow.incident"))
		if err := plantest.Must(cursor.Open(t.Context(), cluster, "nowstream")).SetInstance(t.Context(), "elsewhere"); err != nil {
			t.Fatal(err)
		}
		report, text := examine(t, w, "streams: [incident, sys_user]")
		plantest.WantText(t, text, `in use for the instance "elsewhere"`, "topic servicenow.incident is a feed", "1 problem, 0 warnings")
		if report.Streams[0].TopicKind != "feed" || report.Streams[1].TopicKind != "table" {
			t.Errorf("%+v", report.Streams)
		}
	})
}
