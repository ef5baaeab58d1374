package transport

import (
	"context"
	"errors"
	"fmt"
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

// strayPauses is the wait before the next try, by the number of refusals in a row. A refusal
// beyond these is real. That makes four, one short of the usual limit of a lockout rule.
var strayPauses = [...]time.Duration{0, time.Second, 5 * time.Second, 30 * time.Second}

// gate lets requests through only while the credentials are known to work.
type gate struct {
	mu       sync.Mutex
	login    *grant    // nil while the gate is shut
	rereadAt time.Time // when to look for rotated secrets
	worked   bool
	strikes  int // refusals since the last success

	waiting map[*visitor]struct{} // not nil while a login is in progress
	reason  string

	verdict      error // a refusal that stands until a secret changes
	verdictUnder secrets
}

// visitor is a request that waits at the gate.
type visitor struct {
	outcome chan error
	reasons notices
}

func (g *gate) current() *grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.login
}

func (g *gate) hasWorked() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.worked
}

func (g *gate) refusals() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.strikes
}

func (g *gate) announce(reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reason = reason
	for v := range g.waiting {
		v.reasons.post(reason)
	}
}

// Login proves the credentials with one request, unless they are known to work. If they never have,
// a refusal is a Problem after two attempts. If they have, it holds until they work again.
func (c *Client) Login(ctx context.Context) error {
	ctx, release := c.bound(ctx)
	defer release()
	w := waiterOf(ctx)
	defer w.say("")
	return c.login(ctx, w)
}

func (c *Client) login(ctx context.Context, w *waiter) error {
	c.noticeRotation()
	g := &c.gate
	g.mu.Lock()
	if g.login != nil && !g.login.expires.IsZero() && !time.Now().Before(g.login.expires) {
		g.login = nil
	}
	if g.login != nil || g.verdict != nil {
		defer g.mu.Unlock()
		return g.verdict
	}
	if g.waiting == nil {
		g.waiting = map[*visitor]struct{}{}
		c.spawn(c.openGate)
	}
	v := &visitor{outcome: make(chan error, 1), reasons: newNotices()}
	v.reasons.post(g.reason)
	g.waiting[v] = struct{}{}
	g.mu.Unlock()

	outcome, err := await(ctx, v.outcome, v.reasons, w)
	if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.waiting, v)
		return err
	}
	return outcome
}

// noticeRotation has changed secrets proved afresh, before the old ones can fail.
func (c *Client) noticeRotation() {
	g := &c.gate
	g.mu.Lock()
	login, known := g.login, g.verdictUnder
	if login != nil {
		known = login.secrets
	}
	due := known != nil && !time.Now().Before(g.rereadAt)
	if due {
		g.rereadAt = time.Now().Add(rereadInterval)
	}
	g.mu.Unlock()
	if !due || !c.rotated(known) {
		return
	}
	c.log.Info("a secret has changed, logging in again", "host", c.origin.Host)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.login == login {
		g.login, g.verdict, g.verdictUnder, g.strikes = nil, nil, nil, 0
	}
}

// doubt shuts the gate after a 401. Requests that were in flight together share one new login.
func (c *Client) doubt(refused *grant) {
	g := &c.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.login == refused {
		g.login = nil
	}
	// A token that has lapsed is no failed login. Each password sent is, and counts towards a lockout.
	if g.login == nil && !c.usesOAuth() && (g.strikes == 0 || c.cfg.Password.IsSet()) {
		g.strikes++
	}
}

// openGate is the one login in progress. All who wait get its outcome.
func (c *Client) openGate() {
	g := &c.gate
	login, known, err := c.prove(c.life, &waiter{tell: g.announce})
	if c.life.Err() != nil {
		err = errClosed
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, refused := errors.AsType[*refusal](err); refused {
		err = c.refusedLogin(err)
		g.verdict, g.verdictUnder = err, known
	} else if err == nil {
		g.login, g.worked, g.strikes = login, true, 0
	} else if !problem.IsFatal(err) {
		// Only quoted: asking for a smaller page would not help.
		err = errors.New("log in: " + err.Error())
	}
	for v := range g.waiting {
		v.outcome <- err
	}
	g.waiting, g.reason, g.rereadAt = nil, "", time.Now().Add(rereadInterval)
}

// prove tries the credentials, ever more slowly, until they work or a refusal is final.
// It also returns the secrets that it tried last.
func (c *Client) prove(ctx context.Context, w *waiter) (*grant, secrets, error) {
	g := &c.gate
	var refused error = &refusal{&StatusError{Status: http.StatusUnauthorized}}
	for {
		known, err := c.readSecrets()
		if err != nil {
			return nil, nil, err
		}
		strikes := g.refusals()
		if !g.hasWorked() && strikes >= firstAttempts || c.opts.Once && strikes >= len(strayPauses) {
			return nil, known, refused
		}
		if known, err = c.pause(ctx, strikes, known, refused, w); err != nil {
			return nil, nil, err
		}
		if g.refusals() > strikes {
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
		g.mu.Lock()
		g.strikes++
		g.mu.Unlock()
	}
}

// pause waits as long as the refusals so far call for, or until a secret changes. It returns the
// secrets to try.
func (c *Client) pause(ctx context.Context, strikes int, known secrets, refused error, w *waiter) (secrets, error) {
	if strikes == 0 {
		return known, nil
	}
	var wait time.Duration
	if strikes < len(strayPauses) {
		wait = strayPauses[strikes]
		c.log.Warn("login refused, trying again", "host", c.origin.Host, "error", refused, "wait", wait)
		w.say(retryingIn("login refused", wait))
	} else {
		if wait = probeInterval; c.cfg.Password.IsSet() {
			wait = passwordProbeInterval
		}
		explained := c.refusedLogin(refused)
		c.log.Error("login refused, holding all requests", "error", explained, "wait", wait)
		w.say(fmt.Sprintf("%s; trying again every %s", explained, wait))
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
	call.class, call.trial, call.waiter = classLogin, login, w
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
