package stream

import (
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

// State is what a stream has committed.
type State struct {
	name    string
	offsets *cursor.OffsetStore
	ledgers *cursor.Ledgers

	cursor      cursor.Cursor
	differences []cursor.KnownDifference
	// resync is the progress or the result of the last one.
	resync status.Resync
	// retired lists the other generations that have entries, until those are removed from the topic.
	retired []int
	// reset says that an operator has asked for every row to be published again.
	reset bool
	// format1 is nil once no entry of that format is left.
	format1 *format1Hashes
	// unusable says why the stored state cannot be run from. Setting or resetting the cursor cures that.
	unusable error
}

// States holds the state of one partition's streams. Of is not safe for concurrent use.
type States struct {
	*cursor.Ledgers
	offsets *cursor.OffsetStore
	loaded  map[string]*State
}

// Load reads a partition of both state topics to its end, the ledger into its copy under dir.
// The caller has fenced the partition's last owner, and closes the result.
func Load(ctx context.Context, offsets *cursor.OffsetStore, partition int32, dir string, log *slog.Logger) (*States, error) {
	if err := offsets.ReadToEnd(ctx, partition); err != nil {
		return nil, err
	}
	ledgers, err := offsets.OpenLedgers(ctx, partition, dir, log)
	if err != nil {
		return nil, err
	}
	return &States{Ledgers: ledgers, offsets: offsets, loaded: map[string]*State{}}, nil
}

// Of returns a stream's state.
func (s *States) Of(stream string) *State {
	if s.loaded[stream] == nil {
		s.loaded[stream] = s.load(stream)
	}
	return s.loaded[stream]
}

// storedDifferences is the value of a stream's record of known differences.
type storedDifferences struct {
	Generation  int                      `json:"generation"`
	Differences []cursor.KnownDifference `json:"differences"`
}

func (s *States) load(stream string) *State {
	state := &State{name: stream, offsets: s.offsets, ledgers: s.Ledgers, resync: s.offsets.LastResync(stream)}
	state.cursor, state.unusable = s.offsets.Cursor(stream)
	state.reset = s.offsets.Value(cursor.KindCursor, stream) != nil && !state.cursor.Begun() && state.cursor.Began.IsZero()
	state.retire()
	state.differences = loadDifferences(s.offsets, stream, state.cursor)
	if err := state.loadFormat1(); err != nil {
		state.unusable = err
	}
	return state
}

// loadDifferences passes over a record that cannot be read, since known differences only save work.
func loadDifferences(offsets *cursor.OffsetStore, stream string, c cursor.Cursor) []cursor.KnownDifference {
	known, err := cursor.Unmarshal[storedDifferences](offsets.Value(cursor.KindDifferences, stream))
	if err != nil || known.Generation != c.Generation {
		return nil
	}
	return known.Differences
}

// retire lists the ledgers that are not the cursor's. Entries that have no cursor say nothing about what a new backfill has published.
func (s *State) retire() {
	s.retired = s.ledgers.Generations(s.name)
	if s.cursor.Begun() {
		s.retired = slices.DeleteFunc(s.retired, func(generation int) bool { return generation == s.cursor.Generation })
	} else if slices.Contains(s.retired, s.cursor.Generation) {
		s.cursor.Generation = s.NextGeneration()
	}
}

// NextGeneration returns a generation that no ledger has.
func (s *State) NextGeneration() int {
	return slices.Max(append([]int{s.cursor.Generation}, s.retired...)) + 1
}

// Reset retires the ledger, once the cursor of a new generation has been committed.
func (s *State) Reset(fresh cursor.Cursor) {
	*s = State{name: s.name, offsets: s.offsets, ledgers: s.ledgers, cursor: fresh, resync: s.resync, reset: fresh.Began.IsZero()}
	s.retire()
}

func (s *State) ledger() cursor.Ledger { return s.ledgerOf(s.cursor.Generation) }

func (s *State) ledgerOf(generation int) cursor.Ledger { return s.ledgers.Of(s.name, generation) }

// ledgerLost reports whether the ledger topic has been deleted or emptied since the cursor was stored.
func (s *State) ledgerLost() bool {
	c := s.cursor
	empty := !slices.Contains(s.ledgers.Generations(s.name), c.Generation)
	return c.Totals.Entries > 0 && empty || differ(c.LedgerID, s.ledgers.TopicID())
}

// differ compares two ids, either of which may be unknown.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

func (s *State) differencesRecord(differences []cursor.KnownDifference) *kgo.Record {
	var value []byte
	if len(differences) > 0 {
		value = cursor.Marshal(storedDifferences{s.cursor.Generation, differences})
	}
	return s.offsets.Record(cursor.KindDifferences, s.name, value)
}
