package servicenow

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Observer is told of each query to the Table API. What it returns takes the place of the query's error.
type Observer func(context.Context, Observed) error

// Observed is a query that has ended.
type Observed struct {
	Table, Query string
	// By is the column that the query orders by before the id, if any.
	By string
	// Took leaves out waiting, except that a query in a batch takes as long as the batch.
	Took time.Duration
	Err  error

	client *Client
	repeat listRequest
}

// Observe sets the client's observer. Call it before the first request.
func (c *Client) Observe(observer Observer) { c.observer = observer }

func (c *Client) listObserved(ctx context.Context, r listRequest) (*Page, bool, error) {
	var meter transport.Meter
	began := time.Now()
	page, counted, err := c.send(transport.WithMeter(ctx, &meter), r)
	seen := Observed{
		Table: r.selection.Table, Query: r.query, By: r.scan.By, Took: meter.Total(), Err: err,
		client: c, repeat: listRequest{selection: r.selection.Versions(), query: r.query, limit: 1, shrinkable: true},
	}
	if seen.Took == 0 && r.batchable {
		seen.Took = time.Since(began)
	}
	// A scan for a few rows shows its cost only when it runs to the end.
	if err == nil && page.objects+page.Hidden <= batchedLimit {
		seen.repeat.limit = r.limit
	}
	if err := c.observer(ctx, seen); err != nil {
		return nil, false, err
	}
	return page, counted, err
}

// Repeat times the query alone and for next to no rows, which leaves the cost of finding them.
func (o Observed) Repeat(ctx context.Context) (time.Duration, error) { return o.time(ctx, o.repeat) }

// Baseline times a query of the same table that has nothing to search for.
func (o Observed) Baseline(ctx context.Context) (time.Duration, error) {
	return o.time(ctx, listRequest{selection: o.repeat.selection, limit: 1, shrinkable: true})
}

func (o Observed) time(ctx context.Context, r listRequest) (time.Duration, error) {
	var meter transport.Meter
	page, _, err := o.client.send(transport.WithMeter(ctx, &meter), r)
	if err == nil {
		page.Release()
	}
	return meter.Total(), err
}
