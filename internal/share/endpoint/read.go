package endpoint

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// maxSkipsInARow stops an export in which every page fails, and which would never find its end.
const maxSkipsInARow = 10

// export is one call of Read.
type export struct {
	*Reader
	sink Sink
	at   Cursor

	seed      maphash.Seed
	asked     map[uint64]bool // requests and tokens so far
	lastItems uint64          // the hash of the page before
	skips     int
	held      heldItems
}

// Read hands the sink every item after from, to the end of the export. After an error, it can be
// called again with the last cursor that the sink was given.
func (s *Reader) Read(ctx context.Context, from Cursor, sink Sink) error {
	e := &export{Reader: s, sink: sink, at: from, seed: maphash.MakeSeed(), asked: map[uint64]bool{}}
	for !e.at.Done {
		number := e.at.Pages + 1
		err := e.page(ctx)
		if own, ok := errors.AsType[sinkError](err); ok {
			return own.error
		} else if err != nil {
			return fmt.Errorf("page %d: %w", number, err)
		}
	}
	return nil
}

// sinkError carries the sink's error out untouched: nothing on the way can look into it and retry.
type sinkError struct{ error }

func (e *export) page(ctx context.Context) error {
	req, err := e.request.build(e.at)
	if err != nil {
		return err
	}
	if err := e.checkNew(req); err != nil {
		return err
	}
	if err := e.guard.admit(ctx, e.client, req); err != nil {
		return err
	}

	started := time.Now()
	var r *reading
	err = e.client.Do(ctx, req, func(reply *transport.Reply) error {
		r = &reading{export: e, status: reply.Status, header: reply.Header, before: e.at.Total - e.at.Item}
		return r.read(reply.Body)
	})
	if err != nil {
		return err
	}
	page := Page{Method: req.Method, Target: req.Path, Status: r.status, Bytes: r.bytes, Duration: time.Since(started), Skipped: r.skipped}
	if err := e.checkProgress(r); err != nil {
		return err
	}
	if r.skipped == "" && !r.ended {
		if err := e.deliver(); err != nil {
			return err
		}
	}

	next := Cursor{Inputs: e.at.Inputs, Pages: e.at.Pages + 1, Skipped: e.at.Skipped, Total: e.at.Total}
	if r.skipped != "" {
		next.Skipped++
		e.log.Warn("skipped a page of the endpoint", "page", next.Pages, "reason", r.skipped)
	}
	if !r.ended {
		next.Variables, err = e.paging.advance(e.at, r, func(link string) (string, error) { return e.guard.resolve(req.Path, link) })
		if err != nil {
			return err
		}
	}
	next.Done = next.Variables == nil
	page.Items, page.Next, e.at = e.at.Item, next, next
	if err := e.sink.Page(page); err != nil {
		return sinkError{err}
	}
	return nil
}

// checkNew refuses to ask for a page twice, which would go on for ever.
func (e *export) checkNew(req transport.Request) error {
	repeats := func(what string) bool {
		sum := maphash.String(e.seed, what)
		seen := e.asked[sum]
		e.asked[sum] = true
		return seen
	}
	if e.paging.Preset == config.PagingToken && repeats(string(e.at.Variables[tokenVariable])) {
		return problem.Stopf("the endpoint repeated a token that it had given before").
			Remedyf("check that paging.param is the name it expects; if the last page repeats its token, set next_page_if")
	}
	if repeats(fmt.Sprintf("%s %s %q %s", req.Method, req.Path, req.Header, req.Body)) {
		return problem.Stopf("paging repeated a request that it had made before").
			Remedyf("check that the request uses the page's variables, and that next_page_if is false on the last page")
	}
	return nil
}

func (e *export) checkProgress(r *reading) error {
	if r.skipped != "" {
		e.skips++
		if e.skips > maxSkipsInARow {
			return problem.Stopf("%d pages in a row met a condition that skips them (%s)", e.skips, r.skipped).
				Remedyf("if it marks the last page, set its action to end")
		}
		return nil
	}
	previous := e.lastItems
	e.skips, e.lastItems = 0, r.hash.Sum64()
	switch {
	case r.ended:
	case r.count < e.at.Item:
		return problem.Stopf("the page has %d items now, and %d of it were exported before", r.count, e.at.Item).
			Remedyf("the source has changed: start the export afresh")
	case r.count > 0 && counted(e.paging.EndpointPaging) && e.lastItems == previous:
		return problem.Stopf("the page has the same items as the one before").
			Remedyf("check that paging.param is the name that the endpoint expects; if it repeats its last page, set next_page_if")
	case r.count == 0 && e.at.Pages == 0, !r.found && !e.splitter.xml && r.bytes > 0:
		e.log.Warn("a reply of the endpoint has nothing at the path of its items", "page", e.at.Pages+1, "items", e.splitter.source)
	}
	return nil
}

// deliver hands the held items to the sink.
func (e *export) deliver() error {
	start := 0
	for _, end := range e.held.ends {
		e.at.Item++
		e.at.Total++
		if err := e.sink.Item(e.held.content[start:end:end], e.at); err != nil {
			return sinkError{err}
		}
		start = end
	}
	e.held.reset()
	return nil
}
