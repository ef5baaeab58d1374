package simulator

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
)

// RoundTrip serves a request in memory, whatever its host, which makes the instance an http.Client's Transport inside a
// synctest bubble. Bodies stream, so stalls and cut connections behave as on a socket. It never adds Accept-Encoding.
func (in *Instance) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	served := r.Clone(ctx)
	served.Host = cmp.Or(r.Host, r.URL.Host)
	if served.Body == nil {
		served.Body = http.NoBody
	}
	reader, writer := io.Pipe()
	w := &pipedResponse{PipeWriter: writer, header: http.Header{}, started: make(chan struct{})}
	go func() {
		hangUp := func() { writer.CloseWithError(cmp.Or(ctx.Err(), io.ErrUnexpectedEOF)) }
		defer cancel()
		defer context.AfterFunc(ctx, hangUp)()
		defer context.AfterFunc(in.closed, hangUp)()
		defer func() {
			_ = served.Body.Close()
			cause := recover()
			if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
				hangUp()
			} else if cause != nil {
				panic(cause)
			}
			w.WriteHeader(200)
			_ = writer.Close()
		}()
		in.ServeHTTP(w, served)
	}()
	select {
	case <-w.started:
	case <-r.Context().Done():
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return &http.Response{
		Status: statusLine(w.status), StatusCode: w.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: w.sent, Body: pipedBody{reader, cancel}, ContentLength: -1, Request: r,
	}, nil
}

func statusLine(status int) string { return strconv.Itoa(status) + " " + http.StatusText(status) }

type pipedResponse struct {
	*io.PipeWriter
	header, sent http.Header
	status       int
	once         sync.Once
	started      chan struct{}
}

func (w *pipedResponse) Header() http.Header { return w.header }

func (w *pipedResponse) WriteHeader(status int) {
	w.once.Do(func() {
		w.status, w.sent = status, w.header.Clone()
		close(w.started)
	})
}

func (w *pipedResponse) Write(data []byte) (int, error) {
	w.WriteHeader(200)
	if len(data) == 0 {
		return 0, nil
	}
	return w.PipeWriter.Write(data)
}

func (w *pipedResponse) Flush() { w.WriteHeader(200) }

type pipedBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b pipedBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}
