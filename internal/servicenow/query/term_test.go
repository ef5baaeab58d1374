package query

import (
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
)

// builderTerms are written as the condition builder writes them, one or more for each operator.
const builderTerms = `a=
a!=1
a<1
a<=b
a>javascript:gs.daysAgoStart(7)
a>=javascript:gs.dateGenerate('2026-07-01','00:00:00')
a<javascript: gs.beginningOfLast120Days();
a>javascript:gs.hoursAgo(24*7)
a>javascript:gs.getDurationDate('0 4:0:0')
a=javascript:gs.getUser().getCompanyID()
a=javascript:gs.getImpersonatingUserName()
aINjavascript:new Groups().under('a','b')
aININC001,INC002
aNOT IN1
aLIKE b
aLIKEgs.daysAgoo(
aNOT LIKEb@c
aCONTAINSb
aSTARTSWITHb
aENDSWITHb
aISEMPTY
aISNOTEMPTY
aEMPTYSTRING
aISEMPTYSTRING
aANYTHING
aBETWEENq@t
aON2026-07-01@javascript:gs.dateGenerate('2026-07-01','start')@javascript:gs.dateGenerate('2026-07-01','end')
aNOTONLast 7 days@javascript:gs.beginningOfLast7Days()@javascript:gs.endOfLast7Days()
aDATEPARTNoon hour@javascript:gs.datePart('hour', '12','EE')
aRELATIVEGT@minute@ago@15
aRELATIVEGE@dayofweek@ago@7
aRELATIVELT@hour@ahead@1
aRELATIVELE@quarter@ago@1
aRELATIVEEE@year@ago@0
aSAMEASb.c
aNSAMEASb@day
aGT_FIELDb
aLT_FIELDb
aGT_OR_EQUALS_FIELDb
aLT_OR_EQUALS_FIELDb
aMORETHANb@week@before@1
aLESSTHANb@hour@after@4
aINSTANCEOFcmdb_ci
aDYNAMICd6435e965f510100a9ad2572f2b47744
aIN_HIERARCHYb@c
aIN_HIERARCHY_DYNAMICb@c`

func TestEveryOperatorIsSentAsWritten(t *testing.T) {
	tried := map[string]bool{}
	for text := range strings.SplitSeq(builderTerms, "\n") {
		q, err := Parse(text)
		if err != nil || q.String() != text {
			t.Fatalf("%s: got %q, error %v", text, q, err)
		}
		tried[q.Terms()[0].Operator] = true
	}
	for name := range operators {
		if !tried[name] {
			t.Errorf("no term has %s", name)
		}
	}
}

func TestMalformedTermsAreRefusedWithTheRightSpelling(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"aNOTLIKEvpn", `did you mean "aNOT LIKEvpn"?`},
		{"aNOTIN1,2", `did you mean "aNOT IN1,2"?`},
		{"aSTARTWITHx", `did you mean "aSTARTSWITHx"?`},
		{"a STARTS WITH x", `did you mean "aSTARTSWITHx"?`},
		{"a is not empty", `did you mean "aISNOTEMPTY"?`},
		{"a >= 2", `did you mean "a>=2"?`},
		{"a<>6", `did you mean "a!=6"?`},
		{"aEXCLUDING1,2", `did you mean "aNOT IN1,2"?`},
		{"aBETWEN1@2", `did you mean "aBETWEEN1@2"?`},
		{"aMATCH_RGX.*", "as in active=true"},
		{"aCHANGESTO6", "business rule"},
		{"aLIKE", "LIKE needs a text"},
		{"aSTARTSWITH^b=1", "STARTSWITH needs a text"},
		{"aNOT IN", "values between commas"},
		{"aIN,", "values between commas"},
		{"a>", "> needs a value"},
		{"aISEMPTY=false", "nothing after it"},
		{"aBETWEEN2", "aBETWEEN1@3"},
		{"aBETWEEN2@", "aBETWEEN1@3"},
		{"aONYesterday", "aONToday@javascript:gs.beginningOfToday()@"},
		{"aNOTONToday@javascript:gs.beginningOfToday()", "a start and an end"},
		{"aRELATIVEGT@day@ago@7", "dayofweek for days"},
		{"aRELATIVEGT@hour@past@7", "ago or ahead"},
		{"aRELATIVEGT@hour@ago@", "and a number"},
		{"aMORETHANb", "before or after"},
		{"aLESSTHANb@minute@after@5", "a unit (hour,"},
		{"aSAMEASb@minute", "a unit (hour,"},
		{"aGT_FIELDb@day", "needs a lower-case field"},
		{"aDATEPARTMonday", "gs.datePart"},
		{"aDATEPARTMonday@javascript:gs.datePart('weekday','monday','EE')", "names no part of a date"},
		{"aINSTANCEOF", "a table's name"},
		{"aDYNAMICMe", "dynamic filter option"},
		{"a>javascript:gs.daysAgoo(7)", "did you mean gs.daysAgo?"},
		{"a=javascript:gs.getUserId()", "did you mean gs.getUserID?"},
		{"aONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfTodya()", "did you mean gs.endOfToday?"},
		{"aBETWEENjavascript:gs.beginingOfLastWeek()@2026-07-01", "did you mean gs.beginningOfLastWeek?"},
		{"a>javascript:gs.daysAgo()", "gs.daysAgo(7)"},
		{"a>javascript:gs.daysAgo(7", "not a whole call"},
		{"a>javascript:gs.beginningOfToday", "not a whole call"},
		{"a>javascript:gs.dateGenerate('2026-02-30','start')", "names no day and time"},
		{"a>javascript:", "has no script"},
		{"variables.aa=yes", "catalog variable"},
		{"sys_tags.aa=aa", "tags lie in another table"},
		{"caller_id.sys_tagsDOESNOTHAVEaa", "tags lie in another table"},
		{"task_list.do?sysparm_fixed_query=aLIKE&sysparm_query=b=1", "LIKE needs a text"},
		{"https://acme.service-now.com/task_list.do?sysparm_tiny=Zx81", "sysparm_tiny"},
		{"https://acme.service-now.com/now/sow/list/params/list-id/7ae4", "Copy query"},
		{"task_list.do?sysparm_query=a=1&sysparm_query=b=2", "more than once"},
		{"task_list.do?sysparm_fixed_query=" + strings.Repeat("a=1^NQ", 40) + "&sysparm_query=" + strings.Repeat("b=1^NQ", 40), "longer than"},
		{strings.Repeat("a", 2000) + "ONx", "a start and an end"},
	} {
		q, err := Parse(c.text)
		if !problem.IsUsage(err) || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 400 {
			t.Errorf("%.80s: got %q, error %v; want one with %q", c.text, q, err, c.want)
		}
	}
}
