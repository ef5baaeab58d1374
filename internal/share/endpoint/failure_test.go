package endpoint

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

func TestASecondPageThatFails(t *testing.T) {
	const locked = `{"result":[{"id":2},{"id":3}],"fault":{"code":"locked"}}`
	whole, without, first := orders(0, 6, 6), slices.Delete(orders(0, 6, 6), 2, 4), orders(0, 2, 6)
	for name, tc := range map[string]struct {
		errors string
		status int
		body   string
		times  int32
		want   []string
		says   string
		stops  bool
	}{
		"5xx once":            {status: 503, times: 1, want: whole},
		"5xx for good":        {status: 500, times: 9, want: first, says: "500"},
		"202":                 {status: 202, times: 1, want: whole},
		"4xx":                 {status: 403, times: 1, want: first, says: "page 2: the endpoint answered 403", stops: true},
		"broken JSON":         {status: 200, body: `{"result":[{"id":99},]`, times: 1, want: whole},
		"empty":               {status: 200, times: 1, want: whole},
		"no content":          {status: 204, times: 1, want: first},
		"a web page":          {status: 200, body: "<html>Your instance is hibernating</html>", times: 9, want: first, says: "HTML page"},
		"cancelled":           {status: 200, body: `{"result":[{"id":2},""],"error":{"message":"Transaction cancelled"}}`, times: 1, want: whole},
		"an error, no list":   {status: 200, body: `{"error":"quota"}`, times: 1, want: first, says: "quota", stops: true},
		"errors, no list":     {status: 200, body: `{"result":null,"errors":[{"code":"quota"}]}`, times: 1, want: first, says: "quota", stops: true},
		"errors and a list":   {status: 200, body: `{"errors":["minor"],"result":[{"id":2},{"id":3}]}`, times: 1, want: whole},
		"no error, no list":   {status: 200, body: `{"error":null,"errors":[]}`, times: 1, want: first},
		"end at an error":     {errors: "{field: $.error, action: end}", status: 200, body: `{"error":"no more"}`, times: 1, want: first},
		"retry a status":      {errors: "{status: 409, action: retry}", status: 409, times: 1, want: whole},
		"skip a status":       {errors: "{status: [404, 5XX], action: skip}", status: 502, times: 1, want: without},
		"end at a status":     {errors: "{status: 404, action: end}", status: 404, times: 1, want: first},
		"fail on a field":     {errors: "{field: $.fault}", status: 200, body: locked, times: 1, want: first, says: "locked", stops: true},
		"skip on a field":     {errors: "{field: $.fault.code, equals: locked, action: skip}", status: 200, body: locked, times: 1, want: without},
		"another value":       {errors: "{field: $.fault.code, equals: gone}", status: 200, body: locked, times: 1, want: whole},
		"a field of a 500":    {errors: "{status: 500, field: $.fault.code}", status: 500, body: locked, times: 1, want: first, says: "locked", stops: true},
		"the first that fits": {errors: "{field: $.fault, action: retry}, {field: $.fault.code}", status: 200, body: locked, times: 1, want: whole},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var failures atomic.Int32
			r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				from := param(r, "offset")
				if from == 2 && failures.Add(1) <= tc.times {
					w.WriteHeader(tc.status)
					_, _ = io.WriteString(w, tc.body)
					return
				}
				writeOrders(w, orders(from, from+2, 6), "")
			})
			got := r.export(list + "paging: {preset: offset, size: 2}, errors: [" + tc.errors + "]")
			if !slices.Equal(got.items, tc.want) || (got.err != nil) != (tc.says != "") || problem.IsFatal(got.err) != tc.stops {
				t.Fatalf("got %v, %v", got.items, got.err)
			}
			if tc.says != "" {
				wantError(t, got.err, tc.says)
			}
			if strings.HasPrefix(name, "skip") && (got.pages[1].Skipped == "" || got.pages[3].Next.Skipped != 1 || !strings.Contains(r.log.String(), "skipped a page")) {
				t.Errorf("the skip was silent: %+v", got.pages)
			}
		})
	}
}

func TestSkippingNeitherLoopsNorPassesForTheEnd(t *testing.T) {
	r := newRig(t, http.NotFound)
	const skip = "errors: [{status: 404, action: skip}], "
	wantError(t, r.export(list+skip+"paging: {preset: page}").err, "11 pages in a row")
	wantError(t, r.export(list+skip+"paging: {preset: token, next: $.next}").err, "does not lead to the next")
}

func bulky(id int) string {
	return fmt.Sprintf(`{"id":%d,"text":"%s"}`, id, strings.Repeat("x", 1<<16))
}

func TestALargeReplyStreamsAndIsTakenUpWhereItBroke(t *testing.T) {
	const all, sent = 200, maxHeldBytes >> 16 // a stub comes just when the held items are due
	for name, breakOff := range map[string]func(http.ResponseWriter){
		"cut":       func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"cancelled": func(w http.ResponseWriter) { _, _ = io.WriteString(w, `""],"error":{"message":"cancelled"}}`) },
	} {
		var attempts atomic.Int32
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			first := attempts.Add(1) == 1
			_, _ = io.WriteString(w, `{"result":[`)
			for id := range all {
				if first && id == 2*sent {
					breakOff(w)
					return
				}
				_, _ = io.WriteString(w, bulky(id)+map[bool]string{true: ",", false: "]}"}[id < all-1])
			}
		})
		source, start := r.open(list)
		next, early := 0, 0
		err := source.Read(t.Context(), start, Sink{Page: func(Page) error { return nil }, Item: func(object []byte, _ Cursor) error {
			if string(object) != bulky(next) {
				return fmt.Errorf("item %d is %.20s", next, object)
			}
			if next++; attempts.Load() == 1 {
				early++
			}
			return nil
		}})
		if err != nil || next != all || early < sent {
			t.Errorf("%s: %d items, %d of them from the first attempt, %v", name, next, early, err)
		}

		// Even an error that looks like a bad reply is the sink's own, and ends the export.
		calls, own := 0, fmt.Errorf("the sink's own: %w", transport.ErrBadReply)
		err = source.Read(t.Context(), start, Sink{Item: func([]byte, Cursor) error { calls++; return own }})
		if !errors.Is(err, own) || calls != 1 {
			t.Errorf("got %v after %d calls", err, calls)
		}
	}
}

func TestAPageThatShrankCannotBeResumed(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { writeOrders(w, orders(0, 2, 2), "") })
	source, at := r.open(list)
	at.Item, at.Total = 3, 3
	wantError(t, r.read(source, at).err, "the source has changed")

	if got := r.export(`url: /api/x_acme/orders, items: "$.reslut[*]"`); got.err != nil || !strings.Contains(r.log.String(), "$.reslut[*]") {
		t.Errorf("a misspelt path gave %v and the log %q", got.err, r.log.String())
	}
}

func TestAnAbsoluteURLHasItsOwnLogin(t *testing.T) {
	other := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" && r.PostFormValue("client_secret") == "shh" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token":"granted"}`)
			return
		}
		_, _ = fmt.Fprintf(w, "[%q]", r.Header.Get("Authorization")+r.Header.Get("X-Key")+r.Header.Get("Cookie"))
	}))
	r := newRig(t, http.NotFound)
	for login, want := range map[string]string{
		"":                                  "",
		"login: {username: a, password: b}": "Basic YTpi",
		"secret_headers: {X-Key: opens}":    "opens",
		"login: {client_id: c, client_secret: shh, token_url: '" + other + "/token'}": "Bearer granted",
	} {
		got := r.export(`url: "` + other + `/orders.do", items: "$[*]", ` + login)
		if got.err != nil || !slices.Equal(got.items, []string{`{"value":"` + want + `"}`}) {
			t.Errorf("%s: got %v, %v", login, got.items, got.err)
		}
	}
	if sent := r.instance.Counters().Requests; sent != 0 {
		t.Errorf("%d requests went to the instance", sent)
	}
}

func TestLinksAndRedirectsReachNoOtherHostAndNoTable(t *testing.T) {
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was asked") }))
	for link, says := range map[string]string{
		other + "/more":                    "another host",
		strings.TrimPrefix(other, "http:"): "another host",
		"../now/table/sys_user":            "share the table",
		"/sys_user_list.do?JSONv2":         "share the table",
		"/sys_dictionary.do?SOAP":          "share the table",
	} {
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/x_acme/moved" {
				http.Redirect(w, r, link, http.StatusFound)
				return
			}
			w.Header().Set("Link", "<"+link+">; rel=next")
			writeOrders(w, orders(0, 1, 1), "")
		})
		got := r.export(list + "paging: {preset: link}")
		if wantError(t, got.err, says); len(got.items) != 1 || !problem.IsFatal(got.err) {
			t.Errorf("%s: got %v, %v", link, got.items, got.err)
		}
		wantError(t, r.export(`url: /api/x_acme/moved, items: "$.result[*]"`).err, "redirects are not followed")
	}
	got := newRig(t, http.NotFound).export(`url: '/api/{{ "now" }}/table/sys_user', items: "$.result[*]"`)
	wantError(t, got.err, "share the table")
}

func TestMistakesAreRefusedBeforeAnyRequest(t *testing.T) {
	r := newRig(t, http.NotFound)
	mistakes := map[string]string{
		`items: $`:                                     "neither a path nor",
		`url: orders, items: $`:                        "neither a path nor",
		`url: //other.test, items: $`:                  "neither a path nor",
		`url: /a`:                                      "items is not set",
		`url: "http://other.test/a", items: $`:         "allow_http",
		`url: "https://{{ inputs.host }}/a", items: $`: "write the host out",
		`url: "https://me:pw@other.test/a", items: $`:  "holds a login",
		`url: "https://other.test/a", items: $, login: {username: a}`:                  "endpoint.login.password is not set",
		`url: "https://other.test", items: $, login: {client_id: a, client_secret: b}`: "token_url is not set",
		list + `login: {username: a, password: b}`:                                     "uses the instance's login",
		list + `paging: {preset: token}`:                                               "paging.next is not set",
		list + `paging: {preset: cursor}`:                                              "offset, page, token or link",
		list + `paging: {param: p}`:                                                    "preset is not set",
		list + `next_page_if: count > 0`:                                               "nothing changes",
		list + `variables: {a: {next: "1"}}`:                                           "only one page",
		list + `inputs: {my-input: {default: a}}`:                                      "cannot name",
		list + `errors: [{status: 429}]`:                                               "a wait",
		list + `errors: [{status: teapot}]`:                                            "no status code",
		list + `errors: [{action: skip}]`:                                              "names no field",
		list + `errors: [{field: //fault}]`:                                            "errors.0.field",
		list + `query: {a: "{{ inputs.missing }}"}`:                                    "query.a",
		list + `query: {a: "{{ now() }}"}`:                                             "query.a",
		list + `body: "{{ count }}"`:                                                   "endpoint.body",
		list + `body: "a={{ 1"`:                                                        "not closed",
		list + `paging: {preset: page}, next_page_if: page.offset < 9`:                 "next_page_if",
	}
	for _, path := range []string{"result", "$..a", "$.a[?(@.b)]", "$.a[0]", "$.a[1:2]", "/a/b[1]", "/a//b", "/a/*", "/a/@b", "/a/text()", "/"} {
		mistakes[`url: /a, items: "`+path+`"`] = "not a plain path"
	}
	for _, target := range []string{
		"/api/now/table/sys_user", "/api/now/v2/table/sys_user", "/api/now/v1/batch", "/api/now/stats/sys_user", "/api/now/graphql",
		"/API/Now//table/x", "/api/x/../now/table/x", "/api/%6Eow/table/x", "/api/now;v=1/table/x", "https://other.test/api/now/table/x",
		"/sys_user.do?JSONv2", "/sys_user_list.do?CSV", "/sys_user.do?SOAP&XML", "/sys_user.do", "https://other.service-now.com/sys_user.do?XML",
	} {
		mistakes[`url: "`+target+`", items: $`] = "share the table"
	}
	for settings, says := range mistakes {
		if _, err := r.try(settings); !problem.IsUsage(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", settings, err, says)
		}
	}
	if sent := r.instance.Counters().Requests; sent != 0 {
		t.Errorf("%d requests were sent", sent)
	}
}
