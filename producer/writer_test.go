package producer_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/test/testtool"
)

// rig is a broker with the topics rows, ledger and offsets.
type rig struct {
	*sandbox.Broker
	testing.TB
	network *sandbox.Network
	cfg     config.Kafka
	cluster *kafka.Cluster
}

const rigPartitions = 7

func newRig(t testing.TB, opts sandbox.BrokerOptions) *rig {
	opts.Extra = append(opts.Extra, kfake.SeedTopics(rigPartitions, "rows", "ledger", "offsets"))
	r := &rig{TB: t, network: opts.Network}
	var err error
	r.Broker, err = sandbox.NewBroker(opts)
	r.check(err)
	t.Cleanup(r.Close)
	r.cfg = r.Config()
	r.cluster = r.connect(r.network.NewLink())
	return r
}

func onBothVersions(t *testing.T, test func(*rig)) {
	for name, versions := range map[string]*kversion.Versions{"newest": nil, "3.8": kversion.V3_8_0()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(newRig(t, sandbox.BrokerOptions{Nodes: 3, Versions: versions, Network: new(sandbox.Network)}))
			})
		})
	}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) connect(link *sandbox.Link) *kafka.Cluster {
	cluster, err := kafka.Connect(r.Context(), r.cfg, kafka.Options{Dial: link.Dial})
	r.check(err)
	r.Cleanup(cluster.Close)
	return cluster
}

func (r *rig) open(cluster *kafka.Cluster) *producer.Writer {
	w, err := producer.Open(r.Context(), cluster, "n-5")
	r.check(err)
	r.Cleanup(w.Close)
	return w
}

func (r *rig) fail(key kmsg.Key, topic string, code *kerr.Error) *kfake.FaultHandle {
	return r.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: code, Count: -1})
}

// step is a batch whose every record holds the label.
func step(label string) producer.Batch {
	one := func(topic string) []*kgo.Record {
		return []*kgo.Record{{Topic: topic, Partition: 5, Key: []byte("key"), Value: []byte(label)}}
	}
	return producer.Batch{Messages: one("rows"), Ledger: one("ledger"), Cursor: one("offsets")}
}

func (r *rig) read(topic string) (records []*kgo.Record) {
	next := make(map[int32]int64)
	for partition := range int32(rigPartitions) {
		next[partition] = 0
	}
	r.check(r.cluster.Replay(r.Context(), topic, next, kafka.Stable, func(record *kgo.Record) error {
		records = append(records, record)
		return nil
	}))
	return records
}

func (r *rig) wantIn(topic string, labels ...string) {
	r.Helper()
	var got []string
	for _, record := range r.read(topic) {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, labels) {
		r.Errorf("%s holds %q, want %q", topic, got, labels)
	}
}

func (r *rig) wantSteps(labels ...string) {
	r.Helper()
	for _, topic := range []string{"rows", "ledger", "offsets"} {
		r.wantIn(topic, labels...)
	}
}

// wantDeath expects a commit to fail, and the writer never to take its transactional id again.
// The error is a Problem holding remedy, or a plain one if that is empty.
func (r *rig) wantDeath(w *producer.Writer, b producer.Batch, remedy string) {
	r.Helper()
	renewals := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
	defer renewals.Remove()
	began := time.Now()
	err := w.Commit(r.Context(), b)
	r.Log(err)
	if err == nil || problem.IsFatal(err) != (remedy != "") || !strings.Contains(err.Error(), remedy) {
		r.Fatalf("got %v, want an error with the remedy %q", err, remedy)
	}
	if w.Commit(r.Context(), step("from the dead")) == nil || renewals.Hits() > 0 || time.Since(began) > 35*time.Second {
		r.Errorf("after %s the writer lives on, having renewed its id %d times", time.Since(began), renewals.Hits())
	}
}

func TestWriterIsFenced(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		old := r.open(r.cluster)
		r.check(old.Commit(r.Context(), step("1")))
		owner := r.open(r.cluster)
		r.wantDeath(old, step("stale"), "")
		r.check(errors.Join(owner.Commit(r.Context(), step("2")), owner.Commit(r.Context(), producer.Batch{})))
		r.wantSteps("1", "2")
	})
}

func TestWriterIsFencedInMidTransaction(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		old := r.open(r.cluster)
		stall := r.fail(kmsg.EndTxn, "", kerr.CoordinatorLoadInProgress)
		result := make(chan error)
		go func() { result <- old.Commit(r.Context(), step("stale")) }()
		r.check(stall.Wait(r.Context(), 1))
		owner := r.open(r.cluster)
		stall.Remove()
		if err := <-result; err == nil || problem.IsFatal(err) {
			r.Errorf("the old owner got %v", err)
		}
		r.check(owner.Commit(r.Context(), step("1")))
		r.wantSteps("1")
	})
}

func TestWriterNeverCommitsPastAFailedRecord(t *testing.T) {
	for code, remedy := range map[*kerr.Error]string{
		kerr.InvalidRecord:            "cleanup.policy",
		kerr.TopicAuthorizationFailed: "grant",
		kerr.UnknownServerError:       "",
		kerr.OutOfOrderSequenceNumber: "",
	} {
		t.Run(code.Message, func(t *testing.T) {
			onBothVersions(t, func(r *rig) {
				w := r.open(r.cluster)
				r.fail(kmsg.Produce, "rows", code)
				r.wantDeath(w, step("1"), remedy)
				r.wantSteps()
				if p := r.PartitionInfo("offsets", 5); p.LastStableOffset != p.HighWatermark {
					r.Error("the transaction was left open")
				}
			})
		})
	}
}

func TestWriterWithAnExpiredProducerID(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.EndTxn} {
		onBothVersions(t, func(r *rig) {
			w := r.open(r.cluster)
			expired := r.fail(key, "", kerr.InvalidProducerIDMapping)
			r.wantDeath(w, step("lost"), "")
			expired.Remove()
			r.check(r.open(r.cluster).Commit(r.Context(), step("1")))
			r.wantSteps("1")
		})
	}
}

func TestWriterCommitOfUnknownOutcome(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		link := r.network.NewLink()
		w := r.open(r.connect(link))
		r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Observe: true, When: func(kmsg.Request) bool {
			link.Sever() // the commit happens, and its answer is lost
			return true
		}})
		r.wantDeath(w, step("1"), "")
		r.check(r.open(r.cluster).Commit(r.Context(), step("2")))
		r.wantSteps("1", "2")
	})
}

func TestWriterAndABrokerRestart(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		w := r.open(r.cluster)
		r.check(w.Commit(r.Context(), step("1")))
		r.Stop()
		time.AfterFunc(5*time.Second, func() { _ = r.Start() })
		r.check(w.Commit(r.Context(), step("2")))

		r.Stop()
		r.wantDeath(w, step("lost"), "")
		if _, err := producer.Open(r.Context(), r.cluster, "n-5"); err == nil || problem.IsFatal(err) {
			r.Errorf("opening with the broker gone: %v", err)
		}
		r.check(r.Start())
		r.check(r.open(r.cluster).Commit(r.Context(), step("3")))
		r.wantSteps("1", "2", "3")
	})
}

func TestWriterWhenCancelled(t *testing.T) {
	for _, held := range []time.Duration{2 * time.Second, time.Minute} {
		onBothVersions(t, func(r *rig) {
			link := r.network.NewLink()
			w := r.open(r.connect(link))
			link.Freeze()
			defer time.AfterFunc(held, link.Thaw).Stop()
			defer link.Thaw()
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			defer cancel()
			began := time.Now()
			err := w.Commit(ctx, step("1"))
			if finishes := held < 4*time.Second; (err == nil) != finishes || time.Since(began) > 5*time.Second {
				r.Errorf("held for %s: %v after %s", held, err, time.Since(began))
			}
		})
	}
}

func TestWriterProblems(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		for code, remedy := range map[*kerr.Error]string{kerr.TransactionalIDAuthorizationFailed: "grant", kerr.UnsupportedVersion: "at_least_once"} {
			fault := r.fail(kmsg.InitProducerID, "", code)
			if _, err := producer.Open(r.Context(), r.cluster, "n-5"); !problem.IsFatal(err) || !strings.Contains(err.Error(), remedy) {
				r.Errorf("%s gave %v", code.Message, err)
			}
			fault.Remove()
		}
	})
}

// The stream goes on, since it makes its topic again when it reopens.
func TestWriterFailsRetriablyAtATopicThatIsGone(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		batch := step("a")
		batch.Messages[0].Topic = "gone"
		r.wantDeath(r.open(r.cluster), batch, "")
		r.wantSteps()
	})
}

func TestWriterAtLeastOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		noTransactions := kversion.V3_8_0()
		noTransactions.SetMaxKeyVersion(int16(kmsg.InitProducerID), -1)
		r := newRig(t, sandbox.BrokerOptions{Versions: noTransactions, Network: new(sandbox.Network)})
		if _, err := producer.Open(r.Context(), r.cluster, "n-5"); !problem.IsFatal(err) || !strings.Contains(err.Error(), "at_least_once") {
			t.Errorf("exactly once: %v", err)
		}
		r.cfg.Delivery = config.AtLeastOnce
		cluster := r.connect(r.network.NewLink())
		r.check(r.open(cluster).Commit(r.Context(), step("1")))
		for _, topic := range []string{"rows", "ledger", "offsets"} {
			fault := r.fail(kmsg.Produce, topic, kerr.UnknownServerError)
			r.wantDeath(r.open(cluster), step("no "+topic), "")
			fault.Remove()
		}
		r.wantIn("rows", "1", "no ledger", "no offsets")
		r.wantIn("ledger", "1", "no offsets")
		r.wantIn("offsets", "1")
	})
}

func noise(topic string, sizes ...int) (records []*kgo.Record) {
	for _, size := range sizes {
		value := make([]byte, size-1)
		_, _ = rand.Read(value)
		records = append(records, &kgo.Record{Topic: topic, Key: []byte("k"), Value: value})
	}
	return records
}

func TestWriterFollowsEachTopicsLimit(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		w := r.open(r.cluster)
		for topic, limit := range map[string]string{"small": "5000", "large": "3000000"} {
			r.check(errors.Join(r.CreateTopic(topic, rigPartitions, map[string]string{"max.message.bytes": limit}), r.cluster.EnsureTopic(r.Context(), topic)))
			most := r.cluster.MaxRecordBytes(topic)
			r.check(w.Commit(r.Context(), producer.Batch{Messages: noise(topic, most, 3000, 3000)}))
			if got := len(r.read(topic)); got != 3 {
				r.Errorf("%s holds %d records", topic, got)
			}
		}
		r.wantDeath(w, producer.Batch{Cursor: noise("small", 6000)}, "max.message.bytes")
	})
}

func TestWriterLearnsAnUnreadableLimit(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		r.fail(kmsg.DescribeConfigs, "", kerr.TopicAuthorizationFailed)
		r.check(errors.Join(r.CreateTopic("small", rigPartitions, map[string]string{"max.message.bytes": "70000"}), r.cluster.EnsureTopic(r.Context(), "small")))
		sizes := []int{30_000, 300_000, 60_000, 100_000, 60_000}
		for attempt := 0; ; attempt++ {
			fitting := slices.DeleteFunc(slices.Clone(sizes), func(size int) bool { return size > r.cluster.MaxRecordBytes("small") })
			err := r.open(r.cluster).Commit(r.Context(), producer.Batch{Messages: noise("small", fitting...)})
			if err == nil {
				break
			}
			if problem.IsFatal(err) || attempt > 6 {
				r.Fatalf("attempt %d: %v", attempt, err)
			}
		}
		if got := len(r.read("small")); got != 3 {
			r.Errorf("%d records arrived, want the 3 that fit", got)
		}
	})
}

func TestWriterPartitionsAsJavaDoes(t *testing.T) {
	kcat := testtool.Path(t, "kcat")
	r := newRig(t, sandbox.BrokerOptions{})
	var batch producer.Batch
	var lines strings.Builder
	for i := range 300 {
		key := fmt.Sprintf("é%s%x", strings.Repeat("k", i%5), i*7919)
		batch.Messages = append(batch.Messages, &kgo.Record{Topic: "rows", Key: []byte(key)})
		lines.WriteString(key + ":v\n")
	}
	r.check(r.open(r.cluster).Commit(t.Context(), batch))
	send := exec.CommandContext(t.Context(), kcat, "-b", r.Addr(), "-P", "-t", "ledger", "-K:", "-X", "partitioner=murmur2_random")
	send.Stdin = strings.NewReader(lines.String())
	r.check(send.Run())
	ours, theirs := r.read("rows"), r.read("ledger")
	if len(ours) != 300 || !slices.EqualFunc(ours, theirs, func(a, b *kgo.Record) bool { return a.Partition == b.Partition && string(a.Key) == string(b.Key) }) {
		t.Errorf("our %d records and kcat's %d are placed differently", len(ours), len(theirs))
	}
}

func largestBatch() producer.Batch {
	b := step("large")
	for i := range 50_000 {
		key := fmt.Appendf(nil, "%032x", i)
		b.Messages = append(b.Messages, &kgo.Record{Topic: "rows", Key: key, Value: slices.Repeat(key, 4)})
	}
	return b
}

func TestWriterCommitsLargeBatchesInEachCompression(t *testing.T) {
	r := newRig(t, sandbox.BrokerOptions{})
	for codec, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		r.cfg.Compression = name
		batch := step(strings.Repeat(name, 1000))
		r.check(r.open(r.connect(r.network.NewLink())).Commit(t.Context(), batch))
		if cursor := r.read("offsets")[codec]; int(cursor.Attrs.CompressionType()) != codec || cursor.Partition != 5 {
			t.Errorf("%s: codec %d, partition %d", name, cursor.Attrs.CompressionType(), cursor.Partition)
		}
	}
	r.check(r.open(r.cluster).Commit(t.Context(), largestBatch()))
	if got := len(r.read("rows")); got != 50_006 {
		t.Errorf("%d records", got)
	}
}

func BenchmarkWriterCommit(b *testing.B) {
	for name, batch := range map[string]producer.Batch{"3-records": step("small"), "8MB": largestBatch()} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, sandbox.BrokerOptions{Extra: []kfake.Opt{kfake.BlackholeProduce()}})
			w := r.open(r.cluster)
			for b.Loop() {
				r.check(w.Commit(b.Context(), batch))
			}
		})
	}
}

func BenchmarkWriterIdleMemory(b *testing.B) {
	r := newRig(b, sandbox.BrokerOptions{Extra: []kfake.Opt{kfake.BlackholeProduce()}})
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	before := heap()
	for b.Loop() {
		r.check(r.open(r.cluster).Commit(b.Context(), largestBatch()))
	}
	b.ReportMetric((heap()-before)/float64(b.N)/1024, "KiB/writer")
}

func TestPinnedPartitionsIgnoreThoseThatWereAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sandbox.BrokerOptions{Network: new(sandbox.Network)})
		// The Java client's murmur2 of these keys, made positive, is 1173551340, 1357151166 and 479470107.
		want := map[string]int32{"21": 1173551340 % 4, "foobar": 1357151166 % 4, "abc": 479470107 % 4}
		batch := producer.Batch{Partitions: map[string]int32{"rows": 4}}
		for key := range want {
			batch.Messages = append(batch.Messages, &kgo.Record{Topic: "rows", Key: []byte(key)})
		}
		r.check(r.open(r.cluster).Commit(t.Context(), batch))
		records := r.read("rows")
		for _, record := range records {
			if record.Partition != want[string(record.Key)] {
				t.Errorf("%s went to partition %d, want %d", record.Key, record.Partition, want[string(record.Key)])
			}
		}
		if len(records) != len(want) {
			t.Errorf("%d records", len(records))
		}
	})
}
