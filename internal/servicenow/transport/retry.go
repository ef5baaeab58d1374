package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// maxRetryAfter is far above the hour of the instance's rules, and only stops nonsense.
	maxRetryAfter = 24 * time.Hour
	// maxRefusals is how often one request may get a 401 while its login is accepted elsewhere.
	maxRefusals = 4
)

var (
	requestBackoff = problem.Backoff{First: 250 * time.Millisecond, Max: time.Minute}
	// rateLimitBackoff is for a 429 without Retry-After.
	rateLimitBackoff = problem.Backoff{First: time.Second, Max: time.Minute}
)

// Outcomes of an exchange that are no failure: the request goes back into the queue.
var (
	errRateLimited = errors.New("rate limited")
	errLoginLapsed = errors.New("the login lapsed while the request waited")
)

// retriableError is a failure that the same request may not meet again, such as a 503.
type retriableError struct{ cause error }

func (p *retriableError) Error() string { return p.cause.Error() }
func (p *retriableError) Unwrap() error { return p.cause }

// refusal is a 401, or a token endpoint's no.
type refusal struct{ cause error }

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

// call is a Request on its way.
type call struct {
	Request
	url    string
	class  class
	read   func(*Reply) error
	waiter *waiter

	candidate *grant // credentials being proved; nil uses the proven ones
	token     bool   // asks for an OAuth token
	batch     bool   // a gateway's failure is returned at once, for sendPastGateway

	// Of the last exchange:
	answered   bool // it reached read
	retryAfter time.Duration
}

func (c *Client) newCall(req Request, read func(*Reply) error) *call {
	class := classLive
	if req.Bulk {
		class = classBulk
	}
	return &call{Request: req, url: c.address(req), class: class, read: read}
}

// name is the call's path, for logs and errors.
func (call *call) name() string {
	path, _, _ := strings.Cut(call.Path, "?")
	return printable(path)
}

// send repeats the exchange until it succeeds, fails in a way that no retry cures, or has used up
// its retries.
func (c *Client) send(ctx context.Context, call *call) error {
	retries, refusals := 0, 0
	for {
		if call.candidate == nil {
			if err := c.login(ctx, call.waiter); err != nil {
				return err
			}
		}
		err := c.exchange(ctx, call)
		if err == nil {
			return nil
		}
		_, retriable := errors.AsType[*retriableError](err)
		_, refused := errors.AsType[*refusal](err)
		_, gateway := errors.AsType[*gatewayError](err)
		bad := errors.Is(err, ErrBadReply)
		switch {
		case call.answered && !bad:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errRateLimited), errors.Is(err, errLoginLapsed):
			continue
		case refused && call.candidate == nil:
			refusals++
			if c.opts.Foreign && refusals >= firstAttempts {
				return c.refusedLogin(err)
			} else if refusals >= maxRefusals {
				return fmt.Errorf("%w, though the login works elsewhere (does an API access policy cover %s?)", err, call.name())
			}
			continue
		case !retriable && (!bad || call.Shrinkable), gateway && call.batch, problem.IsFatal(err):
			return err
		case retries >= c.cfg.Retries:
			return fmt.Errorf("%w (attempts: %d)", err, retries+1)
		}

		retries++
		wait := max(requestBackoff.Delay(retries), call.retryAfter)
		c.metrics.retries.Inc()
		c.log.Warn("request failed, retrying", "path", call.name(), "error", err, "retry", retries, "wait", wait.Round(time.Millisecond))
		call.waiter.say(retryingIn(err.Error(), wait))
		if err := problem.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// rateLimited holds the whole client, since the instance counts by user and not by table.
func (c *Client) rateLimited(header http.Header) {
	added := c.scheduler.hold(retryAfter(header))
	c.metrics.rateLimited.Add(added.Seconds())
	if added >= requestBackoff.First {
		c.log.Warn("rate limited, holding all requests", "host", c.origin.Host, "wait", added.Round(time.Millisecond))
	}
}

// retryAfter reads Retry-After, as seconds or as a date on the sender's clock. It is zero if absent.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
