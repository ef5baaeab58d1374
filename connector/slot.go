package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// slot is a stream's place on its owner. It outlasts the stream's loop, which stops for a pause,
// a failure, a change of cursor or a new tenure.
type slot struct {
	listing
	worker *worker
	log    *slog.Logger
	status *status.Recorder
	wake   chan struct{}
	// resyncs holds the requests that the loop carries out itself.
	resyncs  atomic.Pointer[[]control.Request]
	caughtUp atomic.Bool
	failure  atomic.Pointer[failure]

	// The rest belongs to the partition's goroutine.
	target    status.State
	restarted bool
	// retrying is the failure after which the loop was last started.
	retrying *failure
	cancel   context.CancelFunc
	stopped  chan struct{}
}

// A failed stream is restarted after firstRestart, and then ever more slowly.
const firstRestart, slowestRestart = 30 * time.Second, 10 * time.Minute

// failure is why a stream has stopped.
type failure struct {
	err error
	// count is how often in a row it has.
	count     int
	restartAt time.Time
}

func newSlot(w *worker, l listing) *slot {
	cfg, log := w.config(), w.log.With("stream", l.settings.Name)
	s := &slot{listing: l, worker: w, log: log, status: status.NewRecorder(log, cfg.DetailPages, cfg.DetailItems), wake: make(chan struct{}, 1)}
	s.target = s.wanted()
	s.status.Update(func(st *status.Stream) {
		*st = status.Stream{
			Name: l.settings.Name, Table: l.settings.Table, Topic: l.settings.TopicName(cfg.ServiceNow.InstanceName),
			State: s.target, Phase: status.PhaseStarting, Worker: w.id,
		}
	})
	return s
}

func (s *slot) wanted() status.State {
	if !s.settings.Active {
		return status.Stopped
	}
	return s.worker.board.Target(s.settings.Name)
}

// obey carries out the stream's requests, and starts or stops its loop as operators want.
func (s *slot) obey(ctx context.Context, t *tenure, requests []control.Request) error {
	var resyncs []control.Request
	for _, request := range requests {
		switch {
		case t.carriedOut(request):
		case request.Action == control.Resync:
			resyncs = append(resyncs, request)
		default:
			if err := s.carryOut(ctx, t, request); err != nil {
				return err
			}
		}
	}
	if s.resyncs.Store(&resyncs); len(resyncs) > 0 {
		poke(s.wake)
	}
	if target := s.wanted(); target != s.target {
		s.stop()
		s.forgive()
		s.target = target
		s.status.Enter(target)
		s.log.Info("state changed on request", "state", target)
	}
	switch failed := s.failure.Load(); {
	case s.target != status.Running:
	case failed != nil:
		if s.refusal == nil && !s.worker.once && !errors.Is(failed.err, errClockWentBack) &&
			time.Now().After(failed.restartAt) && (failed != s.retrying || s.cancel == nil) {
			s.stop()
			s.retrying, s.restarted = failed, true
			s.start(ctx, t)
		}
	case s.cancel != nil:
	case s.refusal != nil:
		s.fail(s.refusal)
	default:
		s.start(ctx, t)
	}
	return nil
}

// carryOut handles a request that needs the loop stopped, and removes it in the same transaction.
func (s *slot) carryOut(ctx context.Context, t *tenure, request control.Request) error {
	s.stop()
	name, board := s.settings.Name, s.worker.board
	m := t.memoryOf(name)
	var records []*kgo.Record
	fresh := cursor.Cursor{Generation: m.newestGeneration() + 1, Began: request.Time}
	moves := request.Action == control.Set || request.Action == control.Reset
	if moves {
		records = append(records, board.Record(control.KindCursor, name, fresh.Marshal()), board.Record(control.KindColumns, name, nil))
	} else if request.Action != control.Restart {
		s.status.Warn("a request that this release does not understand was dropped")
	}
	if err := t.commit(ctx, producer.Batch{Cursor: append(records, board.Done(request))}); err != nil {
		return err
	}
	if moves {
		m.startAfresh(fresh)
		s.caughtUp.Store(false)
		s.status.Reach(request.Time, 0)
		s.status.Update(func(st *status.Stream) { st.Phase, st.Backfill, st.Warnings = status.PhaseStarting, nil, nil })
	}
	t.noteCarriedOut(request)
	s.forgive()
	s.log.Info("request carried out", "action", request.Action)
	return nil
}

func (s *slot) start(ctx context.Context, t *tenure) {
	ctx, s.cancel = context.WithCancel(ctx)
	stopped, loop := make(chan struct{}), newStream(t, s)
	s.stopped = stopped
	if !s.failed() {
		s.status.Enter(status.Running)
	}
	s.worker.running.Add(1)
	go func() {
		defer close(stopped)
		defer s.worker.running.Add(-1)
		if err := loop.run(ctx); err != nil {
			s.fail(err)
		}
	}()
}

// interrupt asks the loop to end, and stop waits until it has.
func (s *slot) interrupt() {
	if s.cancel != nil {
		s.cancel()
	}
}

func (s *slot) stop() {
	if s.cancel != nil {
		s.cancel()
		<-s.stopped
		s.cancel = nil
	}
}

// fail stops the stream, and leaves its cursor where it is. It counts as failed until a restart has got somewhere.
func (s *slot) fail(err error) {
	s.status.Fail(err)
	now := &failure{err: fmt.Errorf("stream %s: %w", s.settings.Name, err), count: 1}
	last := s.failure.Load()
	if last != nil {
		now.count += last.count
	}
	now.restartAt = time.Now().Add(min(firstRestart<<min(now.count-1, 10), slowestRestart))
	if last == nil || last.err.Error() != now.err.Error() {
		cause, remedy := problem.Split(err)
		s.log.Error("stream stopped", "cause", cause, "remedy", remedy)
	}
	s.failure.Store(now)
	poke(s.worker.changed)
}

// recovered is called by a loop that has published, or has found nothing to do.
func (s *slot) recovered() {
	if s.failure.Swap(nil) != nil {
		s.status.Enter(status.Running)
		s.log.Info("stream recovered")
	}
}

func (s *slot) failed() bool { return s.failure.Load() != nil }

func (s *slot) forgive() {
	if s.failed() {
		s.stop()
		s.failure.Store(nil)
		s.restarted = true
		s.status.Enter(s.target)
	}
}
