package connector

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
)

func newStream(t *tenure, slot *slot) *stream {
	client := t.worker.instance.Client
	s := &stream{
		memory: t.memoryOf(slot.settings.Name), worker: t.worker, tenure: t, slot: slot, settings: slot.settings,
		log: slot.log, status: slot.status, client: client, unlisted: map[string]bool{}, retries: map[pass]retry{},
		suspectClone: true, restarted: slot.restarted,
		rows: client.Pager(slot.settings.PageSize), lists: client.Pager(slot.settings.PageSize),
	}
	s.backfill.stream, s.tail.stream, s.deletes.stream, s.exits.stream = s, s, s, s
	s.sweep.stream, s.reconcile.stream, s.resync.stream, s.expiry.stream = s, s, s, s
	s.sweep.owed, s.reconcile.owed, s.expiry.owed = true, t.worker.once, true
	return s
}

// open proves that the stream can be right, before it publishes anything, and gives it a cursor if it has none.
func (s *stream) open(ctx context.Context) (err error) {
	if s.unusable != nil {
		return s.unusable
	}
	// A stream that is restarted may have stopped over something that has since been put right.
	if s.restarted {
		s.worker.instance.Catalog.Forget(s.settings.Table)
	}
	if s.plan, err = s.worker.instance.Planner.Plan(ctx, s.settings); err != nil {
		return err
	}
	if err := s.plan.CheckSource(s.cursor.Source, s.worker.config().ServiceNow); err != nil {
		return err
	}
	if err := s.client.Probe(ctx, s.plan.Rows.Source); err != nil {
		return err
	}
	if err := s.deletes.open(ctx); err != nil {
		return err
	}
	if err := s.worker.cluster.EnsureTopic(ctx, s.plan.Topic); err != nil {
		return err
	}
	if s.cursor.Source == (cursor.Source{}) {
		if err := s.begin(ctx); err != nil {
			return err
		}
	}
	if err := s.adopt(ctx, s.plan); err != nil {
		return err
	}
	if s.cursor.Backfill != nil {
		s.sweep.restAfter(0)
	}
	s.report()
	s.log.Info("stream started", "table", s.settings.Table, "topic", s.plan.Topic, "phase", s.phase())
	return nil
}

// begin stores the first cursor of a generation.
func (s *stream) begin(ctx context.Context) (err error) {
	now, setTo := s.now(), s.cursor.Began.Truncate(time.Second)
	start := s.settings.Start.UTC().Truncate(time.Second)
	c := cursor.Cursor{Generation: s.cursor.Generation, Source: s.plan.Source(s.worker.config().ServiceNow), Began: now, Reconciled: now, FullLedger: s.needsFullLedger()}
	backfills := s.settings.Mode != config.Incremental && s.settings.Publishes(config.Insert) && setTo.IsZero()
	switch {
	case backfills:
		// A row that commits late may be missed by the backfill, with a timestamp from before it began.
		c.Since, c.Settled = start, latest(s.lookBack(now), start)
	case !setTo.IsZero():
		c.Began, c.Settled = setTo, setTo
	case !start.IsZero() && s.settings.Mode == config.Incremental:
		c.Began, c.Settled = start, start
	default:
		c.Settled = latest(now, start)
	}
	c.Tail = latest(c.Began, c.Settled)
	if backfills || c.FullLedger {
		if c.Backfill, err = s.backfill.lay(ctx, c, !backfills); err != nil {
			return err
		}
	}
	r := s.newRead(passUpkeep)
	r.next, r.store = c, true
	// A backfill that begins now reads every row itself.
	r.then = func() { s.reconcile.owed = s.reconcile.owed && !backfills }
	return s.publish(ctx, r)
}

func (s *stream) needsFullLedger() bool {
	return s.plan.FullLedger && s.settings.Mode != config.Initial
}

func (s *stream) phase() string {
	switch {
	case s.cursor.Backfill != nil:
		return status.PhaseBackfill
	case s.settings.Mode == config.Initial:
		return status.PhaseDone
	default:
		return status.PhaseTail
	}
}

// report shows the committed state in the stream's status.
func (s *stream) report() {
	switch c := s.cursor; {
	case s.settings.Mode == config.Initial:
	case s.plan.Rows.TimeField != "":
		s.status.Reach(c.Tail, s.settings.PollInterval+time.Second)
	default:
		s.status.Reach(c.Reconciled, s.plan.ReconcileInterval+time.Second)
	}
	s.status.Update(func(st *status.Stream) {
		st.Phase, st.Backfill = s.phase(), nil
		if b := s.cursor.Backfill; b != nil {
			st.Backfill = &status.Progress{Rows: b.Rows, Total: b.Total}
		}
	})
	if s.caughtUp() && !s.slot.caughtUp.Swap(true) {
		poke(s.worker.changed)
	}
}

// idle reports whether the stream has no finite work under way or waiting.
func (s *stream) idle() bool {
	return s.cursor.Backfill == nil && !s.backfill.seedOwed() && !s.resync.pending() && !s.reconcile.pending()
}

// caughtUp reports whether everything that was visible when the stream opened is published.
func (s *stream) caughtUp() bool {
	return s.idle() && (s.settings.Mode == config.Initial || !s.sweep.owed)
}
