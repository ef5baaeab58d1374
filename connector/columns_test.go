package connector_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

func expectWarning(r *rig.Rig, w *rig.Worker, parts ...string) {
	r.T.Helper()
	s := w.Status(table)
	for _, part := range parts {
		if s.State != "RUNNING" || !strings.Contains(strings.Join(s.Warnings, "\n"), part) {
			r.T.Fatalf("no warning with %q in %+v", part, s)
		}
	}
}

func TestAChangedColumnPublishesOnlyTheRowsThatHoldIt(t *testing.T) {
	// Of the 20 rows, 5 have a note.
	for name, c := range map[string]struct {
		change func(*simulator.Instance)
		rows   int
	}{
		"added":   {func(in *simulator.Instance) { in.AddColumn(table, simulator.Column{Name: "extra"}) }, 0},
		"dropped": {func(in *simulator.Instance) { in.DropColumn(table, "note") }, 5},
		"retyped": {func(in *simulator.Instance) { in.RetypeColumn(table, "note", "integer") }, 5},
		"secret":  {func(in *simulator.Instance) { in.RetypeColumn(table, "note", "password2") }, 5},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 20, func(r *rig.Rig, ids []string) {
				for _, id := range ids[:5] {
					r.Instance.Update(table, id, row{"note": "7"}, ago(r, time.Hour))
				}
				r.Start(stream())
				time.Sleep(time.Minute)
				c.change(r.Instance)
				time.Sleep(12 * time.Minute)
				expectMessages(r, 20+c.rows)
			})
		})
	}
}

func TestANewColumnIsInTheFirstRowThatHoldsIt(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		r.Start(stream())
		time.Sleep(time.Minute)
		r.Instance.AddColumn(table, simulator.Column{Name: "extra"})
		r.Instance.AddColumn(table, simulator.Column{Name: "token", Type: "glide_encrypted"})
		r.Instance.RetypeColumn(table, "note", "password")
		r.Instance.Update(table, ids[0], row{"extra": "new", "token": simulator.SecretMarker, "note": simulator.SecretMarker})
		time.Sleep(6 * time.Second)
		if got := lastOf(r, ids[0]).Fields()["extra"]; got != "new" {
			r.T.Errorf("extra is %q", got)
		}
		r.InStep(table)
	})
}

func TestAColumnThatTurnsSecretWhileItsPageIsOnTheWay(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		slow := r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Match: isBackfill, Delay: 30 * time.Second, Times: 2})
		r.Start("servicenow: {max_connections: 1}\n" + stream("page_size: 10"))
		time.Sleep(10 * time.Second)
		r.Instance.RetypeColumn(table, "note", "password2")
		for _, id := range ids {
			r.Instance.Update(table, id, row{"note": simulator.SecretMarker}, simulator.WithoutSystemFields())
		}
		time.Sleep(5 * time.Minute)
		expectFired(r, slow)
		expectMessages(r, 20)
		r.InStep(table)
	})
}

func TestAColumnThatIsInNoDictionaryIsDroppedWithOneWarning(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		r.Instance.DropColumn(table, "pin")
		r.Instance.AddColumn(table, simulator.Column{Name: "stray", Unlisted: true})
		w := r.Start(stream())
		for range 3 {
			time.Sleep(10 * time.Second)
			r.Instance.Update(table, ids[0], row{"stray": simulator.SecretMarker})
		}
		time.Sleep(10 * time.Second)
		expectWarning(r, w, `column "stray" is not in the dictionary`)
		if warnings := strings.Count(r.Logs(), "is not in the dictionary"); warnings != 1 {
			r.T.Errorf("%d warnings", warnings)
		}
		r.InStep(table)
	})
}

func TestTheRegistryIsWaitedOutButARejectedSchemaStops(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		w := r.Start(stream("format: avro"))
		time.Sleep(time.Minute)
		r.Registry.SetDown(true)
		r.Instance.AddColumn(table, simulator.Column{Name: "extra"})
		r.Instance.Update(table, ids[0], row{"extra": "new"})
		time.Sleep(10 * time.Minute)
		expectMessages(r, 3)
		if s := w.Status(table); s.State != "RUNNING" || r.Registry.TurnedAway() == 0 {
			r.T.Fatalf("status: %+v", s)
		}
		r.Registry.SetDown(false)
		time.Sleep(time.Minute)
		if before, after := r.Messages(topic)[0].Raw[:5], lastOf(r, ids[0]).Raw[:5]; string(before) == string(after) {
			r.T.Fatalf("the row with the new column has the old schema id %v", after)
		}

		r.Instance.RetypeColumn(table, "amount", "boolean")
		r.Instance.Update(table, ids[0], row{"amount": "true"})
		time.Sleep(time.Minute)
		if s := w.Status(table); s.State != "FAILED" || !strings.Contains(s.Error, "amount") {
			r.T.Fatalf("status: %+v", s)
		}
		if err := w.Reload(context.Background(), r.Load("first", stream("format: avro", "exclude_fields: [amount]"))); err != nil {
			r.T.Fatal(err)
		}
		time.Sleep(time.Minute)
		expectMessages(r, 7) // every row has lost its amount
	})
}
