package stream

import (
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// sweepRestFactor keeps sweeps to a fifth of the time, so that a bulk update is not listed over and over.
const sweepRestFactor = 4

// job is one kind of pass, and when it runs.
type job struct {
	// start returns a new pass if one is due, and done follows its last commit.
	start func() pass
	done  func()
	// pass is nil between runs.
	pass pass
	// next is when a timed job runs again.
	next time.Time
	// work is the time that the instance has spent on the pass.
	work     transport.Meter
	failures int
	retryAt  time.Time
}

// schedule decides which passes are due, and in which order they run.
type schedule struct {
	loop *loop
	jobs []*job

	clone, deletes, tail, exits, backfill, resync, reconcile, sweep, expiry job

	// These bring a pass forward. A sweep is due until the stream has been shown complete since it opened or did finite work.
	cloneCheckDue, sweepDue, reconcileDue, expiryDue bool
	// polled is set once the tail has reached the present, and active if its last poll found rows.
	polled, active bool
	// deletesFrom and exitsFrom are where those polls go on. Neither is stored: the next sweep finds what a restart skips.
	deletesFrom, exitsFrom time.Time
	// auditUnusable is set where reconcile stands in for sys_audit_delete.
	auditUnusable bool
	lastWake      time.Time
}

func (s *schedule) init(l *loop) {
	s.loop = l
	s.cloneCheckDue, s.sweepDue, s.reconcileDue, s.expiryDue = true, true, l.Once, true
	s.clone.start, s.clone.done = s.startCloneCheck, func() { s.cloneCheckDue = false }
	s.deletes.start, s.deletes.done = s.startDeletes, func() { s.deletesFrom = s.deletes.pass.(*auditScan).reached }
	s.tail.start, s.tail.done = s.startTail, func() { s.polled, s.active = true, s.tail.pass.(*tail).active }
	s.exits.start, s.exits.done = s.startExits, func() {}
	s.backfill.start, s.backfill.done = s.startBackfill, func() { s.sweepDue = true }
	s.resync.start, s.resync.done = s.startResync, s.resyncDone
	s.reconcile.start, s.reconcile.done = s.startReconcile, s.reconcileDone
	s.sweep.start, s.sweep.done = s.startSweep, s.sweepDone
	s.expiry.start, s.expiry.done = s.startExpiry, func() { s.expiryDue = false }

	s.jobs = []*job{&s.clone, &s.deletes, &s.tail, &s.exits, &s.backfill, &s.resync, &s.reconcile, &s.sweep, &s.expiry}
	if l.Settings.Mode == config.Initial {
		s.jobs = []*job{&s.clone, &s.backfill, &s.resync, &s.expiry}
	}
}

// ready reports whether the job has a pass to step now, and starts one that is due.
func (s *schedule) ready(j *job) bool {
	// Nothing may be published from an instance that could be a clone.
	if time.Now().Before(j.retryAt) || s.cloneCheckDue && j != &s.clone {
		return false
	}
	if j.pass == nil {
		j.pass, j.work = j.start(), transport.Meter{}
	}
	return j.pass != nil
}

func (s *schedule) finished(j *job) {
	j.done()
	j.pass = nil
}

// failed has the job back off, and returns for how long.
func (s *schedule) failed(j *job) time.Duration {
	j.failures++
	delay := problem.Retry.Delay(j.failures)
	j.retryAt = time.Now().Add(delay)
	// A clone takes an instance away for a while.
	s.cloneCheckDue = true
	return delay
}

// nextWake returns the next poll's time, or an earlier one at which a job is due.
func (s *schedule) nextWake() time.Time {
	now := time.Now()
	wake := nextTick(now, s.loop.Settings.PollInterval)
	if s.cloneCheckDue && s.clone.failures == 0 {
		return now
	}
	for _, j := range s.jobs {
		// A time that has passed counts once: the job fell due while the others ran, and must not wait for the tick after.
		if due := latest(j.next, j.retryAt); due.After(s.lastWake) {
			wake = earliest(wake, due)
		}
	}
	s.lastWake = now
	return wake
}

func (s *schedule) close() {
	if b, ok := s.backfill.pass.(*backfill); ok {
		b.stop()
	}
}

// poll reports whether a job that runs every poll_interval is due, and sets its next time if so.
func (s *schedule) poll(j *job) bool {
	if time.Now().Before(j.next) {
		return false
	}
	j.next = nextTick(time.Now(), s.loop.Settings.PollInterval)
	return true
}

// atPresent is true between a finished poll of the tail and the next.
func (s *schedule) atPresent() bool {
	return s.loop.plan.Rows.TimeField == "" || s.polled && s.tail.pass == nil
}

// idle reports whether the stream has no finite work under way or waiting.
func (s *schedule) idle() bool {
	l := s.loop
	_, resync := l.Task.NextResync()
	reconcile := l.plan.ReconcileInterval > 0 && l.Settings.Mode != config.Initial && (s.reconcileDue || s.reconcile.pass != nil)
	return l.State.cursor.Backfill == nil && !l.ledgerModeChanged() && !resync && !reconcile
}

// caughtUp reports whether everything that was visible when the stream opened is published.
func (s *schedule) caughtUp() bool {
	return s.idle() && (s.loop.Settings.Mode == config.Initial || !s.sweepDue)
}

func (s *schedule) startCloneCheck() pass {
	if !s.cloneCheckDue {
		return nil
	}
	return &cloneCheck{}
}

func (s *schedule) auditClasses() []string {
	if s.auditUnusable {
		return nil
	}
	return s.loop.plan.Classes
}

func (s *schedule) startDeletes() pass {
	classes := s.auditClasses()
	if len(classes) == 0 || !s.poll(&s.deletes) {
		return nil
	}
	return &auditScan{policy: deletesPolicy, queries: servicenow.AuditQueries(classes, latest(s.deletesFrom, s.loop.State.cursor.Settled))}
}

// restartDeletes begins a poll of the audit table now. One under way began too early to see every delete.
func (s *schedule) restartDeletes() *job {
	s.deletes.next = time.Time{}
	s.deletes.pass = s.startDeletes()
	return &s.deletes
}

// fallBackToReconcile lets reconcile stand in for an audit table that cannot be used. Without it, the stream must stop.
func (l *loop) fallBackToReconcile(err error) error {
	cause, grant := problem.Split(err)
	if l.plan.ReconcileInterval == 0 {
		return problem.Stopf("%s", cause).Remedyf("%s, or leave delete out of actions, or set reconcile_interval", grant)
	}
	l.schedule.auditUnusable = true
	l.Status.Warn(cause + ", so deletes are found only by reconcile; " + grant)
	return nil
}

func (s *schedule) startTail() pass {
	if s.loop.plan.Rows.TimeField == "" || !s.poll(&s.tail) {
		return nil
	}
	return &tail{began: s.loop.view().now(), active: s.active}
}

// startExits notices within a poll that a row has left the filter, which the filtered tail cannot see.
func (s *schedule) startExits() pass {
	l := s.loop
	if l.Settings.OnFilterExit != config.Delete || l.plan.Filter.IsZero() || l.plan.Rows.TimeField == "" || !s.atPresent() || !s.poll(&s.exits) {
		return nil
	}
	from, now := s.exitsFrom, l.view().now()
	if from.IsZero() {
		from = now
	}
	s.exitsFrom = now
	return &versionScan{policy: exitsPolicy, from: from, knownOnly: true}
}

func (s *schedule) startBackfill() pass {
	l := s.loop
	switch {
	case l.State.cursor.Backfill != nil:
		return &backfill{wake: l.Wake.Send}
	case l.ledgerModeChanged():
		return &ledgerModeChange{full: l.needsFullLedger()}
	}
	return nil
}

func (s *schedule) startResync() pass {
	request, ok := s.loop.Task.NextResync()
	if !ok {
		return nil
	}
	return &resync{request: request, removal: s.loop.Offsets.Done(request)}
}

func (s *schedule) resyncDone() {
	request := s.resync.pass.(*resync).request
	s.loop.Task.Complete(request)
	s.sweepDue = true
	s.loop.Log.Info("resync finished", "request", request.ID)
}

func (s *schedule) startReconcile() pass {
	v := s.loop.view()
	if v.plan.ReconcileInterval == 0 || v.cursor.Backfill != nil || !v.cursor.FullLedger {
		return nil
	}
	if s.reconcile.next.IsZero() {
		s.reconcile.next = time.Now().Add(v.cursor.Reconciled.Add(v.plan.ReconcileInterval).Sub(v.now()))
	}
	if !s.atPresent() || !s.reconcileDue && time.Now().Before(s.reconcile.next) {
		return nil
	}
	s.cloneCheckDue = true
	return &reconcile{seen: map[uint64]struct{}{}}
}

func (s *schedule) reconcileDone() {
	v := s.loop.view()
	// One that takes longer than its interval still leaves the instance a rest.
	took := v.now().Sub(v.cursor.Reconciled)
	s.reconcile.next = time.Now().Add(max(v.plan.ReconcileInterval-took, took))
	s.reconcileDue, s.sweepDue = false, true
}

func (s *schedule) startSweep() pass {
	// Were the tail behind, settled could pass it and expire the entries that stop it from repeating rows.
	if !s.atPresent() || time.Now().Before(s.sweep.next) && (!s.sweepDue || !s.idle()) {
		return nil
	}
	s.cloneCheckDue = true
	return newSweep(s.loop.view(), s.idle())
}

func (s *schedule) sweepDone() {
	s.sweepDue = s.sweepDue && !s.sweep.pass.(*sweep).conclusive
	s.expiryDue = true
	s.delaySweep(s.sweep.work.Total())
}

// delaySweep sets the next sweep on a tick that all streams share.
func (s *schedule) delaySweep(work time.Duration) {
	interval := s.loop.Settings.SweepInterval
	s.sweep.next = nextTick(time.Now().Add(max(interval/2, sweepRestFactor*work)), interval)
}

func (s *schedule) startExpiry() pass {
	if !s.expiryDue {
		return nil
	}
	return &expiry{retired: s.loop.State.retiredLedgers()}
}
