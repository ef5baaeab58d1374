// Package deadletter lists the rows that could not be published, and says which of them still are not.
package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/related"
)

// The states of a Letter.
const (
	// Open says that the row is still not published.
	Open = "open"
	// Resolved says that the row has been published, or has gone, since.
	Resolved = "resolved"
	// Untracked says that no ledger has the row, as with a share's.
	Untracked = "untracked"
)

// Letter is the newest dead letter about one row.
type Letter struct {
	Stream string `json:"stream"`
	Table  string `json:"table"`
	ID     string `json:"sys_id"`
	State  string `json:"state"`
	Reason string `json:"reason"`
	// At is zero for an open row whose dead letter has expired.
	At time.Time `json:"at,omitzero"`
	// Kind is the value of with that publishes the row, if it is an open related record.
	Kind string `json:"-"`
}

type key struct{ stream, id string }

// source is one of the tables whose rows a stream publishes.
type source struct{ stream, table string }

const expired = "its dead letter has expired; a retry writes another"

// List returns the letters of one stream or share, or with "" of all, sorted by stream and time.
func List(ctx context.Context, cluster *kafka.Cluster, store *cursor.OffsetStore, stream string) ([]Letter, error) {
	wanted := func(name string) bool { return stream == "" || strings.EqualFold(name, stream) }
	letters, err := read(ctx, cluster, store.DeadLetters, wanted)
	if err != nil {
		return nil, err
	}
	// The cursors must be newer than the letters, or a new letter would pass for resolved.
	if err := store.Sync(ctx); err != nil {
		return nil, err
	}
	tracked := map[source]bool{}
	for _, name := range store.Names(cursor.KindCursor) {
		// The ledger of format 1 does not mark dead letters.
		c, err := store.Cursor(name)
		if !wanted(name) || err != nil || c.Settings == "" {
			continue
		}
		ids, err := store.DeadLetterIDs(ctx, name, c)
		if err != nil {
			return nil, err
		}
		tracked[source{name, c.Source.Table}] = true
		for _, id := range ids {
			letter := cmp.Or(letters[key{name, id}], Letter{Stream: name, Table: c.Source.Table, ID: id, Reason: expired})
			letter.State = Open
			letters[key{name, id}] = letter
		}
		for kind, place := range c.Related {
			ids, err := store.RelatedDeadLetterIDs(ctx, name, kind, place)
			if err != nil {
				return nil, err
			}
			from := source{name, related.RelationOf(kind).Table}
			tracked[from] = true
			openRelated(letters, from, kind, ids)
		}
	}
	all := slices.AppendSeq([]Letter{}, maps.Values(letters))
	for i, letter := range all {
		if letter.State != Open && tracked[source{letter.Stream, letter.Table}] {
			all[i].State = Resolved
		}
	}
	slices.SortFunc(all, func(a, b Letter) int {
		return cmp.Or(cmp.Compare(a.Stream, b.Stream), a.At.Compare(b.At), cmp.Compare(a.ID, b.ID))
	})
	return all, nil
}

// openRelated marks the letters of related records as open. A save has one letter for all of its audit rows,
// so an id without one stands for an expired letter only if none is left.
func openRelated(letters map[key]Letter, from source, kind string, ids []string) {
	found := false
	for _, id := range ids {
		if letter, ok := letters[key{from.stream, id}]; ok {
			letter.State, letter.Kind, found = Open, kind, true
			letters[key{from.stream, id}] = letter
		}
	}
	if !found && len(ids) > 0 {
		letters[key{from.stream, ids[0]}] = Letter{Stream: from.stream, Table: from.table, ID: ids[0], State: Open, Reason: expired, Kind: kind}
	}
}

// read returns the topic's newest letter about each row. It passes over records that are no dead letters.
func read(ctx context.Context, cluster *kafka.Cluster, topic string, wanted func(stream string) bool) (map[key]Letter, error) {
	partitions, err := cluster.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	from, letters := map[int32]int64{}, map[key]Letter{}
	for partition := range partitions {
		from[partition] = 0
	}
	err = cluster.Replay(ctx, topic, from, kafka.Latest, func(record *kgo.Record) error {
		var letter Letter
		if json.Unmarshal(record.Value, &letter) == nil && letter.Table != "" && wanted(letter.Stream) {
			letter.State, letter.At = Untracked, record.Timestamp.UTC()
			letters[key{letter.Stream, letter.ID}] = letter
		}
		return nil
	})
	return letters, err
}
