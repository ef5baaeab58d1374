package stream

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
)

// State is what a stream has committed.
type State struct {
	cursor cursor.Cursor
	ledger *cursor.Ledger
	shapes []shape
	// retired holds the ledgers of other generations, until their entries are removed from the topic.
	retired map[int]*cursor.Ledger
	// unusable says why the stored state cannot be run from. Setting or resetting the cursor cures that.
	unusable error
}

// States holds the state of one partition's streams. It is not safe for concurrent use.
type States struct {
	offsets *cursor.OffsetStore
	loaded  map[string]*State
	// ledgers holds what the ledger topic replays to, by stream and generation.
	ledgers map[string]map[int]*storedLedger
}

type storedLedger struct {
	cursor.Ledger
	err error
}

// Load reads a partition of both state topics to its end. The caller has fenced its last owner.
func Load(ctx context.Context, cluster *kafka.Cluster, offsets *cursor.OffsetStore, partition int32) (*States, error) {
	if err := offsets.ReadToEnd(ctx, partition); err != nil {
		return nil, err
	}
	s := &States{offsets: offsets, loaded: map[string]*State{}, ledgers: map[string]map[int]*storedLedger{}}
	if err := cluster.Replay(ctx, offsets.Ledger, map[int32]int64{partition: 0}, kafka.Latest, s.restore); err != nil {
		return nil, fmt.Errorf("read %s: %w", offsets.Ledger, err)
	}
	return s, nil
}

func (s *States) restore(record *kgo.Record) error {
	stream, generation, id, err := cursor.ParseKey(record.Key)
	if err != nil {
		return nil // no stream can have written it, so none can miss it
	}
	if s.ledgers[stream] == nil {
		s.ledgers[stream] = map[int]*storedLedger{}
	}
	ledger := s.ledgers[stream][generation]
	if ledger == nil {
		ledger = &storedLedger{}
		s.ledgers[stream][generation] = ledger
	}
	if err := ledger.Restore(id, record.Value); err != nil {
		ledger.err = cmp.Or(ledger.err, err)
		ledger.Put(id, cursor.Entry{})
	}
	return nil
}

// Of returns a stream's state.
func (s *States) Of(stream string) *State {
	if s.loaded[stream] == nil {
		s.loaded[stream] = s.load(stream)
		delete(s.ledgers, stream)
	}
	return s.loaded[stream]
}

func (s *States) load(stream string) *State {
	state := &State{ledger: &cursor.Ledger{}, retired: map[int]*cursor.Ledger{}}
	state.cursor, state.unusable = s.offsets.Cursor(stream)
	begun := state.cursor.Source != cursor.Source{}
	for generation, ledger := range s.ledgers[stream] {
		if !begun || generation != state.cursor.Generation {
			state.retired[generation] = &ledger.Ledger
			continue
		}
		state.ledger = &ledger.Ledger
		if ledger.err != nil {
			state.unusable = cursor.Unusable("ledger", stream, ledger.err)
		}
	}
	if _, taken := state.retired[state.cursor.Generation]; taken {
		// Entries that have lost their cursor say nothing about what a new backfill has published.
		state.cursor.Generation = state.NextGeneration()
	}
	if value := s.offsets.Value(cursor.KindColumns, stream); value != nil {
		columns, err := cursor.Unmarshal[storedColumns](value)
		if err != nil {
			state.unusable = cursor.Unusable("columns", stream, err)
		}
		state.shapes = columns.Shapes
	}
	return state
}

// NextGeneration returns a generation that no ledger has.
func (s *State) NextGeneration() int {
	newest := s.cursor.Generation
	for generation := range s.retired {
		newest = max(newest, generation)
	}
	return newest + 1
}

// Reset retires the ledger, once the cursor of a new generation has been committed.
func (s *State) Reset(fresh cursor.Cursor) {
	if s.ledger.Len() > 0 {
		s.retired[s.cursor.Generation] = s.ledger
	}
	*s = State{cursor: fresh, ledger: &cursor.Ledger{}, retired: s.retired}
}

func (s *State) retiredLedgers() map[int]ledgerReader {
	ledgers := map[int]ledgerReader{}
	for generation, ledger := range s.retired {
		ledgers[generation] = ledger
	}
	return ledgers
}

func (s *State) apply(c cursor.Cursor, entries map[string]cursor.Entry, expired expiredEntries) {
	s.cursor = c
	for id, entry := range entries {
		s.ledger.Put(id, entry)
	}
	ledger := cmp.Or(s.retired[expired.generation], s.ledger)
	for _, id := range expired.ids {
		ledger.Remove(id)
	}
	if ledger.Len() == 0 {
		delete(s.retired, expired.generation)
	}
}
