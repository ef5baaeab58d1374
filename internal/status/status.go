// Package status holds what a worker says about its streams: in the status records, on the page and in metrics.
package status

import "time"

// State is a stream's state, in Kafka Connect's words.
type State string

// The states. A stream that waits out a passing fault is Running, and says why in Waiting.
const (
	Unassigned State = "UNASSIGNED"
	Running    State = "RUNNING"
	Paused     State = "PAUSED"
	Stopped    State = "STOPPED"
	Failed     State = "FAILED"
)

// The phases of a stream.
const (
	PhaseStarting = "starting"
	PhaseBackfill = "backfill"
	PhaseTail     = "tail"
	PhaseDone     = "done"
	// PhaseScheduled is that of a share that has yet to finish its first run.
	PhaseScheduled = "scheduled"
)

// Stream is one stream as its owner last reported it.
type Stream struct {
	Name      string `json:"name"`
	Table     string `json:"table"`
	Topic     string `json:"topic"`
	TopicKind string `json:"topic_kind,omitempty"` // empty until the stream has started
	State     State  `json:"state"`
	Health    Health `json:"health"`
	// HealthReason says in a word or two why the health is not ok.
	HealthReason string `json:"health_reason,omitempty"`
	Phase        string `json:"phase,omitempty"`
	Worker       string `json:"worker_id,omitempty"`
	// Inactive says that its settings turn it off.
	Inactive bool `json:"inactive,omitzero"`
	// Restarting says that it runs again after a failure, and has yet to publish or to find nothing to do.
	Restarting bool `json:"restarting,omitzero"`

	Waiting string `json:"waiting,omitempty"`
	Error   string `json:"error,omitempty"`
	Remedy  string `json:"remedy,omitempty"`
	// RetryAt is when a stream that waits or has failed tries again, if that is known.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// WindowOpens is set while a resync or an owed pass waits for backfill_window.
	WindowOpens time.Time `json:"window_opens,omitzero"`
	Warnings    []string  `json:"warnings,omitempty"`
	// Attention holds the kinds of the reasons for attention, whose texts begin Warnings.
	Attention []string `json:"attention,omitempty"`
	// DeadLetterRows counts the rows that have had a dead letter and are still not published.
	DeadLetterRows int64 `json:"dead_letter_rows,omitzero"`

	// PassOwed says that rows must still be read again, after a change of settings or a gap in access.
	PassOwed bool `json:"pass_owed,omitempty"`
	// ReconciledAt is when the last full pass, or else the backfill, began. Repaired is what reconcile has found since.
	ReconciledAt time.Time `json:"reconciled_at,omitzero"`
	Repaired     Repairs   `json:"repaired"`
	// CountedAt is when a count last ended.
	CountedAt time.Time `json:"counted_at,omitzero"`
	// ReconcileSeconds is the time between full passes, or zero if there are none.
	ReconcileSeconds float64 `json:"reconcile_interval_seconds,omitzero"`

	// LagSeconds is how far the stream has fallen behind its schedule of polls; near zero when healthy.
	LagSeconds float64 `json:"lag_seconds"`
	// NextDue is when the next poll, or a share's next run, is due. Lag counts from then. It is on the worker's clock.
	NextDue      time.Time `json:"next_due,omitzero"`
	CursorTime   time.Time `json:"cursor_time,omitzero"`
	LastActivity time.Time `json:"last_activity,omitzero"`
	// LastRun is when a share's last run ended.
	LastRun  time.Time `json:"last_run,omitzero"`
	Backfill *Progress `json:"backfill,omitempty"`
	// Resync is the one that is under way or waits, or else the last. Readers add it from the offsets topic.
	Resync     *Resync   `json:"resync,omitempty"`
	Counts     Counts    `json:"counts"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
}

// Repairs counts the rows in which reconcile found the topic to differ from the table, and published the difference.
type Repairs struct {
	Missing int64 `json:"missing"`
	Stale   int64 `json:"stale"`
	Extra   int64 `json:"extra"`
}

// Plus adds other, times sign.
func (r Repairs) Plus(other Repairs, sign int64) Repairs {
	return Repairs{r.Missing + sign*other.Missing, r.Stale + sign*other.Stale, r.Extra + sign*other.Extra}
}

// Progress is how far a finite read has come. Total is an estimate, and zero if unknown.
type Progress struct {
	Rows  int64 `json:"rows"`
	Total int64 `json:"total"`
}

// Counts add up from the moment the present owner took the stream.
type Counts struct {
	Pages       int64 `json:"pages"`
	RowsRead    int64 `json:"rows_read"`
	Inserts     int64 `json:"inserts"`
	Updates     int64 `json:"updates"`
	Deletes     int64 `json:"deletes"`
	Bytes       int64 `json:"bytes"`
	DeadLetters int64 `json:"dead_letters"`
	FoundLate   int64 `json:"found_late"`
	Errors      int64 `json:"errors"`
}

// Details is a stream's recent work, newest first. It stays on the owner and never holds a value.
type Details struct {
	Counts Counts `json:"counts"`
	Pages  []Page `json:"pages"`
	Items  []Item `json:"items"`
}

// Page is one read from the instance.
type Page struct {
	At     time.Time `json:"at"`
	Pass   string    `json:"pass"`
	Query  string    `json:"query"`
	Rows   int       `json:"rows"`
	Millis int64     `json:"millis"`
}

// Item is what became of one row.
type Item struct {
	At      time.Time `json:"at"`
	ID      string    `json:"id"`
	Action  string    `json:"action"`
	Outcome string    `json:"outcome"`
}

// The outcomes of an Item.
const (
	Published  = "published"
	Skipped    = "skipped"
	DeadLetter = "dead letter"
)

// Worker is what one process knows about itself and its group.
type Worker struct {
	ID string
	// Ready is true while the worker is in its group and can use its state in Kafka.
	Ready bool
	// Waiting says what a worker that has been ready waits for, if it no longer is.
	Waiting string
	// Warnings say how its streams differ from those of other workers.
	Warnings []string
	// Members counts the workers in the group.
	Members int
	// Streams are the ones that this worker owns.
	Streams []Stream
	// Committed and Aborted count Kafka transactions; CommitTime is the time spent in them.
	Committed, Aborted int64
	CommitTime         time.Duration
}
