package verify

import (
	"cmp"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
)

// Report is the outcome of a comparison.
type Report struct {
	Stream string `json:"stream"`
	Topic  string `json:"topic"`
	// Agrees says that the topic replays to the table: nothing below differs.
	Agrees bool `json:"agrees"`
	// Rows counts the rows read from the table, and Messages the stream's messages in the topic.
	Rows     int `json:"rows"`
	Messages int `json:"messages"`

	// Missing rows are in the table and not in the topic. Stale ones are in the topic with other values, or are outside
	// the filter or skipped where the stream deletes those. Extra ones are in the topic, and the instance does not have them.
	// Expired ones are missing from a feed, and older than all that retention has left. A resync mends these four.
	Missing int `json:"missing"`
	Stale   int `json:"stale"`
	Extra   int `json:"extra"`
	Expired int `json:"expired"`
	// Excluded rows are outside the filter or skipped, and a table keeps them because the stream does not delete those.
	Excluded int `json:"excluded"`
	// Hidden rows are in the topic, and ACLs now hide them. If ACLs hide every row, it counts them all.
	Hidden int `json:"hidden"`
	// Misplaced rows have a message in a table under an old key or in another partition, which nothing replaces.
	Misplaced int `json:"misplaced"`
	// Displaced rows are not in a table because another row has their key.
	Displaced int `json:"displaced"`

	MissingIDs   []string `json:"missing_ids"`
	StaleIDs     []string `json:"stale_ids"`
	ExtraIDs     []string `json:"extra_ids"`
	ExpiredIDs   []string `json:"expired_ids"`
	ExcludedIDs  []string `json:"excluded_ids"`
	HiddenIDs    []string `json:"hidden_ids"`
	MisplacedIDs []string `json:"misplaced_ids"`
	DisplacedIDs []string `json:"displaced_ids"`
	// Keys gives, by id, the key under which the topic holds each row that needs a delete.
	Keys map[string]string `json:"keys"`

	DeadLetters []DeadLetter `json:"dead_letters"`
	// Leftovers counts the records that belong to no stream on the topic, and LeftoverSources counts them by author.
	Leftovers       int            `json:"leftovers"`
	LeftoverSources map[string]int `json:"leftover_sources"`
	// OtherFormat counts the messages that are not in the stream's format, those that have been replaced too.
	OtherFormat      int    `json:"other_format"`
	FirstOtherFormat string `json:"first_other_format,omitempty"`

	// Explained counts the differences that are as they should be, by cause:
	// retention, rotation, mode, actions, filter, skipped or ACLs.
	Explained map[string]int `json:"explained"`
	// Changing counts the rows that were edited and published again during every recheck, and so could not be judged.
	Changing int      `json:"changing"`
	Warnings []string `json:"warnings"`

	settings config.Stream
	// held is how many rows the topic holds.
	held int
	// retry lists the dead letters of which a message can be made now.
	retry []string
}

// DeadLetter is a row whose present version could not be published.
type DeadLetter struct {
	ID     string `json:"sys_id"`
	Reason string `json:"reason"`
}

func newReport(o Options) *Report {
	r := &Report{
		Stream: o.Plan.Stream.Name, Topic: o.Plan.Topic, settings: o.Plan.Stream,
		Keys: map[string]string{}, DeadLetters: []DeadLetter{}, LeftoverSources: map[string]int{}, Explained: map[string]int{}, Warnings: []string{},
	}
	if o.AllowExpired && o.Topic.Compacted {
		r.Warnings = append(r.Warnings, "--allow-expired is for feeds, and the topic is a table, which must hold every row")
	}
	return r
}

// list returns where the rows with a verdict are counted and named, or nil for one that is no difference.
func (r *Report) list(v verdict) (count *int, ids *[]string) {
	switch v {
	case missing:
		return &r.Missing, &r.MissingIDs
	case stale, lingering:
		return &r.Stale, &r.StaleIDs
	case extra:
		return &r.Extra, &r.ExtraIDs
	case expired:
		return &r.Expired, &r.ExpiredIDs
	case excluded:
		return &r.Excluded, &r.ExcludedIDs
	case hidden:
		return &r.Hidden, &r.HiddenIDs
	case misplaced:
		return &r.Misplaced, &r.MisplacedIDs
	case displaced:
		return &r.Displaced, &r.DisplacedIDs
	}
	return nil, nil
}

func (r *Report) add(id string, v verdict) {
	if _, ids := r.list(v); ids != nil {
		*ids = append(*ids, id)
	} else {
		r.Explained[string(v)]++
	}
}

// addDeadLetter takes why no message can be made of the row now, if so, and why the stream could not publish it.
func (r *Report) addDeadLetter(id, failure, recorded string) {
	r.DeadLetters = append(r.DeadLetters, DeadLetter{ID: id, Reason: cmp.Or(failure, recorded)})
	if failure == "" {
		r.retry = append(r.retry, id)
	}
}

// finish sorts and counts. hiddenRows is how many rows the scan found counted and not shown.
func (r *Report) finish(hiddenRows int) {
	differences := len(r.DeadLetters) + r.Leftovers + r.OtherFormat
	for _, v := range []verdict{missing, stale, extra, expired, excluded, hidden, misplaced, displaced} {
		count, ids := r.list(v)
		if *ids == nil {
			*ids = []string{}
		}
		slices.Sort(*ids)
		*count = len(*ids)
		differences += *count
	}
	slices.SortFunc(r.DeadLetters, func(a, b DeadLetter) int { return cmp.Compare(a.ID, b.ID) })
	if r.Rows == 0 {
		// An empty topic must not agree with a table of which the user sees nothing.
		r.Hidden = max(r.Hidden, hiddenRows)
	} else if hiddenRows > r.Hidden {
		r.Explained[string(byACLs)] = hiddenRows - r.Hidden
	}
	r.Agrees = differences+r.Hidden == 0
}
