package rig

import (
	"context"
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Message is a record as an ordinary read_committed consumer gets it.
type Message struct {
	Key     string
	Headers map[string]string
	Raw     []byte // nil for a tombstone
	At      time.Time
}

// MessageOf returns a record's message.
func MessageOf(record *kgo.Record) Message {
	m := Message{Key: string(record.Key), Raw: record.Value, Headers: map[string]string{}, At: record.Timestamp}
	for _, header := range record.Headers {
		m.Headers[header.Key] = string(header.Value)
	}
	return m
}

// ID returns the row's id.
func (m Message) ID() string { return m.Headers["nowstream.sys_id"] }

// Action returns insert, update or delete.
func (m Message) Action() string { return m.Headers["action"] }

// Fields returns a JSON value's fields as text, without the nulls.
func (m Message) Fields() map[string]string {
	var raw map[string]json.RawMessage
	if json.Unmarshal(m.Raw, &raw) != nil {
		return nil
	}
	fields := map[string]string{}
	for name, value := range raw {
		text := string(value)
		if value[0] == '"' && json.Unmarshal(value, &text) != nil || string(value) == "null" {
			continue
		}
		fields[name] = text
	}
	return fields
}

// fetchWait is short because a consumer's first fetch may leave out partitions, which then wait for the second.
const fetchWait = 10 * time.Millisecond

// Consumer is an ordinary read_committed consumer of one topic.
type Consumer struct {
	client *kgo.Client
	topic  string
}

// Consume returns a consumer at the start of a topic, which is closed when the test ends.
func (r *Rig) Consume(topic string) Consumer {
	r.T.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Addr()), kgo.Dialer(r.Network.Dial), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(fetchWait))
	r.must(err)
	r.T.Cleanup(client.Close)
	return Consumer{client, topic}
}

// Drain returns what has been committed since the last call. It takes a little virtual time.
func (c Consumer) Drain() (records []*kgo.Record) {
	c.client.ResumeFetchTopics(c.topic)
	defer c.client.PauseFetchTopics(c.topic) // or it would fetch a hundred times in each virtual second
	for {
		// Virtual time passes only when all else is at rest, so a timeout that outlasts a fetch means that nothing more is there.
		ctx, cancel := context.WithTimeout(context.Background(), 2*fetchWait)
		fetched := c.client.PollFetches(ctx).Records()
		cancel()
		if len(fetched) == 0 {
			return records
		}
		records = append(records, fetched...)
	}
}

type reader struct {
	Consumer
	messages []Message
}

// Messages returns what a topic holds, each partition in order. It takes a little virtual time.
func (r *Rig) Messages(topic string) []Message {
	r.T.Helper()
	if r.Broker.TopicInfo(topic) == nil {
		return nil
	}
	rd := r.readers[topic]
	if rd == nil {
		rd = &reader{Consumer: r.Consume(topic)}
		r.readers[topic] = rd
	}
	for _, record := range rd.Drain() {
		rd.messages = append(rd.messages, MessageOf(record))
	}
	return rd.messages
}

// Forget has the next Messages read a topic from its start with a new consumer, as after compaction.
func (r *Rig) Forget(topic string) { delete(r.readers, topic) }

// Actions returns the actions of the messages about one row, in order.
func (r *Rig) Actions(topic, id string) []string {
	r.T.Helper()
	var actions []string
	for _, m := range r.Messages(topic) {
		if m.ID() == id {
			actions = append(actions, m.Action())
		}
	}
	return actions
}

// Compact returns what compaction leaves of messages, and a sink holds: the last of each key, unless it is a tombstone.
func Compact(messages []Message) map[string]Message {
	live := map[string]Message{}
	for _, m := range messages {
		live[m.Key] = m
		if m.Raw == nil {
			delete(live, m.Key)
		}
	}
	return live
}

// Compacted is Compact of a topic's Messages.
func (r *Rig) Compacted(topic string) map[string]Message {
	r.T.Helper()
	return Compact(r.Messages(topic))
}

// LedgerKeys counts the keys that compaction would leave in the ledger topic.
func (r *Rig) LedgerKeys() int {
	r.T.Helper()
	return len(r.Compacted(r.Config.Name + ".ledger"))
}
