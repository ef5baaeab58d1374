package connector_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/rig"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/status"
)

func TestAClockThatGoesBack(t *testing.T) {
	for step, want := range map[time.Duration]status.State{5 * time.Minute: status.Running, time.Hour: status.Failed} {
		withItems(t, 2, func(r *rig.Rig, ids []string) {
			w := r.Start(stream())
			time.Sleep(3 * time.Minute)
			r.Instance.Configure(func(b *simulator.Behavior) { b.ClockSkew = -step })
			r.Instance.Update(table, ids[0], row{"name": "stamped behind the tail"})
			time.Sleep(2 * time.Minute)
			s := w.Status(table)
			if s.State != want {
				r.T.Fatalf("after a step of %s: %+v", step, s)
			}
			if want == status.Failed {
				_, advice, _ := strings.Cut(s.Remedy, "nowstream offsets set u_item --time ")
				at, err := time.Parse(time.RFC3339, strings.Split(advice, "`")[0])
				if err != nil {
					r.T.Fatal(s.Remedy)
				}
				r.Request(control.Request{Stream: table, Action: control.Set, Time: at})
				time.Sleep(time.Minute)
			}
			r.InStep(table)
		})
	}
}
