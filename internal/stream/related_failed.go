package stream

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// A record that has had a dead letter is marked in the ledger, and the stream needs attention, until it is published or gone.

// awaitsRetry reports whether a record has failed, and reads are to pass over it for now.
func (f *follower) awaitsRetry(v view, id string) bool {
	if f.place(v.cursor).Failed == 0 {
		return false
	}
	failure := f.ledger.Failure(id)
	return failure != nil && !failure.Retry
}

// failure returns a record's mark as this transaction leaves it, or nil.
func (w *relatedWriter) failure(id string) *cursor.Failure {
	if failure, changed := w.failures[id]; changed || w.follower.place(w.cursor).Failed == 0 {
		return failure
	}
	return w.follower.ledger.Failure(id)
}

// setFailure marks a record, or with nil removes its mark.
func (w *relatedWriter) setFailure(id string, failure *cursor.Failure) {
	switch was := w.failure(id); {
	case was == nil && failure == nil:
		return
	case was == nil:
		w.note(func(r *cursor.Related) { r.Failed++ })
	case failure == nil:
		w.note(func(r *cursor.Related) { r.Failed-- })
	}
	w.failures[id] = failure
	w.follower.ledger.SetFailure(&w.changes, id, failure)
}

// noteOutcome notes what became of the records of one message.
func (w *relatedWriter) noteOutcome(row *parentRow, outcome related.Outcome, records ...related.Record) {
	if outcome != related.DeadLetter {
		row.see(records)
		return
	}
	for _, record := range records {
		w.setFailure(record.ID(), &cursor.Failure{})
	}
}

// addUnreadable gives one dead letter to each of some rows' records that the instance cannot render, unless it is published already.
func (w *relatedWriter) addUnreadable(records []servicenow.Unreadable, parents []string) {
	ledger := w.follower.ledger
	for _, record := range records {
		has := func(parent string) bool {
			return ledger.Parent(parent).Seen(record.ID) || ledger.Files(parent)[record.ID].Done
		}
		if w.failure(record.ID) == nil && !slices.ContainsFunc(parents, has) {
			w.out.DeadLetter(w.follower.plan.Stream, record.ID, config.Insert, record.Reason)
			w.setFailure(record.ID, &cursor.Failure{Retry: true})
		}
	}
}

// relatedRetry makes the rows of failed records due again, and removes the marks of those that are no longer wanted.
type relatedRetry struct {
	*follower
	// from is where the marks go on, and next what that becomes with the batch in hand.
	from, next string
}

func (r *relatedRetry) Next(ctx context.Context, v view) (*batch, error) {
	ids := r.ledger.FailedIDs(r.from, parentsPerStep)
	if len(ids) > 0 {
		r.next = cursor.After(ids[len(ids)-1])
	}
	listed, wanted := listing{r.follower, map[string]*listedRow{}}, map[string]*cursor.Failure{}
	err := r.lists.EachByID(ctx, servicenow.Scan{Select: r.plan.Listing}, ids, func(page *servicenow.Page) error {
		for _, record := range page.Unreadable {
			wanted[record.ID] = &cursor.Failure{Retry: true}
		}
		for _, record := range page.Rows {
			// A file that is listed has its own entry from its download on.
			if listed.addIfFollowed(v, record) && r.kind != config.WithAttachments {
				wanted[record.ID()] = &cursor.Failure{Retry: true}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r.newBatch(v, len(ids) < parentsPerStep, func(w *relatedWriter) {
		w.loop.Cluster.RefreshLimit(ctx, r.plan.Stream.Topic) // the remedy for a large record is to raise it
		listed.markDue(w)
		for _, id := range ids {
			w.setFailure(id, wanted[id])
		}
	}), nil
}

func (r *relatedRetry) Committed(*batch) { r.from = r.next }
