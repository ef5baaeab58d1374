package verify

import (
	"maps"
	"slices"
)

// Report is the outcome of a comparison.
type Report struct {
	Stream string `json:"stream"`
	// Rows counts the rows read from the table, and Messages the stream's messages in the topic.
	Rows     int `json:"rows"`
	Messages int `json:"messages"`

	// Missing rows are in the table and not in the topic. Stale ones are in the topic with other values, or have left
	// the filter of a stream that deletes those. Extra ones are in the topic, and an unfiltered read by id misses them.
	Missing int `json:"missing"`
	Stale   int `json:"stale"`
	Extra   int `json:"extra"`

	MissingIDs []string `json:"missing_ids"`
	StaleIDs   []string `json:"stale_ids"`
	ExtraIDs   []string `json:"extra_ids"`
	// Keys gives, by id, the key under which the topic holds each row that needs a delete.
	Keys map[string]string `json:"keys"`

	// DeadLetters differ too, but for a known reason that a resync alone does not remove.
	DeadLetters []DeadLetter `json:"dead_letters"`
	// Explained counts the differences that are as they should be, by cause: retention, mode, actions, filter or skipped.
	Explained map[string]int `json:"explained"`
	// Changing counts the rows that were edited again during every recheck, and so could not be judged.
	Changing int      `json:"changing"`
	Warnings []string `json:"warnings"`
}

// DeadLetter is a row whose present version could not be published.
type DeadLetter struct {
	ID     string `json:"sys_id"`
	Reason string `json:"reason"`
}

func newReport(stream string) *Report {
	return &Report{
		Stream: stream, MissingIDs: []string{}, StaleIDs: []string{}, ExtraIDs: []string{},
		Keys: map[string]string{}, DeadLetters: []DeadLetter{}, Explained: map[string]int{}, Warnings: []string{},
	}
}

// Differs reports whether any row is missing, stale or extra.
func (r *Report) Differs() bool { return r.Missing+r.Stale+r.Extra > 0 }

// IDs lists the rows that a resync would repair.
func (r *Report) IDs() []string { return slices.Concat(r.MissingIDs, r.StaleIDs, r.ExtraIDs) }

// add takes the final verdicts on the rows that seemed to differ.
func (r *Report) add(verdicts map[string]verdict, deadLetterReason func(id string) string) {
	for _, id := range slices.Sorted(maps.Keys(verdicts)) {
		switch verdicts[id] {
		case missing:
			r.MissingIDs = append(r.MissingIDs, id)
		case stale:
			r.StaleIDs = append(r.StaleIDs, id)
		case extra:
			r.ExtraIDs = append(r.ExtraIDs, id)
		case deadLetter:
			r.DeadLetters = append(r.DeadLetters, DeadLetter{ID: id, Reason: deadLetterReason(id)})
		}
	}
	r.Missing, r.Stale, r.Extra = len(r.MissingIDs), len(r.StaleIDs), len(r.ExtraIDs)
}
