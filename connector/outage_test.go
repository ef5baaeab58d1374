package connector_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

func TestAFailedStreamTriesAgainByItself(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(time.Minute)
		grant := r.Instance.DenyTable("sys_dictionary")
		r.Instance.Update(table, ids[0], row{"name": "edited"})
		time.Sleep(10 * time.Second)
		r.Instance.ResetCounters()
		for range 360 {
			if s := w.Status(table); s.State != status.Failed || s.Remedy == "" {
				r.T.Fatalf("while the dictionary is denied: %+v", s)
			}
			time.Sleep(10 * time.Second)
		}
		if requests := len(r.Instance.Requests()); requests == 0 || requests > 60 {
			r.T.Errorf("%d requests in an hour", requests)
		}
		if logged := strings.Count(r.Logs(), "stream stopped"); logged > 2 {
			r.T.Errorf("the failure was logged %d times", logged)
		}
		grant()
		time.Sleep(13 * time.Minute)
		if s := w.Status(table); s.State != status.Running || s.Error != "" {
			r.T.Errorf("after the grant: %+v", s)
		}
		r.InStep(table)
	})
}

func TestAFailingAuditTableHoldsUpNoInsert(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(time.Minute)
		outage := r.Instance.Inject(simulator.Fault{Kind: simulator.GatewayError, Table: "sys_audit_delete"})
		r.Instance.Delete(table, ids[0])
		for range 5 {
			id := r.Instance.Insert(table, row{"name": "new"})
			time.Sleep(time.Minute)
			expectActions(r, id, "insert")
		}
		// Once the counts have caught up, none shows this edit, so a sweep alone can find it.
		time.Sleep(10 * time.Minute)
		late := ids[1]
		r.Instance.Update(table, late, row{"name": "late"}, ago(r, 5*time.Minute), simulator.WithSameCount())
		time.Sleep(3 * time.Minute)
		expectHeaders(r, late, map[string]string{"nowstream.origin": "live"})
		expectActions(r, ids[0], "insert", "delete")
		expectFired(r, outage)
		r.Until(time.Minute, "an explanation", func() bool { return w.Status(table).Waiting != "" })
		outage.Clear()
		time.Sleep(time.Minute)
		r.InStep(table)
		if s := w.Status(table); s.Waiting != "" {
			r.T.Errorf("afterwards: %+v", s)
		}
	})
}

func TestARateLimitDuringASweepDelaysNoLaterSweep(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, ids []string) {
		r.Start(stream("sweep_interval: 10s"))
		time.Sleep(time.Minute)
		isSweep := func(q simulator.Request) bool {
			return q.Table == table && strings.HasPrefix(q.Params.Get("sysparm_query"), "sys_updated_on>=") && !strings.Contains(q.Params.Get("sysparm_fields"), "name")
		}
		limited := r.Instance.Inject(simulator.Fault{Kind: simulator.RateLimited, Delay: 15 * time.Second, Times: 1, Match: isSweep})
		r.Until(time.Minute, "the rate limit", func() bool { return limited.Fired() > 0 })
		time.Sleep(16 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "only a sweep finds this"}, ago(r, 2*time.Minute))
		time.Sleep(16 * time.Second)
		expectActions(r, ids[0], "insert", "update")
	})
}

func TestAuditQueriesAreBoundedByTimeAndClass(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		var children []string
		for i := range 300 {
			children = append(children, fmt.Sprintf("u_item_with_a_long_name_%03d", i))
			r.Instance.CreateTable(simulator.Table{Name: children[i], Extends: table})
		}
		first, last := r.Instance.Insert(children[0], row{"name": "first"}), r.Instance.Insert(children[299], row{"name": "last"})
		other := r.Instance.GenerateTables("u_other", 1, 500)[0]
		r.Start(stream())
		time.Sleep(time.Minute)
		for _, id := range r.Instance.IDs(other) {
			r.Instance.Delete(other, id)
		}
		r.Instance.Delete(children[0], first)
		r.Instance.Delete(children[299], last)
		time.Sleep(6 * time.Second)
		expectActions(r, first, "insert", "delete")
		expectActions(r, last, "insert", "delete")
		for _, request := range r.Instance.Requests() {
			q := request.Params.Get("sysparm_query")
			if request.Table == "sys_audit_delete" && (request.Rows > 2 || strings.Contains(q, "tablename") && !strings.Contains(q, "sys_created_on>")) {
				r.T.Fatalf("%d audit rows were read by %.200s", request.Rows, q)
			}
		}
	})
}
