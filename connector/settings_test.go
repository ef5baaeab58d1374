package connector_test

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/control"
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

func TestFractionsOfASecondRepeatNothing(t *testing.T) {
	t.Run("in a time that is set", func(t *testing.T) {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			r.Instance.Update(table, ids[0], row{"name": "in that second"})
			r.Request(control.Request{Stream: table, Action: control.Set, Time: r.Instance.Now()})
			r.Start(stream())
			time.Sleep(5 * time.Minute)
			expectActions(r, ids[0], "update")
		})
	})
	t.Run("in lookback", func(t *testing.T) {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			r.Start(stream("lookback: 2500ms", "sweep_interval: 10s", "poll_interval: 1s"))
			for range 30 {
				time.Sleep(time.Second)
				r.Instance.Insert(table, row{"name": "one in every second"})
			}
			time.Sleep(time.Minute)
			r.InStep(table)
		})
	})
}
