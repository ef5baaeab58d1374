//go:build interop && linux

package interop_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/rig"
)

// trial is a simulated instance whose tables are being edited, and the settings that stream them to a cluster.
type trial struct {
	*e2e.Site
	cluster     *cluster.Cluster
	tables      []string
	topicPrefix string
	// stopEdits returns how many changes were made since startEdits.
	stopEdits func() int

	// excused are rows that may be missing or stale.
	excused []string
}

// newTrial starts the edits, and no worker. The settings are NAME=value lines.
func newTrial(t *testing.T, c *cluster.Cluster, settings ...string) *trial {
	t.Helper()
	return newTrialOf(t, c, simulator.Sample{Incidents: 200}, settings...)
}

func newTrialOf(t *testing.T, c *cluster.Cluster, sample simulator.Sample, settings ...string) *trial {
	t.Helper()
	readers.Java(t) // skips or installs now, and not with a fault under way
	tables := []string{"incident", "problem", "change_request"}
	site := e2e.New(t, sandbox.Options{Tables: tables, Instance: simulator.Options{KeepHistory: true}})
	site.Instance.Seed(sample)
	site.Brokers = c.Brokers()
	site = site.With("KAFKA_BROKERS="+site.Brokers, "NOWSTREAM_POLL_INTERVAL=500ms", "NOWSTREAM_SWEEP_INTERVAL=3s").With(settings...)
	tr := &trial{Site: site, cluster: c, tables: tables, topicPrefix: site.Topic("")}
	tr.startEdits()
	return tr
}

func (tr *trial) startEdits() {
	tr.stopEdits = tr.Instance.StartActivity(simulator.Activity{PerSecond: 20, Tables: tr.tables, LateShare: 0.05, LateBy: time.Second})
}

// Topic returns the topic of a table's stream.
func (tr *trial) Topic(table string) string { return tr.topicPrefix + table }

func (tr *trial) topics() (topics []string) {
	for _, table := range tr.tables {
		topics = append(topics, tr.Topic(table))
	}
	return topics
}

func (tr *trial) start(workerID string) *e2e.Process {
	return tr.With("NOWSTREAM_WORKER_ID=" + workerID).Start("run")
}

// awaitFlow waits until every topic has a committed live change that was published after the call.
func (tr *trial) awaitFlow() {
	tr.T.Helper()
	began := time.Now()
	client := tr.Client(kgo.ConsumeTopics(tr.topics()...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.MetadataMaxAge(time.Second), kgo.FetchMaxWait(500*time.Millisecond))
	defer client.Close()
	flowing := map[string]bool{}
	e2e.Until(tr.T, "changes flow to every topic", func() bool {
		ctx, cancel := context.WithTimeout(tr.T.Context(), time.Second)
		defer cancel()
		for record := range client.PollFetches(ctx).RecordsAll() {
			if record.Timestamp.After(began) && rig.MessageOf(record).Headers["nowstream.origin"] == "live" {
				flowing[record.Topic] = true
			}
		}
		return len(flowing) == len(tr.tables)
	})
}

// finish ends the edits, and demands that the workers catch up and end cleanly, and that Kafka's Java consumer
// then finds each topic equal to its table, with nothing repeated or out of order. It returns what the consumer read.
func (tr *trial) finish(workers ...*e2e.Process) map[string]readers.Topic {
	tr.T.Helper()
	tr.stopEdits()
	time.Sleep(2 * time.Second) // until the last late commit
	java := readers.Java(tr.T)
	var findings []string
	defer func() {
		if len(findings) > 0 {
			tr.T.Logf("%d findings, the first: %s", len(findings), findings[0])
		}
	}()
	e2e.Until(tr.T, "the topics equal the tables", func() bool {
		findings = tr.findings(tr.read(java))
		return len(findings) == 0
	})
	for _, worker := range workers {
		worker.Stop()
	}
	return tr.judge(java)
}

func (tr *trial) read(reader readers.Reader) map[string]readers.Topic {
	tr.T.Helper()
	return reader.Read(tr.T, tr.Brokers, tr.RegistryURL, tr.topics()...)
}

// judge fails the test unless the reader finds the topics equal to the tables now.
func (tr *trial) judge(reader readers.Reader) map[string]readers.Topic {
	tr.T.Helper()
	topics := tr.read(reader)
	if findings := tr.findings(topics); len(findings) > 0 {
		tr.T.Fatalf("%s has %d findings, among them:\n%s", reader.Name, len(findings), strings.Join(findings[:min(len(findings), 5)], "\n"))
	}
	for _, table := range tr.tables {
		messages, counts := topics[tr.Topic(table)].Messages, map[string]int{}
		for _, m := range messages {
			counts[m.Headers["nowstream.origin"]]++
			counts[m.Action()]++
		}
		tr.T.Logf("%s: the topic equals the %d rows of %s, in %d messages (%d backfilled, %d live, %d deletes)",
			reader.Name, tr.Instance.Count(table), table, len(messages), counts["backfill"], counts["live"], counts["delete"])
	}
	return topics
}

func (tr *trial) findings(topics map[string]readers.Topic) (findings []string) {
	for _, table := range tr.tables {
		messages := topics[tr.Topic(table)].Messages
		judgement := rig.Judgement{Table: table, Excused: func(id string) bool { return slices.Contains(tr.excused, id) }}
		if topics[tr.Topic(table)].Avro > 0 {
			judgement.Decimals = []string{"u_hours_lost"}
		}
		findings = append(findings, judgement.Findings(messages, tr.Instance.History(table), tr.Instance.Rows(table))...)
	}
	return findings
}

// logContents counts what the logs of some topics hold, committed or not.
type logContents struct {
	records, markers int
	offsets          int // more than the records and markers once the log cleaner has removed some
}

func (tr *trial) contents(topics ...string) (found logContents) {
	tr.T.Helper()
	ctx, cancel := context.WithTimeout(tr.T.Context(), time.Minute)
	defer cancel()
	ends, err := tr.cluster.Admin.ListEndOffsets(ctx, topics...)
	must(tr.T, errors.Join(err, ends.Error()))
	client := tr.Client(kgo.ConsumeTopics(topics...), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	unfinished := 0
	for _, end := range ends.Offsets().Sorted() {
		found.offsets += int(end.At)
		unfinished += int(min(end.At, 1))
	}
	for unfinished > 0 {
		fetches := client.PollFetches(ctx)
		must(tr.T, fetches.Err())
		for record := range fetches.RecordsAll() {
			end := ends[record.Topic][record.Partition].Offset
			switch {
			case record.Offset >= end:
			case record.Attrs.IsControl():
				found.markers++
			default:
				found.records++
			}
			if record.Offset == end-1 {
				unfinished--
			}
		}
	}
	return found
}
