package simulator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"
)

const (
	batchTimeLimit = 30 * time.Second
	maxBatchOutput = 10 << 20
)

type batchRequest struct {
	ID    json.RawMessage `json:"batch_request_id"`
	Items []batchItem     `json:"rest_requests"`
}

type batchItem struct {
	ID             string        `json:"id"`
	Method         string        `json:"method"`
	URL            string        `json:"url"`
	Headers        []batchHeader `json:"headers"`
	Body           []byte        `json:"body"`
	ExcludeHeaders bool          `json:"exclude_response_headers"`
}

type batchHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type batchReply struct {
	ID         json.RawMessage `json:"batch_request_id"`
	Serviced   []servicedItem  `json:"serviced_requests"`
	Unserviced []string        `json:"unserviced_requests"`
}

type servicedItem struct {
	ID            string        `json:"id"`
	StatusCode    int           `json:"status_code"`
	StatusText    string        `json:"status_text"`
	ExecutionTime int64         `json:"execution_time"`
	Headers       []batchHeader `json:"headers"`
	Body          []byte        `json:"body"`
}

// serveBatch runs items one after another, until time or space runs out.
func (c *call) serveBatch() *reply {
	if f := c.strike(BatchRefused); f.Kind != "" {
		refusal := notAuthorized()
		refusal.status = cmp.Or(f.Status, refusal.status)
		return refusal
	}
	if c.request.Method != http.MethodPost || c.log.Batched {
		return badMethod(c.request.Method)
	}
	var batch batchRequest
	if err := json.NewDecoder(io.LimitReader(c.request.Body, maxRequestBody)).Decode(&batch); err != nil {
		return failure(400, "Exception while reading request", err.Error())
	}
	answer := batchReply{ID: batch.ID, Serviced: []servicedItem{}, Unserviced: []string{}}
	deadline, full := time.Now().Add(batchTimeLimit), false
	for _, item := range batch.Items {
		inner, err := c.itemCall(item)
		if err != nil {
			return failure(400, "Invalid request in batch", err.Error())
		}
		if !full && time.Now().Before(deadline) && inner.strike(Unserviced).Kind == "" {
			serviced := inner.runItem(item)
			if full = len(serviced.Body) > maxBatchOutput; !full {
				answer.Serviced = append(answer.Serviced, serviced)
				continue
			}
		}
		answer.Unserviced = append(answer.Unserviced, item.ID)
	}
	return jsonReply(200, answer)
}

func (c *call) itemCall(item batchItem) (*call, error) {
	target := c.origin() + "/" + strings.TrimPrefix(item.URL, "/")
	r, err := http.NewRequestWithContext(c.request.Context(), item.Method, target, bytes.NewReader(item.Body))
	if err != nil {
		return nil, err
	}
	for _, header := range item.Headers {
		r.Header.Add(header.Name, header.Value)
	}
	r.Header.Del("Accept-Encoding")
	inner := c.in.newCall(r)
	inner.user, inner.log.User, inner.log.Batched = c.user, c.user.Name, true
	return inner, nil
}

func (c *call) runItem(item batchItem) servicedItem {
	started, recorded := time.Now(), httptest.NewRecorder()
	c.send(recorded, c.run())
	c.log.Status = recorded.Code
	c.in.traffic.record(c.log)
	serviced := servicedItem{
		ID: item.ID, StatusCode: recorded.Code, StatusText: http.StatusText(recorded.Code),
		ExecutionTime: time.Since(started).Milliseconds(), Headers: []batchHeader{}, Body: recorded.Body.Bytes(),
	}
	if !item.ExcludeHeaders {
		for _, name := range slices.Sorted(maps.Keys(recorded.Header())) {
			serviced.Headers = append(serviced.Headers, batchHeader{name, recorded.Header().Get(name)})
		}
	}
	return serviced
}
