package discovery

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// pageSize is large because the dictionary's rows are narrow.
	pageSize = 5000
	// maxNameBytes is the part of a URL that a list of table names may take.
	maxNameBytes = 4000
)

func fieldsOf(table, fields string) *servicenow.Selection {
	return servicenow.Select(servicenow.Source{Table: table}, strings.Fields(fields)...)
}

// scan visits the matching rows of a metadata table, and counts those that ACLs hid.
func (c *Catalog) scan(ctx context.Context, selection *servicenow.Selection, where query.Query, visit func(servicenow.Row)) (hidden int, err error) {
	return c.walk(ctx, servicenow.Scan{Select: selection, Where: where}, visit)
}

// walk is scan in any order.
func (c *Catalog) walk(ctx context.Context, scan servicenow.Scan, visit func(servicenow.Row)) (hidden int, err error) {
	err = c.pager.Each(ctx, scan, func(page *servicenow.Page) error {
		if len(page.Unreadable) > 0 {
			return fmt.Errorf("read %s: row %.64q: %s", scan.Select.Table, page.Unreadable[0].ID, page.Unreadable[0].Reason)
		}
		hidden += page.Hidden
		for _, row := range page.Rows {
			visit(row)
		}
		return nil
	})
	return hidden, err
}

// scanOptional is scan for a table that only refines what is known, and that a user need not be granted.
func (c *Catalog) scanOptional(ctx context.Context, selection *servicenow.Selection, where query.Query, visit func(servicenow.Row)) error {
	_, err := c.scan(ctx, selection, where, visit)
	if statusOf(err) == http.StatusForbidden || statusOf(err) == http.StatusBadRequest {
		c.log.Debug("going on without an optional table", "table", selection.Table, "cause", err)
		return nil
	}
	return err
}

// statusOf gives the HTTP status with which the instance refused a read, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.StatusError](err); ok {
		return refusal.Status
	}
	return 0
}

// grant completes a problem with the access that reading a metadata table takes.
func grant(p *problem.Problem, table string) error {
	return p.Remedyf("grant the user read access to every row and field of %s, with the query_range and query_match ACLs", table)
}

// chunks parts names into lists that each fit a URL.
func chunks(names []string) [][]string {
	var all [][]string
	start, size := 0, 0
	for i, name := range names {
		length := len(url.QueryEscape(name + ","))
		size += length
		if size > maxNameBytes && i > start {
			all, start, size = append(all, names[start:i]), i, length
		}
	}
	if start < len(names) {
		all = append(all, names[start:])
	}
	return all
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
