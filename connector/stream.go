package connector

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/status"
)

// A pass is one way of finding rows. Its step makes one bounded read, or returns nil if nothing is due.
// A pass moves on only in the read's then, so a read that is not committed is simply made again.
type pass interface {
	step(ctx context.Context) (*read, error)
}

// read is what a pass found, and where the stream stands once that is committed.
type read struct {
	pass  passName
	plan  *plan.Plan
	pages []*servicenow.Page
	// gone and left hold ids that a read by id missed: in the whole table, and only under the filter.
	gone, left []string
	// audited gives the time of the audit row that prompted the read of an id.
	audited map[string]time.Time
	// keys gives the keys of gone rows that the ledger does not know.
	keys map[string]string
	// expired holds ledger entries to remove, and records more writes to the offsets topic.
	expired expiredEntries
	records []*kgo.Record
	next    cursor.Cursor
	// store commits the cursor even if there is no news. Otherwise quiet streams write nothing.
	store bool
	then  func()
}

type passName string

const (
	passBackfill  passName = "backfill"
	passSeed      passName = "seed"
	passTail      passName = "tail"
	passSweep     passName = "sweep"
	passDeletes   passName = "deletes"
	passExits     passName = "exits"
	passReconcile passName = "reconcile"
	passResync    passName = "resync"
	passUpkeep    passName = "upkeep"
)

// stream is one table's loop. Everything in it belongs to that loop's goroutine.
type stream struct {
	*memory
	worker   *worker
	tenure   *tenure
	slot     *slot
	settings config.Stream
	log      *slog.Logger
	status   *status.Recorder
	client   *servicenow.Client

	plan         *plan.Plan
	fingerprints *fingerprints
	// unlisted holds the columns that replies had and the plan has not, once they have been looked into.
	unlisted map[string]bool
	// rows reads whole rows and lists reads versions; they cope with different page sizes.
	rows, lists *servicenow.Pager

	backfill  backfill
	tail      tail
	deletes   deletes
	exits     exits
	sweep     sweep
	reconcile reconcile
	resync    resync
	expiry    expiry
	// suspectClone asks for the witnesses to be heard before anything else is read.
	suspectClone bool
	restarted    bool
	lastRest     time.Time
	retries      map[pass]retry
}

// retry is the state of a pass whose last step failed.
type retry struct {
	failures int
	at       time.Time
}

// run works until ctx ends or the stream cannot go on. It waits out every failure that may pass.
func (s *stream) run(ctx context.Context) error {
	ctx = transport.WithWaiter(ctx, s.status.Wait)
	defer s.backfill.stop()
	for opened, failures := false, 0; ; {
		var busy bool
		var err error
		if opened {
			busy, err = s.turn(ctx)
		} else {
			err = s.open(ctx)
			opened, busy = err == nil, true
		}
		switch {
		case errors.Is(err, errTenureOver) || ctx.Err() != nil && !problem.NeedsPerson(err):
			return nil
		case err != nil && !s.retriable(ctx, err):
			return err
		case err != nil:
			failures++
			s.noteFailure(err, failures)
			sleep(ctx, backoff(failures), nil)
			s.status.Wait("")
		case busy:
			failures = 0
		default:
			s.slot.recovered()
			s.rest(ctx)
		}
	}
}

func (s *stream) retriable(ctx context.Context, err error) bool {
	return !s.worker.once && ctx.Err() == nil && !problem.NeedsPerson(err) && !errors.Is(err, errTenureOver)
}

func (s *stream) noteFailure(err error, failures int) {
	// A clone takes an instance away for a while.
	s.suspectClone = true
	s.status.Retry(err, backoff(failures))
}

// turn gives each pass one step, and commits each read before the next begins. That order is why
// a row's versions reach the topic in the order in which the instance held them.
// A pass that fails backs off alone, so that trouble with the audit table holds up no insert.
func (s *stream) turn(ctx context.Context) (busy bool, err error) {
	for _, p := range s.passes() {
		if err := s.checkForClone(ctx); err != nil {
			return false, err
		}
		last, failed := s.retries[p]
		if time.Now().Before(last.at) {
			continue
		}
		stepped, err := s.take(ctx, p)
		switch {
		case err != nil && !s.retriable(ctx, err):
			return false, err
		case err != nil:
			s.noteFailure(err, last.failures+1)
			s.retries[p] = retry{last.failures + 1, time.Now().Add(backoff(last.failures + 1))}
		case failed:
			delete(s.retries, p)
			s.status.Wait("")
		}
		busy = busy || stepped && err == nil
	}
	return busy, nil
}

func (s *stream) passes() []pass {
	if s.settings.Mode == config.Initial {
		return []pass{&s.backfill, &s.resync, &s.expiry}
	}
	return []pass{&s.deletes, &s.tail, &s.exits, &s.backfill, &s.resync, &s.reconcile, &s.sweep, &s.expiry}
}

func (s *stream) take(ctx context.Context, p pass) (stepped bool, err error) {
	r, err := p.step(ctx)
	if r == nil || err != nil {
		return false, err
	}
	return true, s.publish(ctx, r)
}

// newRead begins a read that leaves the cursor as it is.
func (s *stream) newRead(name passName, pages ...*servicenow.Page) *read {
	for _, page := range pages {
		s.notePage(name, page)
	}
	return &read{pass: name, plan: s.plan, pages: pages, next: s.cursor.Clone(), then: func() {}}
}

func (s *stream) notePage(name passName, page *servicenow.Page) {
	s.status.Page(string(name), page.Query, len(page.Rows), page.Took)
}

// rest waits for the next poll, or for a wake-up by the backfill or a request.
func (s *stream) rest(ctx context.Context) {
	now := time.Now()
	until := nextTick(now, s.settings.PollInterval)
	// A poll that fell due while the others had their turn must not wait for the tick after.
	dues := []time.Time{s.tail.due, s.deletes.due, s.sweep.due, s.reconcile.due}
	for _, r := range s.retries {
		dues = append(dues, r.at)
	}
	for _, due := range dues {
		if !due.IsZero() && due.Before(until) && due.After(s.lastRest) {
			until = due
		}
	}
	s.lastRest = now
	sleep(ctx, until.Sub(now), s.slot.wake)
}

// now is the instance's time, to the second, and never ahead of it.
func (s *stream) now() time.Time { return s.client.Now().Truncate(time.Second) }

// quiet reports whether glancing first pays: it does when other streams share the batch.
func (s *stream) quiet() bool { return s.worker.crowded() && s.worker.config().ServiceNow.BatchAPI }
