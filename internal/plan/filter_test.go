package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/simulator"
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
			"state!=On Hold":                                 `value, "3", and not its label`,
			"approvalNOT INrejected,Not Yet Requested":       `value, "not requested"`,
			"active=false^^priority=1":                       "join conditions with ^",
			"opened_at>gs.daysAgo(7)":                        "begin a script with javascript:",
			"opened_atONx@2026-07-01@tomorrow":               "2026-07-01 17:00:00",
			"priority=NaN":                                   "write a number",
			"business_duration>4h":                           "1970-01-01 04:00:00",
			"u_cost>$1,200":                                  "plain number",
			"caller_id.vip=yes":                              "true or false",
		} {
			if _, err := w.Plan(fmt.Sprintf("table: incident, filter: %q", filter)); !problem.IsUsage(err) {
				t.Errorf("%s: %v", filter, err)
			} else {
				plantest.WantText(t, err.Error(), "cannot hold", remedy)
			}
		}
		for filter, warnings := range map[string]int{
			"opened_at>=2026-07-01^opened_at<2026-10-01 17:00:00^priorityIN1, 2,^active=TRUE^closed_at=^state!=NULL":         0,
			"opened_atBETWEENjavascript:gs.dateGenerate('2026-07-01','start')@javascript:gs.endOfToday()":                    0,
			"short_description=Tom and Jerry^priorityLIKE1 -":                                                                0,
			"business_duration>1970-01-01 04:00:00^u_cost>USD;10^category=Network^sys_class_name=Incident^sys_domain=global": 0,
			"assigned_to=javascript:gs.getUserID()":                                                                          1,
			"category='network'":                                                                                             1,
			"category=network AND active=true":                                                                               1,
		} {
			if p := plantest.Must(w.Plan(fmt.Sprintf("table: incident, filter: %q", filter))); len(p.Warnings) != warnings {
				t.Errorf("%s: %q", filter, p.Warnings)
			}
		}
	})
}

func planFilter(w *plantest.World, filter string) error {
	_, err := w.Plan(fmt.Sprintf("table: incident, filter: %q", filter))
	return err
}

func TestTermsThatOnlyTheInstanceCanJudge(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		for filter, want := range map[string]string{
			"assignment_group!=Network Team":        `write "assignment_group.name!=Network Team"`,
			"caller_id.managerINAnn Lee,Bo Chen":    `write "caller_id.manager.nameINAnn Lee,Bo Chen"`,
			"parent=INC0010001":                     `write "parent.number=INC0010001"`,
			"sys_id=INC0010001":                     `write "number=INC0010001"`,
			"watch_list=Ann Lee":                    "write the row's sys_id",
			"sys_class_name!=Change Request":        "write change_request",
			"sys_class_nameINSTANCEOFincidnet":      "did you mean incident?",
			"cmdb_ciINSTANCEOFcmdb_ci_server":       "cmdb_ci.sys_class_name",
			"priorityRELATIVEGT@hour@ago@1":         "is for dates",
			"closed_atMORETHANnumber@day@after@1":   "number has the type string",
			"closed_atMORETHANopend_at@day@after@1": "did you mean opened_at?",
			"state=1^orstate=2":                     "did you mean ^ORstate?",
			"caller_id=javascript:new Vips().all()": "cannot evaluate",
			"opened_at>javascript:gs.weeksAgo(2)":   "nearest documented one is gs.",

			"opened_atLESSTHANcaller_id.user_password@day@after@1": "secret",
		} {
			if err := planFilter(w, filter); !problem.IsUsage(err) {
				t.Errorf("%s: %v", filter, err)
			} else {
				plantest.WantText(t, err.Error(), want)
			}
		}

		w.Instance.Insert("sys_user_group", simulator.Row{"sys_id": "night_shift", "name": "Night shift"})
		w.Instance.Insert("incident", simulator.Row{"opened_by": "glide.maint", "category": "Inquiry / Help"})
		for _, filter := range []string{
			"assignment_group=night_shift", "opened_by!=glide.maint", "category=Inquiry / Help", "assignment_group.name!=Network Team",
			"assignment_groupSTARTSWITHNight", "watch_list=ann@example.com", "sys_class_name!=u_not_installed",
			"business_duration>javascript:gs.getDurationDate('0 4:0:0')",
		} {
			if err := planFilter(w, filter); err != nil {
				t.Errorf("%s: %v", filter, err)
			}
		}
		if _, err := w.Plan("table: sys_dictionary, filter: internal_type=no_such_type"); err != nil {
			t.Errorf("a reference that is keyed by name: %v", err)
		}
	})
}

// Each of these matches no row, so a row proves that the simulator dropped a term that a plan lets through.
func TestNoAcceptedTermIsDropped(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		filters := []string{
			"opened_atRELATIVEGT@year@ahead@50", "opened_atDATEPART1900@javascript:gs.datePart('year','1900','EE')", "numberCONTAINSnone",
			"opened_atNOTONAll@1900-01-01@2100-01-01", "opened_atMORETHANopened_at@day@after@1", "priorityGT_FIELDpriority",
			"opened_atNSAMEASopened_at@week", "numberISEMPTYSTRING", "cmdb_ci.ref_cmdb_ci_server.os=none",
		}
		for _, call := range strings.Fields(`beginningOfTomorrow() endOfNextWeek() beginningOfLast2Quarters() endOfNext2Quarters()
			beginningOfOneYearAgo() endOfCurrentMinute() beginningOfLast120Days() endOfLast2Years() yearsAgo(1) daysAgoLocal(1)
			yesterday() lastWeek() now() nowGlideDateTime() userID() dateGenerate('2026-7-1','end')`) {
			filters = append(filters, "number=javascript:gs."+call)
		}
		for _, filter := range filters {
			err := planFilter(w, filter)
			if n := plantest.Must(w.Client.Count(t.Context(), "incident", plantest.Must(query.Parse(filter)))); n > 0 || err != nil {
				t.Errorf("%s: %d rows, error %v", filter, n, err)
			}
		}
	})
}
