package stream

import (
	"context"
	"log/slog"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/status"
)

// idsPerStep bounds the ids that a pass takes from the ledger at a time. It is more than one request holds.
const idsPerStep = 512

// view is what a pass may see for one step: the committed state, and the means to read the instance.
type view struct {
	settings    config.Stream
	plan        *plan.Plan
	cursor      cursor.Cursor
	ledger      cursor.Ledger
	differences []cursor.KnownDifference

	client      *servicenow.Client
	catalog     *discovery.Catalog
	audit       *servicenow.DeleteAudit
	rows, lists *servicenow.Pager
	// account is what their pages are charged to.
	account *transport.Account
	// auditClasses is empty if sys_audit_delete is not followed.
	auditClasses []string
	// mergeAudit and batchReads say that other streams are there to share requests with.
	mergeAudit, batchReads bool
	maxConnections         int

	log    *slog.Logger
	status *status.Recorder
	// wake tells the loop that a read in the background has something for it.
	wake func()
}

func (l *loop) view() view {
	share := l.Task.ShareRequests()
	return view{
		settings: l.plan.Stream, plan: l.plan, cursor: l.State.cursor, ledger: l.State.ledger(), differences: l.State.differences,
		client: l.Instance.Client, catalog: l.Instance.Catalog, audit: l.Audit, rows: l.rows, lists: l.lists,
		auditClasses: l.auditClasses(), mergeAudit: share, batchReads: (share || len(l.followers) > 0 || l.plan.HasVariables()) && l.ServiceNow.BatchAPI,
		maxConnections: l.ServiceNow.MaxConnections, log: l.Log, status: l.Status, wake: l.Wake.Send,
	}
}

// charging puts the pages that are read through the view on an account of the worker's memory budget.
func (v view) charging(account *transport.Account) view {
	v.rows, v.lists, v.account = v.rows.Charging(account), v.lists.Charging(account), account
	return v
}

// newBatch returns a batch of pages that leaves the cursor as it is.
func (v view) newBatch(p policy, pages ...*servicenow.Page) *batch {
	for _, page := range pages {
		v.status.Page(p.name, page.Query, len(page.Rows), page.Took)
	}
	return &batch{policy: p, plan: v.plan, pages: pages}
}

// now is the instance's time, to the second, and never ahead of it.
func (v view) now() time.Time { return v.client.Now().Truncate(time.Second) }

// lookBack returns the oldest timestamp that may still commit at t. It is a whole second, as in the queries made from it.
func (v view) lookBack(t time.Time) time.Time {
	return t.Add(-v.settings.Lookback).Truncate(time.Second)
}

// scope is the rows that the stream covers.
func (v view) scope() query.Query {
	if v.cursor.Since.IsZero() || v.plan.Rows.TimeField == "" {
		return v.plan.Filter
	}
	return query.And(v.plan.Filter, query.Where(v.plan.Rows.TimeField, ">=", query.Time(v.cursor.Since)))
}

// unrecordedBefore returns the time before which consumers may know of rows that the ledger does not.
// It is zero if the ledger has every row that they know of.
func (v view) unrecordedBefore() time.Time {
	switch {
	case v.cursor.Seeding:
		return v.cursor.Settled
	case v.settings.Backfills():
		return time.Time{}
	}
	return v.cursor.Since
}

// needsMarkers reports whether a row with no entry could be published, or deleted, on the strength of an old read.
func (v view) needsMarkers() bool { return v.cursor.Backfill != nil || !v.unrecordedBefore().IsZero() }

// readByID reads as many of the ids as fit one request, and returns the rest. Every pass that has only
// heard of a row comes through here, so that what is published is always the row's present state.
func (v view) readByID(ctx context.Context, p policy, ids []string) (b *batch, rest []string, err error) {
	page, rest, err := v.rows.ByID(ctx, servicenow.Scan{Select: v.plan.Rows, Where: v.plan.Filter}, ids)
	if err != nil {
		return nil, nil, err
	}
	b = v.newBatch(p, page)
	missing := servicenow.Missing(ids[:len(ids)-len(rest)], page.IDs())
	if v.plan.Filter.IsZero() && page.Hidden == 0 {
		b.gone = missing
		return b, rest, nil
	}
	found, err := v.lists.Locate(ctx, v.plan.Rows, missing, false)
	if err != nil {
		return nil, nil, err
	}
	b.gone, b.hidden = found.Gone, found.Hidden
	// If fewer rows are hidden now than a moment ago, access has just come back, and a visible row may well match the filter.
	if len(found.Hidden) >= page.Hidden && !v.plan.Filter.IsZero() {
		b.left = found.Visible
	} else {
		b.hidden = append(b.hidden, found.Visible...)
	}
	return b, rest, nil
}
