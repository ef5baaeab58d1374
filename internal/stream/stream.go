// Package stream keeps one topic in step with one table.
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

// Task is a stream's place in its worker.
type Task interface {
	// Commit writes one transaction.
	Commit(ctx context.Context, batch producer.Batch) error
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
	// State belongs to the stream until Run returns.
	State  *State
	Log    *slog.Logger
	Status *status.Recorder
	// Wake ends the wait between polls.
	Wake problem.Wakeup
	// Once makes every failure final, and asks for a reconcile at once.
	Once bool
	// Restarted has the table's dictionary read again, since the last run may have failed over it.
	Restarted bool
}

// loop is one run of a stream. Everything in it belongs to one goroutine.
type loop struct {
	Options
	plan         *plan.Plan
	fingerprints *fingerprints
	// unlisted holds the columns that replies had and the plan has not, once they have been looked into.
	unlisted map[string]bool
	// rows reads whole rows and lists reads versions; they cope with different page sizes.
	rows, lists *servicenow.Pager
	schedule    schedule
}

// Run works until ctx ends or the stream cannot go on. It retries every failure that is not fatal.
func Run(ctx context.Context, o Options) error {
	client := o.Instance.Client
	l := &loop{Options: o, unlisted: map[string]bool{}, rows: client.Pager(o.Settings.PageSize), lists: client.Pager(o.Settings.PageSize)}
	l.schedule.init(l)
	defer l.schedule.close()

	ctx = transport.WithWaiter(ctx, o.Status.Wait)
	err := l.run(ctx)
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
	for ctx.Err() == nil {
		busy, err := l.round(ctx)
		if err != nil {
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
		case err == nil && j.failures > 0:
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
	return busy, nil
}

// step reads one batch of a job's pass, and commits it. It reports false if the pass had nothing yet.
func (l *loop) step(ctx context.Context, j *job) (bool, error) {
	b, err := j.pass.Next(transport.WithMeter(ctx, &j.work), l.view())
	if errors.Is(err, servicenow.ErrAuditUnusable) {
		err = l.fallBackToReconcile(err)
		return err == nil, err
	}
	if b == nil || err != nil {
		return false, err
	}
	defer b.release()
	if b.afterDeletes {
		if err := l.pollDeletes(ctx); err != nil {
			return false, err
		}
	}
	committed, err := l.publish(ctx, b)
	if !committed || err != nil {
		return err == nil, err
	}
	j.pass.Committed(b)
	if b.last {
		l.schedule.finished(j)
	}
	l.report()
	return true, nil
}

// pollDeletes publishes every delete that is visible now.
func (l *loop) pollDeletes(ctx context.Context) error {
	j := l.schedule.restartDeletes()
	for j.pass != nil {
		if _, err := l.step(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) retriable(ctx context.Context, err error) bool {
	return !l.Once && ctx.Err() == nil && !problem.IsFatal(err) && !errors.Is(err, ErrSessionEnded)
}
