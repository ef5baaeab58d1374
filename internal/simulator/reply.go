package simulator

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

// A reply is built under the instance's lock and sent after it is released.
type reply struct {
	status  int
	header  http.Header
	body    []byte
	stream  func(http.ResponseWriter) // writes the rest of the reply in place of body
	rowEnds []int                     // of a list: where in body each row ends

	delay time.Duration // before the first byte
	stall time.Duration // after half the body
	cut   bool          // after half the body

	buffer *[]byte // to be returned to the pool
}

const jsonType = "application/json;charset=UTF-8"

func newReply(status int, contentType string, body []byte) *reply {
	return &reply{status: status, header: http.Header{"Content-Type": {contentType}}, body: body}
}

func jsonReply[T any](status int, value T) *reply {
	body, err := json.Marshal(value)
	if err != nil {
		return failure(500, "Cannot write the reply", err.Error())
	}
	return newReply(status, jsonType, body)
}

func failure(status int, message, detail string) *reply {
	return newReply(status, jsonType, appendError([]byte{'{'}, message, detail))
}

// appendError ends a JSON object with the members that report a failure.
func appendError(out []byte, message, detail string) []byte {
	out = appendString(append(out, `"error":{"message":`...), message)
	if out = append(out, `,"detail":`...); detail == "" {
		out = append(out, "null"...)
	} else {
		out = appendString(out, detail)
	}
	return append(out, `},"status":"failure"}`...)
}

func htmlReply(status int, title string) *reply {
	return newReply(status, "text/html", []byte("<html><head><title>"+title+"</title></head><body><h1>"+title+"</h1></body></html>"))
}

func notAuthenticated() *reply {
	r := failure(401, "User Not Authenticated", "Required to provide Auth information")
	r.header.Set("WWW-Authenticate", `Basic realm="Service-now"`)
	return r
}

func notAuthorized() *reply {
	return failure(403, "User Not Authorized", "Failed API level ACL Validation")
}

func noRecord() *reply {
	return failure(404, "No Record found", "Record doesn't exist or ACL restricts the record retrieval")
}

func noResource() *reply { return failure(400, "Requested URI does not represent any resource", "") }

func badMethod(method string) *reply {
	return failure(405, "Method not Supported", method+" method not supported for API")
}

var (
	buffers = sync.Pool{New: func() any { return new([]byte) }}
	zippers = sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
		return w
	}}
)

func pooledReply() *reply {
	buffer := buffers.Get().(*[]byte)
	r := newReply(200, jsonType, (*buffer)[:0])
	r.buffer = buffer
	return r
}

func (r *reply) release() {
	if r.buffer != nil {
		*r.buffer = r.body
		buffers.Put(r.buffer)
	}
}

// send ignores write errors, which only mean that the client has gone.
func (c *call) send(w http.ResponseWriter, r *reply) {
	defer r.release()
	for name, values := range r.header {
		w.Header()[name] = values
	}
	// Date is the time of sending, so on a slow instance it is later than the moment the rows were read.
	w.Header().Set("Date", c.in.Now().Format(http.TimeFormat))
	if r.stream != nil {
		r.stream(w)
		return
	}
	var out io.Writer = w
	var zipper *gzip.Writer
	if len(r.body) > 0 && !c.behavior.DisableGzip && strings.Contains(c.request.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipper = zippers.Get().(*gzip.Writer)
		defer zippers.Put(zipper)
		zipper.Reset(w)
		out = zipper
	}
	w.WriteHeader(r.status)
	rest := r.body
	if r.cut || r.stall > 0 {
		_, _ = out.Write(rest[:len(rest)/2])
		rest = rest[len(rest)/2:]
		if zipper != nil {
			_ = zipper.Flush()
		}
		c.interrupt(w, r.cut, r.stall)
	}
	_, _ = out.Write(rest)
	if zipper != nil {
		_ = zipper.Close()
	}
}

// interrupt sends what has been written, then cuts the connection or stalls.
func (c *call) interrupt(w http.ResponseWriter, cut bool, stall time.Duration) {
	_ = http.NewResponseController(w).Flush()
	if cut || !sleep(c.request.Context(), stall) {
		panic(http.ErrAbortHandler)
	}
}
