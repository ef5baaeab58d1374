package connector_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	table   = "u_item"
	topic   = "servicenow.u_item"
	offTick = 1300 * time.Millisecond
)

type row = simulator.Row

var itemTable = simulator.Table{Name: table, Extendable: true, Columns: []simulator.Column{
	{Name: "name"}, {Name: "code"}, {Name: "note"}, {Name: "amount", Type: "integer"}, {Name: "pin", Type: "password2"},
}}

// stream writes the settings of one stream of u_item.
func stream(settings ...string) string {
	return "streams:\n  - {" + strings.Join(append([]string{"table: " + table}, settings...), ", ") + "}\n"
}

// withItems runs a test on a table of so many rows, all a day old, and passes their ids in order.
func withItems(t *testing.T, count int, test func(r *rig.Rig, ids []string)) {
	t.Helper()
	withTable(t, sandbox.Options{}, itemTable, count, test)
}

func withTable(t *testing.T, options sandbox.Options, spec simulator.Table, count int, test func(r *rig.Rig, ids []string)) {
	t.Helper()
	rig.Run(t, options, func(r *rig.Rig) {
		r.Instance.CreateTable(spec)
		for i := range count {
			values := row{"name": fmt.Sprint("item ", i), "code": fmt.Sprint("C", i), "amount": fmt.Sprint(i), "pin": simulator.SecretMarker + "1"}
			r.Instance.Insert(table, values, ago(r, 24*time.Hour))
		}
		// The dictionary's rows age, and the test's own steps fall between the connector's ticks.
		time.Sleep(2*time.Minute + offTick)
		test(r, r.Instance.IDs(table))
	})
}

func ago(r *rig.Rig, d time.Duration) simulator.WriteOption {
	return simulator.WithTime(r.Instance.Now().Add(-d))
}

func expectActions(r *rig.Rig, id string, want ...string) {
	r.T.Helper()
	if got := r.Actions(topic, id); !slices.Equal(got, want) {
		r.T.Fatalf("row %s: got %v, want %v", id, got, want)
	}
}

func expectMessages(r *rig.Rig, want int) {
	r.T.Helper()
	if got := len(r.Messages(topic)); got != want {
		r.T.Fatalf("got %d messages, want %d", got, want)
	}
}

func expectError(r *rig.Rig, err error, parts ...string) {
	r.T.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.T.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func lastOf(r *rig.Rig, id string) rig.Message {
	r.T.Helper()
	for _, m := range slices.Backward(r.Messages(topic)) {
		if m.ID() == id {
			return m
		}
	}
	r.T.Fatalf("no message about %s", id)
	return rig.Message{}
}

func TestBackfillThenLiveChanges(t *testing.T) {
	withItems(t, 500, func(r *rig.Rig, ids []string) {
		w := r.Start(stream("page_size: 40"))
		time.Sleep(10 * time.Second)
		expectMessages(r, 500)

		r.Instance.Update(table, ids[0], row{"name": "edited"})
		r.Instance.Delete(table, ids[1])
		created := r.Instance.Insert(table, row{"name": "new"})
		r.Instance.Update(table, created, row{"name": "edited before the poll"})
		time.Sleep(6 * time.Second)
		expectActions(r, ids[0], "insert", "update")
		expectActions(r, ids[1], "insert", "delete")
		expectActions(r, created, "insert")
		if backfilled, live := lastOf(r, ids[2]), lastOf(r, created); backfilled.Headers["nowstream.origin"] != "backfill" || live.Headers["nowstream.origin"] != "live" {
			r.T.Errorf("origins: %v, %v", backfilled.Headers, live.Headers)
		}

		time.Sleep(30 * time.Minute)
		expectMessages(r, 503)
		r.Instance.Update(table, created, row{"name": "edited long afterwards"})
		time.Sleep(6 * time.Second)
		expectActions(r, created, "insert", "update")
		r.InStep(table)
		if s := w.Status(table); s.LagSeconds != 0 || s.Counts.Inserts != 501 || s.Counts.Updates != 2 || s.Counts.Deletes != 1 || s.Phase != "tail" {
			r.T.Errorf("status: %+v", s)
		}
	})
}

func TestRestartPublishesOnlyWhatChanged(t *testing.T) {
	withItems(t, 50, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"name": "just before the first run"})
		r.CatchUp(stream())
		r.CatchUp(stream())
		expectMessages(r, 50)
		r.Instance.Update(table, ids[0], row{"name": "in the same second"})
		r.Instance.Delete(table, ids[1])
		r.CatchUp(stream())
		expectMessages(r, 52)
		r.InStep(table)
	})
}

func TestTiesCrossPageBorders(t *testing.T) {
	for _, byteOrder := range []bool{false, true} {
		withTable(t, sandbox.Options{Instance: simulator.Options{ByteOrderIDs: byteOrder}}, itemTable, 0, func(r *rig.Rig, _ []string) {
			r.CatchUp(stream("page_size: 7"))
			for i := range 200 {
				id := fmt.Sprintf([]string{"%032x", "A%031X", "b%031x", "Zulu-%d", "x^%d,y"}[i%5], i*7919)
				r.Instance.Insert(table, row{"name": id}, simulator.WithID(id))
			}
			r.CatchUp(stream("page_size: 7"))
			r.CatchUp("name: second\n" + stream("page_size: 7", "topic: again"))
			r.InStep(table)
			r.Judge(rig.Judgement{Table: table, Topic: "again"})
		})
	}
}

func TestModes(t *testing.T) {
	// The rows are 3 days, 2 days and an hour old; a fourth is made after the first run.
	for settings, want := range map[string]string{
		"mode: initial_and_incremental":                    "insert insert insert insert",
		"mode: initial":                                    "insert insert insert -",
		"mode: incremental":                                "- - - insert",
		"start: '1999-12-29 12:00:00'":                     "- insert insert insert",
		"mode: initial, start: '1999-12-29 12:00:00'":      "- insert insert -",
		"mode: incremental, start: '1999-12-31'":           "- - insert insert",
		"mode: incremental, reconcile_interval: 1h":        "- - - insert",
		"start: '1999-12-31', reconcile_interval: 1h":      "- - insert insert",
		"start: '2001-01-01'":                              "- - - -",
		"actions: [update, delete]":                        "- - - -",
		"filter: 'name=0^NQname=3^ORname=2', page_size: 1": "insert - insert insert",
	} {
		t.Run(settings, func(t *testing.T) {
			withItems(t, 0, func(r *rig.Rig, ids []string) {
				for i, age := range []time.Duration{72 * time.Hour, 48 * time.Hour, time.Hour} {
					ids = append(ids, r.Instance.Insert(table, row{"name": fmt.Sprint(i)}, ago(r, age)))
				}
				r.CatchUp(stream(settings))
				ids = append(ids, r.Instance.Insert(table, row{"name": "3"}))
				r.CatchUp(stream(settings))
				for i, action := range strings.Fields(want) {
					expectActions(r, ids[i], strings.Fields(strings.Trim(action, "-"))...)
				}
			})
		})
	}
}

func TestActionsLeaveOutKindsOfChange(t *testing.T) {
	for actions, want := range map[string][]string{"insert": {"insert"}, "update": {"update"}, "delete": {"delete"}} {
		withItems(t, 0, func(r *rig.Rig, _ []string) {
			r.Start(stream("actions: [" + actions + "]"))
			time.Sleep(10 * time.Second)
			id := r.Instance.Insert(table, row{"name": "a"})
			time.Sleep(10 * time.Second)
			r.Instance.Update(table, id, row{"name": "b"})
			time.Sleep(10 * time.Second)
			r.Instance.Delete(table, id)
			time.Sleep(3 * time.Minute)
			expectActions(r, id, want...)
		})
	}
}

func TestTableWithOnlyCreationTimes(t *testing.T) {
	spec := itemTable
	spec.CreatedOnly = true
	withTable(t, sandbox.Options{}, spec, 20, func(r *rig.Rig, _ []string) {
		r.Start(stream())
		time.Sleep(10 * time.Second)
		r.Instance.Insert(table, row{"name": "prompt"})
		r.Instance.Insert(table, row{"name": "late"}, simulator.CommitAfter(time.Minute))
		time.Sleep(5 * time.Minute)
		expectMessages(r, 22)
		r.InStep(table)
	})
}

func TestBackfillWindowHoldsOnlyTheBackfill(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, ids []string) {
		w := r.Start(stream("backfill_window: '01:00-02:00 UTC'"))
		time.Sleep(10 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "live"})
		time.Sleep(30 * time.Minute)
		expectMessages(r, 1)
		if waiting := w.Status(table).Waiting; !strings.Contains(waiting, "backfill_window") {
			r.T.Errorf("waiting: %q", waiting)
		}
		time.Sleep(30 * time.Minute)
		r.InStep(table)
	})
}
