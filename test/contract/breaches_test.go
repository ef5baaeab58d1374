package contract

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

// breach is an instance that differs in one way: by a switch of the simulator, or else by a change to what passes.
type breach struct {
	options simulator.Options
	prepare func(*simulator.Instance)
	// query and body each hold a regular expression and its replacement.
	query, body [2]string
	reply       func(*httptest.ResponseRecorder)
	// says is part of the failure.
	says string
}

func inject(kind simulator.FaultKind, says string, columns ...string) breach {
	return breach{prepare: func(sim *simulator.Instance) { sim.Inject(simulator.Fault{Kind: kind, Columns: columns}) }, says: says}
}

func behave(b simulator.Behavior, says string) breach {
	return breach{options: simulator.Options{Behavior: b}, says: says}
}

func restrict(rule simulator.Rule, says string) breach {
	return breach{prepare: func(sim *simulator.Instance) { sim.Restrict(rule) }, says: says}
}

var breaches = map[string][]breach{
	"every value is text":                           {{body: [2]string{`"active":"(\w+)"`, `"active":$1`}, says: `"active" is no JSON string`}},
	"only the fields asked for are sent":            {{query: [2]string{`sysparm_fields=`, `ignored=`}, says: "sysparm_fields"}},
	"a dot-walk comes under its dotted name":        {{body: [2]string{`super_class\.name`, `super_class_name`}, says: "super_class.name"}},
	"display values come beside unchanged raw ones": {{body: [2]string{`"value":"(\d{4})-`, `"value":"$1/`}, says: "is not its raw value"}},
	"no match is an empty list":                     {{query: [2]string{`/v2/`, `/v1/`}, says: "404"}},
	"an unknown table is a 400 that says so":        {{body: [2]string{`Invalid table`, `Tabelle ungültig`}, says: "400"}},
	"limit and offset cut one order":                {{query: [2]string{`sysparm_offset=`, `ignored=`}, says: "offset 1"}},
	"replies carry the date":                        {{reply: func(r *httptest.ResponseRecorder) { r.Header()["Date"] = nil }, says: "Date header"}},
	"a version is a second and a count":             {restrict(simulator.Rule{Table: "incident", HideColumns: []string{"sys_mod_count"}}, "sys_mod_count")},
	"a bare time is read as UTC":                    {behave(simulator.Behavior{LiteralsInUserZone: true, TimeZone: time.FixedZone("east", 3600)}, "gave []")},
	"ranges of time are honoured": {
		inject(simulator.RangeIgnored, "should give []"), inject(simulator.RangeEmpty, "gave []"), inject(simulator.RangeRefused, "403"),
	},
	"paging by id visits each row once":          {inject(simulator.RangeIgnored, "15 of 12", "sys_id"), inject(simulator.RangeEmpty, "3 of 12", "sys_id")},
	"paging by time and id visits each row once": {{query: [2]string{`%5ENQ.*?%5EORDERBY`, `%5EORDERBY`}, says: "of 12 rows"}},
	"OR binds tighter than AND":                  {{query: [2]string{`%5EORsys_id`, `%5ENQsys_id`}, says: "should give"}},
	"rows are found by a list of ids":            {{query: [2]string{`sys_idIN`, `unknownIN`}, says: "should give"}},
	"ids match in either case":                   {{options: simulator.Options{ByteOrderIDs: true}, says: "gave []"}},
	"a URL of nearly 8 KB is served":             {behave(simulator.Behavior{MaxURLLength: 4096}, "414")},
	"an uncounted total tells a full page from the last": {
		{reply: func(r *httptest.ResponseRecorder) { r.Header().Set("X-Total-Count", "0") }, says: "on a full page"},
	},
	"a counted total is of all matches": {{query: [2]string{`no_count=false`, `no_count=true`}, says: `gave ["2"]`}},
	"the Aggregate API counts matches":  {{body: [2]string{`"count":"\d+"`, `"count":"0"`}, says: `gave ["0"]`}},
	"the dictionary describes every column": {
		{prepare: func(sim *simulator.Instance) {
			sim.AddColumn("task", simulator.Column{Name: "u_stray", Unlisted: true})
		}, says: `["u_stray"]`},
		restrict(simulator.Rule{Table: "sys_dictionary", HideColumns: []string{"internal_type"}}, "gives no type"),
	},
	"encryption is configured by table and column": {
		restrict(simulator.Rule{Table: string(simulator.FieldEncryption), Deny: true}, "403"),
		restrict(simulator.Rule{Table: string(simulator.EdgeEncryption), HideColumns: []string{"table"}}, "names no column"),
		{body: [2]string{`"column":"\w+"`, `"column":"0123abcd"`}, says: "names no column"},
	},
	"an override names a display column": {
		restrict(simulator.Rule{Table: "sys_dictionary_override", Deny: true}, "403"),
		{body: [2]string{`"display_override"`, `"display"`}, says: "no display_override"},
	},
	"an answer shows the type of its variable":                 {restrict(simulator.Rule{Table: "question", Deny: true}, "shows no type")},
	"a link leads from an item to its answer and the variable": {restrict(simulator.Rule{Table: "sc_item_option", HideColumns: []string{"value"}}, "sc_item_option.value")},
	"a record producer's answer names its row":                 {restrict(simulator.Rule{Table: "question_answer", HideColumns: []string{"table_sys_id"}}, "table_sys_id")},
	"a cell names its row, its place and its set": {
		restrict(simulator.Rule{Table: "item_option_new_set", Deny: true}, "internal_name"),
		{body: [2]string{`"row_index":"\d"`, `"row_index":"first"`}, says: "no number"},
	},
	"an answer carries a stamp of its own":            {restrict(simulator.Rule{Table: "sc_item_option", HideColumns: []string{"sys_mod_count"}}, "sys_mod_count")},
	"the audit row of a deleted answer names its row": {restrict(simulator.Rule{Table: "sys_audit_delete", HideColumns: []string{"payload"}}, "request_item")},
	"a row names its class, whose table serves it":    {{query: [2]string{`table/incident\?(.*sys_class_name)`, `table/problem?$1`}, says: "does not serve"}},
	"columns and flow variables are of different classes": {
		{query: [2]string{`sys_class_name%3D`, `unknown%3D`}, says: "a flow variable"},
		{query: [2]string{`sys_class_name%3Dsys_dictionary`, `sys_class_name%3Dother`}, says: "gave []"},
	},
	"the dictionary is quick to search by stamp and by type": {inject(simulator.RangeRefused, "403")},
	"money comes with its currency":                          {{body: [2]string{`USD;`, `$$`}, says: "currency_display_value"}},
	"a duration is a moment after the start of 1970":         {{body: [2]string{`"1970-01-`, `"`}, says: `calendar_duration is`}},
	"a rotated table has a type that says so":                {{body: [2]string{`"rotate"`, `"2"`}, says: `type "2"`}},
	"an archive's references hold ids, or are no references": {{prepare: func(sim *simulator.Instance) {
		sim.RetypeColumn("ar_incident", "caller_id", "reference")
		for _, entry := range sim.Rows("sys_dictionary") {
			if entry["name"] == "ar_incident" && entry["element"] == "caller_id" {
				sim.Update("sys_dictionary", entry["sys_id"], simulator.Row{"reference": "sys_user"})
			}
		}
	}, says: `["caller_id"]`}},
	"the audit of deletes names rows that are gone": {
		restrict(simulator.Rule{Table: "sys_audit_delete", Deny: true}, "403"),
		restrict(simulator.Rule{Table: "sys_audit_delete", HideRow: func(simulator.Record) bool { return true }}, "shows none"),
		restrict(simulator.Rule{Table: "sys_audit_delete", HideColumns: []string{"documentkey"}}, "gave the row"),
	},
	"checkpoints group and order the saves": {
		restrict(simulator.Rule{Table: "sys_audit", HideColumns: []string{"internal_checkpoint"}}, "no internal_checkpoint"),
		{prepare: func(sim *simulator.Instance) {
			for _, id := range sim.IDs("incident") {
				sim.Update("incident", id, simulator.Row{"order": "1"})
				sim.Update("incident", id, simulator.Row{"order": "2"}, simulator.WithTime(time.Now().Add(-time.Minute)))
			}
		}, says: "goes from"},
	},
	"the audit spells a value as the row does": {{body: [2]string{`"newvalue":"\w`, `"newvalue":"`}, says: "spells or cuts"}},
	"a journal entry names its row's class, and has an audit row": {
		{body: [2]string{`"name":"incident"`, `"name":"sys_user"`}, says: "no class of its row"},
		{body: [2]string{`"newvalue":"`, `"newvalue":"<p>`}, says: "no entry has an audit row"},
	},
	"related records are quick to find by row and by stamp": {restrict(simulator.Rule{Table: "sys_journal_field", HideColumns: []string{"sys_created_on"}}, "403")},
	"a file has the state, size and hash that are listed": {
		{body: [2]string{`"state":"available"`, `"state":"scanned"`}, says: `"scanned"`},
		{body: [2]string{`ERROR`, `error`}, says: "its hash agrees: false"},
	},
	"a batch answers as a single request does": {inject(simulator.BatchRefused, "403"), inject(simulator.Unserviced, "not served")},
}

func (b breach) before(sim http.Handler) http.HandlerFunc {
	rewrite := func(text string, rule [2]string) string {
		return regexp.MustCompile(rule[0]).ReplaceAllString(text, rule[1])
	}
	return func(w http.ResponseWriter, r *http.Request) {
		r.RequestURI = rewrite(r.RequestURI, b.query)
		r.URL.Path, r.URL.RawQuery, _ = strings.Cut(r.RequestURI, "?")
		answer := httptest.NewRecorder()
		sim.ServeHTTP(answer, r)
		if b.reply != nil {
			b.reply(answer)
		}
		maps.Copy(w.Header(), answer.Header())
		w.Header().Del("Content-Length")
		w.WriteHeader(answer.Code)
		_, _ = w.Write([]byte(rewrite(answer.Body.String(), b.body))) // an error only means that the client has gone
	}
}

func TestEachCheckCanFail(t *testing.T) {
	for _, a := range assumptions {
		t.Run(a.name, func(t *testing.T) {
			if len(breaches[a.name]) == 0 {
				t.Fatal("nothing breaches this assumption")
			}
			for _, b := range breaches[a.name] {
				sim := simulated(t, b.options)
				if b.prepare != nil {
					b.prepare(sim)
				}
				if err := serve(t, b.before(sim)).try(a); err == nil || errors.Is(err, errUndecided) || !strings.Contains(err.Error(), b.says) {
					t.Errorf("got %v, want a failure that says %s", err, b.says)
				}
			}
		})
	}
}
