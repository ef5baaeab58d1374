package admin_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

func rowOf(name string) string { return fmt.Sprintf(`#streams tbody:has(.name[title=%q]) `, name) }

func pageSummary(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{file: "  - {table: problem, active: false}\n"})
	current := status.Stream{
		Name: "incident", CursorTime: noon, ReconciledAt: time.Now().Add(-210 * time.Minute), ReconcileSeconds: 86400, Repaired: status.Repairs{Stale: 2, Extra: 1},
	}
	w.set(current, status.Stream{Name: "share:nightly", Phase: status.PhaseScheduled, NextDue: noon})
	p := open(t, browser, w.url+"/ui")
	const summary = "#health, #health-note, #lag-note"
	p.shows(summary, "All is well", "3 streams healthy · 1 inactive", "every stream is current")
	p.shows("#reconciled, #reconciled-note, "+rowOf("incident")+".reconciled", "3h ago", "3 rows repaired since", "Reconciled 3h ago, 3 repaired")
	p.shows(rowOf("problem")+":is(.state, button)", "Inactive")
	p.shows(rowOf("share:nightly")+":is([data-tone=good], .phase, .reconciled, button)", "Scheduled", "Next due 2025-03-09 12:00 UTC", "Has not run yet", "Pause")

	w.ask("PUT /connectors/incident/pause").has(202)
	w.set(status.Stream{Name: "sys_user", Phase: status.PhaseBackfill})
	p.poll()
	p.shows(summary, "2 behind", "incident: paused · sys_user: backfilling · 1 inactive", "")

	w.set(status.Stream{Name: "sys_user", Attention: []string{status.HiddenRows}, Waiting: "rate limited", RetryAt: time.Now().Add(59 * time.Minute)})
	p.poll()
	p.shows("#health, #health-note", "1 needs attention", "sys_user: hidden rows · incident: paused · 1 inactive")
	p.says(rowOf("sys_user")+".note", "rate limited; next try in 5")
	first := p.MustElement(rowOf("sys_user") + ".countdown").MustText()
	p.until(rowOf("sys_user")+".countdown", first, func(got, first string) bool { return got != first && strings.Contains(got, "next try in 5") })

	w.broker.Stop()
	p.poll()
	p.shows("#health", "Waiting for Kafka")
	p.click(`[aria-label="Pause sys_user"]`)
	p.toasted("bad", "nothing was changed")
}

func pageRowsStayPut(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{})
	w.set(status.Stream{Name: "a_first", Warnings: []string{"a note that will go"}})
	p := open(t, browser, w.url+"/ui")
	p.shows("#streams .name", "a_first", "incident", "sys_user")
	at := *p.MustElement(`[aria-label="Pause sys_user"]`).MustShape().OnePointInside()
	pointed := func() string {
		return p.MustEval(`(x, y) => document.elementFromPoint(x, y).ariaLabel`, at.X, at.Y).Str()
	}
	check(t, p.Mouse.MoveTo(at))
	check(t, p.Mouse.Click(proto.InputMouseButtonLeft, 1))
	p.shows("#streams .state", "Running", "Running", "Paused")
	p.toasted("good", "Asked to pause sys_user.")
	equal(t, pointed(), "Resume sys_user")
	check(t, p.Mouse.Click(proto.InputMouseButtonLeft, 2))

	// Notes go from above the pointer, and others come.
	w.set(status.Stream{Name: "a_first"})
	p.poll()
	p.shows("#streams .note")
	equal(t, pointed(), "Resume sys_user")
	w.set(status.Stream{Name: "incident", State: status.Failed, Error: "no access", Remedy: "grant it", Warnings: []string{"one", "two"}})
	p.poll()
	p.shows("#streams .state", "Running", "Failed", "Paused")
	equal(t, pointed(), "Resume sys_user")
	equal(t, []status.State{w.store.Target("a_first"), w.store.Target("incident"), w.store.Target("sys_user")}, []status.State{status.Running, status.Running, status.Paused})

	p.Mouse.MustMoveTo(1, 1)
	p.poll()
	p.shows("#streams .name", "incident", "sys_user", "a_first")

	// The keyboard holds the rows as the pointer does.
	p.MustElement(rowOf("a_first") + ".name").MustFocus()
	p.Keyboard.MustType(input.Tab, input.Enter)
	p.shows("#streams .state", "Failed", "Paused", "Paused")
	p.shows("#streams .name", "incident", "sys_user", "a_first")
	equal(t, p.MustEval(`() => document.activeElement.ariaLabel`).Str(), "Resume a_first")
}

func pageRestartFailsAgain(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{})
	failed := status.Stream{Name: "incident", State: status.Failed, Error: "no access", Counts: status.Counts{Errors: 1}}
	w.set(failed)
	w.change(func() { w.restarted = status.Stream{Restarting: true, Counts: failed.Counts} })
	p := open(t, browser, w.url+"/ui")
	p.click(`[aria-label="Restart incident"]`)
	p.shows(rowOf("incident")+".state, #toast[data-tone=busy]", "Restarting", "Restarting incident…")
	failed.Counts.Errors++
	w.set(failed)
	p.poll()
	p.toasted("bad", "incident has failed again: no access")
}

func pageResync(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{busy: true})
	p := open(t, browser, w.url+"/ui")
	p.click(`[aria-label="Resync incident"]`)
	p.enter("#resync [name=filter]", "slow=true")
	p.click("#resync [type=submit]")
	<-w.validating
	p.click("#resync [type=button]")
	p.toasted("good", "Asked to cancel the resync of incident.")
	p.click(`[aria-label="Resync sys_user"]`)
	p.shows("#resync :is(h2, [role=alert], [type=submit])", "Resync sys_user", "Resync")
	if requests := w.store.Requests()["incident"]; len(requests) != 1 || requests[0].Action != cursor.Cancel || requests[0].Group == "" {
		t.Errorf("these requests wait: %+v", requests)
	}

	p.click("#resync [type=submit]")
	note := rowOf("sys_user") + ".resync "
	p.shows(note+"p", "Resync0 rows read")
	progress := status.Resync{ID: w.store.Requests()["sys_user"][0].ResyncID(), State: status.ResyncRunning, Progress: status.Progress{Rows: 12000, Total: 30000}, Published: 12000}
	check(t, w.cluster.Put(t.Context(), w.store.Record(cursor.KindResync, "sys_user", cursor.Marshal(progress))))
	p.poll()
	p.shows(note+"p", "Resync12,000 of 30,000 rows read")
	equal(t, p.MustElement(note+"progress").MustProperty("value").Num(), 0.4)
	w.set(status.Stream{Name: "sys_user", WindowOpens: time.Now().Add(210 * time.Minute)})
	p.poll()
	p.says(note+"p", "waits, since backfill_window is closed; 12,000 of 30,000 rows read; next try in 3h")
	p.click(note + "button")
	p.shows(note+":is(p, button)", "Resynccancelled after 12,000 rows")
}

func pageDetails(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{})
	w.change(func() {
		for range 50 {
			w.details.Pages = append(w.details.Pages, status.Page{At: noon, Pass: "tail", Query: strings.Repeat("sys_updated_on>=2025-03-09 12:00:00^", 4)})
		}
		w.details.Items = []status.Item{{At: noon, ID: strings.Repeat("a1", 16), Action: "update", Outcome: status.Published}}
	})
	p := open(t, browser, w.url+"/ui?q=incident")
	p.MustSetViewport(390, 800, 1, false)
	step := func() int { return p.MustEval(`() => navigation.currentEntry.index`).Int() }
	first := step()
	for range 2 {
		p.click("#streams .name")
		p.says("#items .code", "a1a1")
		p.click("#details form button")
		p.MustWait(`() => !location.hash`)
		equal(t, step(), first)
	}

	p.click("#streams .name")
	p.says("#items .code", "a1a1")
	box := func(selector string) *proto.DOMRect { return p.MustElement(selector).MustShape().Box() }
	if query, items := box("#pages .code"), box("#items"); query.Width < 300 || items.Y > 1600 {
		t.Errorf("a query is %v px wide, and the items start at %v px", query.Width, items.Y)
	}
	equal(t, p.MustEval(`() => [document.documentElement, document.querySelector("#details")].some((e) => e.scrollWidth > e.clientWidth)`).Bool(), false)
	p.MustEval(`() => history.back()`)
	p.shows("#details h2")
	equal(t, p.MustEval(`() => location.search`).Str(), "?q=incident")
}

func pageCannotStart(t *testing.T, browser *rod.Browser) {
	w := start(t, setup{cannotStart: errors.New("no broker answers")})
	p := open(t, browser, w.url+"/ui#stream=incident")
	p.shows("#banner, #health", "This worker cannot start: no broker answers", "Cannot start")
	w.started()
	p.poll()
	p.shows("#health, #details h2", "All is well", "incident")
}
