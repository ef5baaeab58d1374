// Consumer prints the changes in a nowstream topic, JSON or Avro, as one JSON object a line.
//
//	go run ./examples/consumer -brokers localhost:9092 -registry http://localhost:8081 -topic servicenow.incident
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

func main() {
	brokers := flag.String("brokers", "localhost:9092", "Kafka brokers, separated by commas")
	registry := flag.String("registry", "http://localhost:8081", "the schema registry, for Avro")
	topic := flag.String("topic", "servicenow.incident", "the topic to read from its start")
	limit := flag.Int("n", 0, "stop after this many messages; 0 reads until interrupted")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := consume(ctx, os.Stdout, strings.Split(*brokers, ","), *registry, *topic, *limit)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

type change struct {
	Key     string            `json:"key"`
	Headers map[string]string `json:"headers"`
	Value   json.RawMessage   `json:"value"` // null for a tombstone
}

func consume(ctx context.Context, out io.Writer, brokers []string, registryURL, topic string, limit int) error {
	// Without read_committed, a consumer also sees the messages of aborted transactions, and so sees some twice.
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	registry, err := sr.NewClient(sr.URLs(registryURL))
	if err != nil {
		return err
	}
	values, lines := decoder{registry: registry, schemas: map[int]avro.Schema{}}, json.NewEncoder(out)

	for count := 0; ; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			c := change{Key: string(record.Key), Headers: map[string]string{}}
			for _, header := range record.Headers {
				c.Headers[header.Key] = string(header.Value)
			}
			c.Value, err = values.asJSON(ctx, record.Value)
			if err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
			}
			if err := lines.Encode(c); err != nil {
				return err
			}
			count++
			if count == limit {
				return nil
			}
		}
	}
}
