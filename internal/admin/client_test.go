package admin_test

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

// answer is checked against JSON text, so that no expectation shares a type with the server.
type answer struct {
	t      *testing.T
	asked  string
	code   int
	header http.Header
	body   string
}

// ask sends "METHOD /path" or "METHOD /path body". Headers are "Name: value".
func (w *worker) ask(line string, headers ...string) answer {
	w.t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request := must(http.NewRequestWithContext(w.t.Context(), parts[0], w.url+parts[1], strings.NewReader(parts[2])))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
	response, err := w.client.Do(request)
	check(w.t, err)
	defer func() { _ = response.Body.Close() }()
	a := answer{w.t, line[:min(len(line), 200)], response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
	if strings.Contains(a.body, secretMark) {
		w.t.Errorf("%s: the answer holds a secret: %s", a.asked, a.body)
	}
	return a
}

func (a answer) has(code int) answer {
	a.t.Helper()
	if a.code != code {
		a.t.Fatalf("%s: status %d, want %d: %s", a.asked, a.code, code, a.body)
	}
	return a
}

func (a answer) isEmpty(code int) {
	a.t.Helper()
	if a.has(code).body != "" {
		a.t.Errorf("%s: got %s, want no body", a.asked, a.body)
	}
}

func (a answer) is(code int, want string) {
	a.t.Helper()
	a.has(code).at("", want)
}

// at compares the value under a path such as "tasks/0/state". An array's item may also be named by its
// value's name, as Connect's validation gives it.
func (a answer) at(path, want string) answer {
	a.t.Helper()
	var wanted any
	check(a.t, json.Unmarshal([]byte(want), &wanted))
	if got := a.value(path); !reflect.DeepEqual(got, wanted) {
		a.t.Errorf("%s: at %q\n got %s\nwant %s", a.asked, path, must(json.Marshal(got)), want)
	}
	return a
}

func (a answer) value(path string) any {
	a.t.Helper()
	var value any
	if err := json.Unmarshal([]byte(a.body), &value); err != nil || a.header.Get("Content-Type") != "application/json" {
		a.t.Fatalf("%s: not JSON: %s %s", a.asked, a.header.Get("Content-Type"), a.body)
	}
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		value = child(value, step)
	}
	return value
}

func child(parent any, step string) any {
	if object, ok := parent.(map[string]any); ok {
		return object[step]
	}
	items, _ := parent.([]any)
	for i, item := range items {
		if step == string(rune('0'+i)) || child(child(item, "value"), "name") == step {
			return item
		}
	}
	return nil
}

// refuses expects Connect's error, with each of the words in its message.
func (a answer) refuses(code int, words ...string) answer {
	a.t.Helper()
	body, _ := a.has(code).value("").(map[string]any)
	message, _ := body["message"].(string)
	if len(body) != 2 || body["error_code"] != float64(code) || message == "" {
		a.t.Errorf("%s: not Connect's error: %s", a.asked, a.body)
	}
	mentions(a.t, message, words...)
	return a
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
