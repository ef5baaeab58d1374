package store

import (
	"bytes"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

const topic = "n.ledger"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a topic, its writer, and what a copy of it should hold.
type world struct {
	*sandbox.Broker
	t        testing.TB
	opts     Options
	producer *kgo.Client
	want     map[string]string
	// converted counts the values that the last open took from the topic.
	converted int
	log       bytes.Buffer
}

func newWorld(t testing.TB, broker sandbox.BrokerOptions) *world {
	broker.Network = new(sandbox.Network)
	w := &world{Broker: must(sandbox.NewBroker(broker)), t: t}
	t.Cleanup(w.Close)
	cluster := must(kafka.Connect(t.Context(), w.Config(), kafka.Options{Dial: broker.Network.NewLink().Dial}))
	t.Cleanup(cluster.Close)
	w.opts = Options{Dir: t.TempDir(), Cluster: cluster, Topic: topic, Log: slog.New(slog.NewTextHandler(&w.log, nil))}
	w.opts.Convert = func(dst, _, value []byte) []byte {
		w.converted++
		return append(append(dst, '='), value...)
	}
	w.createTopic()
	return w
}

func virtually(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, sandbox.BrokerOptions{})) })
}

func (w *world) createTopic() {
	check(w.t, w.CreateTopic(topic, 2, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "3600000"}))
	w.want = map[string]string{}
	w.producer = must(w.opts.Cluster.NewClient(kgo.TransactionalID("writer"), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	w.t.Cleanup(w.producer.Close)
}

// produce writes "key=value", or "key" for a tombstone, in one transaction.
func (w *world) produce(end kgo.TransactionEndTry, changes ...string) (records []*kgo.Record, local [][]byte) {
	for _, change := range changes {
		key, value, isValue := strings.Cut(change, "=")
		record, form := &kgo.Record{Topic: topic, Key: []byte(key)}, []byte(nil)
		if isValue {
			record.Value, form = []byte(value), []byte("="+value)
		}
		records, local = append(records, record), append(local, form)
		if end == kgo.TryCommit && isValue {
			w.want[key] = string(form)
		} else if end == kgo.TryCommit {
			delete(w.want, key)
		}
	}
	check(w.t, w.producer.BeginTransaction())
	check(w.t, w.producer.ProduceSync(w.t.Context(), records...).FirstErr())
	check(w.t, w.producer.EndTransaction(w.t.Context(), end))
	return records, local
}

func (w *world) commit(changes ...string) ([]*kgo.Record, [][]byte) {
	return w.produce(kgo.TryCommit, changes...)
}

// open demands a copy that equals the topic, and for which this many values were read. -1 is any number.
func (w *world) open(converted int) *Store {
	w.t.Helper()
	w.converted = 0
	s, err := Open(w.t.Context(), w.opts)
	check(w.t, err)
	w.t.Cleanup(s.Close)
	if converted >= 0 && w.converted != converted {
		w.t.Errorf("read %d values from the topic, want %d; log: %s", w.converted, converted, &w.log)
	}
	check(w.t, w.compare(s))
	return s
}

// compare fails the test on a wrong answer, and returns an error in place of an answer.
func (w *world) compare(s *Store) error {
	w.t.Helper()
	var keys []string
	got := map[string]string{}
	err := s.Scan(nil, nil, func(key, value []byte) bool {
		keys, got[string(key)] = append(keys, string(key)), string(value)
		return true
	})
	if err != nil {
		return err
	}
	if !maps.Equal(got, w.want) || len(keys) != len(got) || !slices.IsSorted(keys) {
		w.t.Fatalf("the copy has %d keys and the topic %d: %.300s", len(keys), len(w.want), strings.Join(keys, " "))
	}
	for key, want := range w.want {
		var value string
		if err := s.Get([]byte(key), func(v []byte) { value = string(v) }); err != nil {
			return err
		}
		if err := s.Get([]byte(key+"\x00"), func([]byte) { w.t.Errorf("found a key after %q", key) }); err != nil {
			return err
		}
		if value != want {
			w.t.Fatalf("%q is %q, want %q", key, value, want)
		}
	}
	return nil
}

func (w *world) files() []string {
	return must(filepath.Glob(filepath.Join(w.opts.Dir, "copies", "*", "*")))
}

func (w *world) rewrite(change func([]byte) []byte) {
	path := w.files()[0]
	check(w.t, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
}
