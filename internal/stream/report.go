package stream

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// report shows the committed state in the stream's status. It fails a run --once that ends with deletes held.
func (l *loop) report() error {
	l.showProgress()
	if !l.schedule.caughtUp() {
		return nil
	}
	if l.Once && l.deletesHeld() {
		return l.stored().heldDeletes()
	}
	if files := l.State.cursor.Related[config.WithAttachments].Files; l.Once && files.Held > 0 && slices.Contains(l.Settings.With, config.WithAttachments) {
		return l.stored().heldFiles(files)
	}
	l.Task.CaughtUp()
	return nil
}

func (l *loop) showProgress() {
	s := l.stored()
	// A quiet stream stores its cursor only with each sweep, so the last owner may have reported a later time.
	if l.schedule == nil || !l.schedule.polled {
		s.cursor.Tail = latest(s.cursor.Tail, l.Status.CursorTime())
	}
	s.show(l.Status, l.plan.ReconcileInterval, l.auditFailure)
	var opens time.Time
	if l.schedule != nil && l.schedule.needsWindow() {
		opens = windowOpens(l.Settings)
	}
	l.Status.Update(func(st *status.Stream) { st.WindowOpens = opens })
}

// needsWindow reports whether a resync or an owed pass is due that keeps to backfill_window.
func (s *schedule) needsWindow() bool {
	return s.resync.running != nil && s.resync.running.heavy || s.passOwed() || s.loop.State.cursor.CountOwed || s.loop.stored().historyOwed()
}

// windowOpens returns the zero time while backfill_window is open.
func windowOpens(settings config.Stream) time.Time {
	now := time.Now().UTC()
	if closed := settings.BackfillWindow.Wait(now); closed > 0 {
		return now.Add(closed)
	}
	return time.Time{}
}

// ShowStored sets the status of a stream that has not started, and of which no owner has left a report, from its cursor.
func ShowStored(recorder *status.Recorder, settings config.Stream, offsets *cursor.OffsetStore) {
	c, err := offsets.Cursor(settings.Name)
	if err != nil || !c.Begun() {
		return // a cursor that cannot be read fails the stream when it starts
	}
	s := stored{settings, c, loadDifferences(offsets, settings.Name, c), offsets.DeadLetters}
	s.show(recorder, settings.ReconcileInterval, nil)
}

// stored is the state from which a stream's health and lag follow.
type stored struct {
	settings    config.Stream
	cursor      cursor.Cursor
	differences []cursor.KnownDifference
	deadLetters string
}

func (l *loop) stored() stored {
	return stored{l.Settings, l.State.cursor, l.State.differences, l.Offsets.DeadLetters}
}

func (s stored) show(recorder *status.Recorder, reconcileInterval time.Duration, auditFailure error) {
	c, follows := s.cursor, s.settings.Mode != config.Initial
	switch {
	case !follows:
		reconcileInterval = 0
	case c.Source.TimestampField != "":
		recorder.Reach(c.Tail, s.settings.PollInterval+time.Second)
	default:
		recorder.Reach(cmp.Or(c.Reconciled, c.Tail), reconcileInterval+time.Second)
	}
	recorder.Attend(s.attention(auditFailure))
	recorder.Update(func(st *status.Stream) {
		st.Phase, st.Backfill, st.DeadLetterRows = s.phase(), nil, c.Totals.DeadLetters+s.relatedDeadLetters()
		st.ReconciledAt, st.Repaired, st.ReconcileSeconds = c.Reconciled, c.Repaired, reconcileInterval.Seconds()
		st.PassOwed = c.CountOwed || s.historyOwed() && c.Backfill == nil || c.Totals.Unverified > 0 || follows && (c.PassOwed || c.FullPass != nil && c.FullPass.Owed)
		st.TopicKind = status.KindOf(c.Topic.IsTable())
		if c.Backfill != nil {
			st.Backfill, st.ReconciledAt = &status.Progress{Rows: c.Backfill.Rows, Total: c.Backfill.Total}, time.Time{}
		}
	})
}

func (l *loop) phase() string { return l.stored().phase() }

func (s stored) phase() string {
	switch {
	case s.cursor.Backfill != nil:
		return status.PhaseBackfill
	case s.settings.Mode == config.Initial:
		return status.PhaseDone
	default:
		return status.PhaseTail
	}
}

// attention lists the ways in which the topic is known to differ from the table.
func (s stored) attention(auditFailure error) (reasons []status.Reason) {
	t, table := s.cursor.Totals, s.settings.Table
	add := func(kind, format string, args ...any) {
		reasons = append(reasons, status.Reason{Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	const grant = "grant a role that passes the read ACLs of %[1]s and %[1]s.*"
	if s.deletesHeld() {
		add(status.HeldDeletes, "%v", s.heldDeletes())
	}
	if t.Hidden > 0 {
		add(status.HiddenRows, "ACLs now hide at least %[2]d rows of %[1]s that could be read before; "+grant+", or two full passes from now they count as deleted", table, t.Hidden)
	} else if t.Sums.Rows == 0 && slices.ContainsFunc(s.differences, hasHiddenRows) {
		add(status.HiddenRows, "%[1]s has rows, but the user may read none; "+grant, table)
	}
	if t.DeadLetters > 0 {
		add(status.DeadLetters, "some rows (%d) could not be published, and have a dead letter in %s; `nowstream dead-letters list %s` says why, and `retry` publishes them once that is mended",
			t.DeadLetters, s.deadLetters, s.settings.Name)
	}
	if auditFailure != nil {
		cause, remedy := problem.Split(auditFailure)
		add(status.AuditTable, "%s, so deletes are found only by reconcile, and later; %s", cause, remedy)
	}
	return append(reasons, s.relatedAttention()...)
}

func (s stored) deletesHeld() bool {
	t := s.cursor.Totals
	return t.Absent > int64(s.settings.MaxUnauditedDeletes(int(t.InTopic)))
}

func (s stored) heldDeletes() error {
	t := s.cursor.Totals
	return problem.Stopf("%d of the %d rows of %s are gone with no audit row, more than the %d%% of reconcile_max_delete_percent, so their deletes are held",
		t.Absent, t.InTopic, s.settings.Table, s.settings.ReconcileMaxDeletePercent).
		Remedyf("restore the user's access if that was lost; if the rows are really gone, run `nowstream verify %s --repair --force`", s.settings.Name)
}
