// Command timeinstate works out how long each ticket has spent in each state, from the JSON topics of a stream
// that has `with: [changes]`. It reads what they hold now, prints CSV, and exits.
//
//	go run ./examples/timeinstate -brokers localhost:9092 -topic servicenow.incident
package main

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the brokers, with commas between")
	topic := flag.String("topic", "servicenow.incident", "the topic of the tickets")
	field := flag.String("field", "state", "the field to follow")
	flag.Parse()
	log.SetFlags(0)
	if err := report(context.Background(), os.Stdout, strings.Split(*brokers, ","), *topic, *field); err != nil {
		log.Fatal(err)
	}
}

// save is a message of the .changes topic. A ticket's saves share a key, so they arrive in order.
type save struct {
	ID        string    `json:"sys_id"`
	At        time.Time `json:"at"`
	Unaudited int       `json:"unaudited_saves"`
	Changes   []struct {
		Field    string
		Old, New json.RawMessage
	}
}

// unknown stands for the time in which saves were not audited, and so may have changed the state.
const unknown = "unknown"

type ticket struct {
	// last is the time of its last save, or of its creation, which is not audited.
	last time.Time
	// stay is its time in the present state. The save that ends the stay says which state that was.
	stay  time.Duration
	spent map[string]time.Duration
}

func (t *ticket) add(s save, field string) {
	if s.Unaudited > 0 {
		t.spent[unknown] += t.stay + s.At.Sub(t.last)
		t.stay = 0
	} else {
		t.stay += s.At.Sub(t.last)
	}
	t.last = s.At
	for _, change := range s.Changes {
		if change.Field == field {
			t.spent[strings.Trim(string(change.Old), `"`)] += t.stay
			t.stay = 0
		}
	}
}

// report counts only the stays that have ended.
func report(ctx context.Context, out io.Writer, brokers []string, topic, field string) error {
	tickets := map[string]*ticket{}
	err := consume(ctx, brokers, topic, func(value []byte) error {
		var row struct {
			ID      string    `json:"sys_id"`
			Created time.Time `json:"sys_created_on"`
		}
		err := json.Unmarshal(value, &row)
		if !row.Created.IsZero() {
			tickets[row.ID] = &ticket{last: row.Created, spent: map[string]time.Duration{}}
		}
		return err
	})
	if err != nil {
		return err
	}
	err = consume(ctx, brokers, topic+".changes", func(value []byte) error {
		var s save
		err := json.Unmarshal(value, &s)
		if t := tickets[s.ID]; t != nil {
			t.add(s, field)
		}
		return err
	})
	if err != nil {
		return err
	}
	lines := [][]string{{"sys_id", field, "seconds"}}
	for _, id := range slices.Sorted(maps.Keys(tickets)) {
		spent := tickets[id].spent
		for _, state := range slices.Sorted(maps.Keys(spent)) {
			lines = append(lines, []string{id, state, strconv.Itoa(int(spent[state].Seconds()))})
		}
	}
	return csv.NewWriter(out).WriteAll(lines)
}

// consume visits the committed values up to the topic's present end, and passes over tombstones.
func consume(ctx context.Context, brokers []string, topic string, visit func(value []byte) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords()) // a transaction's marker is what shows that the end is reached
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, ends.Error()); err != nil {
		return fmt.Errorf("read %s: %w", topic, err)
	}
	left := ends[topic]
	maps.DeleteFunc(left, func(partition int32, end kadm.ListedOffset) bool {
		return starts[topic][partition].Offset >= end.Offset
	})
	for len(left) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= left[record.Partition].Offset {
				delete(left, record.Partition)
			}
			if record.Attrs.IsControl() || record.Value == nil {
				continue
			}
			if err := visit(record.Value); err != nil {
				return fmt.Errorf("%s, partition %d, offset %d: %w", topic, record.Partition, record.Offset, err)
			}
		}
	}
	return nil
}
