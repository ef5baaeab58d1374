package verify_test

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestVerifyComparesTheColumnsOfClassesAndTheVariables(t *testing.T) {
	for _, format := range []string{"json", "avro", "protobuf, envelope: debezium"} {
		settings := "streams: [{table: task, children: true, variables: true, fields: [number, quantity, caller_id.email], format: " + format + "}]"
		run(t, settings, func(w *world) {
			in := w.Instance
			in.SeedCatalog()
			time.Sleep(time.Hour)
			w.sync()
			w.want("")

			items := in.IDs("sc_req_item")
			in.Update("sc_req_item", items[0], simulator.Row{"quantity": "99"}, simulator.WithoutSystemFields())
			in.Reclassify("task", in.IDs("problem")[0], "change_request", simulator.WithoutSystemFields())
			in.Update("question_answer", in.IDs("question_answer")[0], simulator.Row{"value": "edited"}, simulator.WithoutSystemFields())
			w.repair(w.want("stale=3"))
			w.want("")
		})
	}
}
