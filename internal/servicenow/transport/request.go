package transport

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode"
)

const (
	// maxURLBytes stays under the 8 KB at which proxies commonly refuse a request line.
	maxURLBytes = 8000
	// maxErrorBytes is as much of a failure's body as is read to explain it.
	maxErrorBytes = 64 << 10
	// maxMessageRunes keeps the server's own words to a line or two of a log.
	maxMessageRunes = 300
)

// Request is one call to the instance.
type Request struct {
	Method   string // default GET
	Path     string // under api_path, escaped as in a URL: "/v2/table/incident"
	FromRoot bool   // Path is from the host's root instead, and may end in a query if Query is empty
	Query    url.Values
	Header   http.Header
	Body     []byte

	Bulk       bool // a backfill, share, reconcile or verify read: yields to live reads
	Batchable  bool // a small GET that may be sent in a Batch API request
	Shrinkable bool // the caller can ask for less: return ErrBadReply at once instead of retrying it
	Streaming  bool // a long download: the timeout bounds each silence, not the whole exchange
	AnyStatus  bool // hand every status but 401 and 429 to read, a redirect too

	// Account, if set, has the request wait for room in the memory budget. read charges it with what it keeps.
	Account *Account
	// Kind, if set, is equal for bulk requests that should take about equally long.
	Kind string
}

// Reply is the instance's answer. Body is decompressed, and is valid only until read returns.
type Reply struct {
	Status int
	Header http.Header
	Body   io.Reader
}

// ErrBadReply marks a failure that the reply's size or content may cause: a 500 or 504, a timeout,
// a cut or stalled body. A read function wraps it for broken JSON or an error inside a 200.
var ErrBadReply = errors.New("bad reply")

// StatusError is a 4xx status, with what the error body says about it.
type StatusError struct {
	Status          int
	Message, Detail string
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status)))
	if e.Message != "" {
		text += ": " + e.Message
	}
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

// Fits reports whether the request's URL stays under 8 KB. Do refuses one that does not.
func (c *Client) Fits(req Request) bool { return len(c.address(req)) <= maxURLBytes }

func (c *Client) address(req Request) string {
	if req.FromRoot {
		return c.cfg.URL + req.target()
	}
	return c.cfg.URL + c.cfg.APIPath + req.target()
}

func (r Request) target() string {
	if len(r.Query) == 0 {
		return r.Path
	}
	return r.Path + "?" + r.Query.Encode()
}

// statusError reads the body of a failed reply. A body of another shape leaves only the status.
func statusError(reply *Reply, known secrets) *StatusError {
	var body struct {
		Error struct{ Message, Detail string }
	}
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxErrorBytes)).Decode(&body)
	return &StatusError{
		Status:  reply.Status,
		Message: printable(known.redact(body.Error.Message)),
		Detail:  printable(known.redact(body.Error.Detail)),
	}
}

// printable makes a server's text safe for a terminal, and short.
func printable(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }), " ")
	return fmt.Sprintf("%.*s", maxMessageRunes, text)
}
