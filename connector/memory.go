package connector

import (
	"cmp"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/stored"
)

// memory is a stream's committed state.
type memory struct {
	cursor cursor.Cursor
	ledger *cursor.Ledger
	shapes []shape
	// retired holds the ledgers of other generations, until their entries are removed from the topic.
	retired map[int]*cursor.Ledger
	// unusable says why the stored state cannot be run from. Setting or resetting the cursor cures that.
	unusable error
}

// storedLedgers holds what a partition of the ledger topic replays to, by stream and generation.
type storedLedgers map[string]map[int]*storedLedger

type storedLedger struct {
	cursor.Ledger
	err error
}

func (all storedLedgers) restore(key, value []byte) {
	stream, generation, id, err := cursor.ParseKey(key)
	if err != nil {
		// No stream can have written it, so none can miss it.
		return
	}
	if all[stream] == nil {
		all[stream] = map[int]*storedLedger{}
	}
	ledger := all[stream][generation]
	if ledger == nil {
		ledger = &storedLedger{}
		all[stream][generation] = ledger
	}
	if err := ledger.Restore(id, value); err != nil {
		ledger.err = cmp.Or(ledger.err, err)
		ledger.Put(id, cursor.Entry{})
	}
}

func recall(board *control.Board, stream string, generations map[int]*storedLedger) *memory {
	m := &memory{ledger: &cursor.Ledger{}, retired: map[int]*cursor.Ledger{}}
	m.cursor, m.unusable = board.Cursor(stream)
	begun := m.cursor.Source != cursor.Source{}
	for generation, ledger := range generations {
		if !begun || generation != m.cursor.Generation {
			m.retired[generation] = &ledger.Ledger
			continue
		}
		if m.ledger = &ledger.Ledger; ledger.err != nil {
			m.unusable = control.Unusable("ledger", stream, ledger.err)
		}
	}
	if _, taken := m.retired[m.cursor.Generation]; taken {
		// Entries that have lost their cursor say nothing about what a new backfill has published.
		m.cursor.Generation = m.newestGeneration() + 1
	}
	if value := board.Value(control.KindColumns, stream); value != nil {
		columns, err := stored.Unmarshal[storedColumns](value)
		if m.shapes = columns.Shapes; err != nil {
			m.unusable = control.Unusable("columns", stream, err)
		}
	}
	return m
}

func (m *memory) newestGeneration() int {
	newest := m.cursor.Generation
	for generation := range m.retired {
		newest = max(newest, generation)
	}
	return newest
}

func (m *memory) startAfresh(fresh cursor.Cursor) {
	if m.ledger.Len() > 0 {
		m.retired[m.cursor.Generation] = m.ledger
	}
	*m = memory{cursor: fresh, ledger: &cursor.Ledger{}, retired: m.retired}
}
