package servicenow

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Count asks the Aggregate API how many rows match. It counts rows that ACLs hide too.
func (c *Client) Count(ctx context.Context, table string, where query.Query) (int64, error) {
	stats, err := c.aggregate(ctx, table, c.aggregateRequest(table, where, "sysparm_count", "true"))
	return stats.Count, err
}

// CountEdits is Count, and also sums the source's count of edits, if it has one. It yields to live reads,
// unless it is small enough to share a batch with them. A count that the instance cancels is not asked for again.
func (c *Client) CountEdits(ctx context.Context, source Source, where query.Query, batch bool) (rows, edits int64, err error) {
	request := c.aggregateRequest(source.Table, where, "sysparm_count", "true")
	request.Bulk, request.Batchable, request.Shrinkable = !batch, batch, true
	if source.CountField != "" {
		request.Query.Set("sysparm_sum_fields", source.CountField)
	}
	stats, err := c.aggregate(ctx, source.Table, request)
	// A sum may have a decimal point, and is empty over no rows.
	sum, _ := strconv.ParseFloat(stats.Sum[source.CountField], 64)
	return stats.Count, int64(sum), err
}

type aggregates struct {
	Count int64             `json:"count,string"`
	Min   map[string]string `json:"min"`
	Max   map[string]string `json:"max"`
	Sum   map[string]string `json:"sum"`
}

func (c *Client) aggregateRequest(table string, where query.Query, parameter, value string) transport.Request {
	request := transport.Request{Path: "/stats/" + url.PathEscape(table), Query: c.parameters(where.String())}
	request.Query.Set(parameter, value)
	return request
}

func (c *Client) aggregate(ctx context.Context, table string, request transport.Request) (aggregates, error) {
	var body struct {
		Result *struct {
			Stats aggregates `json:"stats"`
		} `json:"result"`
	}
	err := c.Do(ctx, request, func(reply *transport.Reply) error {
		if err := json.UnmarshalRead(io.LimitReader(reply.Body, 1<<20), &body); err != nil || body.Result == nil {
			return fmt.Errorf("%w: the Aggregate API's reply holds no statistics", transport.ErrBadReply)
		}
		return nil
	})
	if err != nil {
		return aggregates{}, explain(table, err)
	}
	return body.Result.Stats, nil
}
