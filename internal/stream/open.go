package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
)

// open proves that the stream can be right, before it publishes anything, and gives it a cursor if it has none.
func (l *loop) open(ctx context.Context) (err error) {
	if l.State.unusable != nil {
		return l.State.unusable
	}
	if l.Restarted {
		l.Instance.Catalog.Forget(l.Settings.Table)
	}
	l.plan, err = l.Instance.Planner.Plan(ctx, l.Settings)
	if err != nil {
		return err
	}
	if err := l.plan.CheckSource(l.State.cursor.Source, l.ServiceNow); err != nil {
		return err
	}
	err = Probe(ctx, l.Instance.Client, l.Audit, l.plan)
	if errors.Is(err, servicenow.ErrAuditUnusable) {
		err = l.fallBackToReconcile(err)
	}
	if err != nil {
		return err
	}
	if err := l.Cluster.EnsureTopic(ctx, l.plan.Topic); err != nil {
		return err
	}
	if l.State.cursor.Source == (cursor.Source{}) {
		if err := l.begin(ctx); err != nil {
			return err
		}
	}
	if err := l.adopt(ctx, l.plan); err != nil {
		return err
	}
	if l.State.cursor.Backfill != nil {
		l.schedule.delaySweep(0)
	}
	l.report()
	l.Log.Info("stream started", "table", l.Settings.Table, "topic", l.plan.Topic, "phase", l.phase())
	return nil
}

// Probe is what a stream asks of the instance before it starts: that its table, and the audit rows of its deletes,
// can be read by range. A failure of only the latter is a servicenow.ErrAuditUnusable.
func Probe(ctx context.Context, client *servicenow.Client, audit *servicenow.DeleteAudit, p *plan.Plan) error {
	if err := client.Probe(ctx, p.Rows.Source); err != nil || len(p.Classes) == 0 {
		return err
	}
	return audit.Check(ctx, p.Classes)
}

// begin stores the first cursor of a generation.
func (l *loop) begin(ctx context.Context) error {
	v, s := l.view(), l.Settings
	now, setTo, start := v.now(), v.cursor.Began.Truncate(time.Second), s.Start.UTC().Truncate(time.Second)
	c := cursor.Cursor{Generation: v.cursor.Generation, Source: l.plan.Source(l.ServiceNow), Began: now, Reconciled: now, FullLedger: l.needsFullLedger()}
	backfills := s.Mode != config.Incremental && s.Publishes(config.Insert) && setTo.IsZero()
	switch {
	case backfills:
		// A row that commits late may be missed by the backfill, with a timestamp from before it began.
		c.Since, c.Settled = start, latest(v.lookBack(now), start)
	case !setTo.IsZero():
		c.Began, c.Settled = setTo, setTo
	case !start.IsZero() && s.Mode == config.Incremental:
		c.Began, c.Settled = start, start
	default:
		c.Settled = latest(now, start)
	}
	c.Tail = latest(c.Began, c.Settled)
	if backfills || c.FullLedger {
		v.cursor = c
		planned, err := planBackfill(ctx, v, !backfills)
		if err != nil {
			return err
		}
		c.Backfill = planned
	}
	// A backfill that begins now reads every row itself.
	l.schedule.reconcileDue = l.schedule.reconcileDue && !backfills
	_, err := l.publish(ctx, &batch{plan: l.plan, store: true, advance: func(stored *cursor.Cursor) { *stored = c }})
	return err
}

func (l *loop) needsFullLedger() bool { return l.plan.FullLedger && l.Settings.Mode != config.Initial }

// ledgerModeChanged reports whether a change of settings has left the ledger of the wrong kind.
func (l *loop) ledgerModeChanged() bool { return l.State.cursor.FullLedger != l.needsFullLedger() }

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

// report shows the committed state in the stream's status.
func (l *loop) report() {
	c := l.State.cursor
	switch {
	case l.Settings.Mode == config.Initial:
	case l.plan.Rows.TimeField != "":
		l.Status.Reach(c.Tail, l.Settings.PollInterval+time.Second)
	default:
		l.Status.Reach(c.Reconciled, l.plan.ReconcileInterval+time.Second)
	}
	l.Status.Update(func(s *status.Stream) {
		s.Phase, s.Backfill = l.phase(), nil
		if c.Backfill != nil {
			s.Backfill = &status.Progress{Rows: c.Backfill.Rows, Total: c.Backfill.Total}
		}
	})
	if l.schedule.caughtUp() {
		l.Task.CaughtUp()
	}
}
