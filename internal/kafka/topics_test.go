package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/config"
)

var compacted = map[string]string{cleanupPolicy: "compact"}

func (w *world) setting(topic, name string) string {
	if value := w.TopicInfo(topic).Configs[name]; value != nil {
		return *value
	}
	return ""
}

func TestStateIsCreatedOnce(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.StatePartitions = 5
		cluster := w.connect()
		if _, err := cluster.InspectState(t.Context(), "n"); !errors.Is(err, ErrNoState) || w.TopicInfo("n.offsets") != nil {
			t.Fatalf("before: %v", err)
		}
		want := State{Offsets: "n.offsets", Ledger: "n.ledger", DeadLetters: "n.dead-letters", Partitions: 5}
		created := must(cluster.EnsureState(t.Context(), "n"))
		w.cfg.StatePartitions = 7
		if again := must(w.connect().EnsureState(t.Context(), "n")); created != want || again != want || must(cluster.InspectState(t.Context(), "n")) != want {
			t.Errorf("created %+v, then %+v", created, again)
		}
		if w.setting("n.ledger", "segment.ms") == "" || w.setting("n.ledger", "delete.retention.ms") == "" || w.setting("n.dead-letters", cleanupPolicy) == "compact" {
			t.Errorf("settings %v", w.TopicInfo("n.ledger").Configs)
		}
	})
}

func TestStateToleratesARefusedSetting(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		refused := w.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.InvalidConfig, Count: -1, When: func(req kmsg.Request) bool {
			return slices.ContainsFunc(req.(*kmsg.CreateTopicsRequest).Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
				return c.Name == "delete.retention.ms"
			})
		}})
		must(w.connect().EnsureState(t.Context(), "n"))
		if refused.Hits() != 2 || w.setting("n.ledger", "segment.ms") == "" {
			t.Errorf("%d refusals, settings %v", refused.Hits(), w.TopicInfo("n.ledger").Configs)
		}
	})
}

func TestUnfitStateIsRefused(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, w.CreateTopic("n.offsets", 4, map[string]string{cleanupPolicy: "compact,delete"}))
		check(t, w.CreateTopic("n.ledger", 2, nil))
		cluster := w.connect()
		for _, load := range []func(context.Context, string) (State, error){cluster.EnsureState, cluster.InspectState} {
			_, err := load(t.Context(), "n")
			wantProblem(t, err, "--entity-name n.offsets --add-config cleanup.policy=compact", "--entity-name n.ledger", "--alter --topic n.ledger --partitions 4")
		}

		w.cfg.ReplicationFactor = 9
		_, err := w.connect().EnsureState(t.Context(), "other")
		wantProblem(t, err, "kafka.replication_factor")
	})
}

func TestTopicsMadeBeforehandNeedNoAdminRights(t *testing.T) {
	allow := func(resource kmsg.ACLResourceType, op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: "n", Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: op, Allow: true}
	}
	user := kfake.User("PLAIN", "worker", "secret", allow(kmsg.ACLResourceTypeTopic, kmsg.ACLOperationRead),
		allow(kmsg.ACLResourceTypeTopic, kmsg.ACLOperationWrite), allow(kmsg.ACLResourceTypeGroup, kmsg.ACLOperationRead))
	virtually(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		w.cfg.SASL = config.SASL{Mechanism: "PLAIN", Username: "worker", Password: config.NewSecret("secret")}
		_, err := w.connect().EnsureState(ctx, "n")
		wantProblem(t, err, "may not create", "--create --topic n.offsets")

		w.cfg.CreateTopics, w.cfg.MaxMessageBytes = false, 5000
		creations, cluster := w.observe(kmsg.CreateTopics), w.connect()
		_, err = cluster.EnsureState(ctx, "n")
		wantProblem(t, err, "--topic n.offsets --partitions 12 --config cleanup.policy=compact", "--topic n.ledger", "--topic n.dead-letters")
		wantProblem(t, cluster.EnsureTopic(ctx, "n.data"), "--create --topic n.data")
		wantProblem(t, cluster.EnsureTopic(ctx, "forbidden"), "grant")
		wantProblem(t, cluster.Put(ctx, &kgo.Record{Topic: "forbidden"}), "grant")

		check(t, errors.Join(w.CreateTopic("n.offsets", 2, compacted), w.CreateTopic("n.ledger", 2, compacted),
			w.CreateTopic("n.dead-letters", 1, nil), w.CreateTopic("n.data", 1, nil)))
		state := must(cluster.EnsureState(ctx, "n"))
		check(t, cluster.EnsureTopic(ctx, "n.data"))
		if !state.PolicyUnread || creations.Hits() != 0 || cluster.MaxRecordBytes("n.data") != 5000-batchOverhead {
			t.Errorf("state %+v, %d creations, limit %d", state, creations.Hits(), cluster.MaxRecordBytes("n.data"))
		}
		check(t, cluster.Put(ctx, &kgo.Record{Topic: state.Offsets, Partition: 1, Key: []byte("k"), Value: []byte("v")}))
		wantValues(t, cluster, state.Offsets, map[int32]int64{1: 0}, Latest, "v")

		allowed, denied := w.join("n", "a"), w.join("denied", "a")
		time.Sleep(time.Second)
		check(t, allowed.Confirm(ctx, 1))
		wantProblem(t, <-denied.Failed(), "Read on the group")
	}, kfake.EnableSASL(), kfake.EnableACLs(), user)
}

func TestManyTopicsShareTheirRequests(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.Partitions, w.cfg.TopicConfig = 2, map[string]string{maxMessageBytes: "70000"}
		link := w.network.NewLink()
		cluster := must(w.tryConnect(link))
		requests := w.observe(kmsg.CreateTopics, kmsg.DescribeConfigs)

		// The first caller takes the turn and gives up; the others must not inherit its error.
		link.Freeze()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var callers sync.WaitGroup
		callers.Go(func() {
			if err := cluster.EnsureTopic(impatient, "t0"); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the impatient caller got %v", err)
			}
		})
		time.Sleep(time.Millisecond)
		for i := range 1000 {
			callers.Go(func() {
				if err := cluster.EnsureTopic(t.Context(), fmt.Sprint("t", i)); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(2 * time.Second)
		link.Thaw()
		callers.Wait()

		sent := requests.Hits()
		check(t, cluster.EnsureTopic(t.Context(), "t999"))
		if sent == 0 || sent > 15 || requests.Hits() != sent {
			t.Errorf("%d requests, then %d", sent, requests.Hits())
		}
		if count, limit := must(cluster.Partitions(t.Context(), "t0")), cluster.MaxRecordBytes("t999"); count != 2 || limit != 70000-batchOverhead {
			t.Errorf("%d partitions, limit %d", count, limit)
		}
	})
}

func TestALeaderThatHasNotHeardOfItsNewTopic(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.withLog(1)
		w.fail(kmsg.Produce, kerr.UnknownTopicOrPartition, 8)
		check(t, cluster.Put(t.Context(), records("a")...))
		wantValues(t, cluster, logTopic, map[int32]int64{0: 0}, Stable, "a")
	})
}
