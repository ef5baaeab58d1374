package verify

import (
	"slices"

	"github.com/nowstream/nowstream/cursor/store"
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
	// Unpublished rows have a dead letter in place of their present version.
	Unpublished int `json:"-"`

	// These name the first rows of each kind, at most namedRows.
	MissingIDs, StaleIDs, ExtraIDs, ExpiredIDs         []string     `json:"-"`
	ExcludedIDs, HiddenIDs, MisplacedIDs, DisplacedIDs []string     `json:"-"`
	DeadLetters                                        []DeadLetter `json:"-"`
	// Keys gives, by id, the key under which the topic holds each row that a repair deletes.
	Keys map[string]string `json:"-"`
	Listings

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
	// publishes and deletes count the rows that a repair should mend so, and repairIDs names those that it does.
	publishes, deletes int
	repairIDs          []string
	scratch            *store.Scratch
	findings           findings
}

// namedRows is how many rows of each kind a report keeps in memory.
const namedRows = 100

// Listings name every row that differs. They can be marshalled until the report is closed.
type Listings struct {
	AllMissing     Listing `json:"missing_ids"`
	AllStale       Listing `json:"stale_ids"`
	AllExtra       Listing `json:"extra_ids"`
	AllExpired     Listing `json:"expired_ids"`
	AllExcluded    Listing `json:"excluded_ids"`
	AllHidden      Listing `json:"hidden_ids"`
	AllMisplaced   Listing `json:"misplaced_ids"`
	AllDisplaced   Listing `json:"displaced_ids"`
	AllKeys        Listing `json:"keys"`
	AllDeadLetters Listing `json:"dead_letters"`
}

// Close deletes the report's temporary files.
func (r *Report) Close() { r.scratch.Close() }

// DeadLetter is a row whose present version could not be published.
type DeadLetter struct {
	ID     string `json:"sys_id"`
	Reason string `json:"reason"`
}

func newReport(o Options, scratch *store.Scratch) *Report {
	r := &Report{
		Stream: o.Plan.Stream.Name, Topic: o.Plan.Topic, settings: o.Plan.Stream, scratch: scratch, findings: findings{scratch.SortedList()},
		Keys: map[string]string{}, LeftoverSources: map[string]int{}, Explained: map[string]int{}, Warnings: []string{},
	}
	if o.AllowExpired && o.Topic.Compacted {
		r.Warnings = append(r.Warnings, "--allow-expired is for feeds, and the topic is a table, which must hold every row")
	}
	return r
}

// list returns where the rows with one of the differences are counted, named and listed. Dead letters are named apart.
func (r *Report) list(v verdict) (count *int, ids *[]string, all *Listing) {
	switch v {
	case missing:
		return &r.Missing, &r.MissingIDs, &r.AllMissing
	case stale:
		return &r.Stale, &r.StaleIDs, &r.AllStale
	case extra:
		return &r.Extra, &r.ExtraIDs, &r.AllExtra
	case expired:
		return &r.Expired, &r.ExpiredIDs, &r.AllExpired
	case excluded:
		return &r.Excluded, &r.ExcludedIDs, &r.AllExcluded
	case hidden:
		return &r.Hidden, &r.HiddenIDs, &r.AllHidden
	case misplaced:
		return &r.Misplaced, &r.MisplacedIDs, &r.AllMisplaced
	case displaced:
		return &r.Displaced, &r.DisplacedIDs, &r.AllDisplaced
	}
	return &r.Unpublished, nil, &r.AllDeadLetters
}

func (r *Report) add(f finding) {
	switch {
	case slices.Contains(differences, f.verdict):
		r.findings.add(f)
	case f.verdict != equal:
		r.Explained[string(f.verdict)]++
	}
	switch f.mend {
	case publishAgain:
		r.publishes++
	case deleteKey:
		r.deletes++
	case leave:
	}
}

// finish counts and names the findings. hiddenRows is how many rows the scan found counted and not shown.
func (r *Report) finish(hiddenRows int) error {
	differing := r.Leftovers + r.OtherFormat
	err := r.findings.each(func(f finding) error {
		count, ids, _ := r.list(f.verdict)
		*count++
		differing++
		switch {
		case *count > namedRows:
		case f.verdict == deadLetter:
			r.DeadLetters = append(r.DeadLetters, DeadLetter{ID: f.id, Reason: f.detail})
		default:
			*ids = append(*ids, f.id)
		}
		r.addToRepair(f)
		return nil
	})
	for _, v := range differences {
		count, _, all := r.list(v)
		*all = Listing{findings: r.findings, verdict: v, count: *count}
	}
	r.AllKeys = Listing{findings: r.findings, count: r.deletes}
	if r.Rows == 0 {
		// An empty topic must not agree with a table of which the user sees nothing.
		r.Hidden = max(r.Hidden, hiddenRows)
	} else if hiddenRows > r.Hidden {
		r.Explained[string(byACLs)] = hiddenRows - r.Hidden
	}
	r.Agrees = differing+r.Hidden == 0
	if r.scratch.InMemory() {
		r.Warnings = append(r.Warnings, "temporary data was kept in memory, which grows with the table; set state_dir to a writable folder")
	}
	return err
}
