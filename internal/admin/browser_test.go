package admin_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"

	"github.com/nowstream/nowstream/test/testtool"
)

// browserPatience only ends a test that would otherwise hang.
const browserPatience = 90 * time.Second

func launchChromium(t *testing.T) *rod.Browser {
	program := testtool.Path(t, "chromium")
	// Not t.TempDir, which fails the test if a last child process still writes there.
	profile := must(os.MkdirTemp("", "chromium"))
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-port=0", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	command := exec.CommandContext(t.Context(), program, append(flags, "about:blank")...)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = 5 * time.Second
	log := must(command.StderrPipe())
	check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait()
		_ = os.RemoveAll(profile)
	})
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if address, ok := strings.CutPrefix(lines.Text(), "DevTools listening on "); ok {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return rod.New().ControlURL(address).NoDefaultDevice().MustConnect()
		}
		said = append(said, lines.Text())
	}
	t.Fatalf("Chromium did not start:\n%s", strings.Join(said, "\n"))
	return nil
}

// tab is the status page, open in the browser.
type tab struct {
	*rod.Page
	t *testing.T
}

// watch collects what the page must never do.
const watch = `window.faults = [];
addEventListener("error", (e) => faults.push(e.message ?? "failed to load " + e.target.outerHTML), true);
addEventListener("unhandledrejection", (e) => faults.push(String(e.reason)));
addEventListener("securitypolicyviolation", (e) => faults.push(e.violatedDirective + " " + e.blockedURI));`

// recordToasts keeps every toast, since one may fade before a slow test looks.
const recordToasts = `window.toasts = [];
addEventListener("beforetoggle", ({ target, newState }) => {
  if (target.id === "toast" && newState === "open") toasts.push(target.dataset.tone + ": " + target.textContent);
}, true);`

func open(t *testing.T, browser *rod.Browser, url string) tab {
	ctx, cancel := context.WithTimeout(context.Background(), browserPatience)
	page := browser.MustPage().Context(ctx).WithPanic(func(err any) {
		t.Helper()
		t.Fatal(err)
	})
	page.MustSetViewport(1360, 860, 1, false).MustEvalOnNewDocument(watch + recordToasts)
	page.MustNavigate(url)
	t.Cleanup(func() {
		defer cancel()
		if !t.Failed() {
			equal(t, page.MustEval(`() => faults.join("\n")`).Str(), "")
			page.MustClose()
		}
	})
	return tab{page, t}
}

// shows waits until the visible elements that match have these texts.
func (p tab) shows(selector string, texts ...string) {
	p.t.Helper()
	p.until(selector, strings.Join(texts, " | "), func(got, want string) bool { return got == want })
}

// says waits until the text is somewhere in the visible elements that match.
func (p tab) says(selector, text string) {
	p.t.Helper()
	p.until(selector, text, strings.Contains)
}

// toasted waits until the latest toast begins with this tone and text.
func (p tab) toasted(tone, text string) {
	p.t.Helper()
	p.await(`() => toasts.at(-1) ?? ""`, "the toast", tone+": "+text, strings.HasPrefix)
}

func (p tab) until(selector, want string, fits func(got, want string) bool) {
	p.t.Helper()
	p.await(`(s) => [...document.querySelectorAll(s)].filter((e) => e.checkVisibility()).map((e) => e.textContent).join(" | ")`, selector, want, fits)
}

// await calls a function in the page with the selector until its result fits.
func (p tab) await(function, selector, want string, fits func(got, want string) bool) {
	p.t.Helper()
	var got string
	for {
		result, err := p.Eval(function, selector)
		if err == nil {
			if got = result.Value.Str(); fits(got, want) {
				return
			}
		}
		if p.GetContext().Err() != nil {
			p.t.Fatalf("%s shows %q, want %q", selector, got, want)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (p tab) click(selector string) {
	p.t.Helper()
	p.MustElement(selector).MustClick()
}

func (p tab) enter(selector, text string) {
	p.t.Helper()
	p.MustElement(selector).MustSelectAllText().MustInput(text)
}

// poll has the page ask for the status now, as it does after a change.
func (p tab) poll() { p.MustEval(`() => document.dispatchEvent(new Event("streamchange"))`) }
