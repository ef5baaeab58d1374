package servicenow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// widestZone is further than any time zone lies from UTC.
const widestZone = 15 * time.Hour

// knownRow is a row whose id and timestamp are known, so that range conditions can be tried on it.
type knownRow struct {
	// hidden says that the last probe found the row counted and not shown.
	hidden bool
	id     string
	time   time.Time
}

type knownRowKey struct{ table, timeField string }

// Probe proves on a known row that the instance honours range conditions and reads bare literals as UTC.
// A table that shows no row proves nothing, and passes.
func (c *Client) Probe(ctx context.Context, source Source) error { return c.probe(ctx, source, true) }

// ProbeAgain is the half of Probe that a scan cannot do by checking its rows: it proves, in one request,
// that an empty answer can be believed.
func (c *Client) ProbeAgain(ctx context.Context, source Source) error {
	return c.probe(ctx, source, false)
}

// ProbeRowHidden reports whether the last probe of a source was shown no row.
func (c *Client) ProbeRowHidden(source Source) bool {
	known, ok := c.knownRows.Load(knownRowKey{source.Table, source.TimeField})
	return !ok || known.(knownRow).hidden
}

func (c *Client) probe(ctx context.Context, source Source, thorough bool) error {
	selection := Select(source).Versions()
	// Each further round means that the row changed under the probe.
	for range 5 {
		target, found, err := c.knownRow(ctx, selection)
		if err != nil || !found {
			return err
		}
		failure := c.probeRow(ctx, selection, target, thorough)
		if failure == nil {
			return nil
		}
		c.knownRows.Delete(knownRowKey{source.Table, source.TimeField})
		if !problem.IsFatal(failure) {
			return failure
		}
		now, err := c.sample(ctx, selection, source.withIDs(target.id).String(), 1, 0)
		if err != nil {
			return err
		}
		if len(now.Rows) == 1 && now.Rows[0].Time().Equal(target.time) {
			return failure
		}
	}
	return fmt.Errorf("probe %s: its rows change faster than they can be checked", source.Table)
}

func (c *Client) probeRow(ctx context.Context, selection *Selection, target knownRow, thorough bool) error {
	scan := Scan{Select: selection}
	row, idField := selection.withIDs(target.id), selection.idFields()[0]
	id := splitID(target.id, len(selection.idFields()))[0]
	matches := func(where query.Query) (bool, error) {
		page, err := c.sample(ctx, selection, scan.sorted(query.And(row, where)), 1, 0)
		if err != nil || page.objects+page.Hidden == 0 {
			return false, err
		}
		seen := target
		seen.hidden = page.objects == 0
		c.knownRows.CompareAndSwap(knownRowKey{selection.Table, selection.TimeField}, target, seen)
		return true, nil
	}
	within := func(margin time.Duration) query.Query {
		where := query.Where(idField, ">=", id)
		if target.time.IsZero() {
			return where
		}
		return query.And(where, query.Where(scan.By, ">=", query.Time(target.time.Add(-margin))), query.Where(scan.By, "<=", query.Time(target.time.Add(margin))))
	}
	outside := query.Where(idField, ">", id)
	if !target.time.IsZero() {
		scan.By = selection.TimeField
		outside = query.Or(outside, query.Where(scan.By, ">", query.Time(target.time)))
	}

	found, err := matches(within(0))
	if err != nil {
		return err
	}
	if !found {
		found, err = matches(within(widestZone))
		if err != nil {
			return err
		} else if found && !target.time.IsZero() {
			return problem.Stopf("the instance reads the times in queries on %s in the user's zone, not as UTC", selection.Table).
				Remedyf("set the user's time zone to GMT").OnTable(selection.Table)
		}
		return problem.Stopf("the instance answers range conditions on %s with nothing", selection.Table).Remedyf(rangeRemedy, selection.Table).OnTable(selection.Table)
	}
	if !thorough {
		return nil
	}
	found, err = matches(outside)
	if found {
		return problem.Stopf("the instance ignores range conditions on %s", selection.Table).Remedyf(rangeRemedy, selection.Table).OnTable(selection.Table)
	}
	return err
}

// knownRow returns a row to probe with. It asks without range or order, since those are what is in doubt.
func (c *Client) knownRow(ctx context.Context, selection *Selection) (target knownRow, found bool, err error) {
	undated, timeShown := 0, false
	for _, try := range []struct{ limit, offset int }{{1, 0}, {1, 1}, {200, 0}, {maxListing, 0}} {
		if known, ok := c.knownRows.Load(knownRowKey{selection.Table, selection.TimeField}); ok {
			return known.(knownRow), true, nil
		}
		var page *Page
		page, err = c.sample(ctx, selection, "", try.limit, try.offset)
		if errors.Is(err, transport.ErrBadReply) {
			continue
		} else if err != nil {
			return target, false, err
		}
		if c.noteKnownRow(page) {
			return c.knownRow(ctx, selection)
		}
		for _, row := range page.Rows {
			if query.Literal(row.id) {
				target, found = knownRow{id: row.id}, true
				undated, timeShown = undated+1, timeShown || !row.TimeHidden()
			}
		}
		if page.End {
			break
		}
	}
	if undated > 0 && !timeShown {
		return target, false, problem.Stopf("no row of %s shows its %s", selection.Table, selection.TimeField).
			Remedyf("grant the user read access to %s.%s", selection.Table, selection.TimeField).OnTable(selection.Table)
	}
	if found {
		err = nil
	}
	return target, found, err
}

// noteKnownRow remembers a row of the page if its table has no known row yet, and reports whether it now has one.
func (c *Client) noteKnownRow(page *Page) bool {
	for _, row := range page.Rows {
		source := row.buffer.selection.Source
		if (source.TimeField == "" || !row.Time().IsZero()) && query.Literal(row.id) {
			c.knownRows.LoadOrStore(knownRowKey{source.Table, source.TimeField}, knownRow{id: row.id, time: row.Time()})
			return true
		}
	}
	return false
}

// Sample returns up to limit rows that match, in no order. With Hidden, it shows whether ACLs let any be read.
func (c *Client) Sample(ctx context.Context, selection *Selection, where query.Query, limit int) (*Page, error) {
	return c.sample(ctx, selection, where.String(), limit, 0)
}

func (c *Client) sample(ctx context.Context, selection *Selection, encodedQuery string, limit, offset int) (*Page, error) {
	request := listRequest{
		selection: selection, query: encodedQuery, limit: limit, offset: offset,
		batchable: limit <= batchedLimit, counted: c.omitsCount.Load(),
	}
	page, counted, err := c.list(ctx, request)
	if err == nil && !counted && !request.counted && len(page.Rows) == 0 {
		request.counted = true
		page, _, err = c.list(ctx, request)
	}
	return page, err
}
