package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// sweepRestFactor keeps sweeps to a fifth of the time, so that a bulk update is not listed over and over.
const sweepRestFactor = 4

// job is one kind of pass, and when it runs.
type job struct {
	// start returns a new run if one is due.
	start func() *run
	// running is nil between runs.
	running *run
	// next is when a timed job is due again.
	next     time.Time
	failures int
	retryAt  time.Time
}

// run is one pass, from its first batch to its last.
type run struct {
	pass
	// done follows the last commit, failed a step that will be tried again, and stop releases what the pass holds. Each may be nil.
	done, failed, stop func()
	// heavy passes keep to backfill_window, and budgeted ones to reconcile_budget too.
	heavy, budgeted bool
	// work is the time that the instance has spent on the pass, of which paid has been taken from the budget.
	work transport.Meter
	paid time.Duration
}

// schedule decides which passes are due, and in which order they run. reconcile.go has those that reconcile.
type schedule struct {
	loop *loop
	jobs []*job

	deletes, tail, exits, backfill, resync, sweep, cleanup, prune job
	reconciler
	answerWatch

	// sweepDue brings the next sweep forward: the stream has not been shown complete since it opened or did finite work.
	sweepDue, cleanupDue bool
	// polled is set once the tail has reached the present, and active if its last poll found rows.
	polled, active bool
	// openRows are those that the last poll read in a second that was still open.
	openRows []string
	// deletesFrom and exitsFrom are where those polls go on. Neither is stored: the next sweep finds what a restart skips.
	deletesFrom, exitsFrom time.Time
	lastWake               time.Time
}

func newSchedule(l *loop) *schedule {
	s := &schedule{loop: l, sweepDue: true, cleanupDue: true, answerWatch: newAnswerWatch()}
	add := func(j *job, start func() *run) { j.start, s.jobs = start, append(s.jobs, j) }
	follows := l.Settings.Mode != config.Initial
	if follows {
		add(&s.deletes, s.startDeletes)
		s.addRelatedPolls(add)
		add(&s.answers, s.startAnswers)
		add(&s.tail, s.startTail)
		add(&s.exits, s.startExits)
	}
	add(&s.backfill, s.startBackfill)
	add(&s.resync, s.startResync)
	s.addRelatedReads(add)
	add(&s.recheck, s.startRecheck)
	if follows {
		add(&s.fullPass, s.startFullPass)
		add(&s.sweep, s.startSweep)
		add(&s.access, s.startAccessCheck)
	}
	add(&s.count, s.startCount)
	add(&s.release, s.startRelease)
	add(&s.cleanup, s.startCleanup)
	add(&s.prune, s.startPrune)

	if l.State.cursor.Backfill != nil {
		s.delaySweep(0)
	}
	s.initReconcile()
	return s
}

// ready reports whether the job has a pass to step now, and starts one that is due.
func (s *schedule) ready(j *job) bool {
	if time.Now().Before(j.retryAt) {
		return false
	}
	if j.running == nil {
		j.running = j.start()
	}
	return j.running != nil && !time.Now().Before(s.allowedAt(j.running))
}

// allowedAt returns when the window, the budget and the instance's load let a pass take its next step.
func (s *schedule) allowedAt(r *run) (at time.Time) {
	if r.budgeted {
		work := r.work.Total()
		s.loop.Budget.spend(work - r.paid)
		r.paid, at = work, s.loop.Budget.readyAt()
	}
	if closed := s.loop.Settings.BackfillWindow.Wait(time.Now()); r.heavy && closed > 0 {
		at = latest(at, time.Now().Add(closed))
	}
	if r.heavy {
		at = latest(at, s.loop.Instance.Client.HeavyReadsResume())
	}
	return at
}

func (s *schedule) finished(j *job) {
	r := j.running
	s.drop(j)
	if r.done != nil {
		r.done()
	}
}

// drop ends a job's run where it stands.
func (s *schedule) drop(j *job) {
	if r := j.running; r != nil {
		s.allowedAt(r) // pays for its last step
		if r.stop != nil {
			r.stop()
		}
	}
	j.running = nil
}

func (s *schedule) close() {
	for _, j := range s.jobs {
		s.drop(j)
	}
}

// failed has the job back off, and returns for how long.
func (s *schedule) failed(j *job) time.Duration {
	j.failures++
	delay := problem.Retry.Delay(j.failures)
	j.retryAt = time.Now().Add(delay)
	if r := j.running; r != nil && r.failed != nil {
		r.failed()
	}
	return delay
}

// nextWake returns the next poll's time, or an earlier one at which a job is due.
func (s *schedule) nextWake() time.Time {
	now := time.Now()
	wake := nextTick(now, s.loop.Settings.PollInterval)
	for _, j := range s.jobs {
		due := j.next
		if j.running != nil {
			due = s.allowedAt(j.running)
		}
		// A time that has passed counts once: the job fell due while the others ran, and must not wait for the tick after.
		if due := latest(due, j.retryAt); due.After(s.lastWake) {
			wake = earliest(wake, due)
		}
	}
	s.lastWake = now
	return wake
}

// poll reports whether a job that runs every poll_interval is due, and sets its next time if so.
func (s *schedule) poll(j *job) bool {
	if time.Now().Before(j.next) {
		return false
	}
	j.next = nextTick(time.Now(), s.loop.Settings.PollInterval)
	return true
}

// pollNow makes the polls due at once, and returns their jobs. One that is backing off is left to do so.
func (s *schedule) pollNow() (polls []*job) {
	for _, j := range []*job{&s.deletes, &s.tail} {
		if j.start != nil && j.failures == 0 {
			j.next, polls = time.Time{}, append(polls, j)
		}
	}
	return polls
}

// atPresent is true between a finished poll of the tail and the next.
func (s *schedule) atPresent() bool {
	return s.tail.start == nil || s.loop.plan.Rows.TimeField == "" || s.polled && s.tail.running == nil
}

// idle reports whether the stream has no finite work under way or waiting.
func (s *schedule) idle() bool {
	_, resync := s.loop.Task.NextResync()
	return s.loop.State.cursor.Backfill == nil && !s.loop.State.cursor.PruneOwed && !resync && !s.reconcileOwed() && !s.relatedOwed()
}

// caughtUp reports whether everything that was visible when the stream opened is published.
func (s *schedule) caughtUp() bool {
	return s.idle() && (s.sweep.start == nil || !s.sweepDue) && !s.finalCountPending() && s.relatedChecked()
}

func (s *schedule) startDeletes() *run {
	classes := s.loop.auditClasses()
	if len(classes) == 0 || !s.poll(&s.deletes) {
		return nil
	}
	from := latest(earliest(s.deletesFrom, s.loop.view().now()), s.loop.State.cursor.Settled)
	scan := &auditScan{policy: deletesPolicy, queries: servicenow.AuditQueries(classes, from)}
	return &run{pass: scan, done: func() { s.deletesFrom = scan.reached }}
}

func (s *schedule) startTail() *run {
	if s.loop.plan.Rows.TimeField == "" || !s.poll(&s.tail) {
		return nil
	}
	poll := &tail{began: s.loop.view().now(), active: s.active, reread: s.openRows}
	return &run{pass: poll, done: func() { s.polled, s.active, s.openRows = true, poll.active, poll.open }}
}

// startExits notices within a poll that a row has left the filter, which the filtered tail cannot see.
func (s *schedule) startExits() *run {
	p := s.loop.plan
	if !p.Stream.DeletesOnExit() && !p.Format.Watches() || p.Filter.IsZero() || p.Rows.TimeField == "" || !s.atPresent() || !s.poll(&s.exits) {
		return nil
	}
	from, now := s.exitsFrom, s.loop.view().now()
	if from.IsZero() || from.After(now) {
		from = now
	}
	s.exitsFrom = now
	return &run{pass: &versionScan{policy: exitsPolicy, from: from, exits: true}}
}

func (s *schedule) startBackfill() *run {
	l := s.loop
	if l.State.cursor.Backfill == nil {
		return nil
	}
	pass := &backfill{}
	return &run{pass: pass, stop: pass.stop, failed: pass.stop, done: func() {
		s.sweepDue = true
		l.Status.Wait("")
		if c := l.State.cursor; c.CountOwed || c.PassOwed {
			l.Log.Info("backfill has read the table; rows that it could not see, or that differ, are looked for next", "rows", pass.rows)
		} else {
			l.Log.Info("backfill finished", "rows", pass.rows)
		}
	}}
}

func (s *schedule) startResync() *run {
	l := s.loop
	request, ok := l.Task.NextResync()
	if !ok {
		return nil
	}
	pass := &resync{request: request, removal: l.Offsets.Done(request), progress: request.Progress(l.State.resync)}
	pass.prepare = func(ctx context.Context) {
		// The remedy for a message that was too large is to raise the topic's limit, and resync.
		if l.State.cursor.Totals.DeadLetters > 0 {
			l.Cluster.RefreshLimit(ctx, l.plan.Topic)
		}
	}
	return &run{pass: pass, heavy: request.KeepsToWindow(), done: func() {
		l.Task.Complete(request)
		s.sweepDue, s.releaseDue, s.afterResync = true, true, true
		s.resyncRelated(request.Force)
		pass.reportMissing(l.Status)
		l.Log.Info("resync finished", "request", request.ID)
	}}
}

func (s *schedule) sweepIsDue() bool {
	return !time.Now().Before(s.sweep.next) || s.sweepDue && s.idle()
}

func (s *schedule) startSweep() *run {
	// A sweep beside a tail that is behind would read the same rows a second time.
	if !s.atPresent() || !s.sweepIsDue() {
		return nil
	}
	began, ok := s.sweepAnswers(s.loop.view().now())
	if !ok {
		return nil
	}
	pass := newSweep(s.loop.view(), began, s.idle(), s.sweepDue)
	r := &run{pass: pass}
	end := func() {
		s.loop.recheckSurroundings = true
		s.afterSweep(pass.changes.sawHidden || pass.probeHidden)
		s.delaySweep(r.work.Total())
	}
	r.done = func() {
		s.sweepDue, s.cleanupDue = s.sweepDue && !pass.conclusive, true
		end()
	}
	// While the audit table fails, no sweep can settle. The next one must still look for late commits, and a count for deletes.
	r.failed = func() {
		if pass.atAuditTable() {
			s.drop(&s.sweep)
			end()
		}
	}
	return r
}

// delaySweep sets the next sweep on a tick that all streams share.
func (s *schedule) delaySweep(work time.Duration) {
	interval := s.loop.Settings.SweepInterval
	s.sweep.next = nextTick(time.Now().Add(max(interval/2, sweepRestFactor*work)), interval)
}

// markersPerEntry keeps a scan of a large ledger from being made for the sake of a few markers.
const markersPerEntry = 0.001

// feedRetention is Kafka's default. A feed's ledger forgets an unpublished delete after as long, or it would grow without end.
const feedRetention = 7 * 24 * time.Hour

func (s *schedule) startCleanup() *run {
	state := s.loop.State
	if len(state.retired) > 0 {
		generation := state.retired[0]
		pass := &cleanup{ledger: state.ledgerOf(generation), generation: generation, unwanted: func(*cursor.Entry) bool { return true }}
		return &run{pass: pass, done: func() { state.retired = state.retired[1:] }}
	}
	c := state.cursor
	if !c.Topic.IsTable() && !s.loop.Settings.Publishes(config.Delete) && !time.Now().Before(s.cleanup.next) {
		s.cleanup.next = time.Now().Add(feedRetention / 7)
		expiry := s.loop.view().now().Add(-feedRetention)
		return &run{pass: &cleanup{ledger: state.ledger(), generation: c.Generation, unwanted: func(e *cursor.Entry) bool {
			return awaitsDelete(e) && e.Time.Before(expiry)
		}}}
	}
	// During a backfill every marker is kept, since a prefetched page may still hold its row.
	if !s.cleanupDue || c.Backfill != nil || float64(c.Totals.Deleted) <= markersPerEntry*float64(c.Totals.Entries) {
		return nil
	}
	s.cleanupDue = false
	return &run{pass: &cleanup{ledger: state.ledger(), generation: c.Generation, unwanted: func(e *cursor.Entry) bool {
		return e.State == cursor.Deleted && e.Time.Before(c.Settled)
	}}}
}
