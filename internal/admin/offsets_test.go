package admin_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

var noon = time.Date(2025, 3, 9, 12, 0, 0, 0, time.UTC)

func (w *worker) storeCursor(value []byte) {
	check(w.t, w.cluster.Put(w.t.Context(), w.store.Record(cursor.KindCursor, "incident", value)))
}

func offsetsOf(offset string) string {
	return `{"offsets": [{"partition": {"table": "incident"}, "offset": ` + offset + `}]}`
}

func TestOffsetsAreReadAndRestored(t *testing.T) {
	w := start(t, setup{})
	w.ask("GET /connectors/incident/offsets").is(200, `{"offsets": []}`)
	w.storeCursor(cursor.Cursor{Generation: 1, Began: noon}.Marshal())
	w.ask("GET /connectors/incident/offsets").is(200, offsetsOf(`{"time": "2025-03-09T12:00:00Z"}`))

	c := cursor.Cursor{Source: cursor.Source{Table: "incident"}, Began: noon, Settled: noon, Tail: noon.Add(time.Hour)}
	w.storeCursor(c.Marshal())
	saved := w.ask("GET /connectors/incident/offsets")
	saved.is(200, offsetsOf(`{"time": "2025-03-09T13:00:00Z", "settled": "2025-03-09T12:00:00Z"}`))
	w.ask("PUT /connectors/incident/stop").has(204)
	w.ask("PATCH /connectors/incident/offsets " + saved.body).has(200)
	equal(t, w.requests(), []cursor.Request{{Stream: "incident", Action: cursor.Set, Time: c.Tail}})

	c.Backfill = &cursor.Backfill{Ranges: []cursor.Range{{}}, Rows: 5, Total: 9}
	w.storeCursor(c.Marshal())
	saved = w.ask("GET /connectors/incident/offsets").at("offsets/0/offset/backfill", `{"rows": 5, "total": 9}`)
	w.ask("PATCH /connectors/incident/offsets "+saved.body).refuses(400, "would skip the rest")

	w.storeCursor([]byte("{"))
	w.ask("GET /connectors/incident/offsets").refuses(500, "offsets reset incident")
	w.ask("DELETE /connectors/incident/offsets").has(200)
}

func TestOffsetsChangeOnlyWhileStopped(t *testing.T) {
	owner, w := startPair(t, setup{})
	owner.keepActing()
	const patch = "PATCH /connectors/incident/offsets "
	for _, action := range []string{"resume", "pause"} {
		w.ask("PUT /connectors/incident/" + action).has(202)
		w.ask(patch+offsetsOf(`{"time": "2025-03-09"}`)).refuses(400, "STOPPED", "/connectors/incident/stop")
		w.ask("DELETE /connectors/incident/offsets").refuses(400, "STOPPED")
	}
	w.ask("PUT /connectors/incident/stop").has(204)
	for body, want := range map[string]string{
		"":                "one offset",
		`{"offsets": []}`: "one offset",
		`{"offsets": [{"partition": {"table": "problem"}, "offset": null}]}`: `{"table": "incident"}`,
		`{"offsets": [{"partition": {"table": "incident"}}]}`:                "no offset",
		offsetsOf(`{}`):                          "not a date",
		offsetsOf(`{"timestamp": "2025-03-09"}`): "timestamp",
		offsetsOf(`{"time": 17}`):                "unexpected number",
		offsetsOf(`{"time": "03/04/2025"}`):      "ambiguous",
		offsetsOf(`{"time": "2999-01-01"}`):      "has passed",
	} {
		w.ask(patch+body).refuses(400, want)
	}
	equal(t, owner.requests(), nil)

	altered := `{"message": "The offsets for this connector have been altered successfully"}`
	w.ask(patch+offsetsOf(`{"time": "2025-03-09T13:00:00+01:00"}`)).is(200, altered)
	w.ask(patch+offsetsOf(`null`)).is(200, altered)
	w.ask("DELETE /connectors/incident/offsets").is(200, `{"message": "The offsets for this connector have been reset successfully"}`)
	reset := cursor.Request{Stream: "incident", Action: cursor.Reset}
	equal(t, owner.requests(), []cursor.Request{{Stream: "incident", Action: cursor.Set, Time: noon}, reset, reset})
}

func TestAResyncIsShownAndCancelled(t *testing.T) {
	w := start(t, setup{busy: true})
	const path = " /connectors/incident/resync"
	w.ask("GET"+path).refuses(404, "no resync")
	w.ask("DELETE"+path).refuses(404, "no resync")
	w.ask("DELETE"+path+"?id=").refuses(400, "leave id out")
	w.ask("POST"+path+"?id=a/b").refuses(400, "letters")

	w.ask("POST"+path+`?id=first {"ids": ["a1", "b2"]}`).has(202).at("id", `"first"`)
	second := w.ask("POST" + path).has(202).value("id")
	w.ask("GET"+path).is(200, `{"id": "first", "state": "running", "rows": 0, "total": 2, "published": 0, "queued": 1, "summary": "0 of 2 rows read; 1 more queued"}`)
	w.ask("DELETE" + path + "?id=first").has(202)
	w.ask("PUT /connectors/incident/pause").has(202)
	equal(t, w.ask("GET"+path).at("state", `"waiting"`).at("waiting", `"the stream is paused"`).value("id"), second)
	w.ask("DELETE" + path).has(202)
	w.ask("GET /status").at("streams/0/resync/state", `"cancelled"`)
}

func TestResync(t *testing.T) {
	w := start(t, setup{})
	const resync = "POST /connectors/incident/resync "
	file := filepath.Join(t.TempDir(), "ids")
	check(t, os.WriteFile(file, []byte("a1\n"), 0o600))
	for body, want := range map[string]string{
		`{"ids": [` + strconv.Quote("@"+file) + `]}`:        "reads no file",
		`{"ids": ["a1", ` + strconv.Quote(" @"+file) + `]}`: "reads no file",
		`{"ids": []}`:                "empty",
		`{"ids": [" "]}`:             "empty",
		`{"ids": ["a^ORb"]}`:         "cannot be a sys_id",
		`{"id": ["a1"]}`:             `"id"`,
		`{"filter": "priorty=1"}`:    "did you mean priority",
		`{"filter": "not a filter"}`: "not a filter",
		`{} {"ids": ["a1"]}`:         "more follows",
	} {
		w.ask(resync+body).refuses(400, want)
	}
	equal(t, w.requests(), nil)

	w.ask(resync).has(202)
	w.ask(resync + `{"ids": ["a1", "b2", "a1"], "filter": "priority=1"}`).has(202)
	equal(t, w.requests(), []cursor.Request{
		{Stream: "incident", Action: cursor.Resync},
		{Stream: "incident", Action: cursor.Resync, IDs: []string{"a1", "b2"}, Filter: "priority=1"},
	})
}

func TestAScheduledShareTakesNoRequests(t *testing.T) {
	w := start(t, setup{})
	w.set(status.Stream{Name: "share:nightly"})
	w.ask("PUT /connectors/share:nightly/stop").has(204)
	for _, request := range []string{
		"POST /connectors/share:nightly/restart", "POST /connectors/share:nightly/restart?includeTasks=true",
		"POST /connectors/share:nightly/tasks/0/restart", "POST /connectors/share:nightly/resync",
		"DELETE /connectors/share:nightly/offsets", "PATCH /connectors/share:nightly/offsets " + offsetsOf("null"),
	} {
		w.ask(request).refuses(400, "nowstream share nightly")
	}
	if stored := w.requests(); len(stored) > 0 {
		t.Errorf("stored %+v", stored)
	}
}
