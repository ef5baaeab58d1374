package verify_test

import (
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestWhatDescribesAChangeIsNoDifference(t *testing.T) {
	const past = `previous: true, set: {was: old.priority, moved: 'changed("priority")'}, headers: [moved]`
	for _, settings := range []string{onTable(past), onTable("envelope: debezium, " + past), onFeed("envelope: debezium")} {
		run(t, settings, func(w *world) {
			w.sync()
			w.edit(0, "priority", "77")
			w.Instance.Delete("incident", w.ids[1])
			w.sync()
			w.want("")
			w.edit(2, "priority", "77", simulator.WithoutSystemFields())
			w.repair(w.want("stale=1"))
			w.want("")
		})
	}
}

func TestATopicOfEventsIsComparedOnlyForDeletes(t *testing.T) {
	run(t, onTable(`previous: true, skip_if: '!(changed("priority") && priority == 77)'`), func(w *world) {
		w.sync()
		w.edit(0, "priority", "77")
		w.edit(1, "priority", "77")
		w.sync()
		w.edit(0, "priority", "3")
		w.sync()
		w.want("skipped=20")
		w.Instance.Delete("incident", w.ids[1], simulator.WithoutAudit())
		w.want("extra=1 skipped=19")
	})
}
