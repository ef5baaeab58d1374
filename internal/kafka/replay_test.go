package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

const logTopic = "log"

func records(values ...string) []*kgo.Record {
	var all []*kgo.Record
	for _, value := range values {
		all = append(all, &kgo.Record{Topic: logTopic, Key: []byte(value[:1]), Value: []byte(value)})
	}
	return all
}

func (w *world) withLog(partitions int32) *Cluster {
	check(w.t, w.CreateTopic(logTopic, partitions, compacted))
	return w.connect()
}

// begin writes to partition 0 in a transaction, and returns the way to end it.
func begin(t *testing.T, cluster *Cluster, id string, values ...string) func(kgo.TransactionEndTry) {
	client := must(cluster.NewClient(kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	t.Cleanup(client.Close)
	check(t, errors.Join(client.BeginTransaction(), client.ProduceSync(t.Context(), records(values...)...).FirstErr()))
	return func(how kgo.TransactionEndTry) {
		if err := client.EndTransaction(t.Context(), how); err != nil {
			t.Error(err)
		}
	}
}

func wantValues(t *testing.T, cluster *Cluster, topic string, next map[int32]int64, until Horizon, want ...string) {
	t.Helper()
	var got []string
	check(t, cluster.Replay(t.Context(), topic, next, until, func(r *kgo.Record) error {
		got = append(got, string(r.Value))
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Errorf("replayed %q, want %q", got, want)
	}
}

func TestHorizons(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster, next := w.withLog(1), map[int32]int64{0: 0}
		wantValues(t, cluster, logTopic, next, Latest)
		begin(t, cluster, "one", "a")(kgo.TryCommit)
		begin(t, cluster, "one", "aborted")(kgo.TryAbort)
		end := begin(t, cluster, "slow", "aborted later")
		begin(t, cluster, "one", "b")(kgo.TryCommit)

		began := time.Now()
		wantValues(t, cluster, logTopic, next, Stable, "a")
		wantValues(t, cluster, logTopic, next, Stable)
		if time.Since(began) > 0 {
			t.Errorf("Stable waited %s", time.Since(began))
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := cluster.Replay(impatient, logTopic, next, Latest, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("behind an open transaction: %v", err)
		}

		time.AfterFunc(10*time.Second, func() {
			_ = cluster.Put(t.Context(), records("after the call")...)
			end(kgo.TryAbort)
		})
		wantValues(t, cluster, logTopic, next, Latest, "b")
		wantValues(t, cluster, logTopic, next, Stable, "after the call")
	})
}

func TestReplayResumesAtARefusedRecord(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster, next := w.withLog(1), map[int32]int64{0: 0}
		begin(t, cluster, "one", "a", "b", "c")(kgo.TryCommit)
		refusal := errors.New("not b")
		err := cluster.Replay(t.Context(), logTopic, next, Stable, func(r *kgo.Record) error {
			if string(r.Value) == "b" {
				return refusal
			}
			return nil
		})
		if !errors.Is(err, refusal) {
			t.Errorf("got %v", err)
		}
		wantValues(t, cluster, logTopic, next, Stable, "b", "c")
	})
}

func TestReplayOfAThinnedLog(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.withLog(1)
		for _, value := range []string{"x1", "a1", "b1", "a2", "b2", "c1"} {
			begin(t, cluster, "one", value)(kgo.TryCommit)
		}
		check(t, w.DeleteRecords(logTopic, 0, 2))
		wantValues(t, cluster, logTopic, map[int32]int64{0: 0}, Stable, "a1", "b1", "a2", "b2", "c1")
		w.Compact()
		wantValues(t, cluster, logTopic, map[int32]int64{0: 0}, Latest, "a2", "b2", "c1")
		wantProblem(t, cluster.Replay(t.Context(), logTopic, map[int32]int64{0: 100}, Stable, nil), "recreated")

		next := map[int32]int64{0: 0}
		check(t, w.DeleteRecords(logTopic, 0, 12)) // retention has left nothing
		if wantValues(t, cluster, logTopic, next, Latest); next[0] != 12 {
			t.Errorf("came to offset %d", next[0])
		}
	})
}

// answerFetches has the broker send these bytes for a topic's partition 0, whose stable offset is given, while it wants to.
func (w *world) answerFetches(stable int64, batches []byte, wants func(offset int64) bool) {
	w.t.Cleanup(func() { time.Sleep(time.Second) }) // for an answer that is still held back
	w.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		w.KeepControl()
		fetch := req.(*kmsg.FetchRequest)
		if len(fetch.Topics) == 0 || !wants(fetch.Topics[0].Partitions[0].FetchOffset) {
			return nil, nil, false
		}
		if fetch.MaxWaitMillis > 0 {
			w.SleepControl(func() { time.Sleep(100 * time.Millisecond) })
		}
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset, answer.RecordBatches = stable, stable, batches
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: fetch.Topics[0].Topic, TopicID: fetch.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return resp, nil, true
	})
}

func during(d time.Duration) func(int64) bool {
	end := time.Now().Add(d)
	return func(int64) bool { return time.Now().Before(end) }
}

func TestOddAnswersSkipNothing(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.withLog(1)
		check(t, errors.Join(cluster.Put(t.Context(), records("a")...), cluster.Put(t.Context(), records("b")...)))
		whole := must(cluster.fetch(t.Context(), logTopic, 0, 0)).RecordBatches

		w.answerFetches(2, whole[:len(whole)-5], during(5*time.Second)) // the last batch is cut short
		wantValues(t, cluster, logTopic, map[int32]int64{0: 0}, Stable, "a", "b")
		w.answerFetches(2, nil, during(20*time.Second)) // a busy broker, or tiered storage
		wantValues(t, cluster, logTopic, map[int32]int64{0: 0}, Latest, "a", "b")

		w.answerFetches(2, nil, during(time.Hour))
		next := map[int32]int64{0: 0}
		if err := cluster.Replay(t.Context(), logTopic, next, Latest, nil); !errors.Is(err, errNothingSent) || next[0] != 0 {
			t.Errorf("with nothing but empty answers, it came to offset %d: %v", next[0], err)
		}
	})
}

func TestALastMarkerThatWasCompactedAway(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.StatePartitions = 1
		cluster := w.connect()
		topic := must(cluster.EnsureState(t.Context(), "n")).Ledger
		check(t, cluster.Put(t.Context(), &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte("a")}))
		first := must(cluster.fetch(t.Context(), topic, 0, 0)).RecordBatches
		check(t, cluster.Put(t.Context(), &kgo.Record{Topic: topic, Key: []byte("stands for the marker")}))
		writes := w.observe(kmsg.Produce)
		w.answerFetches(2, first, func(offset int64) bool { return offset == 0 })
		w.answerFetches(2, nil, func(offset int64) bool { return offset == 1 && writes.Hits() == 0 })
		time.AfterFunc(100*time.Millisecond, func() {
			w.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
				if topics := req.(*kmsg.FetchRequest).Topics; len(topics) > 0 && topics[0].Partitions[0].FetchOffset == 1 {
					topics[0].Partitions[0].FetchOffset = 2
				}
				return nil, nil, false
			})
		})
		next := map[int32]int64{0: 0}
		if wantValues(t, cluster, topic, next, Latest, "a"); next[0] != 2 || writes.Hits() != 1 {
			t.Errorf("came to offset %d, with %d sentinels", next[0], writes.Hits())
		}
	})
}

func TestStableEndsBehindAbortedRecords(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster, next := w.withLog(1), map[int32]int64{0: 0}
		begin(t, cluster, "one", "a")(kgo.TryCommit)
		abort := begin(t, cluster, "one", "aborted")
		commit := begin(t, cluster, "two", "b") // its start is the stable offset, and the abort's marker lies beyond
		abort(kgo.TryAbort)
		wantValues(t, cluster, logTopic, next, Stable, "a")
		commit(kgo.TryCommit)
		wantValues(t, cluster, logTopic, next, Stable, "b")
	})
}

func TestAFollowerKeepsItsConsumerAndWaitsByPartition(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		cluster := w.withLog(2)
		var visits atomic.Int32
		f := cluster.Follow(logTopic, 2, func(*kgo.Record) error { visits.Add(1); return nil })
		commit := begin(t, cluster, "slow", "a")
		settled := make(chan error)
		go func() { settled <- f.CatchUp(t.Context(), []int32{0}, Latest) }()
		round := func(want int32) {
			check(t, cluster.Put(t.Context(), &kgo.Record{Topic: logTopic, Partition: 1, Key: []byte("k")}))
			if check(t, f.CatchUp(t.Context(), []int32{0, 1}, Stable)); visits.Load() != want {
				t.Fatalf("%d visits, want %d", visits.Load(), want)
			}
		}
		round(1)
		commit(kgo.TryCommit)
		check(t, <-settled)
		connections := w.observe(kmsg.ApiVersions)
		for i := range int32(20) {
			round(i + 3)
			time.Sleep(time.Second)
		}
		if connections.Hits() > 3 {
			t.Errorf("%d new connections", connections.Hits())
		}
	})
}

func TestControlRecordsFollowTheCompressionSetting(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.cfg.Compression = "none"
		cluster := w.withLog(1)
		check(t, cluster.Put(t.Context(), &kgo.Record{Topic: logTopic, Key: []byte("status"), Value: make([]byte, 10000)}))
		var codecs []uint8
		check(t, cluster.Replay(t.Context(), logTopic, map[int32]int64{0: 0}, Stable, func(r *kgo.Record) error {
			codecs = append(codecs, r.Attrs.CompressionType())
			return nil
		}))
		if !slices.Equal(codecs, []uint8{0}) {
			t.Errorf("written with the codecs %v", codecs)
		}
	})
}

func TestLongReplayFollowsLeaders(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		const partitions, each = 7, 15
		cluster, next := w.withLog(partitions), make(map[int32]int64)
		noise := make([]byte, 200<<10)
		_, _ = rand.Read(noise)
		for i := range int32(partitions * each) {
			next[i%partitions] = 0
			check(t, cluster.Put(t.Context(), &kgo.Record{Topic: logTopic, Partition: i % partitions, Key: []byte(strconv.Itoa(int(i / partitions))), Value: noise}))
		}
		fault := w.fail(kmsg.Fetch, kerr.KafkaStorageError, 2)
		var seen [partitions]int
		check(t, cluster.Replay(t.Context(), logTopic, next, Latest, func(r *kgo.Record) error {
			if string(r.Key) != strconv.Itoa(seen[r.Partition]) {
				t.Errorf("partition %d: record %s at position %d", r.Partition, r.Key, seen[r.Partition])
			}
			if seen[r.Partition]++; r.Partition == 0 && seen[0] == 2 {
				return errors.Join(w.MoveTopicPartition(logTopic, 0, (w.LeaderFor(logTopic, 0)+1)%3), w.Restart())
			}
			return nil
		}))
		if slices.Min(seen[:]) != each || fault.Hits() != 2 {
			t.Errorf("saw %v, with %d faults", seen, fault.Hits())
		}

		// The client asks for metadata several times after a restart.
		wantValues(t, cluster, logTopic, next, Stable)
		time.Sleep(20 * time.Second)
		requests := w.observe(kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch)
		wantValues(t, cluster, logTopic, next, Stable)
		if requests.Hits() == 0 || requests.Hits() > 4 { // the leaders, and each one's offsets
			t.Errorf("a quiet topic on three brokers cost %d requests", requests.Hits())
		}

		w.Stop()
		began := time.Now()
		replayErr, putErr := cluster.Replay(t.Context(), logTopic, next, Stable, nil), cluster.Put(t.Context(), records("a")...)
		if replayErr == nil || putErr == nil || time.Since(began) > 2*retryTimeout {
			t.Errorf("with the broker gone, after %s: %v; %v", time.Since(began), replayErr, putErr)
		}
	})
}

func BenchmarkReplay(b *testing.B) {
	const count = 1_000_000
	cluster := newWorld(b, sandbox.BrokerOptions{}).withLog(1)
	for range count / 10_000 {
		entries := make([]*kgo.Record, 10_000)
		for i := range entries {
			entries[i] = &kgo.Record{Topic: logTopic, Key: []byte("incident/1/" + rand.Text()), Value: []byte("2026-01-01 10:00:00/12")}
		}
		check(b, cluster.Put(b.Context(), entries...))
	}
	for name, from := range map[string]int64{"million": 0, "quiet": count} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				check(b, cluster.Replay(b.Context(), logTopic, map[int32]int64{0: from}, Stable, func(*kgo.Record) error { return nil }))
			}
		})
	}
}
