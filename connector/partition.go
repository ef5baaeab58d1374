package connector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/stream"
)

// onceAttempts is how often run --once takes a partition over without getting anywhere before it gives up.
const onceAttempts = 5

// partition supervises the streams of one partition of the state topics, for as long as the group leaves it here.
type partition struct {
	worker  *worker
	id      int32
	cancel  context.CancelFunc
	stopped chan struct{}
	wake    problem.Wakeup
	// retryFailed has the failed streams tried again.
	retryFailed atomic.Bool
	// ledgerLost ends the session, so that the next finds the ledger topic that was created again.
	ledgerLost atomic.Bool
	// revision is that of the assignment which the tasks follow.
	revision int

	mu    sync.Mutex
	tasks map[string]*task

	// reported and reportedAt describe the last status record, and belong to the goroutine that writes it.
	reported   string
	reportedAt time.Time
}

func startPartition(ctx context.Context, w *worker, id int32) *partition {
	p := &partition{worker: w, id: id, stopped: make(chan struct{}), wake: problem.NewWakeup(), tasks: map[string]*task{}}
	ctx, p.cancel = context.WithCancel(ctx)
	p.assign()
	go func() {
		defer close(p.stopped)
		p.run(ctx)
	}()
	return p
}

// run holds one session after another. Each begins from what Kafka says, since the last may have ended
// in a commit of unknown outcome, or because another worker had taken over.
func (p *partition) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		// A partition with no streams needs no producer.
		p.assign()
		if len(p.all()) == 0 {
			_ = problem.SleepUntilWoken(ctx, time.Hour, p.wake)
			continue
		}
		p.ledgerLost.Store(false)
		s, err := openSession(ctx, p.worker, p.id)
		if err == nil {
			// The session has read the partition to its end, which may hold newer settings.
			p.worker.assignment.update(p.worker)
			err = p.serve(ctx, s)
			if s.commits.Load() > 0 {
				failures = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		failures++
		final, delay := s == nil && problem.IsFatal(err), problem.Retry.Delay(failures)
		if p.worker.once && failures >= onceAttempts {
			final, err = true, kafka.Final(err)
		}
		p.interrupted(err, final, delay)
		_ = problem.Sleep(ctx, delay)
	}
}

// interrupted tells the streams why they are not running.
func (p *partition) interrupted(err error, final bool, delay time.Duration) {
	for _, t := range p.all() {
		switch {
		case t.failed():
		case final:
			t.fail(err)
		case t.target == status.Running:
			t.status.Retry(err, delay)
		}
	}
}

// serve runs the streams until the session ends, and returns why it did.
func (p *partition) serve(ctx context.Context, s *session) error {
	defer s.close()
	defer func() {
		tasks := p.all()
		for _, t := range tasks {
			t.interrupt()
		}
		for _, t := range tasks {
			t.stop()
		}
	}()
	for !p.ledgerLost.Load() {
		p.assign()
		requests := p.worker.store.RequestsIn(p.id)
		retryFailed := p.retryFailed.Swap(false)
		for _, t := range p.all() {
			if retryFailed {
				t.clearFailure()
			}
			if t.hold != "" {
				p.keepWaiting(t)
			} else if err := t.apply(ctx, s, requests[t.settings.Name]); err != nil && !errors.Is(err, stream.ErrSessionEnded) {
				return err
			}
		}
		// Only now has every loop been handed a list without them.
		s.forgetCompleted(requests)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.over:
			return s.cause
		case <-p.wake:
		}
	}
	return errLedgerLost
}

// keepWaiting stands in for apply while a stream is held. Its requests wait too.
func (p *partition) keepWaiting(t *task) {
	t.target = t.wanted()
	switch {
	case t.target != status.Running:
		t.status.Enter(t.target)
	case !p.worker.once:
		t.status.Update(func(s *status.Stream) {
			s.State, s.Waiting, s.Restarting = status.Running, t.hold+"; "+holdRemedy, false
		})
	case !t.failed():
		t.fail(problem.Stopf("%s", t.hold).Remedyf("run with the workers' settings"))
	}
}

// assign makes the tasks match the assignment. A stream whose settings have changed gets a new task; the others run on.
func (p *partition) assign() {
	assigned, revision := p.worker.assignment.in(p.id)
	if revision == p.revision {
		return
	}
	tasks, reported := map[string]*task{}, p.worker.store.LastReported(p.id)
	for _, l := range assigned {
		t := p.tasks[l.settings.Name]
		if t == nil || !t.sameAs(l) {
			t = p.newTask(l, reported[l.settings.Name])
		}
		tasks[l.settings.Name] = t
	}
	for name, old := range p.tasks {
		if tasks[name] != old {
			old.stop()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tasks, p.revision = tasks, revision
}

func (p *partition) newTask(l assignedStream, last status.Stream) *task {
	w := p.worker
	t := newTask(w, l)
	sameTopic := last.Topic == l.settings.TopicName(w.config().ServiceNow.InstanceName)
	if sameTopic {
		t.status.Resume(last, w.instance.Client.Now())
	}
	if last.Topic == "" || sameTopic && last.CursorTime.IsZero() {
		stream.ShowStored(t.status, l.settings, w.store)
	}
	if l.hold != "" && t.target == status.Running {
		t.log.Warn("stream waits, since its settings here are older", "cause", l.hold, "remedy", holdRemedy)
	}
	return t
}

func (p *partition) all() []*task {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.tasks))
}

func (p *partition) task(name string) *task {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tasks[name]
}

func (p *partition) report() cursor.Report {
	report := cursor.Report{Partition: p.id, Worker: p.worker.id, At: time.Now()}
	now, outage, store := p.worker.instance.Client.Now(), p.worker.cluster.Outage(), p.worker.store
	_, lackedBy := p.worker.peers.differences()
	for _, t := range p.all() {
		reported := t.status.Status(now)
		if other := lackedBy[reported.Name]; other != "" {
			reported.Warnings = append(reported.Warnings, "the configuration of worker "+other+" lacks this stream, which would stand still if it moved there")
		}
		if own := outage.Affecting(reported.Topic, store.Offsets, store.Ledger); own != nil && reported.State == status.Running {
			reported.Waiting, reported.RetryAt = own.Error(), time.Time{}
		}
		report.Streams = append(report.Streams, reported.Assessed())
	}
	sortByName(report.Streams)
	return report
}
