package kafka

import (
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
)

func TestATopicsOwnPolicyMakesItATable(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.TopicConfig = map[string]string{deleteRetention: "1000"}
		check(t, w.CreateTopic("old", 2, nil))
		check(t, w.CreateTopic("both", 2, map[string]string{cleanupPolicy: "compact,delete"}))
		cluster := w.connect()
		for name, want := range map[string]bool{"new": true, "old": false, "both": false} {
			if topic := must(cluster.EnsureDataTopic(t.Context(), name, true)); topic.Compacted != want || topic.ID == "" || topic.Partitions == 0 || topic.Assumed {
				t.Errorf("%+v", topic)
			}
		}
		if w.setting("new", minCompactionLag) != "604800000" || w.setting("new", deleteRetention) != "1000" || must(cluster.EnsureDataTopic(t.Context(), "feed", false)).Compacted {
			t.Errorf("settings %v", w.TopicInfo("new").Configs)
		}

		before := must(cluster.DescribeDataTopic(t.Context(), "new"))
		must(cluster.Admin().DeleteTopic(t.Context(), "new"))
		if _, err := cluster.DescribeDataTopic(t.Context(), "new"); !errors.Is(err, ErrNoTopic) {
			t.Errorf("a deleted topic: %v", err)
		}
		if after := must(cluster.EnsureDataTopic(t.Context(), "new", true)); after.ID == before.ID || !after.Compacted {
			t.Errorf("%+v, then %+v", before, after)
		}

		w.cfg.TopicConfig = map[string]string{cleanupPolicy: "delete"}
		if must(w.connect().EnsureDataTopic(t.Context(), "overridden", true)).Compacted || w.setting("overridden", minCompactionLag) != "" {
			t.Errorf("settings %v", w.TopicInfo("overridden").Configs)
		}
		w.cfg.TopicConfig, w.cfg.CreateTopics = nil, false
		_, err := w.connect().EnsureDataTopic(t.Context(), "absent", true)
		wantProblem(t, err, "--config cleanup.policy=compact --config delete.retention.ms=604800000 --config min.compaction.lag.ms=604800000")
	})
}

func TestABrokerThatHasNotHeardOfANewTopicIsAskedAgain(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.connect()
		must(cluster.EnsureDataTopic(t.Context(), "new", true))
		lagging := w.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "new", Err: kerr.UnknownTopicOrPartition, Count: 3})
		if unused, err := cluster.NeverWritten(t.Context(), "new"); !unused || err != nil || lagging.Hits() != 3 {
			t.Errorf("got %t and %v after %d refusals", unused, err, lagging.Hits())
		}
	})
}

func TestATableIsCreatedWithoutWhatTheClusterRefuses(t *testing.T) {
	for refused, wantTable := range map[string]bool{minCompactionLag: true, deleteRetention: true, cleanupPolicy: false} {
		virtually(t, func(t *testing.T, w *world) {
			w.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(req kmsg.Request) bool {
				return slices.ContainsFunc(req.(*kmsg.CreateTopicsRequest).Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == refused })
			}})
			cluster := w.connect()
			refusals, uncompacted, err := cluster.ValidateDataCreation(t.Context(), true, "t")
			if err != nil || refusals["t"] != nil || (len(uncompacted) == 0) != wantTable {
				t.Errorf("without %s: %v, %v, %v", refused, refusals, uncompacted, err)
			}
			topic := must(cluster.EnsureDataTopic(t.Context(), "t", true))
			if kept := w.setting("t", minCompactionLag) + w.setting("t", deleteRetention); topic.Compacted != wantTable || (kept == sevenDays) != wantTable {
				t.Errorf("without %s: %+v with %v", refused, topic, w.TopicInfo("t").Configs)
			}
		})
	}
}

func TestWithoutDescribeConfigsOnlyAnUnusedTopicIsTakenForATable(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.fail(kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed, -1)
		check(t, w.CreateTopic("old", 1, nil))
		cluster := w.connect()
		check(t, cluster.Put(t.Context(), &kgo.Record{Topic: "old"}))
		old, made := must(cluster.EnsureDataTopic(t.Context(), "old", true)), must(cluster.EnsureDataTopic(t.Context(), "new", true))
		check(t, cluster.Put(t.Context(), &kgo.Record{Topic: "new", Key: []byte("k")}))
		if old.Compacted || !old.Assumed || !made.Compacted || !made.Assumed ||
			must(cluster.DescribeDataTopic(t.Context(), "new")) != made || must(cluster.EnsureDataTopic(t.Context(), "new", true)) != made {
			t.Errorf("%+v and %+v", old, made)
		}
	})
}

func TestAThousandDataTopicsShareRequests(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.Partitions = 1
		cluster := w.connect()
		requests := w.observe(kmsg.Metadata, kmsg.DescribeConfigs, kmsg.CreateTopics)
		// Calls overlap only if a request takes time. Otherwise the count would depend on how goroutines are scheduled.
		w.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
			time.Sleep(time.Millisecond)
			return nil, nil, false
		})
		var calls sync.WaitGroup
		for i := range 1000 {
			calls.Go(func() {
				if topic, err := cluster.EnsureDataTopic(t.Context(), fmt.Sprint("t", i), i%2 == 0); err != nil || topic.Compacted != (i%2 == 0) {
					t.Errorf("%+v, %v", topic, err)
				}
			})
		}
		calls.Wait()
		if requests.Hits() > 100 {
			t.Errorf("%d requests", requests.Hits())
		}
	})
}

func TestReadTopicFetchesOnlyFromOneThatWasWritten(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, w.CreateTopic("t", 3, nil))
		cluster, fetches, seen := w.connect(), w.observe(kmsg.Fetch), 0
		count := func(*kgo.Record) error { seen++; return nil }
		check(t, cluster.ReadTopic(t.Context(), "t", count))
		if !must(cluster.NeverWritten(t.Context(), "t")) || fetches.Hits() > 0 {
			t.Errorf("%d fetches", fetches.Hits())
		}
		check(t, cluster.Put(t.Context(), &kgo.Record{Topic: "t", Partition: 1}, &kgo.Record{Topic: "t", Partition: 2}))
		check(t, cluster.ReadTopic(t.Context(), "t", count))
		if must(cluster.NeverWritten(t.Context(), "t")) || seen != 2 {
			t.Errorf("%d records", seen)
		}
	})
}
