package simulator_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
)

const origin = "https://acme.example"

type (
	row      = simulator.Row
	behavior = simulator.Behavior
)

// rig is an instance and a client of it.
type rig struct {
	*simulator.Instance
	t *testing.T
}

type response struct {
	status int
	header http.Header
	body   string
	err    error // from reading the body
}

func newRig(t *testing.T, options simulator.Options) rig {
	in := simulator.New(options)
	t.Cleanup(in.Close)
	return rig{in, t}
}

// withItems has a table of five rows, whose ids are a to e.
func withItems(t *testing.T, options simulator.Options) rig {
	r := newRig(t, options)
	r.CreateTable(simulator.Table{Name: "owner", Columns: []simulator.Column{{Name: "name"}}})
	r.CreateTable(simulator.Table{Name: "item", Columns: []simulator.Column{
		{Name: "name"}, {Name: "alias"}, {Name: "size", Type: "integer"}, {Name: "owner", Reference: "owner"},
		{Name: "due", Type: "glide_date_time"},
	}})
	r.CreateTable(simulator.Table{Name: "tool", Extends: "item", Columns: []simulator.Column{{Name: "grip"}}})
	r.Insert("owner", row{"sys_id": "ann", "name": "Ann Lee"})
	r.Insert("item", row{"sys_id": "a", "name": "Apple", "size": "9", "owner": "ann", "due": "2025-03-09 14:05:07"})
	r.Insert("item", row{"sys_id": "b", "name": "banana", "alias": "Banana", "size": "10"})
	r.Insert("item", row{"sys_id": "c", "name": "x^y", "size": "100", "owner": "gone"})
	r.Insert("item", row{"sys_id": "d", "alias": "none"})
	r.Insert("tool", row{"sys_id": "e", "name": "Awl", "size": "10", "grip": "wood"})
	return r
}

func (r rig) request(method, target, body string) *http.Request {
	request, err := http.NewRequestWithContext(r.t.Context(), method, origin+target, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	request.SetBasicAuth(simulator.DefaultUsername, simulator.DefaultPassword)
	return request
}

func (r rig) send(request *http.Request) response {
	answer, err := r.RoundTrip(request)
	if err != nil {
		return response{err: err}
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	return response{answer.StatusCode, answer.Header, string(body), err}
}

func (r rig) do(method, target, body string) response { return r.send(r.request(method, target, body)) }

// get takes a path under /api/now, then parameters as name=value without their sysparm_ prefix.
func (r rig) get(path string, params ...string) response {
	return r.do("GET", target(path, params...), "")
}

func target(path string, params ...string) string {
	query := url.Values{}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		query.Set("sysparm_"+name, value)
	}
	return "/api/now/" + path + "?" + query.Encode()
}

func (r rig) rows(table string, params ...string) []row {
	r.t.Helper()
	answer := r.get("table/"+table, append(params, "exclude_reference_link=true")...)
	equal(r.t, answer.status, 200)
	return decode[struct{ Result []row }](r.t, answer.body).Result
}

// column lists one field of a page, joined by spaces.
func (r rig) column(table, name string, params ...string) string {
	r.t.Helper()
	var values []string
	for _, found := range r.rows(table, append(params, "fields="+name)...) {
		values = append(values, found[name])
	}
	return strings.Join(values, " ")
}

func (r rig) ids(table string, params ...string) string {
	r.t.Helper()
	return r.column(table, "sys_id", params...)
}

func decode[T any](t *testing.T, body string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		t.Fatalf("%v in %.300s", err, body)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%.600q lacks %q", text, part)
	}
}
