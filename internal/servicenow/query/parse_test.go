package query

import (
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
)

var pasted = []struct{ name, text, want, fields string }{
	{"nothing", " \r\n", "", ""},
	{"a breadcrumb", "active=true^priorityIN1,2^EQ", "active=true^priorityIN1,2", "active priority"},
	{"a line of a file", "active=true\r\n", "active=true", "active"},
	{"a byte-order mark", "\ufeffactive=true", "active=true", "active"},
	{"stray carets", "^active=true^", "active=true", "active"},
	{"sorting and grouping", "ORDERBYnumber^active=true^ORDERBYDESCopened_at^GROUPBYstate", "active=true", "active"},
	{"only sorting", "ORDERBYnumber", "", ""},
	{"alternatives", "state=1^ORstate=2^NQorder>5^EQ", "state=1^ORstate=2^NQorder>5", "order state"},
	{"an empty branch", "NQa=1^NQ^NQb=2", "a=1^NQb=2", "a b"},
	{"the search box", "GOTOnumberLIKE0010", "numberLIKE0010", "number"},
	{"a dot-walk", "caller_id.company.name=ACME Corp", "caller_id.company.name=ACME Corp", "caller_id.company.name"},
	{"a literal caret", "name=a^^b^^^code=1", "name=a^^b^^^code=1", "code name"},
	{"words as operators", "sys_class_nameINSTANCEOFtask^stateNOT IN6,7^closed_atISEMPTY", "sys_class_nameINSTANCEOFtask^stateNOT IN6,7^closed_atISEMPTY", "closed_at state sys_class_name"},
	{"two fields", "opened_bySAMEAScaller_id", "opened_bySAMEAScaller_id", "caller_id opened_by"},
	{"a date from the builder", "opened_atONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()", "opened_atONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()", "opened_at"},
	{"a per cent sign", "nameLIKE100%", "nameLIKE100%", "name"},
	{"an escape as a value", "name=a%3Db+c", "name=a%3Db+c", "name"},
	{"encoded", "active%3Dtrue%5EnameLIKEa%20b", "active=true^nameLIKEa b", "active name"},
	{"an encoded list", "priorityIN1%2C2", "priorityIN1,2", "priority"},
	{"a parameter", "sysparm_query=active%3Dtrue&sysparm_view=", "active=true", "active"},
	{"an address", "https://acme.service-now.com/incident_list.do?sysparm_view=ess&sysparm_query=active%3Dtrue%5Estate%3D2&sysparm_first_row=1", "active=true^state=2", "active state"},
	{"an address in the classic frame", "https://acme.service-now.com/nav_to.do?uri=%2Fincident_list.do%3Fsysparm_query%3Dactive%253Dtrue%26sysparm_view%3D", "active=true", "active"},
	{"an address in the new frame", "https://acme.service-now.com/now/nav/ui/classic/params/target/incident_list.do%3Fsysparm_query%3Dactive%253Dtrue%255Estate%253D2%26sysparm_view%3D", "active=true^state=2", "active state"},
	{"a fixed query alone", "https://acme.service-now.com/problem_list.do?sysparm_query=&sysparm_fixed_query=known_error%3Dtrue", "known_error=true", "known_error"},
	{"a fixed query holds in every branch", "/task_list.do?sysparm_query=a%3D1%5ENQb%3D2%5EORDERBYa&sysparm_fixed_query=c%3D3%5EORc%3D4%5EEQ", "c=3^ORc=4^a=1^NQc=3^ORc=4^b=2", "a b c"},
	{"a fixed query in a frame", "https://acme.service-now.com/nav_to.do?uri=task_list.do%3Fsysparm_fixed_query%3Dc%253D3%26sysparm_query%3Da%253D1", "c=3^a=1", "a c"},
	{"a frame that is not encoded", "https://acme.service-now.com/nav_to.do?uri=task_list.do?sysparm_fixed_query=c=3&sysparm_search=", "c=3", "c"},
	{"a gap between two dates", "closed_atMORETHANopened_at@day@after@3", "closed_atMORETHANopened_at@day@after@3", "closed_at opened_at"},
	{"an address as a value", "active=true^urlLIKElist.do?sysparm_query=state=2", "active=true^urlLIKElist.do?sysparm_query=state=2", "active url"},
}

func TestFiltersAsPeoplePasteThem(t *testing.T) {
	for _, c := range pasted {
		q, err := Parse(c.text)
		if err != nil || q.String() != c.want || !slices.Equal(q.Fields(), strings.Fields(c.fields)) {
			t.Errorf("%s: got %q with the fields %v, error %v", c.name, q, q.Fields(), err)
		}
	}
}

func TestWhatTheInstanceMightDropIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"active = true":       "no space between",
		"Active=true":         "lower-case field",
		"active":              "followed by an operator",
		"namelikex":           "followed by an operator",
		"ORstate=1":           "no condition before its OR",
		"a=1^NQORb=2":         "no condition before its OR",
		"a=1\n^b=2":           "one line",
		"aSAMEAS":             "needs a lower-case field",
		"123TEXTQUERY321=vpn": "keyword search",
		"a=1^RLQUERYtask_sla.task,>=1^ENDRLQUERY":       "related-list",
		"active%3Dtrue%ZZ":                              "percent-encoded",
		"sysparm_query=active%253Dtrue":                 "encoded twice",
		"https://acme.service-now.com/incident_list.do": "no sysparm_query",
		"name=" + strings.Repeat("é", 600):              "longer than",
		strings.Repeat("a=1^", 1<<20):                   "longer than",
	} {
		if q, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %q, error %v; want one with %q", text, q, err, want)
		}
	}
}

// checkParse holds for any text: what is accepted is stable, short, and takes further conditions in every branch.
func checkParse(t *testing.T, text string) {
	q, err := Parse(text)
	if err != nil {
		return
	}
	if len(url.QueryEscape(q.String())) > maxFilterBytes || q.IsZero() != (len(q.Fields()) == 0) {
		t.Fatalf("%q gave %q with the fields %v", text, q, q.Fields())
	}
	joined := And(Where("bound", "<", "2"), q, Where("cursor", ">", "1")).String()
	again, err := Parse(joined)
	if len(url.QueryEscape(joined)) > maxFilterBytes {
		return
	}
	if err != nil || again.String() != joined || len(again.branches) != max(1, len(q.branches)) {
		t.Fatalf("%q gave %q, which reads back as %q, error %v", text, joined, again, err)
	}
	for _, branch := range again.branches {
		if terms := splitTerms(branch); terms[len(terms)-1] != "cursor>1" {
			t.Fatalf("%q: the branch %q has lost the cursor", text, branch)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range pasted {
		f.Add(c.text)
	}
	f.Fuzz(checkParse)
}

func TestParseOnRandomText(t *testing.T) {
	pieces := strings.Split("^|^|^^|NQ|OR|EQ|GOTO|ORDERBY|a|b.c|a=1|a=1|bLIKE|IN|SAMEAS|=|,| |%3D|%5E|%25|%|?|&|sysparm_query=|sysparm_query%3D|\xff", "|")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100000 {
		var text strings.Builder
		for range 1 + random.IntN(8) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkParse(t, text.String())
	}
}
