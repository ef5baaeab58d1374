// Package cursor holds what a stream remembers, and its form in the compacted topics: a Cursor says how far
// the stream has read, and a Ledger which version of each row it published last.
package cursor

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Cursor is a stream's place in its table. All times are the instance's.
type Cursor struct {
	// Generation names the ledger that belongs to this cursor. Setting or resetting the cursor raises it.
	Generation int `json:"generation"`
	// Source is zero until the stream first runs in this generation.
	Source Source `json:"source,omitzero"`
	// Began is the moment from which changes are followed. Where Source is zero, it is a time that an
	// operator set, and the backfill is skipped.
	Began time.Time `json:"began,omitzero"`
	// Since is the oldest timestamp that the stream covers, or zero for all history.
	Since time.Time `json:"since,omitzero"`
	// Backfill is nil once the backfill is over.
	Backfill *Backfill `json:"backfill,omitempty"`
	// Tail is the timestamp that the tail reads from next; TailAfter is its last row, if it stopped within a poll.
	Tail      time.Time `json:"tail,omitzero"`
	TailAfter []string  `json:"tail_after,omitempty"`
	// Settled is the time before which the topic is known to be complete.
	Settled time.Time `json:"settled,omitzero"`
	// CaughtUp is a moment at which nothing was left to do: every change visible by then is published.
	CaughtUp time.Time `json:"caught_up,omitzero"`
	// Reconciled is when the last comparison of every row began.
	Reconciled time.Time `json:"reconciled,omitzero"`
	// FullLedger says that the ledger holds every row, or will when the backfill is over.
	FullLedger bool `json:"full_ledger,omitzero"`
	// Published says that this generation has published a row.
	Published bool    `json:"published,omitzero"`
	Resync    *ResyncProgress `json:"resync,omitempty"`
	// Witnesses are the newest rows published. A clone of the instance turns most of them back.
	Witnesses []Witness `json:"witnesses,omitempty"`
}

// Source is what a cursor was stored for. It means nothing for any other.
type Source struct {
	Instance       string `json:"instance"`
	Table          string `json:"table"`
	Filter         string `json:"filter,omitempty"`
	Key            string `json:"key"`
	TimestampField string `json:"timestamp_field,omitempty"`
}

// Backfill is the part of the first read that is still to do.
type Backfill struct {
	Ranges []Range `json:"ranges"`
	// ByTime says that the ranges divide timestamps, not ids.
	ByTime bool `json:"by_time,omitzero"`
	// Seed fills the ledger and publishes nothing.
	Seed bool `json:"seed,omitzero"`
	// Rows counts those read so far, and Total is the instance's estimate at the start.
	Rows  int64 `json:"rows"`
	Total int64 `json:"total"`
}

// Range is the rows from From up to Until, of which those up to After are done. An empty bound is open.
type Range struct {
	From  string   `json:"from,omitempty"`
	Until string   `json:"until,omitempty"`
	After []string `json:"after,omitempty"`
}

// ResyncProgress is how far a request has come: Done of its ids, or the rows up to After.
type ResyncProgress struct {
	Request string   `json:"request"`
	Done    int      `json:"done,omitzero"`
	After   []string `json:"after,omitempty"`
}

// Witness is a row's version as it was published. Count is -1 where the table has none.
type Witness struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Count int       `json:"count"`
}

// Clone returns a copy that can be changed while the original waits for the commit.
func (c Cursor) Clone() Cursor {
	if c.Backfill != nil {
		backfill := *c.Backfill
		backfill.Ranges = slices.Clone(backfill.Ranges)
		c.Backfill = &backfill
	}
	c.Witnesses = slices.Clone(c.Witnesses)
	return c
}

// Marshal returns the cursor's value in the offsets topic.
func (c Cursor) Marshal() []byte { return Marshal(c) }

// Parse reads a cursor's value from the offsets topic. It refuses a newer format, and a cursor that contradicts itself.
func Parse(value []byte) (Cursor, error) {
	c, err := Unmarshal[Cursor](value)
	if err == nil {
		err = c.validate()
	}
	return c, err
}

func (c Cursor) validate() error {
	switch {
	case c.Generation < 0 || c.Resync != nil && c.Resync.Done < 0:
		return errors.New("it holds a negative count")
	case c.Source != (Source{}) && (c.Began.IsZero() || c.Tail.IsZero() || c.Settled.IsZero()):
		return errors.New("it lacks one of began, tail and settled")
	case c.Tail.Before(c.Settled):
		return fmt.Errorf("its tail (%s) lies before its settled time (%s)", c.Tail, c.Settled)
	case c.Backfill != nil && len(c.Backfill.Ranges) == 0:
		return errors.New("its backfill has no ranges")
	}
	return nil
}
