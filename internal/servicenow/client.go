// Package servicenow reads tables through the REST API. One keyset pager serves every reader;
// logins, retries and the connection cap are the transport's business.
package servicenow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Client is one login to one instance. It is safe for concurrent use.
type Client struct {
	*transport.Client
	settings config.ServiceNow
	log      *slog.Logger
	// omitsCount is learnt: some releases send no X-Total-Count under sysparm_no_count.
	omitsCount atomic.Bool
	// knownRows holds a known row for each source that is probed, by knownRowKey.
	knownRows sync.Map
	observer  Observer
}

// New makes a client. It sends nothing yet.
func New(settings config.ServiceNow, options transport.Options) (*Client, error) {
	wire, err := transport.New(settings, options)
	if err != nil {
		return nil, err
	}
	return &Client{Client: wire, settings: settings, log: cmp.Or(options.Logger, slog.Default())}, nil
}

// listRequest is one call to the Table API.
type listRequest struct {
	selection     *Selection
	query         string
	limit, offset int
	// counted asks for the number of all matches, which costs the instance a second query.
	counted bool
	scan    Scan
	// batchable and shrinkable are as in transport.Request.
	batchable, shrinkable bool
	// account, if set, is charged for the page until that is released.
	account *transport.Account
}

func (c *Client) request(r listRequest) transport.Request {
	values := c.parameters(r.query)
	values.Set("sysparm_limit", strconv.Itoa(r.limit))
	values.Set("sysparm_exclude_reference_link", "true")
	values.Set("sysparm_suppress_pagination_header", "true")
	set := func(name, value string, wanted bool) {
		if wanted {
			values.Set(name, value)
		}
	}
	fields := r.selection.fieldList()
	set("sysparm_fields", fields, fields != "")
	set("sysparm_offset", strconv.Itoa(r.offset), r.offset > 0)
	set("sysparm_no_count", "true", !r.counted)
	set("sysparm_display_value", "all", r.selection.Display)
	set("sysparm_query_category", c.settings.QueryCategory, r.scan.Replica && c.settings.QueryCategory != "")
	request := transport.Request{
		Path: "/v2/table/" + url.PathEscape(r.selection.Table), Query: values,
		Bulk: r.scan.Bulk, Batchable: r.batchable, Shrinkable: r.shrinkable, Account: r.account,
	}
	if r.scan.Bulk {
		request.Kind = fmt.Sprint(r.selection.Table, r.limit, len(r.selection.Fields), r.selection.Display, r.counted)
	}
	return request
}

func (c *Client) parameters(encodedQuery string) url.Values {
	values := url.Values{}
	if encodedQuery != "" {
		values.Set("sysparm_query", encodedQuery)
	}
	if c.settings.QueryNoDomain {
		values.Set("sysparm_query_no_domain", "true")
	}
	return values
}

// list makes the call, and sets the page's End and Hidden as far as the reply tells them.
// It reports false if the reply had no count, so that a short page proves nothing.
func (c *Client) list(ctx context.Context, r listRequest) (page *Page, counted bool, err error) {
	if c.observer != nil {
		return c.listObserved(ctx, r)
	}
	return c.send(ctx, r)
}

func (c *Client) send(ctx context.Context, r listRequest) (page *Page, counted bool, err error) {
	table, request := r.selection.Table, c.request(r)
	if !c.Fits(request) {
		return nil, false, problem.Usagef("the request for %s would pass the URL limit of 8 KB", table).
			Remedyf("shorten filter or fields; a list of fields with no dot-walk may be of any length").OnTable(table)
	}
	began, total := time.Now(), ""
	err = c.Do(ctx, request, func(reply *transport.Reply) (err error) {
		total = reply.Header.Get("X-Total-Count")
		page, err = parsePage(reply.Body, r.selection)
		if err == nil {
			page.charge(r.account)
		}
		return err
	})
	if err != nil {
		return nil, false, explain(table, err)
	}
	page.Query, page.Took, page.Bulk = r.query, time.Since(began), r.scan.Bulk

	// The header counts rows before ACLs: all matches, or under sysparm_no_count those of this page.
	matches, err := strconv.Atoi(total)
	counted = err == nil
	if !counted {
		c.omitsCount.Store(true)
	}
	if r.counted {
		matches -= r.offset
	}
	fetched := max(min(matches, r.limit), page.objects)
	page.End = counted && fetched < r.limit && !page.clipped
	if !page.clipped {
		page.Hidden = fetched - len(page.Rows)
	}
	return page, counted, nil
}

// explain adds the remedy to the refusals that have one.
func explain(table string, err error) error {
	status, ok := errors.AsType[*transport.StatusError](err)
	switch {
	case !ok:
		return fmt.Errorf("read %s: %w", table, err)
	case status.Status == http.StatusForbidden && strings.Contains(strings.ToLower(status.Message+status.Detail), "query"):
		return problem.Stopf("query %s: %w", table, err).Remedyf(rangeRemedy, table).OnTable(table)
	case status.Status == http.StatusForbidden:
		return problem.Stopf("read %s: %w", table, err).
			Remedyf("grant the user read access to %s, and allow the table to be reached through web services", table).OnTable(table)
	case status.Status == http.StatusBadRequest && strings.HasPrefix(status.Message, "Invalid table"):
		return problem.Usagef("read %s: %w", table, err).Remedyf("check the name with `nowstream discover --all`").OnTable(table)
	default:
		return problem.Stopf("read %s: %w", table, err).
			Remedyf("check servicenow.url and servicenow.api_path, then run `nowstream check`").OnTable(table)
	}
}
