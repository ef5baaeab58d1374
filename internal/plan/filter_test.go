package plan_test

import (
	"fmt"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestFilterValuesMustFitTheirColumns(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		for filter, remedy := range map[string]string{
			"opened_at>=2026-07-01 AND opened_at<2026-10-01": "join conditions with ^",
			"opened_at>=2026-07-01&opened_at<2026-10-01":     "join conditions with ^",
			"priority=1 AND active=true":                     "join conditions with ^",
			"opened_at>=07/01/2026":                          "2026-07-01 17:00:00",
			"active=true^ORopened_at<2026-07-01T00:00:00Z":   "2026-07-01 17:00:00",
			"opened_atBETWEEN2026-07-01@2026-09-31":          "2026-07-01 17:00:00",
			"stateIN1,Closed":                                "not its label",
			"caller_id.vip=yes":                              "true or false",
		} {
			if _, err := w.Plan(fmt.Sprintf("table: incident, filter: %q", filter)); !problem.IsUsage(err) {
				t.Errorf("%s: %v", filter, err)
			} else {
				plantest.WantText(t, err.Error(), "cannot hold", remedy)
			}
		}
		for filter, warnings := range map[string]int{
			"opened_at>=2026-07-01^opened_at<2026-10-01 17:00:00^priorityIN1, 2,^active=TRUE^closed_at=^state!=NULL": 0,
			"opened_atBETWEENjavascript:gs.dateGenerate('2026-07-01','start')@javascript:gs.endOfToday()":            0,
			"short_description=Tom and Jerry^priorityLIKE1 -":                                                        0,
			"category=network AND active=true":                                                                       1,
		} {
			if p := plantest.Must(w.Plan(fmt.Sprintf("table: incident, filter: %q", filter))); len(p.Warnings) != warnings {
				t.Errorf("%s: %q", filter, p.Warnings)
			}
		}
	})
}
