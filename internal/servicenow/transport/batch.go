package transport

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// batchWindow is how long a request waits for others to join its batch.
	batchWindow   = 25 * time.Millisecond
	maxBatchItems = 200
	// maxBatchReplyBytes is far more than small requests bring back; past it they go singly.
	maxBatchReplyBytes = 32 << 20
	// maxFailedBatches is how many batches may fail around a request before it goes alone.
	maxFailedBatches = 2
	// batchRefusedPause is how long a refused Batch API is left alone.
	batchRefusedPause = time.Hour
	// maxBlockedBatches is how often in a row a gateway may fail a batch while it lets other requests through.
	maxBlockedBatches = 3
)

var errBatchBlocked = errors.New("only batches fail")

// batcher gathers small requests that arrive together.
type batcher struct {
	mu           sync.Mutex
	open         *[]*batchItem // the batch that still takes requests
	refusedUntil time.Time     // zero if it has never been refused
}

// batchItem is one request in a batch.
type batchItem struct {
	Request
	cancelled <-chan struct{}
	outcome   chan itemOutcome
	reasons   notices
	meter     *Meter
}

// itemOutcome with no field set has the request sent singly.
type itemOutcome struct {
	reply  *Reply
	err    error // the instance cannot be reached at all
	again  bool  // the batch ran out of time, or met a rate limit
	failed bool  // the batch served nobody
}

// sendBatched sends the call in batches. If it is not done, the call has to go alone, which is also how
// an item that failed gets its retries and its proper error.
func (c *Client) sendBatched(ctx context.Context, call *call) (done bool, err error) {
	if !c.cfg.BatchAPI || call.FromRoot || call.Method != "" && call.Method != http.MethodGet {
		return false, nil
	}
	for failures := 0; failures < maxFailedBatches; {
		// Waiting for the login before joining a batch puts all requests that it held up into the same one.
		if err := c.login(ctx, call.waiter); err != nil {
			return true, err
		}
		item := &batchItem{Request: call.Request, cancelled: ctx.Done(), outcome: make(chan itemOutcome, 1), reasons: newNotices(), meter: meterOf(ctx)}
		if !c.enqueue(item) {
			break
		}
		outcome, err := await(ctx, item.outcome, item.reasons, call.waiter)
		switch {
		case err != nil:
			return true, err
		case outcome.err != nil:
			return true, outcome.err
		case outcome.reply != nil:
			call.waiter.say(notice{})
			err := call.read(outcome.reply)
			return call.Shrinkable || !errors.Is(err, ErrBadReply), err
		case outcome.failed:
			failures++
			if err := problem.Sleep(ctx, requestBackoff.First); err != nil {
				return true, err
			}
		case !outcome.again:
			return false, nil
		}
	}
	return false, nil
}

func (c *Client) enqueue(item *batchItem) bool {
	b := &c.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.refusedUntil) {
		return false
	}
	if b.open == nil || len(*b.open) == maxBatchItems {
		batch := new([]*batchItem)
		b.open = batch
		c.spawn(func() { c.flush(batch) })
	}
	*b.open = append(*b.open, item)
	return true
}

func (c *Client) flush(batch *[]*batchItem) {
	if problem.Sleep(c.life, batchWindow) != nil {
		return
	}
	b := &c.batcher
	b.mu.Lock()
	if b.open == batch {
		b.open = nil
	}
	b.mu.Unlock()

	items := slices.DeleteFunc(*batch, func(item *batchItem) bool {
		select {
		case <-item.cancelled:
			return true
		default:
			return false
		}
	})
	outcomes := make([]itemOutcome, len(items))
	if len(items) > 1 {
		var work Meter
		served, err := c.sendBatch(WithMeter(c.life, &work), items)
		for _, item := range items {
			item.meter.add(work.Total() / time.Duration(len(items)))
		}
		if err != nil {
			outcomes = slices.Repeat([]itemOutcome{c.batchFailed(err)}, len(items))
		} else {
			outcomes = c.outcomesOf(served, len(items))
		}
	}
	for i, item := range items {
		item.outcome <- outcomes[i]
	}
}

type batchHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type itemRequest struct {
	ID                     string        `json:"id"`
	Method                 string        `json:"method"`
	URL                    string        `json:"url"`
	Headers                []batchHeader `json:"headers"`
	ExcludeResponseHeaders bool          `json:"exclude_response_headers"`
}

type servedItem struct {
	ID      string        `json:"id"`
	Status  int           `json:"status_code"`
	Headers []batchHeader `json:"headers"`
	Body    []byte        `json:"body"`
}

func (c *Client) sendBatch(ctx context.Context, items []*batchItem) ([]servedItem, error) {
	requests := make([]itemRequest, len(items))
	bulk := true
	for i, item := range items {
		// The instance resolves these URLs itself, so a gateway's api_path has no place in them.
		requests[i] = itemRequest{ID: strconv.Itoa(i), Method: http.MethodGet, URL: instanceAPIPath + item.target()}
		if item.Header.Get("Accept") == "" {
			requests[i].Headers = []batchHeader{{"Accept", "application/json"}}
		}
		for name, values := range item.Header {
			for _, value := range values {
				requests[i].Headers = append(requests[i].Headers, batchHeader{name, value})
			}
		}
		bulk = bulk && item.Bulk
	}
	body, err := json.Marshal(struct {
		ID    string        `json:"batch_request_id"`
		Items []itemRequest `json:"rest_requests"`
	}{"nowstream", requests})
	if err != nil {
		return nil, err
	}

	var answer struct {
		Served []servedItem `json:"serviced_requests"`
	}
	request := Request{Method: http.MethodPost, Path: "/v1/batch", Body: body, Bulk: bulk, Shrinkable: true}
	call := c.newCall(request, func(reply *Reply) error {
		if err := json.NewDecoder(io.LimitReader(reply.Body, maxBatchReplyBytes)).Decode(&answer); err != nil {
			return fmt.Errorf("%w: %w", ErrBadReply, err)
		}
		return nil
	})
	call.waiter = &waiter{tell: func(reason string, until time.Time) {
		for _, item := range items {
			item.reasons.post(notice{reason, until})
		}
	}}
	call.batch = true
	err = c.sendPastGateway(ctx, call)
	return answer.Served, err
}

// sendPastGateway sends a batch. If a gateway fails it, a plain read tells the two causes apart: in an outage that
// read waits too, while a gateway that blocks only batches lets it through.
func (c *Client) sendPastGateway(ctx context.Context, batch *call) error {
	for attempt := 1; ; attempt++ {
		err := c.send(ctx, batch)
		if _, gateway := errors.AsType[*gatewayError](err); !gateway || problem.IsFatal(err) {
			return err
		}
		if attempt == maxBlockedBatches {
			return fmt.Errorf("%w: %w", errBatchBlocked, err)
		}
		if err := problem.Sleep(c.life, requestBackoff.First); err != nil {
			return err
		}
		if err := c.probe(c.life, nil, batch.waiter); err != nil {
			return err
		}
	}
}

// outcomesOf gives each item its part of the reply. Those that it leaves out were not serviced.
func (c *Client) outcomesOf(served []servedItem, items int) []itemOutcome {
	outcomes := make([]itemOutcome, items)
	answered := make([]bool, items)
	for _, item := range served {
		i, err := strconv.Atoi(item.ID)
		if err != nil || i < 0 || i >= items {
			continue
		}
		answered[i] = true
		header := http.Header{}
		for _, h := range item.Headers {
			header.Add(h.Name, h.Value)
		}
		switch {
		case item.Status == http.StatusTooManyRequests:
			c.rateLimited(header)
			outcomes[i].again = true
		case item.Status == http.StatusOK && !IsPage(header):
			outcomes[i].reply = &Reply{Status: item.Status, Header: header, Body: bytes.NewReader(item.Body)}
		}
	}
	progress := slices.Contains(answered, true)
	for i := range outcomes {
		if !answered[i] {
			outcomes[i] = itemOutcome{again: progress, failed: !progress}
		}
	}
	return outcomes
}

func (c *Client) batchFailed(err error) itemOutcome {
	_, refused := errors.AsType[*StatusError](err)
	_, outOfScope := errors.AsType[*scopeError](err)
	switch {
	case c.life.Err() != nil:
		return itemOutcome{err: errClosed}
	case errors.Is(err, ErrBadReply):
		c.metrics.retries.Inc()
		c.log.Warn("a batch failed, asking for its items again", "error", err)
		return itemOutcome{failed: true}
	case outOfScope, errors.Is(err, errBatchBlocked):
	case !refused || problem.IsFatal(err):
		return itemOutcome{err: err}
	}
	b := &c.batcher
	b.mu.Lock()
	first := b.refusedUntil.IsZero()
	b.refusedUntil = time.Now().Add(batchRefusedPause)
	b.mu.Unlock()
	if first {
		c.log.Warn("the Batch API is refused, so each table is asked singly; allow POST /api/now/v1/batch or set batch_api: false", "error", err)
	}
	return itemOutcome{}
}
