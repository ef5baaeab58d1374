package endpoint

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

const list = `url: /api/x_acme/orders, items: "$.result[*]", `

func TestEachWayOfPagingExportsAllAndResumesAnywhere(t *testing.T) {
	const all = 8
	for name, tc := range map[string]struct {
		settings string
		serve    http.HandlerFunc
		pages    int
	}{
		"one page": {"", func(w http.ResponseWriter, _ *http.Request) { writeOrders(w, orders(0, all, all), "") }, 1},
		"offset, with a server that sends less than asked": {"paging: {preset: offset, size: 50}", func(w http.ResponseWriter, r *http.Request) {
			from := param(r, "offset")
			writeOrders(w, orders(from, from+min(param(r, "limit"), 3), all), "")
		}, 4},
		"offset in the body, up to a total": {
			`paging: {preset: offset, size: 4, first: 1}, body: '{"start": {{ page.offset }}, "rows": {{ page.size }}}', ` +
				`reply: {count: $.meta.count}, next_page_if: total < reply.count`,
			func(w http.ResponseWriter, r *http.Request) {
				var asked struct{ Start, Rows int }
				if json.NewDecoder(r.Body).Decode(&asked) == nil && r.Method == http.MethodPost && r.URL.RawQuery == "" {
					writeOrders(w, orders(asked.Start-1, asked.Start-1+asked.Rows, all), `,"meta":{"count":8}`)
				}
			}, 2},
		"page number, up to a header": {
			`paging: {preset: page, size: 3, size_param: per_page}, next_page_if: 'page.number < int(header("x-pages"))'`,
			func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("X-Pages", "3")
				to := param(r, "page") * param(r, "per_page")
				writeOrders(w, orders(to-3, to, all), "")
			}, 3},
		"token, past an empty page": {"paging: {preset: token, param: after, next: $.next}", func(w http.ResponseWriter, r *http.Request) {
			switch token := r.URL.Query().Get("after"); {
			case !r.URL.Query().Has("after"):
				writeOrders(w, orders(0, 4, all), `,"next":"a+b&c="`)
			case token == "a+b&c=":
				writeOrders(w, nil, `,"next":123456789012345678901234567890`)
			case token == "123456789012345678901234567890":
				writeOrders(w, orders(4, all, all), `,"next":null`)
			}
		}, 3},
		"Link header": {"paging: {preset: link}, query: {state: open}", func(w http.ResponseWriter, r *http.Request) {
			from := param(r, "from")
			if from+3 < all {
				w.Header().Set("Link", fmt.Sprintf(`</first>;rel="first";title="<a>, b",<http://%s/more?from=%d&f=a,b>; REL="last next"`, r.Host, from+3))
			}
			if r.URL.Query().Has("state") == (from == 0) {
				writeOrders(w, orders(from, from+3, all), "")
			}
		}, 3},
		"relative link in the reply": {"paging: {preset: link, next: \"$['@odata.nextLink']\"}", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				writeOrders(w, orders(0, 5, all), `,"@odata.nextLink":"orders?$skip=5"`)
			} else if r.RequestURI == "/api/x_acme/orders?$skip=5" {
				writeOrders(w, orders(5, all, all), "")
			}
		}, 2},
		"keyset by variables": {
			`variables: {after: {first: "-1", next: last.id}}, headers: {X-After: "{{ page.after }}"}, next_page_if: count == 3`,
			func(w http.ResponseWriter, r *http.Request) {
				after, _ := strconv.Atoi(r.Header.Get("X-After"))
				writeOrders(w, orders(after+1, after+4, all), "")
			}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tc.serve)
			source, start := r.open(list + tc.settings)
			got, want := r.read(source, start), orders(0, all, all)
			if got.err != nil || !slices.Equal(got.items, want) || len(got.pages) != tc.pages {
				t.Fatalf("got %v in %d pages, %v", got.items, len(got.pages), got.err)
			}
			if first, end := got.pages[0], got.pages[tc.pages-1].Next; first.Status != 200 || first.Items == 0 || first.Bytes == 0 || !end.Done || end.Total != all {
				t.Errorf("first page %+v, end %+v", first, end)
			}
			for _, at := range got.cursors {
				if rest := r.read(source, stored(t, at)); rest.err != nil || !slices.Equal(rest.items, want[at.Total:]) {
					t.Errorf("from %+v: got %v, %v", at, rest.items, rest.err)
				}
			}
		})
	}
}

func TestLoopsAreErrors(t *testing.T) {
	for settings, tc := range map[string]struct {
		says  string
		items int
	}{
		"paging: {preset: token, next: $.next}":                            {"page 4: the endpoint repeated a token", 3},
		"paging: {preset: link, next: $.self}":                             {"repeated a request", 1},
		"variables: {n: {first: 0, next: page.n + 1}}, next_page_if: true": {"repeated a request", 1},
		"paging: {preset: offset, param: misspelt}":                        {"same items", 1},
	} {
		got := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			writeOrders(w, orders(0, 1, 1), fmt.Sprintf(`,"self":"orders","next":%d`, param(r, "token")%2+1))
		}).export(list + settings)
		if wantError(t, got.err, tc.says); len(got.items) != tc.items || !problem.IsFatal(got.err) {
			t.Errorf("%s: %d items and %v", settings, len(got.items), got.err)
		}
	}
}

func TestInputs(t *testing.T) {
	r := newRig(t, http.NotFound)
	source, err := r.try(list + `inputs: {since: {default: '{{ now - duration("24h") }}'}, priority: {check: 'int(value) in 1..5'}}`)
	if err != nil {
		t.Fatal(err)
	}
	at, err := source.Start(map[string]string{"priority": "2"})
	if since, _ := time.Parse(time.RFC3339, at.Inputs["since"]); err != nil || time.Since(since).Round(time.Hour) != 24*time.Hour {
		t.Errorf("got %+v, %v", at, err)
	}
	for says, given := range map[string]map[string]string{
		"priority has no value":         nil,
		`"9", which fails its check`:    {"priority": "9"},
		`"high", which fails its check`: {"priority": "high"},
		`no input "state"`:              {"priority": "1", "state": "open"},
	} {
		_, err := source.Start(given)
		if wantError(t, err, says); !problem.IsUsage(err) {
			t.Errorf("%v is no usage error", err)
		}
	}
}

func TestValuesStayValues(t *testing.T) {
	const awkward = `a/b?c="d"&e=<f>\ #%+`
	for body, extract := range map[string]func(*http.Request) string{
		`{"say \"": "{{ inputs.text }}", "Whole": {{ inputs.text }}}`: func(r *http.Request) string {
			var got map[string]string
			if _ = json.NewDecoder(r.Body).Decode(&got); got["Whole"] != got[`say "`] {
				return ""
			}
			return got["Whole"]
		},
		`<a>{{ inputs.text }}</a>`: func(r *http.Request) (got string) {
			_ = xml.NewDecoder(r.Body).Decode(&got)
			return got
		},
		`a={{ inputs.text }}`: func(r *http.Request) string { return r.PostFormValue("a") },
	} {
		got := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			seen := []string{extract(r), strings.TrimPrefix(r.URL.Path, "/api/x_acme/"), r.URL.Query().Get("p"), r.URL.Query().Get("q"), r.Header.Get("X-Text")}
			if !slices.Equal(slices.Compact(slices.Clone(seen)), []string{awkward}) || r.Method != http.MethodPut {
				t.Errorf("%s: the server saw %s %q", body, r.Method, seen)
			}
			writeOrders(w, orders(0, 1, 1), "")
		}).export(`url: "/api/x_acme/{{ inputs.text }}?p={{ inputs.text }}", query: {q: "{{ inputs.text }}"}, headers: {x-text: "{{ inputs.text }}"}, ` +
			`method: '{{ "put" }}', items: "$.result[*]", inputs: {text: {default: '` + awkward + `'}}, body: '` + body + `'`)
		if got.err != nil || len(got.items) != 1 {
			t.Errorf("%s: %v", body, got.err)
		}
	}
	got := newRig(t, http.NotFound).export(list + `headers: {X-Text: '{{ "a\nb: c" }}'}`)
	wantError(t, got.err, "line break")
}

func TestScriptedSOAP(t *testing.T) {
	got := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ After string }
		if err := xml.NewDecoder(r.Body).Decode(&asked); err != nil || !strings.HasPrefix(r.Header.Get("Content-Type"), "text/xml") {
			t.Errorf("%v with %v", err, r.Header)
		}
		next := map[string]string{"": "<o:next>second</o:next>"}[asked.After]
		_, _ = io.WriteString(w, `<s:Envelope xmlns:s="s" xmlns:o="o"><s:Body><o:order><id>`+asked.After+`</id></o:order>`+next+`</s:Body></s:Envelope>`)
	}).export(`url: "/OrderService.do?SOAP", items: /Envelope/Body/order, paging: {preset: token, next: //next}, body: "<list><After>{{ page.token }}</After></list>"`)
	if want := []string{`{"id":""}`, `{"id":"second"}`}; got.err != nil || !slices.Equal(got.items, want) {
		t.Errorf("got %v, %v", got.items, got.err)
	}
}
