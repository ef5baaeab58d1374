package connector_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

func TestAClockThatGoesBack(t *testing.T) {
	for _, step := range []time.Duration{5 * time.Minute, time.Hour} {
		withItems(t, 2, func(r *rig.Rig, ids []string) {
			w := r.Start(stream(noReconcile))
			time.Sleep(3 * time.Minute)
			r.Instance.Configure(func(b *simulator.Behavior) { b.ClockSkew = -step })
			r.Instance.Update(table, ids[0], row{"name": "stamped behind the tail"})
			time.Sleep(2 * time.Minute)
			if s := w.Status(table); s.State != status.Running {
				r.T.Fatalf("after a step of %s: %+v", step, s)
			}
			r.InStep(table)
		})
	}
}

func TestABadAuditRowConcernsOnlyTheStreamOfItsTable(t *testing.T) {
	withItems(t, 0, func(r *rig.Rig, _ []string) {
		tables := r.Instance.GenerateTables("u_t", 4, 5)
		w := r.Start("streams: [{table: u_t*}]")
		time.Sleep(10 * time.Second)
		r.Instance.Restrict(simulator.Rule{Table: "sys_audit_delete", HideField: func(audit simulator.Record, column string) bool {
			return audit.Get("tablename") == tables[0] && column == "documentkey"
		}})
		for _, name := range tables {
			r.Instance.Delete(name, r.Instance.IDs(name)[0])
		}
		time.Sleep(2 * time.Minute)
		for _, name := range tables {
			if s := w.Status(name); (s.Health == "attention") != (name == tables[0]) {
				r.T.Errorf("%+v", s)
			}
			r.InStep(name)
		}
	})
}

func TestAResyncThatTheInstanceRefusesIsDropped(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		refused := r.Instance.Inject(simulator.Fault{Kind: simulator.RangeRefused, Table: table, Columns: []string{"amount"}})
		r.CatchUp(stream())
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, Filter: "amount>1"})
		r.Instance.Update(table, ids[0], row{"name": "not held up"})
		r.CatchUp(stream())
		expectFired(r, refused)
		if !strings.Contains(r.Logs(), "a resync was dropped") || len(r.OffsetStore().Requests()) > 0 {
			r.T.Errorf("waiting: %v", r.OffsetStore().Requests())
		}
		r.InStep(table)
	})
}

func TestShutdownDoesNotWaitOutACommit(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(10 * time.Second)
		struck := make(chan struct{}, 100)
		r.Broker.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
			r.Broker.DropControl()
			struck <- struct{}{}
			r.Broker.SleepControl(func() { time.Sleep(50 * time.Second) })
			return nil, nil, false
		})
		r.Instance.Update(table, ids[0], row{"name": "in the commit"})
		<-struck
		began := time.Now()
		w.Stop()
		if took := time.Since(began); took > 8*time.Second {
			r.T.Errorf("the shutdown took %s of virtual time", took)
		}
		time.Sleep(time.Minute)
		r.CatchUp(stream())
		r.InStep(table)
	})
}

func TestRowsThatHideTheirVersion(t *testing.T) {
	for _, hidden := range [][]string{{"sys_mod_count"}, {"sys_updated_on"}, {"sys_mod_count", "sys_updated_on"}} {
		withItems(t, 5, func(r *rig.Rig, ids []string) {
			r.Instance.Restrict(simulator.Rule{Table: table, HideField: func(record simulator.Record, column string) bool {
				return record.ID() == ids[2] && slices.Contains(hidden, column)
			}})
			r.Start(stream("lookback: 2m"))
			time.Sleep(10 * time.Second)
			stamp := simulator.WithTime(r.Instance.Now())
			r.Instance.Update(table, ids[2], row{"name": "first"}, stamp)
			time.Sleep(20 * time.Second)
			r.Instance.Update(table, ids[2], row{"name": "second, in the same second"}, stamp)
			time.Sleep(10 * time.Minute)
			expectActions(r, ids[2], "insert", "update", "update")
		})
	}
}

func TestAnIDInAnotherCaseDeletesNothing(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: []string{strings.ToUpper(ids[0])}})
		r.CatchUp(stream())
		expectActions(r, ids[0], "insert", "update")
		expectMessages(r, 2)
	})
}
