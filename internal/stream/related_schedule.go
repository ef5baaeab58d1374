package stream

import (
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
)

// relatedJobs is the part of the schedule that belongs to one kind of related record.
type relatedJobs struct {
	poll, count, due, history, compare, retry, search, access, release, cleanup job

	// pollFrom is where the polls go on. It is not stored: the next sweep finds what a restart skips.
	pollFrom, nextSweep time.Time
	// dueFrom is where the list of due rows goes on, so that rows which are often due hold up no others.
	dueFrom string
	// swept is set once a poll has gone back to the settled time, and searched when a search for removed files has just ended.
	swept, searched                           bool
	countDue, accessDue, releaseDue, retryDue bool
	// compareDue brings the next comparison forward, as run --once does, and forced lifts the guard once.
	compareDue, forced bool
}

// addRelatedPolls adds the jobs that ask for news. They come just before the tail, so that all share one batch.
func (s *schedule) addRelatedPolls(add func(*job, func() *run)) {
	for _, f := range s.loop.followers {
		add(&f.poll, func() *run { return s.startRelatedPoll(f) })
		add(&f.count, func() *run { return s.startFileCount(f) })
	}
}

// addRelatedReads adds the jobs that publish.
func (s *schedule) addRelatedReads(add func(*job, func() *run)) {
	l := s.loop
	for _, f := range l.followers {
		f.swept = l.Settings.Mode == config.Initial
		f.compareDue = l.Once && l.plan.ReconcileInterval > 0 && !l.plan.Budgeted && !f.place(l.State.cursor).HistoryOwed
		if l.Restarted {
			f.retryFailed(l.State.cursor)
		}
		add(&f.due, func() *run { return s.startDue(f) })
		add(&f.history, func() *run { return s.startHistory(f) })
		add(&f.compare, func() *run { return s.startCompare(f) })
		add(&f.retry, func() *run { return s.startRelatedRetry(f) })
		add(&f.search, func() *run { return s.startFileSearch(f) })
		add(&f.access, func() *run { return s.startRelatedAccess(f) })
		add(&f.release, func() *run { return s.startFileRelease(f) })
		add(&f.cleanup, func() *run { return s.startRelatedCleanup(f) })
	}
}

// relatedOwed reports whether records are known to wait. A closed backfill_window excuses the history.
func (s *schedule) relatedOwed() bool {
	l := s.loop
	for _, f := range l.followers {
		if f.anyDue(l.Instance.Client.Now()) || f.place(l.State.cursor).HistoryOwed && windowOpens(l.Settings).IsZero() {
			return true
		}
	}
	return false
}

// relatedChecked reports whether each kind has been looked through since the stream opened.
func (s *schedule) relatedChecked() bool {
	l := s.loop
	for _, f := range l.followers {
		files := f.place(l.State.cursor).Files
		searching := f.compareDue || files.SearchOwed || files.SearchFrom != "" || f.releaseDue || f.release.running != nil
		if !f.swept || f.countDue || f.accessDue || f.retryDue || l.Once && searching && windowOpens(l.Settings).IsZero() {
			return false
		}
	}
	return true
}

// resyncRelated has failed records tried again. With force, it releases the deletes of files that the guard holds.
func (s *schedule) resyncRelated(force bool) {
	for _, f := range s.loop.followers {
		f.retryFailed(s.loop.State.cursor)
		if force && f.place(s.loop.State.cursor).Files.Held > 0 {
			f.forced, f.releaseDue = true, true
		}
	}
}

// retryFailed has the records that have had a dead letter tried again. Only a comparison finds such files.
func (f *follower) retryFailed(c cursor.Cursor) {
	f.retryDue, f.compareDue = true, f.compareDue || f.place(c).Files.Failed > 0
}

func (f *follower) anyDue(now time.Time) bool { return len(f.ledger.Due("", now, 1)) > 0 }

// startRelatedPoll lists new records. Once in each sweep_interval it is the sweep too, which so needs no request of its own.
func (s *schedule) startRelatedPoll(f *follower) *run {
	l := s.loop
	if !s.poll(&f.poll) {
		return nil
	}
	v, sweeps := l.view(), !time.Now().Before(f.nextSweep)
	if sweeps {
		f.nextSweep = nextTick(time.Now(), l.Settings.SweepInterval)
		f.countDue, f.accessDue = f.kind == config.WithAttachments, true
	}
	// sys_audit is too large to list by time, and an audited save changes its row.
	if f.kind == config.WithChanges {
		f.swept = true
		return nil
	}
	poll := &relatedPoll{follower: f, began: v.now(), from: earliest(f.pollFrom, v.now()), sweeps: sweeps}
	if sweeps {
		poll.from = earliest(f.place(v.cursor).Settled, v.lookBack(poll.began))
	}
	return &run{pass: poll, done: func() { f.pollFrom, f.swept = poll.began, true }}
}

func (s *schedule) startFileCount(f *follower) *run {
	files := f.place(s.loop.State.cursor).Files
	if files.Published == 0 && files.CountedBefore.IsZero() {
		f.countDue = false
	}
	if !f.countDue {
		return nil
	}
	small := !files.CountedBefore.IsZero() && files.Counted <= batchedCountRows
	return &run{pass: &fileCount{follower: f, small: small}, budgeted: !small && !s.loop.Once, done: func() { f.countDue, f.releaseDue = false, true }}
}

func (s *schedule) startDue(f *follower) *run {
	if !f.anyDue(s.loop.Instance.Client.Now()) {
		return nil
	}
	return &run{pass: dueRead{f}}
}

// ledgerComplete reports whether every row that is to be followed has its entry.
func (s *schedule) ledgerComplete() bool {
	c := s.loop.State.cursor
	return c.Backfill == nil && c.Totals.Unverified == 0 && !c.Seeding
}

func (s *schedule) startHistory(f *follower) *run {
	l := s.loop
	if !f.place(l.State.cursor).HistoryOwed || !s.ledgerComplete() {
		return nil
	}
	return &run{pass: &historyRead{follower: f}, heavy: true, done: func() {
		s.sweepDue = true
		l.Log.Info("the records that the rows already had are published", "with", f.kind)
	}}
}

func (s *schedule) startCompare(f *follower) *run {
	l := s.loop
	place, interval := f.place(l.State.cursor), l.plan.ReconcileInterval
	due := f.compareDue || interval > 0 && (place.CompareFrom != "" || l.Instance.Client.Now().Sub(place.Compared) >= interval)
	if !due || place.HistoryOwed || !s.ledgerComplete() {
		return nil
	}
	return &run{pass: relatedComparison{f}, heavy: true, budgeted: l.plan.Budgeted, done: func() {
		f.compareDue, f.releaseDue, f.retryDue = false, true, true
	}}
}

func (s *schedule) startRelatedRetry(f *follower) *run {
	if f.place(s.loop.State.cursor).Failed == 0 {
		f.retryDue = false
	}
	if !f.retryDue {
		return nil
	}
	return &run{pass: &relatedRetry{follower: f}, done: func() { f.retryDue = false }}
}

func (s *schedule) startFileSearch(f *follower) *run {
	if files := f.place(s.loop.State.cursor).Files; !files.SearchOwed && files.SearchFrom == "" {
		return nil
	}
	return &run{pass: fileSearch{f}, heavy: true, budgeted: !s.loop.Once, done: func() { f.releaseDue, f.searched = true, true }}
}

func (s *schedule) startRelatedAccess(f *follower) *run {
	if f.place(s.loop.State.cursor).Hidden == nil {
		f.accessDue = false
	}
	if !f.accessDue {
		return nil
	}
	return &run{pass: relatedAccessCheck{f}, done: func() { f.accessDue = false }}
}

// startFileRelease is the guard. It waits for a search to end, or a mass deletion could pass it a few files at a time.
func (s *schedule) startFileRelease(f *follower) *run {
	l := s.loop
	files := f.place(l.State.cursor).Files
	waits := (files.SearchOwed || files.SearchFrom != "") && !f.searched && !f.forced
	if !f.releaseDue || waits {
		return nil
	}
	pass := &fileRelease{follower: f}
	f.ledger.EachGone("", func(cursor.Gone) bool {
		pass.left++
		return true
	})
	pass.held = !f.forced && pass.left > l.Settings.MaxUnauditedDeletes(int(files.Published))
	f.releaseDue, f.searched, f.forced = false, false, false
	if pass.held && files.Held == int64(pass.left) || pass.left == 0 && files.Held == 0 {
		return nil
	}
	return &run{pass: pass}
}

func (s *schedule) startRelatedCleanup(f *follower) *run {
	if len(f.retired) == 0 {
		return nil
	}
	pass := relatedCleanup{f, s.loop.State.ledgers.Related(s.loop.Settings.Name, f.kind, f.retired[0])}
	return &run{pass: pass, done: func() { f.retired = f.retired[1:] }}
}
