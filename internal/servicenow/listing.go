package servicenow

import (
	"context"
	"errors"
	"fmt"

	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// listed is a row known only by its id and, unless it hides it, its position.
type listed struct {
	id string
	at Position
}

// byListing gets past a page that is wholly hidden or cannot be rendered: it lists ids, then reads rows by id.
func (p *Pager) byListing(ctx context.Context, scan Scan, after Position, limit int) (*Page, error) {
	rows, page, err := p.listNext(ctx, scan, after, limit)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.id
	}
	// The page must end on a row that has a position, or the rows past it would come again.
	for len(ids) > 0 && page.Next == nil {
		part, rest, err := p.ByID(ctx, scan, ids)
		if err != nil {
			page.Release()
			return nil, err
		}
		page.absorb(part)
		page.Next, ids = rows[len(rows)-len(rest)-1].at, rest
	}
	page.End = page.End && len(ids) == 0
	return page, nil
}

// listNext lists ids until one of them gives a position or the scan ends. The page that it returns has no rows.
//
// It doubles the limit from the same position, because an offset skips rows when others move.
// Only where the limit can grow no further does it step, by half pages.
func (p *Pager) listNext(ctx context.Context, scan Scan, after Position, limit int) ([]listed, *Page, error) {
	request := listRequest{scan: scan, selection: Select(Source{Table: scan.Select.Table, IDFields: scan.Select.IDFields}, scan.By), limit: limit}
	ceiling, repeated := maxListing, false
	var rows []listed
	seen := map[string]bool{}
	for {
		page, err := p.read(ctx, request, after)
		switch {
		case err == nil:
		case !errors.Is(err, transport.ErrBadReply):
			return nil, nil, err
		case !repeated:
			repeated = true
			continue
		case request.limit > 1:
			ceiling, request.limit, repeated = request.limit/2, request.limit/2, false
			continue
		default:
			return p.nextByAggregate(ctx, scan, after)
		}
		repeated = false
		for _, row := range page.Rows {
			if !seen[row.id] {
				seen[row.id] = true
				rows = append(rows, listed{row.id, scan.position(row)})
			}
		}
		page.Release()
		if page.Next != nil || page.End {
			page.Next = nil
			return rows, page, nil
		}
		if request.limit < ceiling {
			request.limit = min(2*request.limit, ceiling)
			continue
		}
		if request.offset == 0 {
			p.client.log.Warn("stepping over a long run of hidden rows by offset, which can miss a row while others move; "+
				"grant access to them, or leave them out with a filter", "table", scan.Select.Table, "run_longer_than", request.limit)
		}
		request.offset += max(1, request.limit/2)
	}
}

// nextByAggregate finds the next row without having it rendered, for a row that breaks even a list of ids.
func (p *Pager) nextByAggregate(ctx context.Context, scan Scan, after Position) ([]listed, *Page, error) {
	where := scan.beyond(after)
	var at Position
	for i, field := range scan.order() {
		parameter := "sysparm_min_fields"
		if i == 0 && scan.Descending {
			parameter = "sysparm_max_fields"
		}
		stats, err := p.client.aggregate(ctx, scan.Select.Table, p.client.aggregateRequest(scan.Select.Table, where, parameter, field))
		if err != nil {
			// The table is failing, and a refusal by this other API must not make that look final.
			return nil, nil, fmt.Errorf("read %s: every size of page fails, as does: %s", scan.Select.Table, err.Error())
		}
		value := stats.Min[field] + stats.Max[field]
		if value == "" || !query.Literal(value) {
			return nil, nil, fmt.Errorf("read %s: %w at every size of page", scan.Select.Table, transport.ErrBadReply)
		}
		at, where = append(at, value), query.And(where, query.Equal(field, value))
	}
	id := joinID(at[len(at)-len(scan.Select.idFields()):])
	return []listed{{id, at}}, &Page{Query: where.String()}, nil
}
