package share

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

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

// Write prints the summary for a person.
func (s *Summary) Write(w io.Writer) error {
	var text strings.Builder
	noun := "rows"
	if s.Table == "" {
		noun = "items"
	}
	fmt.Fprintf(&text, "Share %s, run %d: %s\n", s.Share, s.Number, s.Outcome)
	line := func(show bool, label, value string) {
		if show {
			fmt.Fprintf(&text, "  %s\t%s\n", label, value)
		}
	}
	count := func(label string, n int64) { line(n > 0, label, humanize.Comma(n)) }
	line(true, noun, humanize.Comma(s.Rows)+" to "+strings.Join(s.Topics, ", "))
	line(!s.Since.IsZero(), "changed since", s.Since.Format(time.RFC3339))
	for _, kind := range slices.Sorted(maps.Keys(s.Related)) {
		line(true, kind, humanize.Comma(s.Related[kind])+" to "+relatedTopic(s.Topics, kind))
	}
	count("unchanged", s.Unchanged)
	count("skipped", s.Skipped)
	count("skipped pages", int64(s.SkippedPages))
	count("withheld", s.Withheld)
	count("dead letters", s.DeadLetters)
	count("not found", s.NotFound)
	count("checks", int64(s.Checks))
	count("shared again", s.Reshared)
	count("resumed", int64(s.Resumes))
	line(true, "size", humanize.Bytes(uint64(s.Bytes)))
	line(!s.Ended.IsZero(), "took", s.Ended.Sub(s.Began).String())
	if len(s.NotFoundIDs) > 0 {
		fmt.Fprintf(&text, "Not found:\n%s\n", strings.Join(s.NotFoundIDs, "\n"))
	}
	return writeColumns(w, text.String())
}

// WriteHistory prints runs as a table.
func WriteHistory(w io.Writer, runs []Run) error {
	var text strings.Builder
	text.WriteString("RUN\tBEGAN\tTOOK\tOUTCOME\tROWS\tRELATED\tDEAD LETTERS\tSTARTED BY\n")
	for _, r := range runs {
		took, starter, related := "-", "command", int64(0)
		if !r.Ended.IsZero() {
			took = r.Ended.Sub(r.Began).String()
		}
		if !r.Slot.IsZero() {
			starter = "schedule"
		}
		for _, n := range r.Related {
			related += n
		}
		fmt.Fprintf(&text, "%d\t%s\t%s\t%s\t%d\t%d\t%d\t%s\n", r.Number, r.Began.Format(time.RFC3339), took, r.Outcome, r.Rows, related, r.DeadLetters, starter)
	}
	return writeColumns(w, text.String())
}

func writeColumns(w io.Writer, text string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}
