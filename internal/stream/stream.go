// Package stream keeps one topic equal to one table.
//
// A pass finds rows and returns them as a batch. The loop (stream.go) steps the passes that are due (schedule.go).
// The gate (gate.go) compares each row with the ledger, and publish.go commits messages, ledger entries and cursor
// in one transaction.
package stream

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// ErrSessionEnded is what Task.Commit returns once its producer is closed. It ends the loop without blame:
// the worker starts the stream again from what Kafka holds.
var ErrSessionEnded = errors.New("the partition's producer is closed")

// errReopen ends a loop whose topic is no longer the one that it opened.
var errReopen = errors.New("the topic has changed")

// Task is a stream's place in its worker.
type Task interface {
	// Commit writes one transaction, and then applies its changes to the local copy of the ledger.
	Commit(ctx context.Context, batch producer.Batch, ledger *cursor.Changes) error
	// NextResync returns the oldest resync request that is not complete.
	NextResync() (cursor.Request, bool)
	// Complete notes that a request's removal has been committed.
	Complete(request cursor.Request)
	// Healthy says that the stream has published, or has found nothing to do.
	Healthy()
	// CaughtUp says that everything that was visible when the stream started is published.
	CaughtUp()
	// ShareRequests reports whether enough streams run for merging their requests to be worth a moment's wait.
	ShareRequests() bool
	// Neighbours returns the other streams on the same topic.
	Neighbours() []config.Stream
	// ProgressTopic returns the name of <name>.progress, or "" while that cannot be written to.
	ProgressTopic() string
}

// Options is all that a stream needs from its worker.
type Options struct {
	Settings   config.Stream
	ServiceNow config.ServiceNow
	Instance   *plan.Instance
	Audit      *servicenow.DeleteAudit
	Cluster    *kafka.Cluster
	Offsets    *cursor.OffsetStore
	Task       Task
	// All of a worker's streams share these two, which pace reconcile and the checks of the dictionary.
	Budget          *Budget
	DictionaryCheck *rate.Sometimes
	// State belongs to the stream until Run returns.
	State  *State
	Log    *slog.Logger
	Status *status.Recorder
	// Wake ends the wait between polls.
	Wake problem.Wakeup
	// AsTable has a missing topic created compacted: as a table, and not a feed.
	AsTable bool
	// Once makes every failure final, and ends the catch-up with a count.
	Once bool
	// Restarted has the table's dictionary read again, since the last run may have failed over it, and failed related records tried again.
	Restarted bool
}

// loop is one run of a stream. Everything in it belongs to one goroutine.
type loop struct {
	Options
	plan *plan.Plan
	// revision is that of the cached dictionary when the plan was last checked against it.
	revision uint64
	schedule *schedule
	// followers has one for each kind in with, planned under relatedRevision.
	followers       []*follower
	relatedRevision uint64
	progress        progress
	// rows reads whole rows and lists reads versions; they cope with different page sizes.
	rows, lists *servicenow.Pager
	// auditFailure says why sys_audit_delete is not followed, where reconcile stands in for it.
	auditFailure error
	// recheckSurroundings asks for a look at what can change with no row changing: the topic, the dictionary and grants.
	recheckSurroundings bool
}

// Run works until ctx ends or the stream cannot go on. It retries every failure that is not fatal.
func Run(ctx context.Context, o Options) error {
	ctx = transport.WithWatcher(transport.WithWaiter(ctx, o.Status.WaitUntil), o.Status.Request)
	err := errReopen
	for errors.Is(err, errReopen) {
		client := o.Instance.Client
		l := &loop{Options: o, rows: client.Pager(o.Settings.PageSize), lists: client.Pager(o.Settings.PageSize)}
		err = l.run(ctx)
	}
	if errors.Is(err, ErrSessionEnded) || ctx.Err() != nil && !problem.IsFatal(err) {
		return nil
	}
	return err
}

func (l *loop) run(ctx context.Context) error {
	for failures := 1; ; failures++ {
		err := l.open(ctx)
		if err == nil {
			break
		}
		if !l.retriable(ctx, err) {
			return err
		}
		delay := problem.Retry.Delay(failures)
		l.Status.Retry(err, delay)
		if err := problem.Sleep(ctx, delay); err != nil {
			return err
		}
		l.Status.Wait("")
	}
	l.schedule = newSchedule(l)
	defer l.schedule.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for ctx.Err() == nil {
		busy, err := l.round(ctx)
		if err != nil {
			return err
		}
		if err := l.report(); err != nil {
			return err
		}
		if !busy {
			l.Task.Healthy()
			_ = problem.SleepUntilWoken(ctx, time.Until(l.schedule.nextWake()), l.Wake)
		}
	}
	return ctx.Err()
}

// round gives each pass that is due one step, and commits each batch before the next is read. That order is why
// a row's versions reach the topic in the order in which the instance held them.
// A pass that fails backs off alone, so that trouble with the audit table holds up no insert.
func (l *loop) round(ctx context.Context) (busy bool, err error) {
	for _, j := range l.schedule.jobs {
		if !l.schedule.ready(j) {
			continue
		}
		stepped, err := l.step(ctx, j)
		switch {
		case err == nil && stepped && j.failures > 0:
			j.failures = 0
			l.Status.Wait("")
		case err == nil:
		case l.retriable(ctx, err):
			l.Status.Retry(err, l.schedule.failed(j))
		default:
			return false, err
		}
		busy = busy || stepped
	}
	if l.recheckSurroundings {
		l.recheckSurroundings = false
		// A retriable failure is dropped, since the next sweep checks again.
		if err := l.checkSurroundings(ctx); err != nil && !l.retriable(ctx, err) {
			return false, err
		}
	}
	return busy, nil
}

// step reads one batch of a job's pass, and commits it. It reports false if the pass had nothing yet.
func (l *loop) step(ctx context.Context, j *job) (bool, error) {
	r := j.running
	account := l.Instance.Client.OpenAccount()
	defer account.Close()
	metered, v := transport.WithMeter(ctx, &r.work), l.view().charging(account)
	b, err := r.Next(metered, v)
	if errors.Is(err, servicenow.ErrAuditUnusable) {
		err = l.fallBackToReconcile(err)
		return err == nil, err
	}
	if b == nil || err != nil {
		return false, err
	}
	defer b.release()
	if b.pollFirst {
		if err := l.poll(ctx); err != nil {
			return false, err
		}
	}
	committed, err := l.publishCompleted(ctx, b, func(pages []*servicenow.Page) (*servicenow.Page, error) {
		return b.plan.Complete(metered, v.rows, pages)
	})
	if !committed || err != nil {
		return err == nil, err
	}
	r.Committed(b)
	if b.last && j.running == r {
		l.schedule.finished(j)
	}
	return true, nil
}

// poll publishes the changes and deletes that are visible now.
func (l *loop) poll(ctx context.Context) error {
	for _, j := range l.schedule.pollNow() {
		for ready := l.schedule.ready(j); ready; ready = j.running != nil {
			if _, err := l.step(ctx, j); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loop) retriable(ctx context.Context, err error) bool {
	return !l.Once && ctx.Err() == nil && !problem.IsFatal(err) && !errors.Is(err, ErrSessionEnded) && !errors.Is(err, errReopen)
}
