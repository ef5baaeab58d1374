package simulator_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestEncodedQueries(t *testing.T) {
	r := withItems(t, simulator.Options{})
	for query, want := range map[string]string{
		"":                                  "a b c d e",
		"name=apple":                        "a",
		"name=Apple^ORname=Awl^size=10":     "e",
		"name=Apple^NQname=Awl^size=10":     "a e",
		"size=10^NQname=Awl":                "b e",
		"size=9^NQsize=100^ORDERBYDESCsize": "c a",
		"size>9":                            "b c e",
		"size<10":                           "a",
		"size<=10^size>=10":                 "b e",
		"size!=10":                          "a c",
		"sizeIN100,9":                       "a c",
		"sizeNOT IN100,9":                   "b e",
		"sizeBETWEEN9@10":                   "a b e",
		"nameLIKEAN":                        "b",
		"nameNOT LIKEa":                     "c",
		"nameSTARTSWITHa":                   "a e",
		"nameENDSWITHL":                     "e",
		"nameISEMPTY":                       "d",
		"nameEMPTYSTRING":                   "d",
		"name=":                             "d",
		"ownerISNOTEMPTY":                   "a c",
		"nameANYTHING":                      "a b c d e",
		"nameSAMEASalias":                   "b",
		"name=x^^y":                         "c",
		"name=x^^y^EQ":                      "c",
		"owner.name=Ann Lee":                "a",
		"sys_class_nameINSTANCEOFtool":      "e",
		"sys_class_nameINSTANCEOFitem":      "a b c d e",
		"ORDERBYsize":                       "d a b e c",
		"ORDERBYsize^ORDERBYname":           "d a e b c",
		"ORDERBYDESCsize^ORDERBYsys_id":     "c b e a d",
		"sys_idINe,a,zz,a":                  "a e",
		"sys_idINe,a^ORDERBYDESCsys_id":     "e a",
		"due>2025-03-09":                    "a",
		"nameCONTAINSpp":                    "a",
		"ownerLIKEn Lee":                    "a",
		"ref_tool.grip=wood":                "e",
		"ref_tool.size=10":                  "e",
		"ref_tool.nosuch=1^size=9":          "a",
		"ref_owner.name=x^size=9":           "a",
		"nameGT_FIELDalias":                 "",
		"nameGT_OR_EQUALS_FIELDalias":       "b",
		"nameNOTLIKEa":                      "a b c d e",
		"nameLIKE":                          "a b c d e",
		"nameNOT IN":                        "a b c d e",
		"nameIN":                            "",
		"sizeBETWEEN9":                      "a b c d e",
		"dueONToday":                        "a b c d e",
		"dueONx@2025-03-09@2025-03-10":      "a",
		"dueNOTONx@2025-03-09@2025-03-10":   "",
		"dueNOTONx@2025-03-10@2025-03-11":   "a",
		"dueDATEPARTSunday@javascript:gs.datePart('dayofweek','sunday','EE')": "a",
		"dueDATEPARTMarch@javascript:gs.datePart('month','mar','GT')":         "",
		"nosuch=1^size=9":                     "a",
		"grip=wood":                           "a b c d e",
		"size=9^NQnosuch=1":                   "a b c d e",
		"name=javascript:nonsense()^size=100": "c",
	} {
		if got := r.ids("item", "query="+query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	equal(t, r.ids("owner", "query=RLQUERYitem.owner,>=1^size=9^ENDRLQUERY"), "ann")
	equal(t, r.ids("owner", "query=RLQUERYitem.owner,>=1^size=10^ENDRLQUERY"), "")

	r.Configure(func(b *behavior) { b.InvalidQueryReturnsNoRows = true })
	equal(t, r.ids("item", "query=nosuch=1^size=9"), "")
}

func TestIDCollations(t *testing.T) {
	for byteOrder, want := range map[bool]string{false: "B c", true: "c"} {
		r := newRig(t, simulator.Options{ByteOrderIDs: byteOrder})
		r.CreateTable(simulator.Table{Name: "item"})
		for _, id := range []string{"c", "B", "a"} {
			r.Insert("item", nil, simulator.WithID(id))
		}
		equal(t, r.ids("item", "query=sys_id>a^ORDERBYsys_id"), want)
	}
}

func TestTimeZoneOfLiterals(t *testing.T) {
	r := withItems(t, simulator.Options{Behavior: behavior{TimeZone: time.FixedZone("PST", -8*3600)}})
	const stored, local = "query=due=2025-03-09 14:05:07", "query=due=2025-03-09 06:05:07"
	equal(t, r.ids("item", stored), "a")
	equal(t, r.ids("item", "query=due=javascript:gs.dateGenerate('2025-03-09','06:05:07')"), "a")
	equal(t, r.column("item", "due", stored, "display_value=true"), "2025-03-09 06:05:07")

	r.Configure(func(b *behavior) { b.LiteralsInUserZone = true })
	equal(t, r.ids("item", stored), "")
	equal(t, r.ids("item", local), "a")
	equal(t, r.Counters().ZonedLiterals, 2)
}

func TestRelativeTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{})
		time.Sleep(36*time.Hour + 30*time.Second)
		r.Update("item", "b", nil)
		equal(t, r.ids("item", "query=sys_updated_on>=javascript:gs.minutesAgoStart(0)"), "b")
		equal(t, r.ids("item", "query=sys_updated_on>=javascript:gs.beginningOfToday()"), "b")
		equal(t, r.ids("item", "query=sys_updated_on<=javascript:gs.daysAgoEnd(1)"), "a c d e")
		equal(t, r.ids("item", "query=sys_updated_on<javascript:gs.hoursAgo(37)"), "")
		equal(t, r.ids("item", "query=sys_updated_onRELATIVEGT@hour@ago@2"), "b")
		equal(t, r.ids("item", "query=sys_updated_onRELATIVELE@dayofweek@ago@1"), "a c d e")
		equal(t, r.ids("item", "query=sys_updated_onRELATIVEEE@dayofweek@ago@1"), "a c d e")
		equal(t, r.ids("item", "query=sys_updated_onRELATIVEGT@minute@ahead@1"), "")
		equal(t, r.ids("item", "query=sys_updated_onRELATIVEGT@day@ago@9"), "")
		equal(t, r.ids("item", "query=sys_updated_onMORETHANsys_created_on@day@after@1"), "b")
		equal(t, r.ids("item", "query=sys_created_onLESSTHANsys_updated_on@hour@before@37"), "a b c d e")
		equal(t, r.ids("item", "query=sys_created_onNSAMEASsys_updated_on@day"), "b")
		equal(t, r.ids("item", "query=sys_created_onNSAMEASsys_updated_on@month"), "")
		// The clock began on a Saturday.
		equal(t, r.ids("item", "query=sys_updated_onONYesterday@javascript:gs.beginningOfYesterday()@javascript:gs.endOfYesterday()"), "a c d e")
		equal(t, r.ids("item", "query=sys_updated_on>javascript:gs.endOfLastWeek()^sys_updated_on<javascript:gs.beginningOfNextWeek()"), "a b c d e")
		equal(t, r.ids("item", "query=sys_updated_on>=javascript:gs.beginningOfLast15Minutes()"), "b")
		equal(t, r.ids("item", "query=sys_updated_on<=javascript:gs.endOfLastYear()"), "")
	})
}

func TestQuarters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{})
		for _, step := range []struct{ id, at string }{{"b", "2000-03-31 23:59:59"}, {"c", "2000-04-01 00:00:00"}, {"d", "2000-06-30 23:59:59"}, {"e", "2000-08-15 00:00:00"}} {
			at, _ := time.Parse(time.DateTime, step.at)
			time.Sleep(time.Until(at))
			r.Update("item", step.id, nil)
		}
		equal(t, r.ids("item", "query=sys_updated_onONLast quarter@javascript:gs.beginningOfLastQuarter()@javascript:gs.endOfLastQuarter()"), "c d")
		equal(t, r.ids("item", "query=sys_updated_on>=javascript:gs.beginningOfThisQuarter()"), "e")
	})
}
