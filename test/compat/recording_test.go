package compat

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/simulator"
)

// recording is what one phase's folder holds.
type recording struct {
	settings string              // settings.yaml
	writes   []write             // instance.jsonl
	records  map[string][]record // TOPIC.jsonl, for each topic that holds any
	servers                      // servers.json
}

type servers struct {
	At      time.Time    `json:"at"`
	Topics  []topic      `json:"topics"`
	Schemas []registered `json:"schemas,omitempty"`
}

type topic struct {
	Name       string             `json:"name"`
	ID         string             `json:"id,omitempty"`
	Partitions int32              `json:"partitions"`
	Configs    map[string]*string `json:"configs,omitempty"`
}

type registered struct {
	Subject string          `json:"subject"`
	ID      int             `json:"id"`
	Schema  json.RawMessage `json:"schema"`
}

type write struct {
	At     time.Time `json:"at"`
	Table  string    `json:"table"`
	Action string    `json:"action"`
	Row    row       `json:"row"`
}

// record has a Value if that is JSON, Hex if it is anything else, and neither if it is a tombstone.
type record struct {
	Partition int32           `json:"partition"`
	Key       string          `json:"key"`
	Headers   []string        `json:"headers,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	Hex       string          `json:"hex,omitempty"`
}

func recordOf(r *kgo.Record) record {
	out := record{Partition: r.Partition, Key: string(r.Key)}
	for _, header := range r.Headers {
		out.Headers = append(out.Headers, header.Key+"="+string(header.Value))
	}
	if compact := new(bytes.Buffer); json.Compact(compact, r.Value) == nil && bytes.Equal(compact.Bytes(), r.Value) {
		out.Value = r.Value
	} else {
		out.Hex = hex.EncodeToString(r.Value)
	}
	return out
}

func (r record) inTopic(t *testing.T, name string) *kgo.Record {
	out := &kgo.Record{Topic: name, Partition: r.Partition, Key: []byte(r.Key), Value: r.Value}
	for _, header := range r.Headers {
		key, value, _ := strings.Cut(header, "=")
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	if r.Hex != "" {
		var err error
		out.Value, err = hex.DecodeString(r.Hex)
		must(t, err)
	}
	return out
}

func isState(topic string) bool { return topic == "nowstream.offsets" || topic == "nowstream.ledger" }

func (w *world) kafka(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(w.Broker.Addr()), kgo.Dialer(w.Network.Dial))...)
	must(w.T, err)
	return client
}

func (w *world) registry() *sr.Client {
	client, err := sr.NewClient(sr.URLs(w.Registry.URL()), sr.HTTPClient(w.web()))
	must(w.T, err)
	return client
}

// read returns a topic's committed records by partition. A state topic is compacted, but keeps its tombstones.
func (w *world) read(topic string) (records []record) {
	for _, r := range w.Consume(topic).Drain() {
		if isState(topic) {
			records = slices.DeleteFunc(records, func(old record) bool { return old.Key == string(r.Key) })
		}
		records = append(records, recordOf(r))
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

// capture records the world as it is now.
func (w *world) capture() recording {
	ctx, client, registry := w.T.Context(), w.kafka(), w.registry()
	defer client.Close()
	r := recording{settings: w.settings, records: map[string][]record{}}
	details, err := kadm.NewClient(client).ListTopics(ctx)
	must(w.T, err)
	for _, name := range details.Names() {
		r.Topics = append(r.Topics, topic{name, w.topicID(name), int32(len(details[name].Partitions)), w.Broker.TopicInfo(name).Configs})
		if records := w.read(name); len(records) > 0 {
			r.records[name] = records
		}
	}
	subjects, err := registry.Subjects(ctx)
	must(w.T, err)
	for _, subject := range slices.Sorted(slices.Values(subjects)) {
		versions, err := registry.Schemas(ctx, subject)
		must(w.T, err)
		for _, version := range versions {
			r.Schemas = append(r.Schemas, registered{subject, version.ID, json.RawMessage(version.Schema.Schema)})
		}
	}
	for _, table := range tables {
		for _, version := range w.Instance.History(table.Name) {
			r.writes = append(r.writes, write{version.CommittedAt.UTC(), table.Name, version.Action, version.Values})
		}
	}
	slices.SortStableFunc(r.writes, func(a, b write) int { return a.At.Compare(b.At) })
	r.At = time.Now().UTC()
	return r
}

// replay makes each write at its time.
func (w *world) replay(writes []write) {
	for _, next := range writes {
		time.Sleep(time.Until(next.At))
		switch id := next.Row["sys_id"]; next.Action {
		case "insert":
			w.Instance.Insert(next.Table, next.Row, simulator.WithID(id))
		case "update":
			w.Instance.Update(next.Table, id, next.Row)
		default:
			w.Instance.Delete(next.Table, id)
		}
	}
}

func (w *world) topicID(name string) string {
	id := w.Broker.TopicInfo(name).TopicID
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// createTopics returns what replaces the recorded ids with the new topics', so that they pass for the same topics.
func (w *world) createTopics(topics []topic) *strings.Replacer {
	client := w.kafka()
	defer client.Close()
	var ids []string
	for _, t := range topics {
		_, err := kadm.NewClient(client).CreateTopic(w.T.Context(), t.Partitions, 1, t.Configs, t.Name)
		must(w.T, err)
		if t.ID != "" {
			ids = append(ids, t.ID, w.topicID(t.Name))
		}
	}
	return strings.NewReplacer(ids...)
}

// restore makes a fresh world into the recorded one.
func (w *world) restore(r recording) {
	w.settings = r.settings
	w.replay(r.writes)
	time.Sleep(time.Until(r.At))
	ctx, client := w.T.Context(), w.kafka(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	newIDs := w.createTopics(r.Topics)
	for _, t := range r.Topics {
		for _, record := range r.records[t.Name] {
			if record.Value != nil {
				record.Value = json.RawMessage(newIDs.Replace(string(record.Value)))
			}
			must(w.T, client.ProduceSync(ctx, record.inTopic(w.T, t.Name)).FirstErr())
		}
	}
	for _, s := range slices.SortedFunc(slices.Values(r.Schemas), func(a, b registered) int { return a.ID - b.ID }) {
		stored, err := w.registry().CreateSchema(ctx, s.Subject, sr.Schema{Schema: lines(w.T, s.Schema)})
		if must(w.T, err); stored.ID != s.ID {
			w.T.Fatalf("the schema of %s got the id %d, not %d", s.Subject, stored.ID, s.ID)
		}
	}
}

func (r recording) save(t *testing.T, dir string) {
	indented, err := json.MarshalIndent(r.servers, "", "  ")
	must(t, err)
	files := map[string]string{"settings.yaml": r.settings, "servers.json": string(indented), "instance.jsonl": lines(t, r.writes...)}
	for name, records := range r.records {
		files[name+".jsonl"] = lines(t, records...)
	}
	must(t, os.MkdirAll(dir, 0o755))
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o644))
	}
}

func load(t *testing.T, dir string) recording {
	settings, err := os.ReadFile(filepath.Join(dir, "settings.yaml"))
	must(t, err)
	r := recording{
		settings: string(settings), records: map[string][]record{},
		writes: values[write](t, dir, "instance.jsonl"), servers: values[servers](t, dir, "servers.json")[0],
	}
	for _, topic := range r.Topics {
		if _, err := os.Stat(filepath.Join(dir, topic.Name+".jsonl")); err == nil {
			r.records[topic.Name] = values[record](t, dir, topic.Name+".jsonl")
		}
	}
	return r
}

// lines writes each value as a line of JSON.
func lines[T any](t *testing.T, all ...T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, value := range all {
		must(t, encoder.Encode(value))
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func values[T any](t *testing.T, dir, name string) (all []T) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var value T
		must(t, decoder.Decode(&value))
		all = append(all, value)
	}
	return all
}
