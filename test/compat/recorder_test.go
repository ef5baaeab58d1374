package compat

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
)

// workerStart is when a recording's first worker starts: an hour after virtual time begins.
var workerStart = time.Date(2000, 1, 1, 1, 0, 0, 0, time.UTC)

// recorder drives today's code into a phase.
type recorder struct {
	*world
	phase phase
}

func (w *world) record(p phase) recording {
	w.settings = p.settings
	for n := range 12 {
		values := row{"name": fmt.Sprint("Item ", n), "code": fmt.Sprint("C-", n), "amount": fmt.Sprint(n)}
		w.Instance.Insert(items, values, simulator.WithID(id(n)), simulator.WithTime(time.Now().AddDate(0, 0, -2*n)))
	}
	if p.messages {
		w.fillKinds()
	}
	time.Sleep(time.Until(workerStart))
	p.reach(recorder{w, p})
	return w.capture()
}

func (w *world) fillKinds() {
	for n, values := range []row{
		{
			"name": "Żółć \"quoted\" <b>\n\\ 😀", "amount": "-42", "big": "9007199254740993", "price": "12.30", "ratio": "0.125", "cost": "1234.5600",
			"ready": "true", "day": "2025-03-09", "due": "2025-03-09 14:05:07", "opens": "1970-01-01 08:30:00", "takes": "1970-01-02 03:04:05",
			"item": id(1), "spares": id(2) + "," + id(3), "state": "2", "pin": simulator.SecretMarker + "1",
		},
		{},
		{"name": "Values that do not fit", "amount": "many", "day": "soon", "item": "dangling"},
		{"name": strings.Repeat("Too large for the topic. ", 200)},
		{"name": "To be deleted", "ready": "false", "state": "1"},
	} {
		w.Instance.Insert(kinds, values, simulator.WithID(fmt.Sprintf("%x%031d", 1+3*n, n)))
	}
}

// missingMark returns a mark that no line of the state topics matches, or "".
func (p phase) missingMark(state string) string {
	for _, mark := range p.marks {
		if !regexp.MustCompile(mark).MatchString(state) {
			return mark
		}
	}
	return ""
}

// awaitMarks slows the instance down, and returns as soon as the phase is reached.
func (r recorder) awaitMarks() {
	r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
	state := func() string {
		return lines(r.T, append(r.read("nowstream.offsets"), r.read("nowstream.ledger")...)...)
	}
	for deadline := time.Now().Add(2 * time.Minute); r.phase.missingMark(state()) != ""; time.Sleep(400 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.T.Fatalf("nothing has matched %s; the state is now:\n%s", r.phase.missingMark(state()), state())
		}
	}
}

func (r recorder) crashWorker() {
	defer r.Start(r.settings).Crash()
	r.awaitMarks()
}

func (r recorder) crashExport() {
	ctx, cancel := context.WithCancel(context.Background())
	link, ended := r.Network.NewLink(), make(chan error)
	go func() { ended <- r.export(ctx, link) }()
	defer func() {
		link.Sever()
		cancel()
		if err := <-ended; err == nil || r.T.Failed() {
			r.T.Errorf("the share was not cut off halfway, and ended with: %v", err)
		}
	}()
	r.awaitMarks()
}

func (r recorder) follow(table string) {
	worker := r.Start(r.settings)
	time.Sleep(time.Minute)
	r.edit(table)
	time.Sleep(2 * time.Minute)
	worker.Stop()
}

func (r recorder) followEdits() { r.follow(items) }
func (r recorder) followKinds() { r.follow(kinds) }

// requestSet asks a stream that has never run to skip its backfill.
func (r recorder) requestSet() {
	r.Request(cursor.Request{Stream: items, Action: cursor.Set, Time: time.Now().UTC()})
}
