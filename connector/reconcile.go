package connector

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
	*stream
	due time.Time
	// owed asks for one at once, as run --once does.
	owed bool
	run  *reconcileRun
}

type reconcileRun struct {
	began  time.Time
	after  servicenow.Position
	listed bool
	// seen holds hashes of ids, which take a quarter of the memory.
	seen map[uint64]struct{}
	// unseen holds the ids that the topic has and the listing had not, once the guard has passed them.
	unseen  []string
	guarded bool
}

func (c *reconcile) pending() bool {
	return c.plan.ReconcileInterval > 0 && c.settings.Mode != config.Initial && (c.owed || c.run != nil)
}

func (c *reconcile) step(ctx context.Context) (*read, error) {
	if c.plan.ReconcileInterval == 0 || c.cursor.Backfill != nil || !c.cursor.FullLedger || c.settings.BackfillWindow.Wait(time.Now()) > 0 {
		return nil, nil
	}
	if c.run == nil {
		if c.due.IsZero() {
			c.due = time.Now().Add(c.cursor.Reconciled.Add(c.plan.ReconcileInterval).Sub(c.now()))
		}
		if !c.tail.atPresent || !c.owed && time.Now().Before(c.due) {
			return nil, nil
		}
		c.suspectClone = true
		if err := c.checkForClone(ctx); err != nil {
			return nil, err
		}
		c.run = &reconcileRun{began: c.now(), seen: map[uint64]struct{}{}}
	}
	switch run := c.run; {
	case !run.listed:
		return c.compare(ctx)
	case !run.guarded:
		return c.guard(ctx)
	case len(run.unseen) > 0:
		r, rest, err := c.reread(ctx, passReconcile, run.unseen)
		if err == nil {
			r.then = func() { run.unseen = rest }
		}
		return r, err
	default:
		r := c.newRead(passUpkeep)
		r.next.Reconciled, r.store = run.began, true
		r.then = func() {
			// One that takes longer than its interval still leaves the instance a rest.
			took := c.now().Sub(run.began)
			c.run, c.owed, c.due = nil, false, time.Now().Add(max(c.plan.ReconcileInterval-took, took))
			c.sweep.owed = true
		}
		return r, nil
	}
}

func (c *reconcile) compare(ctx context.Context) (*read, error) {
	run := c.run
	page, err := c.rows.Page(ctx, servicenow.Scan{Select: c.plan.Rows, Where: c.scope(c.cursor), Bulk: true}, run.after)
	if err != nil {
		return nil, err
	}
	for _, id := range idsOf(page) {
		run.seen[xxhash.Sum64String(id)] = struct{}{}
	}
	r := c.newRead(passReconcile, page)
	r.then = func() { run.after, run.listed = page.Next, page.End }
	return r, nil
}

// guard refuses to delete much of a table at once, since lost access and a cloned instance look the same.
func (c *reconcile) guard(ctx context.Context) (*read, error) {
	// Deletes that were audited are beyond doubt, and must not count.
	if err := c.deletes.drain(ctx); err != nil {
		return nil, err
	}
	var unseen []string
	inTopic := 0
	if c.settings.Publishes(config.Delete) || c.settings.OnFilterExit == config.Delete {
		for id := range c.ledger.All(func(e cursor.Entry) bool { return !e.Deleted }) {
			inTopic++
			if _, seen := c.run.seen[xxhash.Sum64String(id)]; !seen {
				unseen = append(unseen, id)
			}
		}
	}
	allowed, absent := c.settings.MaxUnauditedDeletes(inTopic), 0
	for ids := range slices.Chunk(unseen, 1000) {
		if len(unseen) <= allowed {
			break
		}
		missing, err := c.absentOf(ctx, ids)
		if err != nil {
			return nil, err
		}
		if absent += len(missing); absent > allowed {
			return nil, problem.Stopf("reconcile found at least %d of the %d rows of %s gone with no audit row, more than the %d%% that it may delete at once",
				absent, inTopic, c.settings.Table, c.settings.ReconcileMaxDeletePercent).
				Remedyf("restore the user's access if that was lost; if the rows are really gone, raise reconcile_max_delete_percent; "+
					"after a clone, run `nowstream offsets reset %s`", c.settings.Name)
		}
	}
	c.run.seen, c.run.unseen, c.run.guarded = nil, unseen, true
	return c.newRead(passReconcile), nil
}
