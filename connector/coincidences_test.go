package connector_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

func TestASecondWriteWithOneCountOutlastsALostRole(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		r.Start(stream("poll_interval: 200ms", "sweep_interval: 20s"))
		time.Sleep(10*time.Second - offTick + 100*time.Millisecond)
		r.Instance.Update(table, ids[0], row{"name": "first"})
		time.Sleep(500 * time.Millisecond)
		r.Instance.Update(table, ids[0], row{"name": "second"}, simulator.WithSameCount())
		grant := r.Instance.HideAllRows(table)
		time.Sleep(5 * time.Second)
		grant()
		time.Sleep(time.Minute)
		expectActions(r, ids[0], "insert", "update", "update")
	})
}

func TestAFullPassDeletesWithoutWaitingForASlowListing(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		r.Instance.Inject(simulator.Fault{Kind: simulator.CountRefused})
		r.Start(stream("page_size: 5", "sweep_interval: 20s", "reconcile_interval: 1m"))
		time.Sleep(10 * time.Second)
		// Within reconcile_budget, listing the ids now takes a quarter of an hour.
		slow := r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Table: table, Delay: 2 * time.Second, Match: func(request simulator.Request) bool {
			fields, query := request.Params.Get("sysparm_fields"), request.Params.Get("sysparm_query")
			return strings.Contains(fields, "sys_mod_count") && !strings.Contains(fields, "name") && !strings.Contains(query, "sys_updated_on")
		}})
		r.Instance.Delete(table, ids[0], simulator.WithoutAudit())
		time.Sleep(2 * time.Minute)
		expectFired(r, slow)
		expectActions(r, ids[0], "insert", "delete")
	})
}
