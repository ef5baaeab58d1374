package stream

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/status"
)

// view is what a pass may see for one step: the committed state, and the means to read the instance.
type view struct {
	settings     config.Stream
	plan         *plan.Plan
	cursor       cursor.Cursor
	ledger       ledgerReader
	fingerprints *fingerprints

	client      *servicenow.Client
	catalog     *discovery.Catalog
	audit       *servicenow.DeleteAudit
	rows, lists *servicenow.Pager
	// auditClasses is empty if sys_audit_delete is not followed.
	auditClasses []string
	// mergeAudit and batchReads say that other streams are there to share requests with.
	mergeAudit, batchReads bool
	maxConnections         int

	log    *slog.Logger
	status *status.Recorder
}

type ledgerReader interface {
	Get(id string) (cursor.Entry, bool)
	All(keep func(cursor.Entry) bool) iter.Seq[string]
}

func (l *loop) view() view {
	share := l.Task.ShareRequests()
	return view{
		settings: l.Settings, plan: l.plan, cursor: l.State.cursor, ledger: l.State.ledger, fingerprints: l.fingerprints,
		client: l.Instance.Client, catalog: l.Instance.Catalog, audit: l.Audit, rows: l.rows, lists: l.lists,
		auditClasses: l.schedule.auditClasses(), mergeAudit: share, batchReads: share && l.ServiceNow.BatchAPI,
		maxConnections: l.ServiceNow.MaxConnections, log: l.Log, status: l.Status,
	}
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

// readByID reads as many of the ids as fit one request, and returns the rest. Every pass that has only
// heard of a row comes through here, so that what is published is always the row's present state.
func (v view) readByID(ctx context.Context, p policy, ids []string) (b *batch, rest []string, err error) {
	page, rest, err := v.rows.ByID(ctx, servicenow.Scan{Select: v.plan.Rows, Where: v.plan.Filter}, ids)
	if err != nil {
		return nil, nil, err
	}
	b = v.newBatch(p, page)
	b.gone = servicenow.Missing(ids[:len(ids)-len(rest)], page.IDs())
	if v.plan.Filter.IsZero() {
		return b, rest, nil
	}
	// Only an unfiltered read can tell a deleted row from one that has left the filter.
	missing := b.gone
	b.gone, err = v.lists.Absent(ctx, v.plan.Rows, missing)
	b.left = without(missing, b.gone)
	return b, rest, err
}

func without(ids, others []string) []string {
	drop := make(map[string]bool, len(others))
	for _, id := range others {
		drop[id] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return drop[id] })
}
