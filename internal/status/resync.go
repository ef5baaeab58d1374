package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// The states of a Resync.
const (
	ResyncWaiting   = "waiting"
	ResyncRunning   = "running"
	ResyncDone      = "done"
	ResyncCancelled = "cancelled"
	ResyncFailed    = "failed"
)

// Resync is the progress or the result of one resync. The owner stores it with each of its transactions.
type Resync struct {
	ID    string `json:"id"`
	State string `json:"state"`
	// Progress counts the rows, or the ids, that have been read.
	Progress
	Published   int64 `json:"published"`
	DeadLetters int64 `json:"dead_letters,omitzero"`
	// Gone rows are in the topic and no longer in the table. NotFound ids are in neither.
	Gone     int64     `json:"gone,omitzero"`
	NotFound int64     `json:"not_found,omitzero"`
	Hidden   int64     `json:"hidden,omitzero"`
	Error    string    `json:"error,omitempty"`
	Ended    time.Time `json:"ended,omitzero"`

	// The rest is worked out by the reader.
	Waiting      string    `json:"waiting,omitempty"`
	WaitingUntil time.Time `json:"waiting_until,omitzero"`
	// Queued counts the resyncs that come after this one.
	Queued  int    `json:"queued,omitzero"`
	Summary string `json:"summary,omitempty"`
}

// Open reports whether the resync has yet to end.
func (r Resync) Open() bool { return r.State == ResyncWaiting || r.State == ResyncRunning }

// Describe says in one line how far the resync has come, or how it ended.
func (r Resync) Describe() string {
	var parts []string
	add := func(count int64, what string) {
		if count > 0 {
			parts = append(parts, humanize.Comma(count)+" "+what)
		}
	}
	switch {
	case r.State == ResyncWaiting:
		parts = append(parts, "waits, since "+r.Waiting)
	case r.State == ResyncFailed:
		parts = append(parts, "failed: "+r.Error)
	case r.State == ResyncCancelled:
		parts = append(parts, "cancelled after "+rows(r.Published))
	case r.State == ResyncDone && r.Published+r.DeadLetters+r.Gone+r.NotFound+r.Hidden+r.Rows == 0:
		parts = append(parts, "done, and no row matched")
	case r.State == ResyncDone:
		parts = append(parts, "done, with "+rows(r.Published)+" published")
	}
	switch {
	case !r.Open() || r.State == ResyncWaiting && r.Rows == 0:
	case r.Total > 0 && r.Total >= r.Rows:
		parts = append(parts, fmt.Sprintf("%s of %s read", humanize.Comma(r.Rows), rows(r.Total)))
	default:
		parts = append(parts, rows(r.Rows)+" read")
	}
	add(r.DeadLetters, "could not be published")
	add(r.Gone, "gone from the table")
	add(r.NotFound, "not found")
	add(r.Hidden, "hidden by ACLs")
	add(int64(r.Queued), "more queued")
	return strings.Join(parts, "; ")
}

func rows(count int64) string {
	if count == 1 {
		return "1 row"
	}
	return humanize.Comma(count) + " rows"
}
