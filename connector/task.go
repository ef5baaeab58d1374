package connector

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/stream"
	"github.com/nowstream/nowstream/producer"
)

// task is a stream's place on its owner. It outlasts the stream's loop, which stops for a pause,
// a failure, a change of cursor or a new session.
type task struct {
	assignedStream
	worker *worker
	log    *slog.Logger
	status *status.Recorder
	wake   problem.Wakeup
	// resyncs holds the requests that the loop carries out itself.
	resyncs  atomic.Pointer[[]cursor.Request]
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

// restartBackoff paces the restarts of a failed stream.
var restartBackoff = problem.Backoff{First: 30 * time.Second, Max: 10 * time.Minute}

// failure is why a stream has stopped.
type failure struct {
	err error
	// count is how often in a row it has.
	count     int
	restartAt time.Time
}

func newTask(w *worker, l assignedStream) *task {
	cfg, log := w.config(), w.log.With("stream", l.settings.Name)
	t := &task{assignedStream: l, worker: w, log: log, status: status.NewRecorder(log, cfg.DetailPages, cfg.DetailItems), wake: problem.NewWakeup()}
	t.target = t.wanted()
	t.status.Update(func(st *status.Stream) {
		*st = status.Stream{
			Name: l.settings.Name, Table: l.settings.Table, Topic: l.settings.TopicName(cfg.ServiceNow.InstanceName),
			State: t.target, Phase: status.PhaseStarting, Worker: w.id, Inactive: !l.settings.Active,
		}
	})
	return t
}

func (t *task) wanted() status.State {
	if !t.settings.Active {
		return status.Stopped
	}
	return t.worker.store.Target(t.settings.Name)
}

// apply carries out the stream's requests, and starts or stops its loop as operators want.
func (t *task) apply(ctx context.Context, s *session, requests []cursor.Request) error {
	var resyncs []cursor.Request
	for _, request := range requests {
		switch {
		case s.completed(request):
		case request.Action == cursor.Resync:
			resyncs = append(resyncs, request)
		case request.Action == cursor.Cancel:
			if err := t.cancelResyncs(ctx, s, request, resyncs); err != nil {
				return err
			}
		default:
			if err := t.execute(ctx, s, request); err != nil {
				return err
			}
		}
	}
	if t.resyncs.Store(&resyncs); len(resyncs) > 0 {
		t.wake.Send()
	}
	if target := t.wanted(); target != t.target {
		t.stop()
		t.clearFailure()
		t.target = target
		t.status.Enter(target)
		t.log.Info("state changed on request", "state", target)
	}
	switch failed := t.failure.Load(); {
	case t.target != status.Running:
	case failed != nil:
		if t.refusal == nil && !t.worker.once && time.Now().After(failed.restartAt) && (failed != t.retrying || t.cancel == nil) {
			t.stop()
			t.retrying, t.restarted = failed, true
			t.start(ctx, s)
		}
	case t.cancel != nil:
	case t.refusal != nil:
		t.fail(t.refusal)
	default:
		t.start(ctx, s)
	}
	return nil
}

// cancelResyncs removes those of the earlier requests that a cancellation covers, together with itself.
func (t *task) cancelResyncs(ctx context.Context, s *session, cancellation cursor.Request, earlier []cursor.Request) error {
	if slices.ContainsFunc(earlier, cancellation.Cancels) {
		t.stop()
	}
	// The loop may have finished one before it stopped.
	cancelled := slices.DeleteFunc(slices.Clone(earlier), func(r cursor.Request) bool { return !cancellation.Cancels(r) || s.completed(r) })
	var records []*kgo.Record
	if len(cancelled) > 0 {
		records = s.states.Of(t.settings.Name).CancelResync(cancelled[0])
		t.log.Info("resync cancelled", "request", cancelled[0].ResyncID())
	}
	done := append(cancelled, cancellation)
	for _, request := range done {
		records = append(records, t.worker.store.Done(request))
	}
	if err := s.commit(ctx, producer.Batch{Cursor: records}, &cursor.Changes{}); err != nil {
		return err
	}
	for _, request := range done {
		s.complete(request)
	}
	return nil
}

// execute handles a request that needs the loop stopped, and removes it in the same transaction.
func (t *task) execute(ctx context.Context, s *session, request cursor.Request) error {
	t.stop()
	name, store := t.settings.Name, t.worker.store
	state := s.states.Of(name)
	var records []*kgo.Record
	fresh := state.Successor(request.Time)
	moves := request.Action == cursor.Set || request.Action == cursor.Reset
	if moves {
		records = append(records, store.Record(cursor.KindCursor, name, fresh.Marshal()), store.Record(cursor.KindColumns, name, nil))
	} else if request.Action == cursor.Restart {
		t.restarted = true
	} else {
		t.status.Warn(problem.Warnf("a request that this release does not understand was dropped"))
	}
	if err := s.commit(ctx, producer.Batch{Cursor: append(records, store.Done(request))}, &cursor.Changes{}); err != nil {
		return err
	}
	if moves {
		state.Reset(fresh)
		t.caughtUp.Store(false)
		t.status.Reach(request.Time, 0)
		t.status.Update(func(st *status.Stream) { st.Phase, st.Backfill = status.PhaseStarting, nil })
		t.status.ClearWarnings()
	}
	s.complete(request)
	t.clearFailure()
	t.log.Info("request carried out", "action", request.Action)
	return nil
}

func (t *task) start(ctx context.Context, s *session) {
	ctx, t.cancel = context.WithCancel(ctx)
	w, stopped := t.worker, make(chan struct{})
	options := stream.Options{
		Settings: t.settings, ServiceNow: w.config().ServiceNow, Instance: w.instance, Audit: w.audit, Cluster: w.cluster, Offsets: w.store,
		Task: runningTask{t, s}, State: s.states.Of(t.settings.Name), Log: t.log, Status: t.status, Wake: t.wake,
		Budget: w.budget, DictionaryCheck: &w.dictionaryCheck, AsTable: t.asTable, Once: w.once, Restarted: t.restarted,
	}
	t.stopped = stopped
	if !t.failed() {
		t.status.Enter(status.Running)
	}
	t.worker.running.Add(1)
	go func() {
		defer close(stopped)
		defer t.worker.running.Add(-1)
		if err := stream.Run(ctx, options); err != nil {
			t.fail(err)
		}
	}()
}

// interrupt asks the loop to end, and stop waits until it has.
func (t *task) interrupt() {
	if t.cancel != nil {
		t.cancel()
	}
}

func (t *task) stop() {
	if t.cancel != nil {
		t.cancel()
		<-t.stopped
		t.cancel = nil
	}
}

// fail stops the stream, and leaves its cursor where it is. It counts as failed until a restart has got somewhere.
func (t *task) fail(err error) {
	now := &failure{err: fmt.Errorf("stream %s: %w", t.settings.Name, err), count: 1}
	last := t.failure.Load()
	if last != nil {
		now.count += last.count
	}
	now.restartAt = time.Now().Add(restartBackoff.Delay(now.count))
	retryAt := now.restartAt
	if t.refusal != nil || t.worker.once {
		retryAt = time.Time{}
	}
	t.status.Fail(err, retryAt)
	if last == nil || last.err.Error() != now.err.Error() {
		cause, remedy := problem.Split(err)
		t.log.Error("stream stopped", "cause", cause, "remedy", remedy)
	}
	t.failure.Store(now)
	t.worker.changed.Send()
}

func (t *task) failed() bool { return t.failure.Load() != nil }

func (t *task) clearFailure() {
	if t.failed() {
		t.stop()
		t.failure.Store(nil)
		t.restarted = true
		t.status.Enter(t.target)
	}
}

// runningTask is a task as its stream sees it during one session.
type runningTask struct {
	task    *task
	session *session
}

func (r runningTask) Commit(ctx context.Context, batch producer.Batch, ledger *cursor.Changes) error {
	return r.session.commit(ctx, batch, ledger)
}

func (r runningTask) NextResync() (cursor.Request, bool) {
	if waiting := r.task.resyncs.Load(); waiting != nil {
		for _, request := range *waiting {
			if !r.session.completed(request) {
				return request, true
			}
		}
	}
	return cursor.Request{}, false
}

func (r runningTask) Complete(request cursor.Request) { r.session.complete(request) }

func (r runningTask) Healthy() {
	if r.task.failure.Swap(nil) != nil {
		r.task.status.Enter(status.Running)
		r.task.log.Info("stream recovered")
	}
	r.task.status.Working()
}

func (r runningTask) CaughtUp() {
	if !r.task.caughtUp.Swap(true) {
		r.task.worker.changed.Send()
	}
}

func (r runningTask) Neighbours() []config.Stream { return r.task.neighbours }

func (r runningTask) ShareRequests() bool { return r.task.worker.hasManyStreams() }
