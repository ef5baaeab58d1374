package endpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// maxHeldBytes is how much of a page waits for the end of the reply, where an error may yet stand.
// An ordinary page is thus judged whole, and does not keep a connection busy while it is published.
const maxHeldBytes = 4 << 20

type heldItems struct {
	content []byte
	ends    []int
}

func (h *heldItems) reset() { h.content, h.ends = h.content[:0], h.ends[:0] }

// reading is one attempt at a page.
type reading struct {
	*export
	status int
	header http.Header
	before int // items in the pages before

	findings
	count    int
	lastItem []byte
	hash     maphash.Hash

	skipped string // why
	ended   bool
}

func (r *reading) read(body io.Reader) error {
	r.held.reset()
	r.hash.SetSeed(r.seed)
	r.fields = make([]json.RawMessage, len(r.splitter.fields))
	var err error
	if r.status != http.StatusNoContent {
		err = r.splitter.split(body, &r.findings, r.item)
	}
	if _, own := errors.AsType[sinkError](err); own {
		return err
	}

	action, found := r.matchedAction()
	switch status := fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)); {
	case action == config.OnErrorFail:
		return problem.Stopf("the reply meets an error condition: %s", found).Remedyf("mend the cause, or name it under endpoint.errors with the action retry, skip or end")
	case action == config.OnErrorRetry:
		return fmt.Errorf("%w: %s", transport.ErrBadReply, found)
	case action == config.OnErrorEnd:
		r.ended = true
		return nil
	case action == config.OnErrorSkip && (err == nil || r.status >= 300):
		r.skipped = found
		return nil
	case r.status >= 500, r.status == http.StatusAccepted, r.status == http.StatusRequestTimeout:
		return fmt.Errorf("%w: %s", transport.ErrBadReply, status)
	case r.status >= 400:
		return problem.Stopf("the endpoint answered %s", status).
			Remedyf("check the request and the login's rights, or name the status under endpoint.errors")
	case r.status >= 300:
		return problem.Stopf("the endpoint answered %s, and redirects are not followed", status).Remedyf("set endpoint.url to the final address")
	case err == nil, problem.IsFatal(err), errors.Is(err, transport.ErrBadReply):
		return err
	case transport.IsPage(r.header):
		return fmt.Errorf("%w: an HTML page came instead of data", transport.ErrBadReply)
	}
	return fmt.Errorf("%w: %w", transport.ErrBadReply, err)
}

// matchedAction returns the action of the first condition that the reply has met so far.
func (r *reading) matchedAction() (action, found string) {
	for _, c := range r.conditions {
		if found := c.match(r); found != "" {
			return c.Action, found
		}
	}
	return "", ""
}

// item takes the next item of the reply. The newest is always held, since a reply that was
// cancelled may have a stub in the place of its last.
func (r *reading) item(object []byte) error {
	if r.status >= 300 {
		return nil
	}
	if len(r.held.content) >= maxHeldBytes {
		if action, _ := r.matchedAction(); action != "" || r.status == http.StatusAccepted {
			r.held.reset()
		} else if err := r.deliver(); err != nil {
			return err
		}
	}
	r.count++
	r.lastItem = append(r.lastItem[:0], object...)
	_, _ = r.hash.Write(object)
	if r.count > r.at.Item {
		r.held.content = append(r.held.content, object...)
		r.held.ends = append(r.held.ends, len(r.held.content))
	}
	return nil
}
