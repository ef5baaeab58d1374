package share

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// tables exports a table or a view, with all that belongs to its rows. It decides which of its parts works next.
// The parts keep their progress in the run's cursor.
type tables struct {
	run     *run
	readers *readers        // the plans, which follow the dictionary
	scanner *scanner        // reads rows by range
	fetcher *fetcher        // reads rows by id
	rows    *rowWriter      // publishes the rows that those two read
	related *relatedRecords // reads and publishes the records that point to the rows
}

// batch is what one step has read.
type batch struct {
	// write adds the messages to the outbox and moves the cursor. It is not called if the dictionary has changed.
	write func(plan.Drafter) error
	pages []*servicenow.Page
	// empty says that nothing was read that could have turned secret, so that the dictionary needs no check.
	empty bool
	// deferrable says that the batch only moves the cursor, which a later commit may store.
	deferrable bool
}

// openTables checks the share against the dictionary, and reports its mistakes together.
func openTables(ctx context.Context, r *run) (source, error) {
	if err := r.Instance.Catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	readers, err := newReaders(ctx, r)
	if err != nil {
		return nil, err
	}
	s, base := r.settings, readers.base()
	if base.Table.IsView() && (s.Children || s.Archive || r.hasRelated()) {
		return nil, problem.Usagef("%s is a view, whose rows have no child classes, archive or related records", s.Table).
			Remedyf("share its table %s instead", base.Table.Members[0].Table)
	}
	var sinceErr error
	if s.SinceLast && base.Rows.TimeField == "" {
		sinceErr = problem.Usagef("%s has no timestamp by which since_last could tell what changed", s.Table).Remedyf("set timestamp_field")
	}
	ordered, orderErr := orderedParts(ctx, r, base)
	related, relatedErr := newRelated(ctx, r, readers)
	if err := errors.Join(sinceErr, orderErr, relatedErr); err != nil {
		return nil, err
	}
	rows := newRowWriter(r, readers)
	fetcher := &fetcher{run: r, readers: readers, rows: rows, pager: r.client.Pager(s.PageSize)}
	scanner := &scanner{run: r, readers: readers, rows: rows, fetcher: fetcher, ordered: ordered}
	return &tables{r, readers, scanner, fetcher, rows, related}, errors.Join(r.client.Probe(ctx, base.Rows.Source), base.ProbeAnswers(ctx, r.client))
}

func (t *tables) close() { t.scanner.stop() }

func (t *tables) begin(ctx context.Context) (err error) {
	r, s, at := t.run, t.run.settings, &tablePosition{}
	r.at.Tables = at
	if s.Archive {
		at.Archives, err = t.readers.findArchives(ctx)
		if err != nil {
			return err
		}
	}
	if s.SinceLast {
		r.chooseSince()
	}
	if !r.at.Run.Since.IsZero() && slices.Contains(s.With, config.WithAttachments) {
		at.Recent = &recentFiles{}
	}
	if slices.Contains(s.With, config.WithSchema) {
		at.Undefined = []string{s.Table}
	}
	if s.Confirm {
		at.Confirmation, err = beginConfirmation(ctx, r)
		if err != nil {
			return err
		}
	}
	r.at.Run.Estimate = t.estimate(ctx)
	return ctx.Err()
}

// estimate is 0 for a user who may not count.
func (t *tables) estimate(ctx context.Context) int64 {
	r := t.run
	total := int64(len(r.settings.IDs))
	if total == 0 {
		for _, table := range r.sourceTables() {
			count, err := r.client.Count(ctx, table, t.readers.where())
			if err != nil {
				r.Logger.Info("the rows cannot be counted, so the share will show no total", "cause", err)
				return 0
			}
			total += count
		}
	}
	if r.settings.Limit > 0 {
		return min(total, int64(r.settings.Limit))
	}
	return total
}

// export takes one step at a time, the most urgent first, so that the cursor's queues stay short.
func (t *tables) export(ctx context.Context) error {
	r, at, ids := t.run, t.run.at.Tables, t.run.settings.IDs
	if err := t.loadOverlap(); err != nil {
		return err
	}
	answers := &changedAnswers{run: r, readers: t.readers}
	if err := answers.noteRecent(ctx); err != nil {
		return err
	}
	for {
		var b *batch
		if r.settings.BackfillWindow.Wait(time.Now()) > 0 {
			t.scanner.stop() // its pages would keep the worker's memory budget until the window opens
		}
		err := r.awaitWindow(ctx)
		switch {
		case err != nil:
		case len(at.Files) > 0:
			err = t.related.download(ctx)
		case len(at.Queries) > 0:
			b, err = t.related.read(ctx)
		case r.confirming() && t.rows.inTopic == nil:
			t.rows.inTopic, err = readTopicsBack(ctx, r, t.readers.base())
		case len(at.Pending) > 0 && !r.limitReached():
			b, err = t.fetcher.read(ctx)
		case at.IDs < len(ids) && !r.limitReached():
			err = t.fetcher.queueListedIDs(ctx)
		case len(ids) == 0 && at.Part < len(t.scanner.parts()) && !r.limitReached():
			b, err = t.scanner.read(ctx)
		case answers.due():
			err = answers.queue(ctx)
		case at.Recent != nil:
			b, err = t.related.readRecent(ctx)
		case at.Confirmation != nil:
			t.scanner.stop()
			t.rows.inTopic = nil
			nextCheck(r)
		case len(at.Undefined) > 0:
			b, err = readDefinition(ctx, r)
		default:
			return nil
		}
		if b != nil && err == nil {
			err = t.publish(ctx, b)
		}
		if err != nil {
			return err
		}
	}
}

// publish checks the dictionary, writes a batch and commits it. If the dictionary has changed, the cursor stays
// where it was, and the next step reads the batch again under the new plans.
func (t *tables) publish(ctx context.Context, b *batch) (err error) {
	defer release(b.pages)
	written := true
	if b.empty {
		err = b.write(nil)
	} else {
		written, err = t.run.Instance.Planner.Drafts(ctx, t.readers.revision, b.write)
	}
	switch {
	case err != nil:
		return err
	case !written:
		t.scanner.stop()
		return t.readers.replan(ctx)
	case b.deferrable:
		return t.run.commitIfDue(ctx)
	}
	t.related.planQueries()
	return t.run.commit(ctx)
}

func release(pages []*servicenow.Page) {
	for _, page := range pages {
		if page != nil {
			page.Release()
		}
	}
}
