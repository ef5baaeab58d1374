package transport

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// firstAttempts is all that credentials get which have never worked: a second covers a stray 401.
	firstAttempts = 2
	// rereadInterval is how soon a rotated secret is noticed.
	rereadInterval = 10 * time.Second
	// A refused password is tried rarely, since failures lock the account. Other logins lock nothing.
	passwordProbeInterval = 15 * time.Minute
	probeInterval         = time.Minute
)

// refusalDelays is the wait before the next try, by the number of refusals in a row. A refusal
// beyond these is real. That makes four, one short of the usual limit of a lockout rule.
var refusalDelays = [...]time.Duration{0, time.Second, 5 * time.Second, 30 * time.Second}

// loginState holds requests back unless the credentials are known to work.
type loginState struct {
	mu       sync.Mutex
	login    *grant    // nil while requests must wait
	rereadAt time.Time // when to look for rotated secrets
	worked   bool
	refusals int // refusals since the last success

	waiting map[*loginWaiter]struct{} // not nil while a login is in progress
	reason  notice

	finalErr        error // a refusal that stands until a secret changes
	finalErrSecrets secrets
}

// loginWaiter is a request that waits for the login in progress.
type loginWaiter struct {
	outcome chan error
	reasons notices
}

func (a *loginState) current() *grant {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.login
}

func (a *loginState) hasWorked() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.worked
}

func (a *loginState) refusalCount() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.refusals
}

func (a *loginState) announce(reason string, until time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reason = notice{reason, until}
	for queued := range a.waiting {
		queued.reasons.post(a.reason)
	}
}

// Login proves the credentials with one request, unless they are known to work. If they never have,
// a refusal is a Problem after two attempts. If they have, it holds until they work again.
func (c *Client) Login(ctx context.Context) error {
	ctx, release := c.bound(ctx)
	defer release()
	w := waiterOf(ctx)
	defer w.say(notice{})
	return c.login(ctx, w)
}

func (c *Client) login(ctx context.Context, w *waiter) error {
	c.noticeRotation()
	a := &c.auth
	a.mu.Lock()
	if a.login != nil && !a.login.expires.IsZero() && !time.Now().Before(a.login.expires) {
		a.login = nil
	}
	if a.login != nil || a.finalErr != nil {
		defer a.mu.Unlock()
		return a.finalErr
	}
	if a.waiting == nil {
		a.waiting = map[*loginWaiter]struct{}{}
		c.spawn(c.runLogin)
	}
	queued := &loginWaiter{outcome: make(chan error, 1), reasons: newNotices()}
	queued.reasons.post(a.reason)
	a.waiting[queued] = struct{}{}
	a.mu.Unlock()

	outcome, err := await(ctx, queued.outcome, queued.reasons, w)
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.waiting, queued)
		return err
	}
	return outcome
}

// noticeRotation starts a new login when a secret has changed, before the old one can fail.
func (c *Client) noticeRotation() {
	a := &c.auth
	a.mu.Lock()
	login, known := a.login, a.finalErrSecrets
	if login != nil {
		known = login.secrets
	}
	due := known != nil && !time.Now().Before(a.rereadAt)
	if due {
		a.rereadAt = time.Now().Add(rereadInterval)
	}
	a.mu.Unlock()
	if !due || !c.rotated(known) {
		return
	}
	c.log.Info("a secret has changed, logging in again", "host", c.origin.Host)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.login == login {
		a.login, a.finalErr, a.finalErrSecrets, a.refusals = nil, nil, nil, 0
	}
}

// invalidate holds requests back after a 401. Requests that were in flight together share one new login.
func (c *Client) invalidate(refused *grant) {
	a := &c.auth
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.login == refused {
		a.login = nil
	}
	// A token that has lapsed is no failed login. Each password sent is, and counts towards a lockout.
	if a.login == nil && !c.usesOAuth() && (a.refusals == 0 || c.cfg.Password.IsSet()) {
		a.refusals++
	}
}

// runLogin is the one login in progress. All who wait get its outcome.
func (c *Client) runLogin() {
	a := &c.auth
	login, known, err := c.prove(c.life, &waiter{tell: a.announce})
	if c.life.Err() != nil {
		err = errClosed
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, refused := errors.AsType[*refusal](err); refused {
		err = c.refusedLogin(err)
		a.finalErr, a.finalErrSecrets = err, known
	} else if err == nil {
		a.login, a.worked, a.refusals = login, true, 0
	} else if !problem.IsFatal(err) {
		// Only quoted: asking for a smaller page would not help.
		err = errors.New("log in: " + err.Error())
	}
	for queued := range a.waiting {
		queued.outcome <- err
	}
	a.waiting, a.reason, a.rereadAt = nil, notice{}, time.Now().Add(rereadInterval)
}

// prove tries the credentials, ever more slowly, until they work or a refusal is final.
// It also returns the secrets that it tried last.
func (c *Client) prove(ctx context.Context, w *waiter) (*grant, secrets, error) {
	a := &c.auth
	var refused error = &refusal{&StatusError{Status: http.StatusUnauthorized}}
	for {
		known, err := c.readSecrets()
		if err != nil {
			return nil, nil, err
		}
		refusals := a.refusalCount()
		if !a.hasWorked() && refusals >= firstAttempts || c.opts.Once && refusals >= len(refusalDelays) {
			return nil, known, refused
		}
		known, err = c.pause(ctx, refusals, known, refused, w)
		if err != nil {
			return nil, nil, err
		}
		if a.refusalCount() > refusals {
			continue // requests that were still in flight have been refused too
		}
		login, err := c.authorize(ctx, known, w)
		if err == nil && !c.opts.Foreign {
			err = c.probe(ctx, login, w)
		}
		if _, ok := errors.AsType[*refusal](err); !ok {
			return login, known, err
		}
		refused = err
		a.mu.Lock()
		a.refusals++
		a.mu.Unlock()
	}
}

// pause waits as long as the refusals so far call for, or until a secret changes. It returns the
// secrets to try.
func (c *Client) pause(ctx context.Context, refusals int, known secrets, refused error, w *waiter) (secrets, error) {
	if refusals == 0 {
		return known, nil
	}
	var wait time.Duration
	if refusals < len(refusalDelays) {
		wait = refusalDelays[refusals]
		c.log.Warn("login refused, trying again", "host", c.origin.Host, "error", refused, "wait", wait)
		w.say(retryingIn("login refused", wait))
	} else {
		wait = probeInterval
		if c.cfg.Password.IsSet() {
			wait = passwordProbeInterval
		}
		explained := c.refusedLogin(refused)
		c.log.Error("login refused, holding all requests", "error", explained, "wait", wait)
		w.say(retryingIn(explained.Error(), wait))
	}
	for ; wait > 0; wait -= rereadInterval {
		if err := problem.Sleep(ctx, min(wait, rereadInterval)); err != nil {
			return nil, err
		}
		if c.rotated(known) {
			return c.readSecrets()
		}
	}
	return known, nil
}

// probe asks for next to nothing. Being told that the table is not for this user proves a login too.
// A nil login is the proven one.
func (c *Client) probe(ctx context.Context, login *grant, w *waiter) error {
	call := c.newCall(Request{
		Path:  "/v2/table/sys_db_object",
		Query: url.Values{"sysparm_limit": {"1"}, "sysparm_fields": {"sys_id"}, "sysparm_no_count": {"true"}},
	}, func(*Reply) error { return nil })
	call.class, call.candidate, call.waiter = classLogin, login, w
	err := c.send(ctx, call)
	status, ok := errors.AsType[*StatusError](err)
	switch {
	case !ok || status.Status == http.StatusUnauthorized:
		return err
	case status.Status == http.StatusForbidden, status.Message != "" && !strings.Contains(status.Message, "Requested URI"):
		return nil
	}
	return problem.Stopf("%s%s is no ServiceNow API: it answered %s", c.cfg.URL, c.cfg.APIPath, status.Error()).
		Remedyf("check servicenow.url and servicenow.api_path")
}
