package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// detailWidth keeps a change on one line of an ordinary terminal.
const detailWidth = 56

// feed shows the demo's topics as an ordinary read_committed consumer receives them.
type feed struct {
	*app
	consumer *kgo.Client
	streams  []config.Stream
	// rows holds the last value of each key, to tell what an update changed.
	rows map[string][]byte
	// backfilled counts messages by topic, and changes counts the later ones by action.
	backfilled, changes map[string]int64
	// began is when the demo did. Older notes and saves are the tickets' history, and are not shown.
	began time.Time
}

func newFeed(a *app, cfg *config.Config) (*feed, error) {
	var topics []string
	for _, s := range cfg.Streams {
		topic := s.TopicName(sandbox.InstanceName)
		topics = append(topics, topic)
		for _, kind := range s.With {
			topics = append(topics, config.RelatedTopic(topic, kind))
		}
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(cfg.Kafka.Brokers...), kgo.ConsumeTopics(topics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(500*time.Millisecond), kgo.MetadataMinAge(redrawInterval),
		kgo.KeepRetryableFetchErrors())
	return &feed{a, consumer, cfg.Streams, map[string][]byte{}, map[string]int64{}, map[string]int64{}, time.Now().Truncate(time.Second)}, err
}

// showBackfill returns once the consumer has all that the worker's backfills published, or ctx ends.
func (f *feed) showBackfill(ctx context.Context, worker *connector.Connector, rows int64) error {
	defer f.stderr.hideProgress()
	began := time.Now()
	for received := int64(0); ctx.Err() == nil; {
		f.stderr.showProgress("Backfill", status.Progress{Rows: received, Total: rows})
		n, err := f.poll(ctx)
		if err != nil {
			return err
		}
		received += n
		streams, done, published := worker.Streams(), 0, int64(0)
		for _, s := range streams {
			if s.State == status.Failed {
				return fmt.Errorf("stream %s: %s; %s", s.Name, s.Error, s.Remedy)
			}
			published += s.Counts.Inserts
			if s.Phase == status.PhaseTail {
				done++
			}
		}
		if done == len(f.streams) && received >= published {
			f.stderr.hideProgress()
			return f.summarizeBackfill(time.Since(began))
		}
	}
	return nil
}

func (f *feed) summarizeBackfill(took time.Duration) error {
	var text strings.Builder
	fmt.Fprintf(&text, "The backfill took %.1f s:\n\n", took.Seconds())
	for _, s := range f.streams {
		topic := s.TopicName(sandbox.InstanceName)
		fmt.Fprintf(&text, "  %-26s %6s rows as %s\n", topic, humanize.Comma(f.backfilled[topic]), s.Format)
	}
	return f.print(text.String() + "\nLive changes, as a consumer receives them:\n\n")
}

func (f *feed) showChanges(ctx context.Context) error {
	for ctx.Err() == nil {
		if _, err := f.poll(ctx); err != nil {
			return err
		}
	}
	return f.print(fmt.Sprintf("\nReceived after the backfill: %d inserted, %d updated, %d deleted.\n",
		f.changes[config.Insert], f.changes[config.Update], f.changes[config.Delete]))
}

// poll waits a moment for messages, prints those that are changes, and returns how many were rows.
func (f *feed) poll(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, redrawInterval)
	defer cancel()
	fetches := f.consumer.PollFetches(ctx)
	records := fetches.Records()
	var lines strings.Builder
	// The client retries everything by itself, except a topic that has been deleted and created again.
	for _, failed := range fetches.Errors() {
		if !errors.Is(failed.Err, kerr.UnknownTopicID) {
			continue
		}
		f.consumer.PurgeTopicsFromConsuming(failed.Topic)
		f.consumer.AddConsumeTopics(failed.Topic)
		if f.backfilled[failed.Topic] > 0 {
			f.backfilled[failed.Topic] = 0
			fmt.Fprintf(&lines, "  %s  %s was deleted, so it is read again from its start\n", time.Now().Format(time.TimeOnly), failed.Topic)
		}
	}
	var rows int64
	var related []*kgo.Record
	for _, r := range records {
		if parent, _ := producer.ReadRelated(r); parent.ID != "" {
			related = append(related, r)
			continue
		}
		rows++
		key, h := string(r.Key), producer.ReadHeaders(r)
		if action := h.Action; h.Origin == producer.Backfill {
			f.backfilled[r.Topic]++
		} else {
			f.changes[action]++
			name, detail := describeChange(action, key, f.rows[key], r.Value)
			switch h.Origin {
			case producer.Resync:
				detail = "published again on request"
			case producer.Reconcile:
				detail = "found by reconcile"
			}
			fmt.Fprintf(&lines, "  %s  %s  %-14s  %-10s  %s\n", r.Timestamp.Format(time.TimeOnly), action, h.Table, name, detail)
		}
		f.rows[key] = r.Value
	}
	for _, r := range related {
		lines.WriteString(f.describeRelated(r))
	}
	return rows, f.print(lines.String())
}

// describeRelated returns the line for a new work note, or for a save that changed a ticket's state.
func (f *feed) describeRelated(r *kgo.Record) string {
	parent, _ := producer.ReadRelated(r)
	var record struct {
		Element, Value, User string
		Changes              []struct {
			Field    string
			Old, New json.RawMessage
		}
	}
	if at, _, _ := producer.ParseVersion(producer.ReadHeaders(r).Version); at.Before(f.began) || json.Unmarshal(r.Value, &record) != nil {
		return ""
	}
	kind, detail := "note", record.Value
	for _, change := range record.Changes {
		if change.Field == "state" {
			kind, detail = "state", fmt.Sprintf("%s → %s by %s", change.Old, change.New, record.User)
		}
	}
	if detail == "" {
		return ""
	}
	name := cmp.Or(fieldsOf(f.rows[parent.ID])["number"], parent.ID)
	return fmt.Sprintf("  %s  %-6s  %-14s  %-10s  %s\n", r.Timestamp.Format(time.TimeOnly), kind, parent.Table, clip(name, 32), clip(detail, detailWidth))
}

// describeChange names a row, and says what an update changed or else what the row is about.
func describeChange(action, key string, old, value []byte) (name, detail string) {
	before, after := fieldsOf(old), fieldsOf(value)
	if action == config.Delete {
		after = before
	}
	name, detail = cmp.Or(after["number"], key), after["short_description"]
	if action == config.Update {
		var changes []string
		for _, field := range slices.Sorted(maps.Keys(after)) {
			if after[field] != before[field] && !strings.HasPrefix(field, "sys_") {
				changes = append(changes, fmt.Sprintf("%s %s → %s", field, brief(before[field]), brief(after[field])))
			}
		}
		if after != nil {
			// A work note is kept in the journal, and only counts as an edit of the row.
			detail = cmp.Or(strings.Join(changes, ", "), "sys_mod_count "+before["sys_mod_count"]+" → "+after["sys_mod_count"])
		}
	}
	return clip(name, 32), clip(detail, detailWidth)
}

// fieldsOf returns a JSON value's fields as text. A value in another format has none.
func fieldsOf(value []byte) map[string]string {
	var raw map[string]json.RawMessage
	if json.Unmarshal(value, &raw) != nil {
		return nil
	}
	fields := map[string]string{}
	for name, literal := range raw {
		var text string
		if json.Unmarshal(literal, &text) != nil {
			text = string(literal)
		}
		fields[name] = text
	}
	return fields
}

func brief(value string) string { return clip(cmp.Or(value, "empty"), 12) }

func clip(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		text = string(runes[:width-1]) + "…"
	}
	return printable(text)
}
