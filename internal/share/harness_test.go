package share_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	items   = "u_item"
	gadgets = "u_gadget"
	topic   = "servicenow.share.x"
	secret  = simulator.SecretMarker + "1"
)

type row = simulator.Row

// world runs the share x in virtual time. It has a table of items, with a child class of gadgets.
type world struct {
	*rig.Rig
	// preamble goes before the share in the configuration.
	preamble string
}

func within(t *testing.T, count int, test func(w *world, ids []string)) {
	t.Helper()
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.CreateTable(simulator.Table{Name: items, Extendable: true, Audit: true, NumberPrefix: "ITM", Columns: []simulator.Column{
			{Name: "name"}, {Name: "note", Default: "a default"}, {Name: "essay", MaxLength: 4000}, {Name: "amount", Type: "integer"},
			{Name: "due", Type: "glide_date_time"}, {Name: "ready", Type: "boolean"}, {Name: "twin", Reference: items},
			{Name: "size", Choices: []simulator.Choice{{Value: "s", Label: "Small"}, {Value: "l", Label: "Large"}}},
			{Name: "remarks", Type: "journal_input"}, {Name: "pin", Type: "password2", Default: secret},
		}})
		r.Instance.CreateTable(simulator.Table{Name: gadgets, Extends: items, Audit: true, Columns: []simulator.Column{
			{Name: "volts", Type: "integer"}, {Name: "owner"}, {Name: "token", Type: "glide_encrypted"},
		}})
		w := &world{Rig: r}
		for i := range count {
			w.insert(items, row{"name": fmt.Sprint("item ", i), "amount": fmt.Sprint(i)})
		}
		time.Sleep(time.Minute)
		test(w, r.Instance.IDs(items))
	})
}

// insert adds a row that is a day old.
func (w *world) insert(table string, values row) string {
	return w.Instance.Insert(table, values, simulator.WithTime(w.Instance.Now().Add(-24*time.Hour)))
}

// attempt is one process's run. If lifetime is not zero, the process is killed after that long.
func (w *world) attempt(settings string, options share.Options, lifetime time.Duration) (*share.Summary, error) {
	w.T.Helper()
	if !strings.Contains(settings, "table:") && !strings.Contains(settings, "endpoint:") {
		settings = "table: " + items + ", " + settings
	}
	cfg := w.Settings("command", w.preamble+"\nshares:\n  - {name: x, "+settings+"}\n")
	s, err := share.New(cfg, cfg.Share("x"), options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	link, log := w.Network.NewLink(), slog.New(slog.DiscardHandler)
	env := share.Env{ClientOptions: plan.ClientOptions{Logger: log, Dial: link.Dial, Once: true}, Status: status.NewRecorder(log, 5, 10)}
	env.Instance, err = plan.NewInstance(cfg, env.ClientOptions)
	w.must(err)
	defer env.Instance.Close()
	env.Cluster, err = kafka.Connect(ctx, cfg.Kafka, kafka.Options{Logger: log, Dial: link.Dial})
	w.must(err)
	defer env.Cluster.Close()
	env.OffsetStore, err = cursor.Open(ctx, env.Cluster, cfg.Name)
	w.must(err)
	if lifetime > 0 {
		defer time.AfterFunc(lifetime, func() {
			link.Sever()
			cancel()
		}).Stop()
	}
	return s.Run(ctx, env)
}

func (w *world) share(settings string) *share.Summary {
	w.T.Helper()
	summary, err := w.attempt(settings, share.Options{}, 0)
	w.must(err)
	return summary
}

func (w *world) refuses(settings string, words ...string) {
	w.T.Helper()
	_, err := w.attempt(settings, share.Options{}, 0)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			w.T.Fatalf("%s: got %v, want an error with %q", settings, err, word)
		}
	}
}

// slow gives each request a second, so that things can happen in the middle of a run.
func (w *world) slow() {
	w.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
}

// interrupt kills ever later runs until one has published something.
func (w *world) interrupt(settings string) {
	w.T.Helper()
	w.slow()
	for lifetime := 5 * time.Second; len(w.Messages(topic)) == 0; lifetime += time.Second {
		if _, err := w.attempt(settings, share.Options{}, lifetime); err == nil {
			w.T.Fatal("the share ended before it could be killed")
		}
	}
}

func (w *world) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// ids lists a topic's ids in its order, and fails the test if a message holds a secret.
func (w *world) ids(topic string) []string {
	w.T.Helper()
	var ids []string
	for _, m := range w.Messages(topic) {
		if strings.Contains(fmt.Sprint(m.Key, m.Headers, string(m.Raw)), simulator.SecretMarker) {
			w.T.Fatalf("%s has a secret: %s", topic, m.Raw)
		}
		ids = append(ids, m.ID())
	}
	return ids
}

// expectOnce fails the test unless the topic has one message for each of the ids, and no other.
func (w *world) expectOnce(topic string, want []string) {
	w.T.Helper()
	got := w.ids(topic)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.T.Fatalf("%s has %d messages about %d ids, which are not the %d expected", topic, len(got), len(slices.Compact(slices.Sorted(slices.Values(got)))), len(want))
	}
}

func (w *world) message(topic, id string) rig.Message {
	w.T.Helper()
	for _, m := range slices.Backward(w.Messages(topic)) {
		if m.ID() == id {
			return m
		}
	}
	w.T.Fatalf("%s has nothing about %s", topic, id)
	return rig.Message{}
}

// matching lists the ids of a table's rows for which keep holds.
func (w *world) matching(table string, keep func(row) bool) []string {
	var ids []string
	for _, r := range w.Instance.Rows(table) {
		if keep(r) {
			ids = append(ids, r["sys_id"])
		}
	}
	return ids
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
