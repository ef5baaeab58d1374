package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/proto"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

func TestPageIsServedUnderAStrictPolicy(t *testing.T) {
	w := start(t, setup{})
	for _, path := range []string{"/ui", "/ui/"} {
		page := w.ask("GET " + path).has(200)
		mentions(t, page.body, "<title>nowstream</title>")
		mentions(t, page.header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
		equal(t, page.header.Get("X-Content-Type-Options"), "nosniff")
	}
	equal(t, w.ask("GET /ui/main.js").has(200).header.Get("Content-Type"), "text/javascript; charset=utf-8")
}

func TestPage(t *testing.T) {
	t.Parallel()
	browser := launchChromium(t)
	for name, test := range map[string]func(*testing.T, *rod.Browser){
		"hostile text stays text":            pageWithHostileText,
		"changes ask for the token":          pageWithAToken,
		"another worker's streams":           pageOnAnotherWorker,
		"a thousand streams":                 pageWithAThousandStreams,
		"under a prefix, then offline":       pageBehindAProxy,
		"the summary tells the truth":        pageSummary,
		"rows stay put":                      pageRowsStayPut,
		"a restart that fails again":         pageRestartFailsAgain,
		"a resync, and its cancellation":     pageResync,
		"details, narrow and in the history": pageDetails,
		"a worker that cannot start":         pageCannotStart,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func pageWithHostileText(t *testing.T, browser *rod.Browser) {
	const name = `<img src=x onerror="faults.push('name')">?#%&'`
	const text = `</td></script><script>faults.push('text')</script><img src=x onerror=faults.push(1)> &amp;`
	w := start(t, setup{})
	w.set(status.Stream{Name: name, State: status.Failed, Error: "cause " + text, Remedy: "remedy " + text, Warnings: []string{text}})
	w.change(func() {
		w.details.Pages = []status.Page{{At: noon, Pass: "tail", Query: text, Rows: 2, Millis: 40}}
		w.details.Items = []status.Item{{At: noon, ID: text, Action: "update", Outcome: status.DeadLetter}, {At: noon, ID: "b2", Action: "insert", Outcome: status.Published}}
	})
	p := open(t, browser, w.url+"/ui")
	p.shows("#streams .name", name, "incident", "sys_user")
	p.shows("#streams .note p", "Causecause "+text, "Remedyremedy "+text, "Warning"+text)
	p.shows("#health", "1 failed")

	p.click("#streams .name")
	p.shows("#details h2", name)
	p.shows("#pages td", "12:00:00", "tail", text, "2", "40 ms")
	p.shows("#items .code", text, "b2")
	p.enter("#item-search", "dead letter")
	p.shows("#items td", "12:00:00", text, "update", "dead letter")

	p.click(`#details [aria-label^="Restart"]`)
	p.shows("#details .state", "Running")
	p.toasted("good", name+" runs again.")
	p.click(`#details [aria-label^="Pause"]`)
	p.shows("#details .state", "Paused")
	p.toasted("good", "Asked to pause "+name+".")
	equal(t, w.store.Target(name), status.Paused)
	p.click(`#details [aria-label^="Resume"]`)
	p.shows("#details .state", "Running")
	p.toasted("good", "Asked to resume "+name+".")

	p.click(`#details [aria-label^="Resync"]`)
	p.shows("#resync h2", "Resync "+name)
	p.enter("#resync [name=ids]", "a1,\nb2")
	p.enter("#resync [name=filter]", "priorty=1")
	p.click("#resync [type=submit]")
	p.says("#resync [role=alert]", "did you mean priority?")
	p.enter("#resync [name=filter]", "priority=1")
	p.click("#resync [type=submit]")
	p.toasted("good", "Asked to resync "+name+".")
	equal(t, w.requests(), []cursor.Request{
		{Stream: name, Action: cursor.Restart},
		{Stream: name, Action: cursor.Resync, IDs: []string{"a1", "b2"}, Filter: "priority=1"},
	})
	equal(t, p.MustEval(`() => document.querySelectorAll("img, script").length`).Int(), 2) // the logo, and the page's own script
	p.click("#details form button")
	p.shows("#details h2")
}

func pageWithAToken(t *testing.T, browser *rod.Browser) {
	const accented = token + "-é€"
	w := start(t, setup{public: true, file: "admin_token: " + accented})
	p := open(t, browser, w.url+"/ui")
	p.click(`[aria-label="Pause incident"]`)
	p.click("#token [type=button]")
	p.toasted("bad", "Nothing was changed")

	p.click(`[aria-label="Pause incident"]`)
	p.enter("#token input", "wrong")
	p.click("#token [type=submit]")
	p.says("#token [role=alert]", "refused")
	equal(t, w.store.Target("incident"), status.Running)
	p.enter("#token input", accented)
	p.click("#token [type=submit]")
	p.shows("#streams .state", "Paused", "Running")
	p.toasted("good", "Asked to pause incident.")
	p.click(`[aria-label="Resume incident"]`)
	p.shows("#streams .state", "Running", "Running")
}

func pageOnAnotherWorker(t *testing.T, browser *rod.Browser) {
	owner, other := startPair(t, setup{})
	p := open(t, browser, other.url+"/ui#stream=incident")
	p.says("#elsewhere", "its owner, one:8083")
	p.shows("#streams .owner", "one:8083", "one:8083")

	// The rate follows the times of the owner's reports, not those of the page's polls.
	began := time.Now()
	report := func(worker string, after time.Duration, inserts int64) {
		streams := []status.Stream{{Name: "incident", State: status.Running, Counts: status.Counts{Inserts: inserts}, Backfill: &status.Progress{Rows: 250, Total: 1000}}}
		check(t, owner.store.Publish(t.Context(), cursor.Report{Partition: owner.store.Partition("incident"), Worker: worker, At: began.Add(after), Streams: streams}))
		p.poll()
		p.says("#streams .published", fmt.Sprint(inserts))
	}
	const rate = `#streams tbody:has([title="incident"]) .rate`
	report("three:8083", 0, 111)
	p.shows(rate, "–")
	report("three:8083", 10*time.Second, 611)
	p.shows(rate, "50")
	p.shows("#rate", "50")
	p.says("#facts", "25% of 1,000 rows")
	if p.MustElement("#details .line").MustEval(`() => this.getAttribute("d")`).Str() == "" {
		t.Error("the chart is empty")
	}
	report("four:8083", 20*time.Second, 987) // A new owner counts from zero.
	p.shows(rate, "–")
}

func pageWithAThousandStreams(t *testing.T, browser *rod.Browser) {
	streams := make([]status.Stream, 998)
	for i := range streams {
		streams[i] = status.Stream{Name: fmt.Sprint("u_table_", i), Counts: status.Counts{Updates: int64(i)}}
	}
	streams[900].State, streams[900].Error = status.Failed, "no access"
	streams[800].LagSeconds, streams[800].CursorTime = 600, noon
	streams[700].Waiting = "rate limited"
	w := start(t, setup{})
	w.set(streams...)
	p := open(t, browser, w.url+"/ui")
	const top = "#streams tbody:nth-of-type(-n+4) .name"
	p.shows(top, "u_table_900", "u_table_800", "u_table_700", "incident")
	p.shows("#lag, #lag-note", "10m", "u_table_800")
	p.shows("#filters b", "1,000", "1", "2", "997")
	equal(t, len(p.MustElements("#streams tbody")), 50)
	p.click("#next")
	p.shows("#range", "51–100 of 1,000")
	p.click("[data-sort=published]")
	p.shows(top, "u_table_997", "u_table_996", "u_table_995", "u_table_994")
	p.click("[data-sort=published]")
	p.shows(top, "incident", "sys_user", "u_table_0", "u_table_1")
	p.click("#filters [value=behind]")
	p.shows("#streams .state", "Waiting", "Lagging")
	p.enter("#search", "RATE table")
	p.shows("#streams .name", "u_table_700")
	p.MustReload().MustWaitLoad()
	p.shows("#streams .name", "u_table_700")
	p.shows(`#filters [aria-pressed=true], [aria-sort=ascending]`, "Behind1", "Published")
	p.enter("#search", "nothing")
	p.shows("#empty", "No stream matches.")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		check(t, proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}.Call(p))
		backgrounds[p.MustEval(`() => getComputedStyle(document.body).backgroundColor`).Str()] = true
	}
	equal(t, len(backgrounds), 2)
}

func pageBehindAProxy(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{})
	proxy := httptest.NewServer(http.StripPrefix("/tools/nowstream", httputil.NewSingleHostReverseProxy(must(url.Parse(w.url)))))
	defer proxy.Close()
	p := open(t, browser, proxy.URL+"/tools/nowstream/ui/")
	p.shows("#live, #health", "Live", "All is well")
	p.click("#streams .name")
	p.shows("#details .state", "Running")
	proxy.Close()
	p.poll()
	p.shows("#live, #health, #details .state", "Offline", "Offline", "Unknown")
	p.says("#details-banner", "Offline. The worker cannot be reached.")
	p.shows("#details [aria-disabled=true]:not([hidden])", "Pause", "Resync")
	p.says("#banner", "This is how things stood at")
	p.shows("#streams .name", "incident", "sys_user")
}
