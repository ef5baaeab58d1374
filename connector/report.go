package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
)

// releaseTimeout keeps a broker that is gone from holding up a rebalance or a shutdown.
const releaseTimeout = 2 * time.Second

// publishReports writes the status record of each partition whose state has changed, or whose record is getting old.
func (w *worker) publishReports(ctx context.Context) error {
	var reports []cursor.Report
	due := map[*partition]string{}
	owned := slices.SortedFunc(slices.Values(w.owned()), func(a, b *partition) int { return cmp.Compare(a.id, b.id) })
	for i, p := range owned {
		report := p.report()
		if i == 0 { // a pinned share's own partition may be another worker's
			report.Streams = append(report.Streams, w.schedules.Statuses()...)
		}
		if summary := summaryOf(report); summary != p.reported || time.Since(p.reportedAt) >= cursor.ReportInterval-syncInterval {
			reports, due[p] = append(reports, report), summary
		}
	}
	if len(reports) == 0 {
		return nil
	}
	if err := w.store.Publish(ctx, reports...); err != nil {
		return err
	}
	for p, summary := range due {
		p.reported, p.reportedAt = summary, time.Now()
	}
	return nil
}

// summaryOf leaves out the figures, which change all the time.
func summaryOf(report cursor.Report) string {
	var summary strings.Builder
	for _, s := range report.Streams {
		fmt.Fprintln(&summary, s.Name, s.State, s.Health, s.Attention, s.TopicKind, s.Phase, s.Error, s.Waiting != "", len(s.Warnings),
			s.Restarting, s.WindowOpens.IsZero(), s.DeadLetterRows > 0)
		if s.State == status.Failed {
			fmt.Fprintln(&summary, s.Counts.Errors) // a restart that fails again is news
		}
	}
	return summary.String()
}

func (w *worker) publishRelease(released []*partition) {
	var reports []cursor.Report
	for _, p := range released {
		report := p.report()
		report.Released = true
		reports = append(reports, report)
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if err := w.store.Publish(ctx, reports...); err != nil {
		w.log.Debug("the last status records were not written", "cause", err)
	}
}

func sortByName(streams []status.Stream) {
	slices.SortFunc(streams, func(a, b status.Stream) int { return cmp.Compare(a.Name, b.Name) })
}

// The methods below make the worker an admin.Backend.

func (w *worker) Config() *config.Config { return w.config() }

func (w *worker) Streams() []config.Stream { return w.assignment.all() }

func (w *worker) Worker() status.Worker {
	worker := status.Worker{
		ID: w.id, Committed: w.committed.Load(), Aborted: w.aborted.Load(), CommitTime: time.Duration(w.commitTime.Load()),
	}
	worker.Warnings, _ = w.peers.differences()
	partitions := w.owned()
	w.mu.Lock()
	joined, dropped := w.ready, w.dropped
	if w.former != nil {
		partitions = w.former
	}
	w.mu.Unlock()
	if joined {
		worker.Members, worker.Waiting = w.group.Members(), w.waiting()
		worker.Ready = worker.Waiting == ""
	}
	for _, p := range partitions {
		worker.Streams = append(worker.Streams, p.report().Streams...)
	}
	for _, p := range dropped {
		for _, s := range p.report().Streams {
			if s.State == status.Running {
				s.State, s.Waiting, s.RetryAt = status.Unassigned, worker.Waiting, time.Time{}
			}
			worker.Streams = append(worker.Streams, s.Assessed())
		}
	}
	worker.Streams = append(worker.Streams, w.schedules.Statuses()...)
	sortByName(worker.Streams)
	return worker
}

// waiting says what keeps the whole worker from its work, or "".
func (w *worker) waiting() string {
	var causes []string
	if err := w.group.Outside(); err != nil {
		causes = append(causes, "outside the group of workers: "+err.Error())
	}
	if outage := w.cluster.Outage().Affecting(w.store.Offsets); outage != nil {
		causes = append(causes, outage.Error())
	}
	return strings.Join(causes, "; ")
}

func (w *worker) Details(stream string) (status.Details, bool) {
	if s, _ := w.taskOf(stream); s != nil {
		return s.status.Details(), true
	}
	return w.schedules.Details(stream)
}

func (w *worker) Validate(ctx context.Context, s config.Stream) error {
	if err := w.instance.Catalog.Refresh(ctx); err != nil {
		return err
	}
	_, err := w.instance.Planner.Plan(ctx, s)
	// Of two streams, the later one gets the blame.
	others := slices.DeleteFunc(slices.Clone(w.assignment.all()), func(other config.Stream) bool { return other.Name == s.Name })
	placements, failure := w.place(ctx, append(others, s))
	return errors.Join(err, failure, placements[s.Name].Refusal)
}

func (w *worker) Refresh(ctx context.Context) error {
	if err := w.store.Sync(ctx); err != nil {
		return err
	}
	w.notifyPartitions()
	return nil
}

// taskOf returns a stream's task, if it has one yet, and whether its partition is owned here.
func (w *worker) taskOf(stream string) (s *task, owned bool) {
	w.mu.Lock()
	p := w.partitions[w.store.Partition(stream)]
	w.mu.Unlock()
	if p == nil {
		return nil, false
	}
	return p.task(stream), true
}
