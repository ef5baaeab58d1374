package connector_test

import (
	"testing"

	"github.com/nowstream/nowstream/internal/rig"
)

func TestALoadThatGoesOnToFollowChangesRepeatsNothing(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"name": "within a lookback of the load"})
		r.CatchUp(stream("mode: initial"))
		r.Instance.Update(table, ids[1], row{"name": "between the runs"})
		r.CatchUp(stream())
		expectActions(r, ids[0], "insert")
		r.InStep(table)
	})
}
