package connector

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// onceAttempts is how often run --once takes a partition over without getting anywhere before it gives up.
const onceAttempts = 5

// partition supervises the streams of one partition of the state topics, for as long as the group leaves it here.
type partition struct {
	worker  *worker
	id      int32
	cancel  context.CancelFunc
	stopped chan struct{}
	wake    chan struct{}
	// forgive has the failed streams tried again.
	forgive atomic.Bool
	// revision is that of the roster which the slots follow.
	revision int

	mu    sync.Mutex
	slots map[string]*slot

	// reported and reportedAt describe the last status record, and belong to the goroutine that writes it.
	reported   string
	reportedAt time.Time
}

func startPartition(ctx context.Context, w *worker, id int32) *partition {
	p := &partition{worker: w, id: id, stopped: make(chan struct{}), wake: make(chan struct{}, 1), slots: map[string]*slot{}}
	ctx, p.cancel = context.WithCancel(ctx)
	p.enrol()
	go func() {
		defer close(p.stopped)
		p.run(ctx)
	}()
	return p
}

// run holds one tenure after another. Each begins from what Kafka says, since the last may have ended
// in a commit of unknown outcome, or because another worker had taken over.
func (p *partition) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		// A partition with no streams needs no producer.
		if p.enrol(); len(p.all()) == 0 {
			sleep(ctx, time.Hour, p.wake)
			continue
		}
		t, err := takeOver(ctx, p.worker, p.id)
		if err == nil {
			err = p.serve(ctx, t)
			if t.commits.Load() > 0 {
				failures = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		failures++
		final, delay := t == nil && problem.NeedsPerson(err), kafka.Jitter(backoff(failures-1)).Round(time.Millisecond)
		if p.worker.once && failures >= onceAttempts {
			final, err = true, kafka.Final(err)
		}
		p.interrupted(err, final, delay)
		sleep(ctx, delay, nil)
	}
}

// interrupted tells the streams why they are not running.
func (p *partition) interrupted(err error, final bool, delay time.Duration) {
	for _, s := range p.all() {
		switch {
		case s.failed():
		case final:
			s.fail(err)
		case s.target == status.Running:
			s.status.Retry(err, delay)
		}
	}
}

// serve runs the streams until the tenure ends, and returns why it did.
func (p *partition) serve(ctx context.Context, t *tenure) error {
	defer t.close()
	defer func() {
		slots := p.all()
		for _, s := range slots {
			s.interrupt()
		}
		for _, s := range slots {
			s.stop()
		}
	}()
	for {
		p.enrol()
		requests := p.worker.board.RequestsIn(p.id)
		forgive := p.forgive.Swap(false)
		for _, s := range p.all() {
			if forgive {
				s.forgive()
			}
			if err := s.obey(ctx, t, requests[s.settings.Name]); err != nil && !errors.Is(err, errTenureOver) {
				return err
			}
		}
		// Only now has every loop been handed a list without them.
		t.forgetCarriedOut(requests)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.over:
			return t.cause
		case <-p.wake:
		}
	}
}

// enrol makes the slots match the roster. A stream whose settings have changed gets a new slot; the others run on.
func (p *partition) enrol() {
	listings, revision := p.worker.roster.in(p.id)
	if revision == p.revision {
		return
	}
	slots := map[string]*slot{}
	for _, l := range listings {
		s := p.slots[l.settings.Name]
		if s == nil || !reflect.DeepEqual(s.settings, l.settings) || (s.refusal == nil) != (l.refusal == nil) {
			s = newSlot(p.worker, l)
		}
		slots[l.settings.Name] = s
	}
	for name, old := range p.slots {
		if slots[name] != old {
			old.stop()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots, p.revision = slots, revision
}

func (p *partition) all() []*slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.slots))
}

func (p *partition) slot(name string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.slots[name]
}

func (p *partition) report() control.Report {
	report := control.Report{Partition: p.id, Worker: p.worker.id, At: time.Now()}
	now, outage, board := p.worker.instance.Client.Now(), p.worker.cluster.Outage(), p.worker.board
	for _, s := range p.all() {
		stream := s.status.Status(now)
		if own := outage.Affecting(stream.Topic, board.Offsets, board.Ledger); own != nil && stream.State == status.Running {
			stream.Waiting = own.Error()
		}
		report.Streams = append(report.Streams, stream)
	}
	sortByName(report.Streams)
	return report
}
