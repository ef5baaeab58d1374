package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

// reconciler is the part of the schedule that finds what no timestamp and no audit row shows.
//
// A count follows each sweep, and a full pass comes every reconcile_interval. Both only mark the rows that have
// gone. The guard then looks at all of those together, and releases their deletes or holds them.
type reconciler struct {
	recheck, fullPass, access, count, release job
	accessCheck                               accessCheck

	// fullPassDue brings the next full pass forward, as run --once does.
	fullPassDue, recheckDue, accessDue, countDue, releaseDue bool
	// afterResync says that a resync has marked the rows, so that their deletes are its messages.
	afterResync bool
	// afterFullPass says that every row has just been looked for, so the guard need not wait for a count's search.
	afterFullPass bool
	// counted is set once a count has ended that began after a sweep.
	counted bool
}

func (s *schedule) initReconcile() {
	l := s.loop
	c := l.State.cursor
	s.fullPass.next = time.Now().Add(c.Reconciled.Add(l.plan.ReconcileInterval).Sub(l.view().now()))
	// A backfill that begins now reads every row itself.
	s.fullPassDue = l.Once && l.plan.ReconcileInterval > 0 && !l.plan.Budgeted && (c.Backfill == nil || c.Backfill.Rows > 0)
}

func (s *schedule) afterSweep(sawHidden bool) {
	s.accessCheck.sweepSawHidden = sawHidden
	s.accessDue, s.countDue = true, s.loop.plan.Counted
	// With no count to end in a release, rows that a sweep found gone would wait for the next full pass.
	s.releaseDue = s.releaseDue || !s.loop.plan.Counted && s.loop.State.cursor.FullPass == nil
}

// reconcileOwed reports whether the topic is known to need a pass. A closed backfill_window excuses it from run --once.
func (s *schedule) reconcileOwed() bool {
	l := s.loop
	c := l.State.cursor
	switch {
	case s.fullPassDue, s.recheckDue, s.recheck.running != nil, c.Totals.Unverified > 0, s.releaseDue, s.release.running != nil:
		return true
	case l.Settings.BackfillWindow.Wait(time.Now()) > 0:
		return false
	}
	return c.CountOwed || s.fullPass.start != nil && s.passOwed()
}

func (s *schedule) passOwed() bool {
	c := s.loop.State.cursor
	return c.PassOwed || c.FullPass != nil && c.FullPass.Owed
}

// finalCountPending reports whether run --once has yet to count, or to take a full pass as far as the budget allows.
func (s *schedule) finalCountPending() bool {
	l := s.loop
	if !l.Once || s.sweep.start == nil || l.Settings.BackfillWindow.Wait(time.Now()) > 0 {
		return false
	}
	pass := s.fullPass.running
	return s.accessDue || l.plan.Counted && !s.counted || pass != nil && !time.Now().Before(s.allowedAt(pass))
}

// startRecheck reads the rows that came from the topic and that the backfill did not meet, and those that were hidden.
func (s *schedule) startRecheck() *run {
	c := s.loop.State.cursor
	switch {
	case c.Backfill != nil:
		return nil
	case c.Totals.Unverified > 0:
		pass := &entryScan{policy: owedPolicy, wanted: func(e *cursor.Entry) bool { return e.State == cursor.Unverified }}
		return &run{pass: recounted{pass}, done: func() { s.releaseDue = true }}
	case s.recheckDue:
		s.recheckDue = false
		return &run{pass: &entryScan{policy: countPolicy, wanted: wasHidden}}
	}
	return nil
}

// recounted is a pass that ends by setting the totals from the ledger, so that wrong ones cannot make it due for ever.
type recounted struct{ pass }

func (r recounted) Next(ctx context.Context, v view) (*batch, error) {
	b, err := r.pass.Next(ctx, v)
	if err == nil && b.last {
		b.storeCursor, b.advance = true, v.ledger.Recount
	}
	return b, err
}

func (s *schedule) startFullPass() *run {
	l := s.loop
	c, interval := l.State.cursor, l.plan.ReconcileInterval
	scheduled := interval > 0 && (s.fullPassDue || s.answersUntraced && l.plan.Budgeted || c.FullPass != nil || !time.Now().Before(s.fullPass.next))
	if c.Backfill != nil || !s.atPresent() || !scheduled && !s.passOwed() {
		return nil
	}
	// run --once must compare rows as they are now, not go on where an earlier run stopped.
	v := l.view()
	if s.fullPassDue && !s.passOwed() {
		v.cursor.FullPass = nil
	}
	s.answersUntraced = s.answersUntraced && v.cursor.FullPass != nil // one that goes on has passed some rows already
	pass := newFullPass(v)
	if pass.Owed {
		l.Log.Info("reading every row, to bring the topic and the ledger up to date")
	}
	return &run{pass: pass, heavy: true, budgeted: l.plan.Budgeted && !pass.Owed, done: func() {
		// One that takes longer than its interval still leaves the instance a rest.
		took := l.view().now().Sub(pass.Began)
		s.fullPass.next = time.Now().Add(max(interval-took, min(took, interval)))
		s.fullPassDue, s.sweepDue, s.releaseDue, s.afterFullPass = false, true, true, true
		if pass.Owed {
			l.Log.Info("every row has been compared")
		}
	}}
}

// restartReconcile drops the passes under way, once the cursor owes a new one: they were begun for other messages or rows.
func (s *schedule) restartReconcile() {
	c := s.loop.State.cursor
	if c.PassOwed {
		s.drop(&s.fullPass)
	}
	s.drop(&s.count)
}

func (s *schedule) startAccessCheck() *run {
	if !s.accessDue {
		return nil
	}
	v := s.loop.view()
	if v.cursor.Backfill != nil || v.cursor.Seeding || !s.accessCheck.needed(v) {
		s.accessDue = false
		return nil
	}
	return &run{pass: &s.accessCheck, done: func() {
		s.accessDue = false
		if s.accessCheck.regained {
			s.loop.Log.Info("rows that were hidden can be read; looking for what was missed")
			s.recheckDue, s.sweepDue = true, true
			s.restartReconcile()
		}
	}}
}

func (s *schedule) startCount() *run {
	l := s.loop
	c := l.State.cursor
	// Until then the ledger is known to differ from the table.
	complete := c.Backfill == nil && c.Totals.Unverified == 0 && (s.fullPass.start == nil || !s.passOwed())
	if !complete || !s.atPresent() || s.accessDue || !s.countDue && !c.CountOwed {
		return nil
	}
	afterSweep := s.countDue
	s.countDue = false
	return &run{pass: newCount(l.view()), heavy: true, budgeted: !c.CountOwed && !l.Once, done: func() {
		s.counted, s.releaseDue = s.counted || afterSweep, true
		now := l.view().now()
		l.Status.Update(func(st *status.Stream) { st.CountedAt = now })
	}}
}

// startRelease is the guard. It waits for a search to end, or a mass deletion could pass it a few rows at a time.
func (s *schedule) startRelease() *run {
	l := s.loop
	c := l.State.cursor
	if _, resync := l.Task.NextResync(); !s.releaseDue || resync || s.recheck.running != nil {
		return nil
	}
	p := releasePolicy
	if s.afterResync {
		p.origin = resyncPolicy.origin
	}
	searching := s.count.running != nil && !s.afterFullPass
	s.releaseDue, s.afterResync, s.afterFullPass = false, false, false
	if c.Totals.Absent == 0 || l.deletesHeld() || searching {
		return nil
	}
	// Hidden rows wait while a full pass is under way, and while the guard would hold them together with those missed only once.
	moreHidden := c.FullPass != nil || c.Totals.Absent+c.Totals.Hidden > int64(l.Settings.MaxUnauditedDeletes(int(c.Totals.InTopic)))
	return &run{pass: &release{entryScan: entryScan{policy: p, wanted: func(e *cursor.Entry) bool {
		// The guard is asked again for each row, since a full pass under way may add too many.
		return e.State == cursor.Absent && (e.Misses < hiddenMisses || !moreHidden) && !l.deletesHeld()
	}}}}
}

// deletesHeld reports whether too many rows have gone with no audit row. Lost access and a cloned instance look the same.
func (l *loop) deletesHeld() bool { return l.stored().deletesHeld() }

// release publishes the deletes that the guard has let through, each once a read by id has again found nothing.
type release struct {
	entryScan
	polled bool
}

func (r *release) Next(ctx context.Context, v view) (*batch, error) {
	if r.polled {
		return r.entryScan.Next(ctx, v)
	}
	// An audit row may have come since, which gives a delete its true reason.
	b := v.newBatch(r.policy)
	b.pollFirst, r.polled = true, true
	return b, nil
}
