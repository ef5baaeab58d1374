package stream

import (
	"context"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// reconcile compares every row with the ledger, to find what no timestamp and no audit row shows.
type reconcile struct {
	began time.Time
	// seen holds hashes of ids, which take a quarter of the memory.
	seen map[uint64]struct{}
	// at is the committed progress, and next what it becomes with the batch in hand.
	at, next reconcileProgress
}

type reconcileProgress struct {
	after                          servicenow.Position
	listed, deletesPolled, guarded bool
	// unseen holds the ids that the topic has and the listing had not.
	unseen []string
}

func (r *reconcile) Next(ctx context.Context, v view) (b *batch, err error) {
	if v.settings.BackfillWindow.Wait(time.Now()) > 0 {
		return nil, nil
	}
	if r.began.IsZero() {
		r.began = v.now()
	}
	r.next, b = r.at, v.newBatch(reconcilePolicy)
	switch {
	case !r.at.listed:
		return r.compare(ctx, v)
	case !r.at.deletesPolled:
		// Deletes that were audited are beyond doubt, and must not count against the guard.
		b.afterDeletes, r.next.deletesPolled = true, true
	case !r.at.guarded:
		r.next.unseen, r.next.guarded = r.unseen(v), true
		err = guard(ctx, v, r.next.unseen)
	case len(r.at.unseen) > 0:
		b, r.next.unseen, err = v.readByID(ctx, reconcilePolicy, r.at.unseen)
	default:
		b.store, b.last = true, true
		b.advance = func(c *cursor.Cursor) { c.Reconciled = r.began }
	}
	return b, err
}

func (r *reconcile) Committed(*batch) { r.at = r.next }

func (r *reconcile) compare(ctx context.Context, v view) (*batch, error) {
	page, err := v.rows.Page(ctx, servicenow.Scan{Select: v.plan.Rows, Where: v.scope(), Bulk: true}, r.at.after)
	if err != nil {
		return nil, err
	}
	for _, id := range page.IDs() {
		r.seen[xxhash.Sum64String(id)] = struct{}{}
	}
	r.next.after, r.next.listed = page.Next, page.End
	return v.newBatch(reconcilePolicy, page), nil
}

func notDeleted(e cursor.Entry) bool { return !e.Deleted }

func (r *reconcile) unseen(v view) (ids []string) {
	if !v.settings.Publishes(config.Delete) && v.settings.OnFilterExit != config.Delete {
		return nil
	}
	for id := range v.ledger.All(notDeleted) {
		if _, seen := r.seen[xxhash.Sum64String(id)]; !seen {
			ids = append(ids, id)
		}
	}
	return ids
}

// guard refuses to delete much of a table at once, since lost access and a cloned instance look the same.
func guard(ctx context.Context, v view, unseen []string) error {
	inTopic := 0
	for range v.ledger.All(notDeleted) {
		inTopic++
	}
	allowed, absent := v.settings.MaxUnauditedDeletes(inTopic), 0
	if len(unseen) <= allowed {
		return nil
	}
	for ids := range slices.Chunk(unseen, 1000) {
		missing, err := v.lists.Absent(ctx, v.plan.Rows, ids)
		if err != nil {
			return err
		}
		absent += len(missing)
		if absent > allowed {
			return problem.Stopf("reconcile found at least %d of the %d rows of %s gone with no audit row, more than the %d%% that it may delete at once",
				absent, inTopic, v.settings.Table, v.settings.ReconcileMaxDeletePercent).
				Remedyf("restore the user's access if that was lost; if the rows are really gone, raise reconcile_max_delete_percent; "+
					"after a clone, run `nowstream offsets reset %s`", v.settings.Name)
		}
	}
	return nil
}
