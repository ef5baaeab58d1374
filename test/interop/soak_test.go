//go:build interop && linux

package interop_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/rig"
	"github.com/nowstream/nowstream/test/soak"
)

var soakSeed = flag.Uint64("seed", 1, "the seed of the Soak trial")

// eagerCleaning has a topic compacted whenever the cleaner wakes. Tombstones stay long enough for a restarted reader.
var eagerCleaning = [][2]string{{"segment.ms", "2000"}, {"min.cleanable.dirty.ratio", "0"}, {"min.compaction.lag.ms", "0"}, {"delete.retention.ms", "60000"}}

func TestSoak(t *testing.T) {
	onlyInFull(t)
	const second = 200 * time.Millisecond
	java, c := readers.Java(t), stockCluster(t)
	site := e2e.New(t, sandbox.Options{Instance: soak.InstanceOptions(*soakSeed, second)})
	site.Brokers = c.Brokers()
	s := &soakSite{Site: site.With("KAFKA_BROKERS=" + site.Brokers), t: t, cluster: c, dirs: rig.NewStateDirs(t), followers: map[string]*follower{}}
	var topicConfig []string
	for _, setting := range eagerCleaning {
		topicConfig = append(topicConfig, fmt.Sprintf("%s: %q", setting[0], setting[1]))
	}
	stop := s.keepStateCompacted()
	struck := new(soak.Tally)
	judges := soak.Run(s, soak.Options{
		T: t, Seed: *soakSeed, Instance: s.Instance, Admin: c.Admin, StateDirs: s.dirs, Name: s.Name, Second: second,
		EveryEvent: true, TopicConfig: "{" + strings.Join(topicConfig, ", ") + "}", Tally: struck,
		Faults: []soak.Fault{{Name: "broker restart", Start: s.restartBroker}},
	})
	stop()
	t.Logf("what struck: %s", struck)
	if idle := struck.IdleEvents(); len(idle) > 0 {
		t.Errorf("these never struck: %q", idle)
	}

	// A new consumer, which finds only what the cleaner has left, must end with the table too.
	for topic, judge := range judges {
		var left []rig.Message
		e2e.Until(t, "the cleaner has compacted "+topic, func() bool {
			left = java.Read(t, s.Brokers, s.RegistryURL, topic)[topic].Messages
			return len(left) < len(s.Messages(topic))
		})
		if findings := judge.Differences(left); len(findings) > 0 {
			t.Errorf("%s has %d findings in %s, the first: %s", java.Name, len(findings), topic, findings[0])
		}
		t.Logf("%s: %d rows, in the %d messages that the cleaner left of %d", topic, len(rig.Compact(left)), len(left), len(s.Messages(topic)))
	}
}

// soakSite runs the soak's workers as processes.
type soakSite struct {
	*e2e.Site
	t         *testing.T
	cluster   *cluster.Cluster
	dirs      rig.StateDirs
	followers map[string]*follower
	offsets   *cursor.OffsetStore
	restarts  int
}

func (s *soakSite) Start(workerID, yaml string, env map[string]string) soak.Worker {
	settings := []string{"NOWSTREAM_WORKER_ID=" + workerID, "NOWSTREAM_STATE_DIR=" + s.dirs.StateDir(workerID)}
	for name, value := range env {
		settings = append(settings, name+"="+value)
	}
	return s.With(settings...).Start("run", "--config", s.File("nowstream.yaml", yaml))
}

// follower reads a topic all the time, so that it sees each message before the cleaner does.
type follower struct {
	client   *kgo.Client
	mu       sync.Mutex
	messages []rig.Message
}

func (s *soakSite) Messages(topic string) []rig.Message {
	f := s.followers[topic]
	if f == nil {
		f = &follower{client: s.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.MetadataMinAge(250*time.Millisecond), kgo.MetadataMaxAge(time.Second), kgo.FetchMaxWait(500*time.Millisecond))}
		s.followers[topic] = f
		go f.follow()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.messages)
}

func (f *follower) follow() {
	for {
		fetches := f.client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		f.mu.Lock()
		for record := range fetches.RecordsAll() {
			f.messages = append(f.messages, rig.MessageOf(record))
		}
		f.mu.Unlock()
	}
}

func (s *soakSite) DeleteTopic(topic string) {
	if f := s.followers[topic]; f != nil {
		f.client.Close()
		delete(s.followers, topic)
	}
	deleted, err := s.cluster.Admin.DeleteTopic(s.t.Context(), topic)
	must(s.t, errors.Join(err, deleted.Err))
	// A new follower must not find the old topic at a broker that has yet to hear of its end.
	time.Sleep(time.Second)
}

func (s *soakSite) OffsetStore() *cursor.OffsetStore {
	if s.offsets == nil {
		settings := s.Config.Kafka
		settings.Brokers, settings.StatePartitions = strings.Split(s.Brokers, ","), soak.StatePartitions
		brokers, err := kafka.Connect(s.t.Context(), settings, kafka.Options{Logger: slog.New(slog.DiscardHandler)})
		must(s.t, err)
		s.t.Cleanup(brokers.Close)
		s.offsets, err = cursor.Open(s.t.Context(), brokers, s.Name)
		must(s.t, err)
	}
	must(s.t, s.offsets.Sync(s.t.Context()))
	return s.offsets
}

// keepStateCompacted alters the state topics again and again, since the ledger is deleted and made anew.
func (s *soakSite) keepStateCompacted() (stop func()) {
	var changes []kadm.AlterConfig
	for _, setting := range eagerCleaning {
		changes = append(changes, kadm.AlterConfig{Name: setting[0], Value: &setting[1]})
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	altered := map[string]bool{}
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Second) {
			// A topic or a broker that is away now is tried again.
			topics, _ := s.cluster.Admin.AlterTopicConfigs(ctx, changes, s.Name+".offsets", s.Name+".ledger")
			for _, topic := range topics {
				altered[topic.Name] = altered[topic.Name] || topic.Err == nil
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
		if !altered[s.Name+".offsets"] || !altered[s.Name+".ledger"] {
			s.t.Errorf("the cleaner was not set to work on both state topics: %v", altered)
		}
	}
}

// restartBroker kills a broker at most twice in a run, since each takes a while to come back.
func (s *soakSite) restartBroker(random *rand.Rand) func() int {
	if s.restarts == 2 {
		return nil
	}
	s.restarts++
	s.cluster.Nodes[random.IntN(len(s.cluster.Nodes))].Kill()
	s.cluster.Heal(s.t)
	return func() int { return 1 }
}
