package stream

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/status"
)

// resyncCountWait is how long live changes may be held up for the sake of a total.
const resyncCountWait = 5 * time.Second

// resync publishes rows again on request. It reads them in the stream's own loop, at the moment of
// publishing, so it can never put an older version after a newer one.
type resync struct {
	request cursor.Request
	// removal takes the request out of the offsets topic.
	removal *kgo.Record
	// unknown holds the ids that neither the table nor the topic has, and hidden those that ACLs hide.
	// pendingUnknown is the batch in hand's share of the first.
	unknown, hidden, pendingUnknown []string
	// held reads the rows whose deletes are held, once a forced request's own rows are done.
	held     *entryScan
	readLast bool
	// progress is as the last commit left it.
	progress status.Resync
	// prepare runs once, before the first read.
	prepare func(context.Context)
}

func (r *resync) Next(ctx context.Context, v view) (*batch, error) {
	progress := &cursor.ResyncProgress{Request: r.request.ID}
	if stored := v.cursor.Resync; stored != nil && stored.Request == r.request.ID {
		*progress = *stored
	}
	if r.prepare != nil {
		r.prepare(ctx)
		r.prepare, r.progress.Total = nil, r.total(ctx, v)
	}
	r.readLast = false
	next, doneBefore := r.progress, progress.Done
	b, err := r.read(ctx, v, progress)
	if r.isToBlame(ctx, v, err) {
		// A bad request must not stop the stream, or it would block its own removal.
		v.status.Warn(problem.Warnf("a resync was dropped: %v", err))
		next.Error = err.Error()
		b, err = v.newBatch(resyncPolicy), nil
		b.last = true
	}
	if err != nil {
		return nil, err
	}
	r.pendingUnknown = slices.DeleteFunc(slices.Concat(b.gone, b.left), func(id string) bool {
		_, inTopic := r.request.Keys[id]
		return inTopic || v.ledger.Get(id).InTopic()
	})
	read := progress.Done - doneBefore
	if b.last && r.request.Force && r.held == nil {
		r.readLast, b.last = true, false
	}
	if b.last {
		progress, b.records = nil, append(b.records, r.removal)
	}
	b.policy.released, b.resync = r.request.Force, r.after(next, b, read)
	b.storeCursor, b.advance = true, func(c *cursor.Cursor) { c.Resync = progress }
	return b, nil
}

// total returns about how many rows the resync will read, or zero if that is unknown.
func (r *resync) total(ctx context.Context, v view) int64 {
	switch {
	case r.progress.Total > 0, onlyReleases(r.request):
		return r.progress.Total
	case r.request.Filter == "" && v.cursor.Backfill != nil:
		return v.cursor.Backfill.Total
	case r.request.Filter == "":
		return v.cursor.Totals.Sums.Rows
	}
	filter, err := r.filter(ctx, v)
	if err != nil {
		return 0 // the read reports it
	}
	ctx, cancel := context.WithTimeout(ctx, resyncCountWait)
	defer cancel()
	total, _ := v.client.Count(ctx, v.settings.Table, query.And(v.plan.Filter, filter)) // progress can do without
	return total
}

// after returns the progress once a batch, for which so many of the request's ids were read, is committed.
func (r *resync) after(next status.Resync, b *batch, ids int) *status.Resync {
	next.Rows += int64(ids)
	if len(r.request.IDs) == 0 {
		for _, page := range b.pages {
			next.Rows += int64(len(page.Rows) + len(page.Unreadable))
		}
	}
	next.Gone += int64(len(b.gone) + len(b.left) - len(r.pendingUnknown))
	next.NotFound += int64(len(r.pendingUnknown))
	next.Hidden += int64(len(b.hidden))
	if b.last && r.request.Rest == 0 {
		next.State, next.Ended = status.ResyncDone, time.Now().UTC()
		if next.Error != "" {
			next.State = status.ResyncFailed
		}
	}
	return &next
}

func (r *resync) Committed(b *batch) {
	r.progress = *b.resync
	if r.held != nil {
		r.held.Committed(b)
		return
	}
	if r.readLast {
		r.held = scanHeldDeletes()
	}
	r.unknown, r.hidden = append(r.unknown, r.pendingUnknown...), append(r.hidden, b.hidden...)
}

func scanHeldDeletes() *entryScan {
	p := resyncPolicy
	p.republish = false
	return &entryScan{policy: p, wanted: func(e *cursor.Entry) bool { return e.State == cursor.Absent }}
}

// onlyReleases reports whether a request asks for no row to be published again.
func onlyReleases(request cursor.Request) bool {
	return request.Force && len(request.IDs) == 0 && request.Filter == ""
}

func (r *resync) reportMissing(recorder *status.Recorder) {
	if len(r.unknown) > 0 {
		recorder.Warn(problem.Warnf("a resync did not find %d of its ids, such as %.64q, in the stream's rows", len(r.unknown), r.unknown[0]).
			Remedyf("give each row's sys_id, not its number"))
	}
	if len(r.hidden) > 0 {
		recorder.Warn(problem.Warnf("a resync did not find %d of its rows, such as %.64q, because ACLs hide them", len(r.hidden), r.hidden[0]).
			Remedyf("grant the user read access to them"))
	}
}

// isToBlame tells a bad request from a table that cannot be read at all, for which the request must wait.
func (r *resync) isToBlame(ctx context.Context, v view, err error) bool {
	return problem.IsUsage(err) || problem.IsFatal(err) && r.request.Filter != "" && v.client.Probe(ctx, v.plan.Rows.Source) == nil
}

func (r *resync) read(ctx context.Context, v view, progress *cursor.ResyncProgress) (*batch, error) {
	if r.held == nil && onlyReleases(r.request) {
		r.held = scanHeldDeletes()
	}
	if r.held != nil {
		return r.held.Next(ctx, v)
	}
	filter, err := r.filter(ctx, v)
	if err != nil {
		return nil, err
	}
	scan := servicenow.Scan{Select: v.plan.Rows, Where: query.And(v.plan.Filter, filter), Bulk: true}
	if len(r.request.IDs) > 0 {
		return r.readIDs(ctx, v, scan, progress)
	}
	if filter.IsZero() {
		scan.Where = v.scope()
	}
	page, err := v.rows.Page(ctx, scan, progress.After)
	if err != nil {
		return nil, err
	}
	b := v.newBatch(resyncPolicy, page)
	progress.After, b.last = page.Next, page.End
	return b, nil
}

func (r *resync) readIDs(ctx context.Context, v view, scan servicenow.Scan, progress *cursor.ResyncProgress) (b *batch, err error) {
	ids := r.request.IDs
	rest := ids[min(progress.Done, len(ids)-1):]
	if r.request.Filter == "" {
		b, rest, err = v.readByID(ctx, resyncPolicy, rest)
	} else {
		// A row that the request's own filter leaves out is not gone.
		var page *servicenow.Page
		page, rest, err = v.rows.ByID(ctx, scan, rest)
		if err == nil {
			b = v.newBatch(resyncPolicy, page)
		}
	}
	if err != nil {
		return nil, err
	}
	progress.Done = len(ids) - len(rest)
	b.keys, b.last = r.request.Keys, len(rest) == 0
	return b, nil
}

// filter checks the request's filter against the dictionary, since a misspelt field would select every row.
func (r *resync) filter(ctx context.Context, v view) (query.Query, error) {
	filter, err := query.Parse(r.request.Filter)
	if err != nil {
		return filter, problem.Usagef("filter: %w", err)
	}
	for _, field := range filter.Fields() {
		if _, err := v.catalog.Resolve(ctx, v.plan.Table, field); err != nil {
			return filter, err
		}
	}
	return filter, nil
}
