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

func TestColumnsThatChangeFloodNobody(t *testing.T) {
	for name, change := range map[string]func(*simulator.Instance){
		"added":   func(in *simulator.Instance) { in.AddColumn(table, simulator.Column{Name: "extra"}) },
		"dropped": func(in *simulator.Instance) { in.DropColumn(table, "code") },
		"retyped": func(in *simulator.Instance) { in.RetypeColumn(table, "amount", "string") },
		"secret":  func(in *simulator.Instance) { in.RetypeColumn(table, "code", "password2") },
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 20, func(r *rig.Rig, ids []string) {
				w := r.Start(stream("reconcile_interval: 5m"))
				time.Sleep(time.Minute)
				change(r.Instance)
				r.Instance.Update(table, ids[0], row{"name": "edited"})
				time.Sleep(30 * time.Minute)
				expectMessages(r, 21)
				expectWarning(r, w, "nowstream resync u_item")
				r.Instance.Update(table, ids[1], row{"name": "still noticed"}, simulator.WithoutSystemFields())
				time.Sleep(6 * time.Minute)
				expectMessages(r, 22)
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

func TestWideningFieldsHidesNoChangeAndMakesNone(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream("reconcile_interval: 1h", "fields: [name]"))
		r.Instance.Update(table, ids[0], row{"name": "edited"}, simulator.WithoutSystemFields())
		r.CatchUp(stream("reconcile_interval: 1h", "fields: [name, code]"))
		expectMessages(r, 21)
		if !strings.Contains(r.Logs(), "nowstream resync u_item") {
			r.T.Error("nothing says that older rows need a resync")
		}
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
		expectMessages(r, 5)
	})
}
