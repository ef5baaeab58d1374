package verify_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/verify"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestMoreDifferencesThanARepairNames(t *testing.T) {
	verify.SpillEarly(t)
	verify.SetMaxRepairRows(t, 3)
	run(t, onTable("page_size: 5"), func(w *world) {
		w.sync()
		gone, lost := w.ids[:5], w.ids[5:15]
		for _, id := range gone {
			w.Instance.Delete("incident", id, simulator.WithoutAudit())
		}
		for _, id := range lost {
			w.produce(&kgo.Record{Key: []byte(id)})
		}
		r := w.want("extra=5 missing=10")
		request, _ := r.Repair(true)
		if !slices.Equal(request.IDs, gone[:3]) || !r.NeedsWholeResync() || !strings.Contains(strings.Join(r.Remedies(), ""), "at most 3 of the 5") {
			t.Errorf("the repair names %v, with the remedies %q", request.IDs, r.Remedies())
		}

		var listed struct {
			Missing []string          `json:"missing_ids"`
			Stale   []string          `json:"stale_ids"`
			Keys    map[string]string `json:"keys"`
		}
		if err := json.Unmarshal(plantest.Must(json.Marshal(r)), &listed); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(listed.Missing, lost) || listed.Stale == nil || len(listed.Stale) > 0 || !slices.Equal(slices.Sorted(maps.Values(listed.Keys)), gone) {
			t.Errorf("the JSON lists %+v", listed)
		}
	})
}
