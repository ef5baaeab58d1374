package transport

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
)

var batchable = Request{Path: "/v2/table/sys_db_object", Query: url.Values{"sysparm_limit": {"1"}}, Batchable: true}

// forEachGateway runs a test in virtual time for each way in which a gateway says no.
func forEachGateway(t *testing.T, test func(*testing.T, *simulator.Instance, simulator.Fault)) {
	for _, code := range []int{400, 401, 403, 404, 405} {
		for shape, body := range map[string]string{
			"page": "", "text": "no healthy upstream", "message": `{"message":"Forbidden"}`,
			"object": `{"error":{"code":403,"message":"denied","status":"PERMISSION_DENIED"}}`,
		} {
			t.Run(fmt.Sprint(code, shape), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					test(t, newInstance(t, nil), simulator.Fault{Kind: simulator.GatewayError, Status: code, Body: body})
				})
			})
		}
	}
}

func wantOutage(t *testing.T, err error) {
	t.Helper()
	if _, refused := errors.AsType[*StatusError](err); err == nil || refused || problem.IsFatal(err) || errors.Is(err, ErrBadReply) {
		t.Errorf("got %v, want an outage", err)
	}
}

func TestAGatewaysNoIsAnOutage(t *testing.T) {
	forEachGateway(t, func(t *testing.T, in *simulator.Instance, fault simulator.Fault) {
		file := Request{Path: "/attachment/" + in.Attach(simulator.Attachment{Table: "incident", RowID: "1", Content: []byte("file")}) + "/file", Streaming: true}
		requests := []Request{tables, file, batchable, batchable}
		r := newRig(t, in, func(_ *config.ServiceNow, opts *Options) { opts.Once = true })
		mustFetch(t, r.Client, tables)

		brief := in.Inject(fault)
		time.AfterFunc(3*time.Second, brief.Clear)
		together(len(requests), func(i int) { mustFetch(t, r.Client, requests[i]) })
		if brief.Fired() < len(requests) {
			t.Errorf("the gateway answered %d times", brief.Fired())
		}

		long := in.Inject(fault)
		together(len(requests), func(i int) {
			_, err := fetch(t.Context(), r.Client, requests[i])
			wantOutage(t, err)
		})
		long.Clear()
		start := time.Now()
		together(2, func(int) { mustFetch(t, r.Client, batchable) })
		if time.Since(start) > batchWindow || r.logs.count("refused") > 0 {
			t.Errorf("took %s afterwards, and logged %q", time.Since(start), r.logs.all())
		}
	})
}

func TestAGatewayBeforeTheTokenEndpointIsNoFailedLogin(t *testing.T) {
	forEachGateway(t, func(t *testing.T, in *simulator.Instance, fault simulator.Fault) {
		r := newRig(t, in, as(passwordLogin))
		mustFetch(t, r.Client, tables)
		time.Sleep(time.Hour)
		fault.API = simulator.OAuthAPI
		outage := in.Inject(fault)
		_, err := fetch(t.Context(), r.Client, tables)
		wantOutage(t, err)
		outage.Clear()
		if mustFetch(t, r.Client, tables); r.logs.count("refused") > 0 || in.Counters().GrantsByType["refresh_token"] != 1 {
			t.Errorf("grants %v, log %q", in.Counters().GrantsByType, r.logs.all())
		}
	})
}

func TestAnAddressThatHasNeverWorkedGetsAnAnswerAtOnce(t *testing.T) {
	forEachGateway(t, func(t *testing.T, in *simulator.Instance, fault simulator.Fault) {
		in.Inject(fault)
		fault.API = simulator.OAuthAPI
		in.Inject(fault)
		start := time.Now()
		for _, login := range []config.Login{basicLogin, passwordLogin} {
			err := newRig(t, in, as(login)).Login(t.Context())
			if wantError(t, err, fmt.Sprint(fault.Status), "servicenow.url"); !problem.IsFatal(err) || time.Since(start) > 0 {
				t.Errorf("got %v after %s", err, time.Since(start))
			}
		}
	})
}

func TestAGatewayThatBlocksOnlyTheBatchAPI(t *testing.T) {
	forEachGateway(t, func(t *testing.T, in *simulator.Instance, fault simulator.Fault) {
		fault.API = simulator.BatchAPI
		blocked, r, start := in.Inject(fault), newRig(t, in), time.Now()
		for range 5 {
			together(3, func(int) { mustFetch(t, r.Client, batchable) })
		}
		if blocked.Fired() > 3 || r.logs.count("the Batch API is refused") != 1 || time.Since(start) > 2*time.Second {
			t.Errorf("%d batches in %s, log %q", blocked.Fired(), time.Since(start), r.logs.all())
		}
	})
}

func TestAGatewayThatChecksTokensGetsANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, nil)
		r := newRig(t, in, as(clientLogin))
		mustFetch(t, r.Client, tables)
		in.RevokeAccessTokens()
		in.Inject(simulator.Fault{Kind: simulator.GatewayError, Status: 401, Match: func(simulator.Request) bool { return in.Counters().TokenGrants < 2 }})
		mustFetch(t, r.Client, tables)
	})
}

// Retrying the instance's own 401 as an outage would lock the account.
func TestTheInstancesHeadersOutweighTheBody(t *testing.T) {
	for name, value := range map[string]string{"X-Is-Logged-In": "false", "WWW-Authenticate": `Basic realm="Service-now"`} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set(name, value)
				page(401, "a gateway's text")(w, req)
			}))
			wantError(t, r.Login(t.Context()), "check username and password")
		})
	}
}

func TestAScopeIsNoACL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, nil)
		client := simulator.Client{ID: "connector", Secret: "client secret", User: "kafka", SecurelyScoped: true}
		in.SetClient(client)
		r := newRig(t, in, as(clientLogin))
		wantError(t, r.Login(t.Context()), "unscoped api", "Auth Scopes")

		client.Scopes = []simulator.API{simulator.TableAPI}
		in.SetClient(client)
		together(3, func(int) { mustFetch(t, r.Client, batchable) })
		_, err := fetch(t.Context(), r.Client, Request{Path: "/attachment/1/file"})
		wantError(t, err, "Missing required api access scope", "Auth Scopes")
		if _, denied := errors.AsType[*StatusError](err); denied || !problem.IsFatal(err) || r.logs.count("the Batch API is refused") != 1 {
			t.Errorf("got %#v, log %q", err, r.logs.all())
		}
	})
}

func TestARefusedBasicLoginNamesItsRole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, nil)
		in.Configure(func(b *simulator.Behavior) { b.RestrictBasicLogin = true })
		wantError(t, newRig(t, in).Login(t.Context()), "snc_basic_auth_api_access")
		in.SetUser(simulator.User{Name: "kafka", Password: "correct horse", BasicAuthRole: true})
		mustFetch(t, newRig(t, in).Client, tables)
	})
}

func TestTheAudienceIsAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, login := newInstance(t, nil), clientLogin
		login.Audience = "https://acme.test"
		var asked record[string]
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			asked.add(req.PostFormValue("audience"))
			in.ServeHTTP(w, req)
		}), as(login))
		if mustFetch(t, r.Client, tables); asked.all()[0] != login.Audience {
			t.Errorf("asked for %q", asked.all())
		}
	})
}
