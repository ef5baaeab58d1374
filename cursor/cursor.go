// Package cursor holds what nowstream stores in its two compacted topics. A Cursor says how far a stream has read,
// and its Ledger what its topic holds of each row. The OffsetStore also carries requests, definitions and statuses.
//
// It is not supported for use by other programs, and may change in any release.
package cursor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/status"
)

// Cursor is a stream's place in its table. All times are the instance's.
// What its pointers and slices refer to is never changed, so a copy can wait for its commit.
type Cursor struct {
	// Generation names the ledger that belongs to this cursor. Starting afresh raises it.
	Generation int `json:"generation"`
	// Source is zero until the stream first runs in this generation.
	Source Source `json:"source,omitzero"`
	// Topic is what the ledger describes, and LedgerID the id of the topic that the ledger is in.
	Topic    Topic  `json:"topic,omitzero"`
	LedgerID string `json:"ledger_id,omitempty"`
	// Settings is a digest of all that decides what messages hold. It is empty in a cursor of format 1.
	Settings string `json:"settings,omitempty"`
	// Classes holds the same for each child class that has had a row, if rows have the columns of their class.
	Classes map[string]string `json:"classes,omitempty"`

	// Began is the moment from which changes are followed. Where Source is zero, it is a time that an
	// operator set, and the backfill is skipped.
	Began time.Time `json:"began,omitzero"`
	// Since is the oldest timestamp in the stream's scope, or zero for all history.
	Since time.Time `json:"since,omitzero"`
	// Backfill is nil once the backfill is over.
	Backfill *Backfill `json:"backfill,omitempty"`
	// Tail is the timestamp that the tail reads from next; TailAfter is its last row, if it stopped within a poll.
	Tail      time.Time `json:"tail,omitzero"`
	TailAfter []string  `json:"tail_after,omitempty"`
	// Settled is the time before which every stamped change is published.
	Settled time.Time `json:"settled,omitzero"`
	// CaughtUp is a moment at which nothing was left to do: every change visible by then is published.
	CaughtUp time.Time       `json:"caught_up,omitzero"`
	Resync   *ResyncProgress `json:"resync,omitempty"`

	// Reconciled is when the last finished read of every row began, and FullPass the one under way.
	Reconciled time.Time `json:"reconciled,omitzero"`
	FullPass   *FullPass `json:"full_pass,omitempty"`
	// Repaired is what reconcile has published since Reconciled.
	Repaired status.Repairs `json:"repaired,omitzero"`
	// PassOwed asks for a full pass at once, and CountOwed for a comparison of counts and ids.
	PassOwed  bool `json:"pass_owed,omitzero"`
	CountOwed bool `json:"count_owed,omitzero"`
	// Seeding says that consumers have the rows from before Settled, though the ledger may not.
	// The next full pass records those without publishing them.
	Seeding bool   `json:"seeding,omitzero"`
	Totals  Totals `json:"totals,omitzero"`

	// PruneOwed says that the ledger may have values of rows that messages no longer hold.
	PruneOwed bool `json:"prune_owed,omitzero"`
	// EventScope names the rows among which skip_if selects changes, if it does.
	EventScope string `json:"event_scope,omitempty"`
	// Replaced is set from a set or a reset of a table or a changelog until the stream has begun again.
	Replaced *Replaced `json:"replaced,omitempty"`

	// Related holds the place in each kind of record that the setting with has named.
	Related map[string]Related `json:"related,omitempty"`

	// FullLedger is read from format 1, whose ledger could hold only recent rows.
	FullLedger bool `json:"full_ledger,omitzero"`
	// Published is read from format 1.
	Published bool `json:"published,omitzero"`
}

// Source is what a cursor was stored for. It means nothing for any other.
type Source struct {
	Instance       string `json:"instance"`
	Table          string `json:"table"`
	TimestampField string `json:"timestamp_field,omitempty"`
	Key            string `json:"key"`
	// MaskKey identifies the mask_key of a hashed key, without giving it away.
	MaskKey string `json:"mask_key,omitempty"`
	Format  string `json:"message_format,omitempty"`
	// Envelope is empty for none.
	Envelope string `json:"envelope,omitempty"`
	// KeyFormat is empty for text.
	KeyFormat string `json:"key_format,omitempty"`
	// Subject is set for Protobuf, whose field numbers are kept under it.
	Subject string `json:"subject,omitempty"`
	// Filter is read from format 1, where it could not change.
	Filter string `json:"filter,omitempty"`
}

// Topic is a data topic as the stream first found it.
type Topic struct {
	Name string `json:"name"`
	// ID is empty where the brokers give topics none.
	ID string `json:"id,omitempty"`
	// Partitions is what a table's keys are spread over for good. It is zero for a feed.
	Partitions int32 `json:"partitions,omitzero"`
	// KeySchemaID is the registry's id in each key of a table, once it has had a key with one.
	KeySchemaID int `json:"key_schema_id,omitzero"`
}

// Is reports whether both have the same name and, where both have an id, the same id.
func (t Topic) Is(other Topic) bool {
	return t.Name == other.Name && (t.ID == other.ID || t.ID == "" || other.ID == "")
}

// IsTable reports whether the topic is compacted.
func (t Topic) IsTable() bool { return t.Partitions > 0 }

// Backfill is the part of the first read that is still to do.
type Backfill struct {
	Ranges []Range `json:"ranges"`
	// ByTime says that the ranges divide timestamps, not ids.
	ByTime bool `json:"by_time,omitzero"`
	// Rows counts those read so far, and Total is the instance's estimate at the start.
	Rows  int64 `json:"rows"`
	Total int64 `json:"total"`
	// Seed is read from format 1, where a backfill could fill the ledger without publishing.
	Seed bool `json:"seed,omitzero"`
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

// FullPass is how far a read of every row has come: in the table up to After, and in the ledger up to Compared.
type FullPass struct {
	Began    time.Time `json:"began"`
	Owed     bool      `json:"owed,omitzero"`
	After    []string  `json:"after,omitempty"`
	Compared string    `json:"compared,omitempty"`
	// RepairedBefore is what the cursor's Repaired was when the pass began.
	RepairedBefore status.Repairs `json:"repaired_before,omitzero"`
}

// Begun reports whether the stream has run in this generation.
func (c Cursor) Begun() bool { return c.Source != Source{} }

// InScope reports whether a row with this timestamp is the stream's to reconcile, if it matches the filter.
func (c Cursor) InScope(stamp time.Time) bool {
	return c.Source.TimestampField == "" || !stamp.Before(c.Since)
}

// Clone returns a copy of the progress that can be changed.
func (b *Backfill) Clone() *Backfill {
	clone := *b
	clone.Ranges = slices.Clone(b.Ranges)
	return &clone
}

// Marshal returns the cursor's value in the offsets topic.
func (c Cursor) Marshal() []byte { return marshalAs(Format, c) }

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
	case c.Begun() && (c.Began.IsZero() || c.Tail.IsZero() || c.Settled.IsZero()):
		return errors.New("it lacks one of began, tail and settled")
	case c.Tail.Before(c.Settled):
		return fmt.Errorf("its tail (%s) lies before its settled time (%s)", c.Tail, c.Settled)
	case c.Backfill != nil && len(c.Backfill.Ranges) == 0:
		return errors.New("its backfill has no ranges")
	}
	return nil
}
