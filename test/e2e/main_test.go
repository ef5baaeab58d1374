package e2e_test

import (
	"flag"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	// The import makes a change to the program invalidate cached results.
	_ "github.com/nowstream/nowstream/internal/cli"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	e2e.Main(m)
}

// brisk makes a worker notice changes soon.
var brisk = []string{"NOWSTREAM_POLL_INTERVAL=250ms", "NOWSTREAM_SWEEP_INTERVAL=2s"}

const listening = "NOWSTREAM_LISTEN=127.0.0.1:0"

// streamStatus is what users read from `status --json`.
type streamStatus struct {
	Name, State, Health, Phase, Error, Remedy string
	Worker                                    string `json:"worker_id"`
	DeadLetterRows                            int    `json:"dead_letter_rows"`
	Counts                                    struct{ Inserts, Updates, Deletes int }
}

func statuses(s *e2e.Site) map[string]streamStatus {
	s.T.Helper()
	byName := map[string]streamStatus{}
	for _, stream := range e2e.Decode[[]streamStatus](s.Run("status", "--json")) {
		byName[stream.Name] = stream
	}
	return byName
}

func awaitState(s *e2e.Site, stream, state string) {
	s.T.Helper()
	e2e.Until(s.T, stream+" is "+state, func() bool { return statuses(s)[stream].State == state })
}

// streamOffset is what users read from `offsets list --json`.
type streamOffset struct {
	Stream string
	Cursor *struct {
		Tail     string
		Backfill *struct{ Rows int }
	}
	Requests []struct{ Action, Filter string }
}

func offsets(s *e2e.Site) []streamOffset {
	s.T.Helper()
	return e2e.Decode[[]streamOffset](s.Run("offsets", "list", "--json"))
}

// call sends a request to a worker's API, demands the status, and returns the body.
func call(t *testing.T, method, url, body string, status int) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != status {
		t.Fatalf("%s %s: %d, want %d: %s", method, url, response.StatusCode, status, answer)
	}
	return string(answer)
}

// idsFrom returns, sorted, the ids of a table's messages that have an origin.
func idsFrom(s *e2e.Site, table, origin string) (ids []string) {
	for _, m := range s.Messages(s.Topic(table)) {
		if m.Headers["nowstream.origin"] == origin {
			ids = append(ids, m.ID())
		}
	}
	slices.Sort(ids)
	return ids
}

func lastAbout(s *e2e.Site, table, id string) (last rig.Message) {
	for _, m := range s.Messages(s.Topic(table)) {
		if m.ID() == id {
			last = m
		}
	}
	return last
}

func matches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		t.Errorf("nothing matches %s in:\n%s", pattern, text)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
