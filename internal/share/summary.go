package share

import (
	"time"

	"github.com/nowstream/nowstream/internal/status"
)

// The outcomes of a Run.
const (
	Unfinished  = "unfinished"
	Complete    = "complete"
	Unconfirmed = "unconfirmed" // it ended, but confirm still missed rows
	Abandoned   = "abandoned"
)

// Run counts what one export did, over all the processes that took part in it.
type Run struct {
	Number  int       `json:"number"`
	Outcome string    `json:"outcome"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	Topics  []string  `json:"topics"`
	// Slot is the due time of a scheduled run. Worker is empty for a run of the share command.
	Slot    time.Time `json:"slot,omitzero"`
	Worker  string    `json:"worker_id,omitempty"`
	Resumes int       `json:"resumes"`
	// Since is the oldest timestamp that since_last looked at.
	Since time.Time `json:"since,omitzero"`

	// Estimate is how many rows were expected, or 0 if that is unknown.
	Estimate    int64 `json:"estimate"`
	Rows        int64 `json:"rows"`
	Bytes       int64 `json:"bytes"`
	Skipped     int64 `json:"skipped"`
	Unchanged   int64 `json:"unchanged"`
	NotFound    int64 `json:"not_found"`
	DeadLetters int64 `json:"dead_letters"`
	// Related counts the records published, by kind; Withheld those about a secret, masked or omitted column.
	Related  map[string]int64 `json:"related,omitempty"`
	Withheld int64            `json:"withheld"`
	// SkippedPages are an endpoint's pages that met a condition with the action skip.
	SkippedPages int `json:"skipped_pages,omitzero"`

	// Checks counts the times that confirm read the topic back, and Reshared the rows that it published.
	// Unconfirmed are those that the last check still missed.
	Checks      int   `json:"checks,omitzero"`
	Reshared    int64 `json:"reshared,omitzero"`
	Unconfirmed int64 `json:"unconfirmed,omitzero"`
}

// Progress says how many of the expected rows are dealt with.
func (r Run) Progress() *status.Progress {
	return &status.Progress{Rows: r.Rows + r.Skipped + r.Unchanged + r.NotFound, Total: r.Estimate}
}

func (r *Run) countRelated(kind string) {
	if r.Related == nil {
		r.Related = map[string]int64{}
	}
	r.Related[kind]++
}

// Summary closes a run. Its warnings and details are those of this process alone.
type Summary struct {
	Share string `json:"share"`
	Table string `json:"table,omitempty"`
	Run
	NotFoundIDs []string       `json:"not_found_ids,omitempty"`
	Warnings    []string       `json:"warnings,omitempty"`
	Details     status.Details `json:"details"`
}

func (r *run) summary() *Summary {
	return &Summary{
		Share: r.settings.Name, Table: r.settings.Table, Run: r.committed, NotFoundIDs: r.notFound,
		Warnings: r.Status.Status(r.now()).Warnings, Details: r.Status.Details(),
	}
}
