package servicenow_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/simulator"
)

func TestRepliesThatFailAtRandomCondemnOnlyTheBrokenRow(t *testing.T) {
	for _, rate := range []float64{0.3, 0.5, 0.7} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			withInstance(t, simulator.Options{}, func(w *world) {
				ids := w.fill(400)
				broken := ids[200:201]
				w.Inject(simulator.Fault{Kind: simulator.PoisonRow, IDs: broken})
				unsteady := w.Inject(simulator.Fault{Kind: simulator.ErrorAfterHalf, Table: items, Probability: rate})
				var read, unreadable []string
				for pager, left := w.client.Pager(1), ids; len(left) > 0; {
					page, rest, err := pager.ByID(w.t.Context(), byID(), left)
					if errors.Is(err, transport.ErrBadReply) {
						continue // as a stream does, after a pause
					} else if err != nil {
						w.t.Fatal(err)
					}
					for _, row := range page.Rows {
						read = append(read, row.ID())
					}
					for _, row := range page.Unreadable {
						unreadable = append(unreadable, row.ID)
					}
					left = rest
				}
				w.expect(unreadable, broken)
				w.expect(read, slices.Concat(ids[:200], ids[201:]))
				if unsteady.Fired() < 100 {
					w.t.Errorf("only %d replies failed", unsteady.Fired())
				}
			})
		})
	}
}
