package share

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/endpoint"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/producer"
)

var errLimitReached = errors.New("the limit is reached")

// items exports a paged endpoint.
type items struct {
	*run
	source *endpoint.Source
	stream config.Stream
	format *producer.ObjectFormat
}

func openEndpoint(r *run) (source, error) {
	e := &items{run: r, stream: r.settings.Stream}
	e.stream.Table = e.stream.Name
	var err error
	if e.format, err = producer.NewObjectFormat(e.stream, r.cfg.ServiceNow.InstanceName, r.topics[0]); err != nil {
		return nil, err
	}
	e.source, err = endpoint.Open(*r.settings.Endpoint, r.client.Client, r.cfg.ServiceNow, transport.Options{Logger: r.Logger, Dial: r.Dial})
	return e, err
}

func (e *items) close() { e.source.Close() }

func (e *items) begin(context.Context) error {
	start, err := e.source.Start(e.options.Inputs)
	e.at.Endpoint, e.at.Run.Estimate = &start, int64(e.settings.Limit)
	return err
}

func (e *items) export(ctx context.Context) error {
	if err := e.awaitWindow(ctx); err != nil || e.full() {
		return err
	}
	err := e.source.Read(ctx, *e.at.Endpoint, endpoint.Sink{
		Item: func(object []byte, next endpoint.Cursor) error {
			*e.at.Endpoint = next
			if e.addObject(e.format, e.stream, strconv.Itoa(next.Total), object) {
				e.at.Run.Rows++
			}
			if e.full() {
				return errLimitReached
			}
			return e.commitIfDue(ctx)
		},
		Page: func(page endpoint.Page) error {
			*e.at.Endpoint, e.at.Run.SkippedPages = page.Next, page.Next.Skipped
			e.Status.Page("endpoint", page.Method+" "+page.Target, page.Items, page.Duration)
			if err := e.commit(ctx); err != nil || page.Next.Done {
				return err
			}
			return e.awaitWindow(ctx)
		},
	})
	if e.format.LackedKey() {
		e.Status.Warn(fmt.Sprintf("items with nothing in %q were keyed by their position; check key_field", e.stream.KeyField))
	}
	if errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

func (e *items) full() bool { return e.settings.Limit > 0 && e.at.Run.Rows >= int64(e.settings.Limit) }
