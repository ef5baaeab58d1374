package share_test

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestVariablesAndTheirChangesSinceTheLastRun(t *testing.T) {
	within(t, 5, func(w *world, ids []string) {
		in := w.Instance
		in.CreateVariableTables()
		answer := func(id, name, kind, value string) string {
			_, answer := in.Answer(simulator.Answer{Table: items, RowID: id, Variable: in.Insert("item_option_new", row{"name": name, "type": kind}), Value: value})
			return answer
		}
		edited, deleted := answer(ids[0], "model", "6", "a"), answer(ids[1], "model", "6", "b")
		answer(ids[0], "pin", simulator.MaskedVariable, secret)
		time.Sleep(2 * time.Second)

		const settings = "variables: true, children: true, since_last: true, confirm: true"
		w.share(settings)
		w.expectOnce(topic, ids)
		equal(t, "the answers", w.message(topic, ids[0]).Fields()["variables"], `{"model":"a"}`)
		equal(t, "rows with nothing new", w.share(settings).Rows, 0)

		in.Update("question_answer", edited, row{"value": "c"})
		in.Delete("question_answer", deleted)
		answer(ids[2], "model", "6", "d")
		in.Update(items, ids[2], row{"name": "edited too"})
		time.Sleep(time.Hour)
		w.share(settings + ", topic: later")
		w.expectOnce("later", ids[:3])
		for i, want := range []string{`{"model":"c"}`, "{}", `{"model":"d"}`} {
			equal(t, "the changed answers", w.message("later", ids[i]).Fields()["variables"], want)
		}
		equal(t, "rows after that", w.share(settings).Rows, 0)
	})
}
