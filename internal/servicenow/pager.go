package servicenow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// batchedLimit is the most rows that a request in a batch asks for.
	batchedLimit = 20
	// maxListing is the most ids asked for at once.
	maxListing = 10000
)

// Pager reads scans page by page. It remembers the page size that the instance copes with,
// so keep one per kind of read. It is safe for concurrent use.
type Pager struct {
	client *Client
	size   *pageSize
	// account, if set, is charged for the pages.
	account *transport.Account
}

// Pager returns a pager whose pages hold at most pageSize rows.
func (c *Client) Pager(pageSize int) *Pager {
	return &Pager{client: c, size: newPageSize(pageSize)}
}

// Client returns the client through which the pager reads.
func (p *Pager) Client() *Client { return p.client }

// Charging returns the same pager, with its pages charged to an account of the memory budget until they are released.
func (p *Pager) Charging(account *transport.Account) *Pager {
	return &Pager{client: p.client, size: p.size, account: account}
}

// Page reads the rows that follow after. The page is either the scan's End or has a Next beyond after.
func (p *Pager) Page(ctx context.Context, scan Scan, after Position) (*Page, error) {
	if after != nil && len(after) != len(scan.order()) {
		return nil, problem.Stopf("the stored position in %s does not fit the columns %q, by which it is now ordered", scan.Select.Table, scan.order()).
			Remedyf("if the members of a view were changed, undo that; or start afresh with `nowstream offsets reset`, or with --restart for a share")
	}
	page, err := p.page(ctx, scan, after)
	if err != nil {
		return nil, err
	}
	// An instance that denies range conditions may answer with nothing, which looks like the end.
	if page.End && len(page.Rows)+len(page.Unreadable)+page.Hidden == 0 && (after != nil || scan.Bulk) {
		if err := p.client.ProbeAgain(ctx, scan.Select.Source); err != nil {
			return nil, err
		}
	}
	if page.Next == nil {
		page.Next = after
	}
	return page, nil
}

func (p *Pager) page(ctx context.Context, scan Scan, after Position) (*Page, error) {
	if scan.Quiet {
		selection := scan.Select
		if !selection.versionsOnly() {
			selection = selection.Versions(scan.By)
		}
		versions, err := p.read(ctx, listRequest{scan: scan, selection: selection, limit: batchedLimit, batchable: true}, after)
		if err != nil && !errors.Is(err, transport.ErrBadReply) {
			return nil, err
		}
		if err == nil {
			if versions.End && (len(versions.Rows) == 0 || selection == scan.Select) {
				return versions, nil
			}
			versions.Release()
		}
	}
	for {
		limit := p.size.current()
		page, err := p.read(ctx, listRequest{scan: scan, selection: scan.Select, limit: limit}, after)
		switch {
		case errors.Is(err, transport.ErrBadReply) && limit > 1:
			if err := p.shrink(ctx, scan, limit, err); err != nil {
				return nil, err
			}
		case errors.Is(err, transport.ErrBadReply):
			return p.byListing(ctx, scan, after, 1)
		case err != nil:
			return nil, err
		case page.Next == nil && !page.End:
			page.Release()
			return p.byListing(ctx, scan, after, min(2*limit, maxListing))
		default:
			p.size.served(page)
			return page, nil
		}
	}
}

// read asks for the rows after a position, checks them, and finds out whether more follow.
func (p *Pager) read(ctx context.Context, r listRequest, after Position) (*Page, error) {
	where := r.scan.beyond(after)
	r.query, r.shrinkable, r.account = r.scan.sorted(where), true, p.account
	// Counting all that is left of a large table is dear, so a bulk read counts only when it must.
	r.counted = p.client.omitsCount.Load() && !r.scan.Bulk
	page, counted, err := p.client.list(ctx, r)
	if err == nil && !counted && len(page.Rows) == 0 && !r.counted {
		page.Release()
		r.counted = true
		page, counted, err = p.client.list(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	if !counted && r.counted && page.objects < r.limit && !page.clipped {
		// A gateway that strips the header leaves only the Aggregate API to tell a hidden page from the end.
		matches, err := p.client.Count(ctx, r.selection.Table, where)
		if err != nil {
			return nil, err
		}
		fetched := max(min(int(matches)-r.offset, r.limit), page.objects)
		page.End, page.Hidden = fetched < r.limit, fetched-len(page.Rows)
	}
	if err := r.scan.check(page.Rows, after); err != nil {
		return nil, err
	}
	p.client.noteKnownRow(page)
	r.scan.setNext(page)
	return page, nil
}

func (p *Pager) shrink(ctx context.Context, scan Scan, failed int, cause error) error {
	size := p.size.failed(failed)
	p.client.log.Warn("page rejected; asking for fewer rows", "table", scan.Select.Table, "page_size", size, "cause", cause)
	return problem.Sleep(ctx, 50*time.Millisecond)
}

// Each visits every page of a scan, and releases it afterwards.
func (p *Pager) Each(ctx context.Context, scan Scan, visit func(*Page) error) error {
	var after Position
	for {
		page, err := p.Page(ctx, scan, after)
		if err != nil {
			return err
		}
		err = visit(page)
		page.Release()
		if err != nil || page.End {
			return err
		}
		after = page.Next
	}
}

// EachRow visits every row of a scan. It is for reads that must be whole, so an unreadable row is an error.
func (p *Pager) EachRow(ctx context.Context, scan Scan, visit func(Row)) error {
	return p.Each(ctx, scan, func(page *Page) error {
		if len(page.Unreadable) > 0 {
			return fmt.Errorf("read %s: row %.64q: %s", scan.Select.Table, page.Unreadable[0].ID, page.Unreadable[0].Reason)
		}
		for _, row := range page.Rows {
			visit(row)
		}
		return nil
	})
}
