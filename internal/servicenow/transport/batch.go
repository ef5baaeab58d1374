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
	// batchWindow is how long a request waits for company.
	batchWindow   = 25 * time.Millisecond
	maxBatchItems = 200
	// maxBatchReplyBytes is far more than small requests bring back; past it they go singly.
	maxBatchReplyBytes = 32 << 20
	// maxFailedRides is how many batches may fail around a request before it goes alone.
	maxFailedRides = 2
	// batchRefusedPause is how long a refused Batch API is left alone.
	batchRefusedPause = time.Hour
	// maxBlockedBatches is how often in a row a gateway may fail a batch while it lets other requests through.
	maxBlockedBatches = 3
)

var errBatchBlocked = errors.New("only batches fail")

// batcher gathers small requests that arrive together.
type batcher struct {
	mu           sync.Mutex
	boarding     *[]*rider // the batch that still takes requests
	refusedUntil time.Time // zero if it has never been refused
}

// rider is one request in a batch.
type rider struct {
	Request
	gone    <-chan struct{}
	outcome chan rideOutcome
	reasons notices
}

// rideOutcome with no field set sends the request on alone.
type rideOutcome struct {
	reply  *Reply
	err    error // the instance cannot be reached at all
	again  bool  // the batch ran out of time, or met a rate limit
	failed bool  // the batch served nobody
}

// ride sends the call in batches. If it is not done, the call has to go alone, which is also how
// an item that failed gets its retries and its proper error.
func (c *Client) ride(ctx context.Context, call *call) (done bool, err error) {
	if !c.cfg.BatchAPI || call.FromRoot || call.Method != "" && call.Method != http.MethodGet {
		return false, nil
	}
	for failures := 0; failures < maxFailedRides; {
		// Waiting here and not on offset store lets all who were held up leave together.
		if err := c.login(ctx, call.waiter); err != nil {
			return true, err
		}
		r := &rider{Request: call.Request, gone: ctx.Done(), outcome: make(chan rideOutcome, 1), reasons: newNotices()}
		if !c.store(r) {
			break
		}
		outcome, err := await(ctx, r.outcome, r.reasons, call.waiter)
		switch {
		case err != nil:
			return true, err
		case outcome.err != nil:
			return true, outcome.err
		case outcome.reply != nil:
			call.waiter.say("")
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

func (c *Client) store(r *rider) bool {
	b := &c.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.refusedUntil) {
		return false
	}
	if b.boarding == nil || len(*b.boarding) == maxBatchItems {
		batch := new([]*rider)
		b.boarding = batch
		c.spawn(func() { c.depart(batch) })
	}
	*b.boarding = append(*b.boarding, r)
	return true
}

func (c *Client) depart(batch *[]*rider) {
	if problem.Sleep(c.life, batchWindow) != nil {
		return
	}
	b := &c.batcher
	b.mu.Lock()
	if b.boarding == batch {
		b.boarding = nil
	}
	b.mu.Unlock()

	riders := slices.DeleteFunc(*batch, func(r *rider) bool {
		select {
		case <-r.gone:
			return true
		default:
			return false
		}
	})
	outcomes := make([]rideOutcome, len(riders))
	if len(riders) > 1 {
		if served, err := c.sendBatch(riders); err != nil {
			outcomes = slices.Repeat([]rideOutcome{c.batchFailed(err)}, len(riders))
		} else {
			outcomes = c.sortOut(served, len(riders))
		}
	}
	for i, r := range riders {
		r.outcome <- outcomes[i]
	}
}

type batchHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type batchItem struct {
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

func (c *Client) sendBatch(riders []*rider) ([]servedItem, error) {
	items := make([]batchItem, len(riders))
	bulk := true
	for i, r := range riders {
		// The instance resolves these URLs itself, so a gateway's api_path has no place in them.
		items[i] = batchItem{ID: strconv.Itoa(i), Method: http.MethodGet, URL: instanceAPIPath + r.target()}
		if r.Header.Get("Accept") == "" {
			items[i].Headers = []batchHeader{{"Accept", "application/json"}}
		}
		for name, values := range r.Header {
			for _, value := range values {
				items[i].Headers = append(items[i].Headers, batchHeader{name, value})
			}
		}
		bulk = bulk && r.Bulk
	}
	body, err := json.Marshal(struct {
		ID    string      `json:"batch_request_id"`
		Items []batchItem `json:"rest_requests"`
	}{"nowstream", items})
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
	call.waiter = &waiter{tell: func(reason string) {
		for _, r := range riders {
			r.reasons.post(reason)
		}
	}}
	call.batch = true
	err = c.sendPastGateway(call)
	return answer.Served, err
}

// sendPastGateway tells a gateway's outage, which a plain read waits out, from a gateway that lets plain reads
// through and never a batch.
func (c *Client) sendPastGateway(batch *call) error {
	for attempt := 1; ; attempt++ {
		err := c.send(c.life, batch)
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

// sortOut gives each rider its part of the reply. Those that it leaves out were not serviced.
func (c *Client) sortOut(served []servedItem, riders int) []rideOutcome {
	outcomes := make([]rideOutcome, riders)
	answered := make([]bool, riders)
	for _, item := range served {
		i, err := strconv.Atoi(item.ID)
		if err != nil || i < 0 || i >= riders {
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
			outcomes[i] = rideOutcome{again: progress, failed: !progress}
		}
	}
	return outcomes
}

func (c *Client) batchFailed(err error) rideOutcome {
	_, refused := errors.AsType[*StatusError](err)
	_, outOfScope := errors.AsType[*scopeError](err)
	switch {
	case c.life.Err() != nil:
		return rideOutcome{err: errClosed}
	case errors.Is(err, ErrBadReply):
		c.metrics.retries.Inc()
		c.log.Warn("a batch failed, asking for its items again", "error", err)
		return rideOutcome{failed: true}
	case outOfScope, errors.Is(err, errBatchBlocked):
	case !refused || problem.IsFatal(err):
		return rideOutcome{err: err}
	}
	b := &c.batcher
	b.mu.Lock()
	first := b.refusedUntil.IsZero()
	b.refusedUntil = time.Now().Add(batchRefusedPause)
	b.mu.Unlock()
	if first {
		c.log.Warn("the Batch API is refused, so each table is asked singly; allow POST /api/now/v1/batch or set batch_api: false", "error", err)
	}
	return rideOutcome{}
}
