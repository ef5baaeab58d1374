package connector

import (
	"cmp"
	"context"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
)

// checkPlacement refuses streams that cannot share their topics. Those made over the API are not held against a file,
// or a worker could not start to have them removed: they fail instead.
func (w *worker) checkPlacement(ctx context.Context, cfg *config.Config, streams []config.Stream) error {
	all, _ := withDefined(streams, cfg, w.store)
	placements, err := w.place(ctx, all)
	return cmp.Or(err, plan.Refusals(streams, placements))
}

// place asks the brokers about the topics whose kind matters, and remembers their answers for knownTable.
func (w *worker) place(ctx context.Context, streams []config.Stream) (map[string]plan.Placement, error) {
	var failure error
	placements := w.instance.Place(streams, w.config().ServiceNow.InstanceName, func(topic string) bool {
		isTable, err := w.cluster.WouldBeTable(ctx, topic, false)
		if err == nil {
			w.tables.Store(topic, isTable)
		} else if !problem.IsFatal(err) { // a topic that is merely denied stops its own streams, and no other
			failure = err
		}
		return isTable
	})
	return placements, failure
}

func (w *worker) knownTable(topic string) bool {
	isTable, _ := w.tables.Load(topic)
	return isTable == true
}
