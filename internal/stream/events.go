package stream

import (
	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/producer"
)

// Expressions see a row's past through old and changed(). Where skip_if uses them, a message is an event: one change that it selected.

// recall gives a draft its row's past, and returns what is then seen of the row.
func (t *transaction) recall(draft *producer.Draft, old *cursor.Entry, seen observed) (observed, cursor.Previous) {
	if !t.view.settings.KeepsPrevious() {
		return seen, cursor.Previous{}
	}
	var was cursor.Previous
	if old != nil {
		was = t.previousOf(draft.Row.ID())
	}
	draft.RecallPublished(was.Row)
	format := t.view.plan.Format
	if !format.Watches() || draft.IsWithheld() {
		return seen, was
	}
	isNew := t.isNew(old, was, seen)
	if !isNew {
		draft.RecallWatched(was.Watched)
	}
	seen.fingerprint, seen.key, seen.skipped = draft.Fingerprint, draft.Key, draft.Skipped
	if format.SelectsChanges() {
		// A row is read again and again. Only a read that shows a change can be an event.
		edited := was.Watched != "" && (!old.HasVersion(seen.time, seen.count) || old.Rejected)
		seen.event = !draft.Skipped && (isNew || edited || draft.WatchedChanged())
		if !seen.event {
			seen.skipped, seen.passedOver, seen.fingerprint = true, true, 0
		}
	}
	return seen, was
}

// isNew reports whether a row has just been created or come into the filter, so that its old values are empty.
// A row that the stream merely has no values of is not new: it would seem to have changed in every field.
func (t *transaction) isNew(old *cursor.Entry, was cursor.Previous, seen observed) bool {
	switch {
	case old == nil, old.Unsent && (old.Rejected || old.Unreadable) && was.IsZero():
	case old.State == cursor.Deleted, old.State == cursor.Outside:
		return true
	default:
		return false
	}
	g, c := t.gate, t.view.cursor
	if g.seed && seen.time.Before(g.unrecordedBefore) {
		return false
	}
	g.unrecordedBefore = latest(g.unrecordedBefore, c.Since)
	return !g.predates(seen) || !c.Seeding && !t.view.plan.Filter.IsZero()
}

// eventScope names the rows among which a stream selects changes. It is empty for any other stream.
func eventScope(p *plan.Plan) string {
	if !p.Format.SelectsChanges() || p.Stream.Mode == config.Initial {
		return ""
	}
	return p.Stream.Table + " " + p.Filter.String()
}

// resumeEvents keeps a stream that selects changes, and has lost its ledger, from taking every row for new.
func (l *loop) resumeEvents(c *cursor.Cursor, was cursor.Cursor) {
	c.EventScope = eventScope(l.plan)
	if c.EventScope != "" && was.Begun() && (!l.plan.Stream.Backfills() || was.Topic.Is(c.Topic) && was.Backfill == nil) {
		c.Began, c.Settled, c.Tail = was.Began, was.Settled, latest(was.Began, was.Settled)
		c.Seeding, c.PassOwed = true, true
	}
}
