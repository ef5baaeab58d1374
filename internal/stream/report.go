package stream

import (
	"fmt"
	"slices"
	"time"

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
		return l.heldDeletes()
	}
	l.Task.CaughtUp()
	return nil
}

func (l *loop) showProgress() {
	c := l.State.cursor
	switch {
	case l.Settings.Mode == config.Initial:
	case l.plan.Rows.TimeField != "":
		l.Status.Reach(c.Tail, l.Settings.PollInterval+time.Second)
	default:
		l.Status.Reach(c.Reconciled, l.plan.ReconcileInterval+time.Second)
	}
	l.Status.Attend(l.attention())
	l.Status.Update(func(s *status.Stream) {
		s.Phase, s.Backfill, s.ReconciledAt = l.phase(), nil, c.Reconciled
		s.PassOwed = c.CountOwed || c.Totals.Unverified > 0 || l.Settings.Mode != config.Initial && (c.PassOwed || c.FullPass != nil && c.FullPass.Owed)
		s.TopicKind = status.KindOf(c.Topic.IsTable())
		if c.Backfill != nil {
			s.Backfill, s.ReconciledAt = &status.Progress{Rows: c.Backfill.Rows, Total: c.Backfill.Total}, time.Time{}
		}
	})
}

func (l *loop) phase() string {
	switch {
	case l.State.cursor.Backfill != nil:
		return status.PhaseBackfill
	case l.Settings.Mode == config.Initial:
		return status.PhaseDone
	default:
		return status.PhaseTail
	}
}

// attention lists the ways in which the topic is known to differ from the table.
func (l *loop) attention() (reasons []status.Reason) {
	t, table := l.State.cursor.Totals, l.Settings.Table
	add := func(kind, format string, args ...any) {
		reasons = append(reasons, status.Reason{Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	const grant = "grant a role that passes the read ACLs of %[1]s and %[1]s.*"
	if l.deletesHeld() {
		add("held deletes", "%v", l.heldDeletes())
	}
	if t.Hidden > 0 {
		add("hidden rows", "ACLs now hide at least %[2]d rows of %[1]s that could be read before; "+grant+", or two full passes from now they count as deleted", table, t.Hidden)
	} else if t.Sums.Rows == 0 && slices.ContainsFunc(l.State.differences, hasHiddenRows) {
		add("hidden rows", "%[1]s has rows, but the user may read none; "+grant, table)
	}
	if t.DeadLetters > 0 {
		add("dead letters", "some rows (%d) could not be published; %s says why", t.DeadLetters, l.Offsets.DeadLetters)
	}
	if l.auditFailure != nil {
		cause, remedy := problem.Split(l.auditFailure)
		add("audit table", "%s, so deletes are found only by reconcile, and later; %s", cause, remedy)
	}
	return reasons
}

func (l *loop) heldDeletes() error {
	t := l.State.cursor.Totals
	return problem.Stopf("%d of the %d rows of %s are gone with no audit row, more than the %d%% of reconcile_max_delete_percent, so their deletes are held",
		t.Absent, t.InTopic, l.Settings.Table, l.Settings.ReconcileMaxDeletePercent).
		Remedyf("restore the user's access if that was lost; if the rows are really gone, run `nowstream verify %s --repair --force`", l.Settings.Name)
}
