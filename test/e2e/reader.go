package e2e

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/test/rig"
)

// reader is an ordinary read_committed consumer of one topic.
type reader struct {
	client   *kgo.Client
	next     map[int32]int64
	messages []rig.Message
}

// Client returns a Kafka client for the site's brokers, which is closed when the test ends.
func (s *Site) Client(options ...kgo.Opt) *kgo.Client {
	s.T.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(s.Brokers, ",")...))...)
	must(s.T, err)
	s.T.Cleanup(client.Close)
	return client
}

// Messages returns all that has been committed to a topic, each partition in order. A missing topic has none.
func (s *Site) Messages(topic string) []rig.Message {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r := s.readers[topic]
	if r == nil {
		// A transaction's marker is often the last record, and shows that the end has been reached.
		r = &reader{client: s.Client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords()), next: map[int32]int64{}}
	}
	ends, err := kadm.NewClient(r.client).ListCommittedOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); errors.Is(err, kerr.UnknownTopicOrPartition) || kerr.IsRetriable(err) && len(r.next) == 0 {
		r.client.Close() // it would remember that the topic is missing
		delete(s.readers, topic)
		return nil
	}
	must(s.T, err)
	if s.readers[topic] == nil {
		s.readers[topic] = r
		r.client.AddConsumeTopics(topic)
	}
	for partition, end := range ends[topic] {
		for r.next[partition] < end.Offset {
			must(s.T, r.poll(ctx))
		}
	}
	return r.messages
}

func (r *reader) poll(ctx context.Context) error {
	fetches := r.client.PollFetches(ctx)
	for record := range fetches.RecordsAll() {
		r.next[record.Partition] = record.Offset + 1
		if !record.Attrs.IsControl() {
			r.messages = append(r.messages, rig.MessageOf(record))
		}
	}
	return fetches.Err()
}

// Findings lists what is lost, repeated, invented, out of order or secret in a JSON topic, by default the table's.
func (s *Site) Findings(j rig.Judgement) []string {
	s.T.Helper()
	if j.Topic == "" {
		j.Topic = s.Topic(j.Table)
	}
	return j.Findings(s.Messages(j.Topic), s.Instance.History(j.Table), s.Instance.Rows(j.Table))
}

// Judge fails the test if there are any Findings.
func (s *Site) Judge(j rig.Judgement) {
	s.T.Helper()
	if findings := s.Findings(j); len(findings) > 0 {
		s.T.Fatalf("%s: %d findings, among them:\n%s", j.Table, len(findings), strings.Join(findings[:min(len(findings), 5)], "\n"))
	}
}

// InStep fails the test unless each table's topic replays to exactly the table, with no version twice.
func (s *Site) InStep(tables ...string) {
	s.T.Helper()
	for _, table := range tables {
		s.Judge(rig.Judgement{Table: table})
	}
}

// AwaitInStep waits until InStep holds, for tables that are no longer being changed.
func (s *Site) AwaitInStep(tables ...string) {
	s.T.Helper()
	for _, table := range tables {
		var findings []string
		defer func() {
			if len(findings) > 0 {
				s.T.Logf("%s: %d findings, the first: %s", table, len(findings), findings[0])
			}
		}()
		Until(s.T, "the topic is in step with "+table, func() bool {
			findings = s.Findings(rig.Judgement{Table: table})
			return len(findings) == 0
		})
	}
}
