package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

// exchange sends the call once, under a permit that it holds for no longer than that.
func (c *Client) exchange(ctx context.Context, call *call) error {
	call.answered, call.retryAfter = false, 0
	permit, err := c.scheduler.acquire(ctx, call.class, call.Account, call.waiter)
	if err != nil {
		return err
	}
	// The reply is classified before the release, so that no request slips out after a 401 or a 429.
	defer c.scheduler.release(permit)
	ctx, done, err := c.lockoutGuard.admit(ctx)
	if err != nil {
		return err
	}
	defer done()
	if c.scheduler.held() { // since the permit was granted
		return errRateLimited
	}

	login := cmp.Or(call.candidate, c.auth.current())
	if login == nil {
		return errLoginLapsed
	}
	conn := permit.connectionOf(c.connections)
	conn.use(login)
	conn.client.CheckRedirect = stayOnHost
	if call.AnyStatus {
		conn.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	call.waiter.say(notice{})
	if call.Bulk && !call.Streaming {
		defer c.Watch(ctx)()
	}

	timed, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(c.cfg.Timeout, func() { cancel(fmt.Errorf("timed out after %s", c.cfg.Timeout)) })
	defer timer.Stop()
	request, err := c.build(timed, call, login)
	if err != nil {
		return err
	}

	sent := time.Now()
	defer c.measure(ctx, sent)
	response, err := conn.client.Do(request)
	if err != nil {
		c.metrics.requests.WithLabelValues("error").Inc()
		if timed.Err() != nil {
			return fmt.Errorf("%w: %w", ErrBadReply, context.Cause(timed))
		}
		return c.unreachable(request.URL.Host, err)
	}
	defer func() { _ = response.Body.Close() }()
	c.metrics.requests.WithLabelValues(strconv.Itoa(response.StatusCode)).Inc()
	c.observeLoad(permit, call, response, time.Since(sent))
	if response.StatusCode/100 == 2 {
		c.lockoutGuard.observe(time.Since(sent))
		done()
	}
	if !call.token && fromInstance(response) {
		c.clock.observe(response.Header, sent, time.Now())
	}

	content := &body{source: response.Body}
	if call.Streaming {
		timer.Stop()
		content.source = idleTimeoutReader{source: response.Body, timer: timer, timeout: c.cfg.Timeout}
	}
	if strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		content.inflate = conn
	}
	err = c.classify(call, login, &Reply{Status: response.StatusCode, Header: response.Header, Body: content})
	if content.failure != nil && errors.Is(err, ErrBadReply) {
		return content.failure // says more than a parser's complaint about the end of its input
	}
	if !call.Streaming {
		// A connection is kept only if its reply was read to the end.
		timer.Reset(drainTimeout)
		_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes)
	}
	return err
}

// observeLoad completes the sample of an exchange with its reply.
func (c *Client) observeLoad(used *permit, call *call, response *http.Response, took time.Duration) {
	s := used.sent
	s.took, s.refused = took, response.StatusCode == http.StatusTooManyRequests
	s.queued, s.told = semaphoreWait(response.Header)
	if response.StatusCode == http.StatusOK {
		s.kind = call.Kind
	}
	c.scheduler.observe(used, s)
}

// drainTimeout is how long the unread end of a reply may take before a new connection is cheaper.
const drainTimeout = time.Second

func (c *Client) build(ctx context.Context, call *call, login *grant) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, call.Method, call.url, bytes.NewReader(call.Body))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", call.name(), withoutURL(err))
	}
	header := request.Header
	header.Set("Accept", "application/json")
	header.Set("User-Agent", "nowstream")
	if len(call.Body) > 0 {
		header.Set("Content-Type", "application/json")
	}
	if c.cfg.Gzip {
		header.Set("Accept-Encoding", "gzip")
	}
	for name, values := range call.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	if SameOrigin(request.URL, c.origin) {
		for name, values := range login.header {
			header[name] = values
		}
	}
	return request, nil
}

// classify turns a reply into the call's outcome, and hands a good one to its reader.
func (c *Client) classify(call *call, login *grant, reply *Reply) error {
	status := reply.Status
	if status == http.StatusTooManyRequests {
		c.rateLimited(reply.Header)
		return errRateLimited
	}
	c.scheduler.served()
	call.retryAfter = retryAfter(reply.Header)
	switch {
	case c.fromGateway(call, reply):
		return c.gatewayFailure(call, login, status)
	case call.token && status/100 == 4:
		// The body of a refused grant is for the OAuth library to read.
	case status == http.StatusUnauthorized:
		if call.candidate == nil {
			c.invalidate(login)
		}
		return &refusal{statusError(reply, login.secrets)}
	case call.AnyStatus:
	case status == http.StatusInternalServerError, status == http.StatusGatewayTimeout:
		return fmt.Errorf("%w: %s", ErrBadReply, statusError(reply, login.secrets).Error())
	case status == http.StatusAccepted:
		return &retriableError{cause: errors.New("202 Accepted: the instance was too busy to run the request")}
	case IsPage(reply.Header) && status/100 != 4:
		return &retriableError{cause: describePage(reply)}
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return explainScope(call, statusError(reply, login.secrets))
	case status/100 != 2:
		return &retriableError{cause: errors.New(statusError(reply, login.secrets).Error())}
	}
	call.answered = true
	return call.read(reply)
}

// fromInstance tells the instance's replies from those that a proxy with its own clock may write.
func fromInstance(response *http.Response) bool {
	return (response.StatusCode < 400 || signedByInstance(response.Header)) && !IsPage(response.Header)
}

// IsPage reports whether a reply is a web page, other than one stored as an attachment.
func IsPage(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "text/html") &&
		header.Get("X-Attachment-Metadata") == ""
}

func describePage(reply *Reply) error {
	page, _ := io.ReadAll(io.LimitReader(reply.Body, maxErrorBytes))
	if bytes.Contains(bytes.ToLower(page), []byte("hibernat")) {
		return errors.New("the instance is hibernating (wake it at developer.servicenow.com)")
	}
	return fmt.Errorf("an HTML page with status %d came instead of data (maintenance, a proxy or a sign-on page)", reply.Status)
}

// unreachable explains a request that got no reply. What points to a mistake in the settings is
// one only until they have worked: after that it is somebody's maintenance, and is retriable.
func (c *Client) unreachable(host string, err error) error {
	err = fmt.Errorf("reach %s: %w", host, withoutURL(err))
	var remedy string
	if _, ok := errors.AsType[*redirectError](err); ok {
		remedy = "use the address that serves the API itself, and exempt it from single sign-on"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		remedy = "check the host's name, and for a private CA set tls.ca_file"
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && strings.Contains(op.Error(), "certificate") {
		// crypto/tls exports no type for an alert received over TCP, so only its text tells which it is.
		remedy = "set tls.cert_file and tls.key_file to a client certificate that the server trusts"
	}
	if remedy != "" && (c.opts.Foreign || !c.auth.hasWorked()) {
		return problem.Stopf("%w", err).Remedyf("%s", remedy)
	}
	return &retriableError{cause: err}
}

// withoutURL drops the URL from an error of net/http, since a query is long and may be private.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
