package connector

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// resync publishes rows again on request. It reads them in the stream's own loop, at the moment of
// publishing, so it can never put an older version after a newer one.
type resync struct {
	*stream
}

func (y *resync) pending() bool {
	_, ok := y.next()
	return ok
}

func (y *resync) next() (control.Request, bool) {
	if waiting := y.slot.resyncs.Load(); waiting != nil {
		for _, request := range *waiting {
			if !y.tenure.carriedOut(request) {
				return request, true
			}
		}
	}
	return control.Request{}, false
}

func (y *resync) step(ctx context.Context) (*read, error) {
	request, ok := y.next()
	if !ok || len(request.IDs) == 0 && y.settings.BackfillWindow.Wait(time.Now()) > 0 {
		return nil, nil
	}
	progress := cursor.Resync{Request: request.ID}
	if stored := y.cursor.Resync; stored != nil && stored.Request == request.ID {
		progress = *stored
	}
	r, finished, err := y.read(ctx, request, &progress)
	if y.isToBlame(ctx, request, err) {
		// A bad request must not stop the stream, or it would block its own removal.
		y.status.Warn("a resync was dropped: " + err.Error())
		r, finished, err = y.newRead(passResync), true, nil
	}
	if err != nil {
		return nil, err
	}
	r.store, r.next.Resync = true, &progress
	if finished {
		r.next.Resync, r.records = nil, append(r.records, y.worker.board.Done(request))
		r.then = func() {
			y.tenure.noteCarriedOut(request)
			y.sweep.owed = true
			y.log.Info("resync finished", "request", request.ID)
		}
	}
	return r, nil
}

// isToBlame tells a bad request from a table that cannot be read at all, for which the request must wait.
func (y *resync) isToBlame(ctx context.Context, request control.Request, err error) bool {
	return problem.IsUsage(err) || problem.NeedsPerson(err) && request.Filter != "" && y.client.Probe(ctx, y.plan.Rows.Source) == nil
}

func (y *resync) read(ctx context.Context, request control.Request, progress *cursor.Resync) (r *read, finished bool, err error) {
	filter, err := y.filter(ctx, request.Filter)
	if err != nil {
		return nil, false, err
	}
	scan := servicenow.Scan{Select: y.plan.Rows, Where: query.And(y.plan.Filter, filter), Bulk: true}
	if len(request.IDs) == 0 {
		if filter.IsZero() {
			scan.Where = y.scope(y.cursor)
		}
		page, err := y.rows.Page(ctx, scan, progress.After)
		if err != nil {
			return nil, false, err
		}
		progress.After = page.Next
		return y.newRead(passResync, page), page.End, nil
	}

	rest := request.IDs[min(progress.Done, len(request.IDs)-1):]
	if filter.IsZero() {
		r, rest, err = y.reread(ctx, passResync, rest)
	} else {
		var page *servicenow.Page
		if page, rest, err = y.rows.ByID(ctx, scan, rest); err == nil {
			r = y.newRead(passResync, page)
		}
	}
	if err != nil {
		return nil, false, err
	}
	r.keys, progress.Done = request.Keys, len(request.IDs)-len(rest)
	return r, len(rest) == 0, nil
}

// filter checks a request's filter against the dictionary, since a misspelt field would select every row.
func (y *resync) filter(ctx context.Context, text string) (query.Query, error) {
	filter, err := query.Parse(text)
	if err != nil {
		return filter, problem.Usagef("filter: %w", err)
	}
	for _, field := range filter.Fields() {
		if _, err := y.worker.instance.Catalog.Resolve(ctx, y.plan.Table, field); err != nil {
			return filter, err
		}
	}
	return filter, nil
}
