// Sqlite keeps a SQLite table in step with a nowstream Avro topic: inserts, updates, deletes and new columns.
// It needs the sqlite3 program, and a topic that holds one stream keyed by a field that does not change.
//
//	go run ./examples/sqlite -brokers localhost:9092 -registry http://localhost:8081 -topic servicenow.incident -db mirror.db
//
// Rows and Kafka offsets are stored in one SQLite transaction, so it can be stopped at any time and resumes exactly.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

type settings struct {
	brokers, registry, topic, db, table string
	once                                bool
}

func main() {
	var s settings
	flag.StringVar(&s.brokers, "brokers", "localhost:9092", "Kafka brokers, separated by commas")
	flag.StringVar(&s.registry, "registry", "http://localhost:8081", "the schema registry")
	flag.StringVar(&s.topic, "topic", "servicenow.incident", "the Avro topic")
	flag.StringVar(&s.db, "db", "mirror.db", "the database file")
	flag.StringVar(&s.table, "table", "", "the table to keep; default: the topic's name after its last dot")
	flag.BoolVar(&s.once, "once", false, "exit at the end of the topic")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := follow(ctx, s)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func follow(ctx context.Context, s settings) error {
	if s.table == "" {
		s.table = s.topic[strings.LastIndex(s.topic, ".")+1:]
	}
	registry, err := sr.NewClient(sr.URLs(s.registry))
	if err != nil {
		return err
	}
	m, err := openMirror(s.db, s.table, registry)
	if err != nil {
		return err
	}
	// A transaction's marker is the last offset of a partition, so only by seeing it can the end be told.
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(s.brokers, ",")...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	starts, startErr := admin.ListStartOffsets(ctx, s.topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, s.topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return fmt.Errorf("find topic %s, which its stream creates when it first runs: %w", s.topic, err)
	}
	resume := map[int32]kgo.Offset{}
	for partition, start := range starts[s.topic] {
		m.next[partition] = max(m.next[partition], start.Offset)
		resume[partition] = kgo.NewOffset().At(m.next[partition])
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: resume})

	for !s.once || m.isBehind(ends[s.topic]) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		if err := m.apply(ctx, fetches.Records()); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) isBehind(ends map[int32]kadm.ListedOffset) bool {
	for partition, end := range ends {
		if m.next[partition] < end.Offset {
			return true
		}
	}
	return false
}
