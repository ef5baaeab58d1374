package connector

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// restFactor keeps sweeps to a fifth of the time, so that a bulk update is not listed over and over.
const restFactor = 4

// sweep finds what became visible long after its timestamp. It goes over all changes and deletes since
// the settled time, and then moves that time to its own start less the lookback.
type sweep struct {
	*stream
	due time.Time
	// owed brings the next sweep forward: the stream has not been shown complete since it opened or did finite work.
	owed bool
	run  *sweepRun
}

type sweepRun struct {
	began time.Time
	work  transport.Meter
	// conclusive is set if nothing else was left to do when the sweep began.
	conclusive bool
	changes    survey
	deletes    *auditWalk
}

func (w *sweep) step(ctx context.Context) (*read, error) {
	if w.run == nil {
		// Were the tail behind, settled could pass it and expire the entries that stop it from repeating rows.
		if !w.tail.atPresent || time.Now().Before(w.due) && (!w.owed || !w.idle()) {
			return nil, nil
		}
		w.suspectClone = true
		if err := w.checkForClone(ctx); err != nil {
			return nil, err
		}
		w.run = &sweepRun{
			began: w.now(), conclusive: w.idle(),
			changes: survey{stream: w.stream, pass: passSweep, from: w.cursor.Settled, listed: w.plan.Rows.TimeField == ""},
			deletes: w.deletes.walk(passSweep, w.cursor.Settled),
		}
	}
	ctx = transport.WithMeter(ctx, &w.run.work)
	switch {
	case !w.run.changes.done():
		return w.run.changes.step(ctx)
	case !w.run.deletes.done():
		return w.run.deletes.step(ctx)
	default:
		return w.settle(ctx)
	}
}

func (w *sweep) settle(ctx context.Context) (*read, error) {
	// An instance that has begun to answer range conditions with nothing looks just like a quiet one.
	if err := w.client.ProbeAgain(ctx, w.plan.Rows.Source); err != nil {
		return nil, err
	}
	if err := w.deletes.probe(ctx); err != nil {
		return nil, err
	}
	run, r := w.run, w.newRead(passUpkeep)
	c := &r.next
	caughtUp := run.began
	if w.plan.Rows.TimeField == "" {
		c.Tail, caughtUp = latest(c.Tail, run.began), earliest(run.began, c.Reconciled)
	}
	c.Settled = latest(c.Settled, earliest(w.lookBack(run.began), c.Tail))
	if run.conclusive {
		c.CaughtUp = caughtUp
	}
	r.store, r.then = true, func() {
		w.run, w.owed, w.expiry.owed = nil, w.owed && !run.conclusive, true
		w.restAfter(run.work.Total())
	}
	return r, nil
}

// lookBack returns the oldest timestamp that may still commit at t. It is a whole second, as in the queries made from it.
func (s *stream) lookBack(t time.Time) time.Time {
	return t.Add(-s.settings.Lookback).Truncate(time.Second)
}

// restAfter sets the next sweep on a tick that all streams share.
func (w *sweep) restAfter(ran time.Duration) {
	interval := w.settings.SweepInterval
	w.due = nextTick(time.Now().Add(max(interval/2, restFactor*ran)), interval)
}
