package status

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// maxWarnings keeps a status record small.
	maxWarnings = 8
	// slowAnswer is how long a request may go unanswered before the stream counts as waiting for it.
	slowAnswer = 10 * time.Second
)

// Tally is what one transaction did.
type Tally struct {
	Counts
	items       []item
	deadLetters []deadLetter
}

// item is an Item in half the memory, since each stream keeps a thousand.
type item struct {
	id              string
	unixMilli       int64
	action, outcome uint8
}

type deadLetter struct{ id, reason string }

var (
	actions  = []string{config.Insert, config.Update, config.Delete}
	outcomes = []string{Published, Skipped, DeadLetter}
)

// Note counts what became of a row.
func (t *Tally) Note(id, action, outcome string) {
	t.items = append(t.items, item{id: id, action: uint8(slices.Index(actions, action)), outcome: uint8(slices.Index(outcomes, outcome))})
	switch {
	case outcome != Published:
	case action == config.Insert:
		t.Inserts++
	case action == config.Update:
		t.Updates++
	default:
		t.Deletes++
	}
}

// NoteDeadLetter counts a row that could not be published.
func (t *Tally) NoteDeadLetter(id, action, reason string) {
	t.Note(id, action, DeadLetter)
	t.DeadLetters++
	t.deadLetters = append(t.deadLetters, deadLetter{id, reason})
}

// Reset empties the tally and keeps its memory.
func (t *Tally) Reset() { *t = Tally{items: t.items[:0]} }

// Recorder keeps one stream's status and execution details, and logs what an operator should hear of.
// It is safe for concurrent use.
type Recorder struct {
	log *slog.Logger

	mu       sync.Mutex
	stream   Stream
	reasons  []Reason
	warnings problem.Warnings
	pages    ring[Page]
	items    ring[item]
	// grace is how far the cursor may trail the instance's clock before that counts as lag.
	grace time.Duration
	// requests are those that await an answer, the oldest first.
	requests []*request
}

type request struct {
	to   string
	made time.Time
}

// NewRecorder returns a recorder that keeps the given numbers of pages and items.
func NewRecorder(log *slog.Logger, pages, items int) *Recorder {
	return &Recorder{log: log, pages: ring[Page]{limit: pages}, items: ring[item]{limit: items}}
}

// Update changes the status under the recorder's lock.
func (r *Recorder) Update(change func(*Stream)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.stream)
}

// Enter sets the state, and forgets why the stream waited or failed. A failed one that runs again is Restarting.
func (r *Recorder) Enter(state State) {
	r.Update(func(s *Stream) {
		s.Restarting = state == Running && (s.Restarting || s.State == Failed)
		s.State, s.Waiting, s.Error, s.Remedy, s.RetryAt = state, "", "", "", time.Time{}
	})
}

// Working says that the stream has published, or has found nothing to do, which ends a restart.
func (r *Recorder) Working() { r.Update(func(s *Stream) { s.Restarting = false }) }

// Fail says that the stream has stopped, why, and when it tries again if it does.
func (r *Recorder) Fail(err error, retryAt time.Time) {
	r.Update(func(s *Stream) {
		s.State, s.Waiting, s.Restarting, s.RetryAt = Failed, "", false, retryAt.UTC()
		s.Error, s.Remedy = problem.Split(err)
		s.Counts.Errors++
	})
}

// Wait says why the stream is waiting, or with "" that it no longer is.
func (r *Recorder) Wait(reason string) { r.WaitUntil(reason, time.Time{}) }

// WaitUntil is Wait with the time of the next try, which readers count down to. A zero time is unknown.
func (r *Recorder) WaitUntil(reason string, until time.Time) {
	r.Update(func(s *Stream) { s.Waiting, s.RetryAt = reason, until.UTC() })
}

// Retry counts a passing failure.
func (r *Recorder) Retry(err error, delay time.Duration) {
	r.log.Warn("trying again", "in", delay.String(), "cause", err)
	r.WaitUntil(problem.Plain(err), time.Now().Add(delay))
	r.Update(func(s *Stream) { s.Counts.Errors++ })
}

// Request notes that the stream awaits an answer, until done is called. A server that hangs gives no other sign.
func (r *Recorder) Request(to string) (done func()) {
	made := &request{to, time.Now()}
	r.Update(func(*Stream) { r.requests = append(r.requests, made) })
	return func() {
		r.Update(func(*Stream) {
			r.requests = slices.DeleteFunc(r.requests, func(other *request) bool { return other == made })
		})
	}
}

// Warn logs a warning and shows it in the status, once.
func (r *Recorder) Warn(warning problem.Warning) {
	r.Update(func(*Stream) {
		if r.warnings.Add(warning) {
			r.log.Warn(warning.String())
			r.warnings = r.warnings[max(0, len(r.warnings)-maxWarnings):]
		}
	})
}

// Warnings returns the latest warnings.
func (r *Recorder) Warnings() problem.Warnings {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.warnings)
}

// ClearWarnings is for the start of a run, which gives again those that still hold.
func (r *Recorder) ClearWarnings() { r.Update(func(*Stream) { r.warnings = nil }) }

// Resume goes on from a stream's last report until the stream has started, so that a new owner changes neither health nor lag.
func (r *Recorder) Resume(last Stream, instanceNow time.Time) {
	r.Update(func(s *Stream) {
		s.TopicKind, s.PassOwed, s.Backfill, s.CursorTime, s.DeadLetterRows = last.TopicKind, last.PassOwed, last.Backfill, last.CursorTime, last.DeadLetterRows
		s.ReconciledAt, s.Repaired, s.CountedAt, s.ReconcileSeconds = last.ReconciledAt, last.Repaired, last.CountedAt, last.ReconcileSeconds
		s.Restarting = s.State == Running && (last.State == Failed || last.Restarting)
		if last.Phase == PhaseDone || s.State != Running {
			s.Phase = last.Phase
		}
		lag := time.Since(last.NextDue)
		if last.NextDue.IsZero() {
			lag = time.Duration(last.LagSeconds * float64(time.Second))
		}
		r.grace = instanceNow.Sub(last.CursorTime) - lag
		for i, kind := range last.Attention[:min(len(last.Attention), len(last.Warnings))] {
			r.reasons = append(r.reasons, Reason{kind, last.Warnings[i]})
		}
	})
}

// Attend replaces the reasons for attention, and logs each whose kind is new.
func (r *Recorder) Attend(reasons []Reason) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var merged []Reason
	for _, reason := range reasons {
		sameKind := func(other Reason) bool { return other.Kind == reason.Kind }
		if !slices.ContainsFunc(r.reasons, sameKind) {
			r.log.Warn(reason.Text)
		}
		// A kind is the label of a metric, so it must come only once.
		if i := slices.IndexFunc(merged, sameKind); i >= 0 {
			merged[i].Text += "; and " + reason.Text
		} else {
			merged = append(merged, reason)
		}
	}
	r.reasons = merged
}

// Reach notes the cursor's time, and by how much it may trail the instance's clock without lagging.
func (r *Recorder) Reach(cursorTime time.Time, grace time.Duration) {
	r.Update(func(s *Stream) { s.CursorTime, r.grace = cursorTime, grace })
}

// CursorTime returns what Reach or Resume last noted.
func (r *Recorder) CursorTime() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stream.CursorTime
}

// Page notes a read from the instance.
func (r *Recorder) Page(pass, query string, rows int, took time.Duration) {
	r.Update(func(s *Stream) {
		s.Counts.Pages++
		s.Counts.RowsRead += int64(rows)
		r.pages.add(Page{At: time.Now(), Pass: pass, Query: query, Rows: rows, Millis: took.Milliseconds()})
	})
}

// Commit adds a committed transaction's tally.
func (r *Recorder) Commit(t *Tally) {
	for _, dead := range t.deadLetters {
		r.log.Warn("row sent to the dead-letter topic", "sys_id", dead.id, "reason", dead.reason)
	}
	now := time.Now()
	r.Update(func(s *Stream) {
		c := &s.Counts
		c.Inserts, c.Updates, c.Deletes = c.Inserts+t.Inserts, c.Updates+t.Updates, c.Deletes+t.Deletes
		c.Bytes, c.DeadLetters, c.FoundLate = c.Bytes+t.Bytes, c.DeadLetters+t.DeadLetters, c.FoundLate+t.FoundLate
		if len(t.items) > 0 {
			s.LastActivity = now
		}
		for _, it := range t.items[max(0, len(t.items)-r.items.limit):] {
			it.unixMilli = now.UnixMilli()
			r.items.add(it)
		}
	})
}

// Status returns the stream's status at a moment on the instance's clock.
func (r *Recorder) Status(instanceNow time.Time) Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, now := r.stream, time.Now()
	if len(r.requests) > 0 && s.State == Running {
		// A wait with an end, such as a rate limit, explains a slow request better.
		oldest := r.requests[0]
		if age := now.Sub(oldest.made); age >= slowAnswer && (s.Waiting == "" || !s.RetryAt.IsZero() && now.Sub(s.RetryAt) >= slowAnswer) {
			s.Waiting, s.RetryAt = fmt.Sprintf("%s has left a request unanswered for %s", oldest.to, age.Round(time.Second)), time.Time{}
		}
	}
	if !s.CursorTime.IsZero() && s.Phase != PhaseDone {
		lag := (instanceNow.Sub(s.CursorTime) - r.grace).Round(time.Millisecond)
		s.LagSeconds, s.NextDue = max(0, lag).Seconds(), now.Add(-lag).UTC()
	}
	var texts []string
	for _, reason := range r.reasons {
		s.Attention, texts = append(s.Attention, reason.Kind), append(texts, reason.Text)
	}
	for _, warning := range r.warnings {
		texts = append(texts, warning.String())
	}
	s.Warnings, s.ReportedAt = texts, now
	return s.Assessed()
}

// Details returns the stream's recent work.
func (r *Recorder) Details() Details {
	r.mu.Lock()
	defer r.mu.Unlock()
	details := Details{Counts: r.stream.Counts, Pages: r.pages.newestFirst(), Items: []Item{}}
	for _, it := range r.items.newestFirst() {
		details.Items = append(details.Items, Item{time.UnixMilli(it.unixMilli), it.id, actions[it.action], outcomes[it.outcome]})
	}
	return details
}

// ring keeps the last limit values.
type ring[T any] struct {
	values        []T
	oldest, limit int
}

func (r *ring[T]) add(value T) {
	if len(r.values) < r.limit {
		r.values = append(r.values, value)
	} else if r.limit > 0 {
		r.values[r.oldest] = value
		r.oldest = (r.oldest + 1) % r.limit
	}
}

func (r *ring[T]) newestFirst() []T {
	values := append(append([]T{}, r.values[r.oldest:]...), r.values[:r.oldest]...)
	slices.Reverse(values)
	return values
}
