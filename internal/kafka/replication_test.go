package kafka

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

// withDefaults gives the brokers a default.replication.factor, where kfake would use up to three, and settings to refuse.
func (w *world) withDefaults(factor int16, refused string) {
	w.ControlKey(int16(kmsg.CreateTopics), func(req kmsg.Request) (kmsg.Response, error, bool) {
		w.KeepControl()
		topic := &req.(*kmsg.CreateTopicsRequest).Topics[0]
		if topic.ReplicationFactor == brokerDefault {
			topic.ReplicationFactor = factor
		}
		if !slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == refused }) {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
		resp.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code}}
		return resp, nil, true
	})
}

func TestDefaultReplication(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, configured      int
		stock                  int16
		inSyncSetting, refused string
		replicas               int
		inSync                 string
	}{
		"one broker":           {nodes: 1, stock: 1, replicas: 1},
		"two brokers":          {nodes: 2, stock: 1, replicas: 2},
		"three brokers":        {nodes: 3, stock: 1, replicas: 3, inSync: "2"},
		"five brokers":         {nodes: 5, stock: 1, replicas: 3, inSync: "2"},
		"a higher default":     {nodes: 5, stock: 4, replicas: 4, inSync: "2"},
		"a chosen factor":      {nodes: 3, stock: 3, configured: 1, replicas: 1},
		"a chosen minimum":     {nodes: 3, stock: 1, inSyncSetting: "3", replicas: 3, inSync: "3"},
		"a minimum is refused": {nodes: 3, stock: 3, refused: minInSyncReplicas, replicas: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, sandbox.BrokerOptions{Nodes: c.nodes, Network: new(sandbox.Network)})
				w.withDefaults(c.stock, c.refused)
				if c.configured > 0 {
					w.cfg.ReplicationFactor = c.configured
				}
				if c.inSyncSetting != "" {
					w.cfg.TopicConfig = map[string]string{minInSyncReplicas: c.inSyncSetting}
				}
				cluster := w.connect()
				must(cluster.EnsureState(t.Context(), "n"))
				check(t, cluster.EnsureTopic(t.Context(), "rows"))
				for topic, found := range must(cluster.describe(t.Context(), "n.offsets", "n.ledger", "n.dead-letters", "rows")) {
					if inSync := w.setting(topic, minInSyncReplicas); found.replicas != c.replicas || inSync != c.inSync {
						t.Errorf("%s has %d replicas and min.insync.replicas=%s", topic, found.replicas, inSync)
					}
				}
			})
		})
	}
}

func TestThinReplication(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.connect()
		must(cluster.Admin().CreateTopic(t.Context(), 1, 1, nil, "single"))
		must(cluster.Admin().CreateTopic(t.Context(), 1, 3, nil, "lax"))
		check(t, cluster.EnsureTopic(t.Context(), "ours"))
		topics := []string{"single", "lax", "ours", "missing"}
		wantProblem(t, errors.Join(must(cluster.ThinReplication(t.Context(), topics...))...), "lose data: single (1); add", "committed: lax; for")

		w.cfg.ReplicationFactor, w.cfg.TopicConfig = 1, map[string]string{minInSyncReplicas: "1"}
		if thin := must(w.connect().ThinReplication(t.Context(), topics...)); len(thin) > 0 {
			t.Errorf("though the settings ask for it: %v", thin)
		}
	})
}
