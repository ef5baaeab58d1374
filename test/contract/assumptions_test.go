package contract

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// assumption is something that the connector takes for true, and what would go wrong if it were not.
type assumption struct {
	name, rests string
	check       func(*instance) error
}

var assumptions = []assumption{
	{"every value is text", "Parsing a page, and giving values their types.", valuesAreText},
	{"only the fields asked for are sent", "Cheap listings of versions, and never fetching a secret column.", fieldsSelect},
	{"a dot-walk comes under its dotted name", "Dot-walks in fields, headers and keys.", dotWalks},
	{"display values come beside unchanged raw ones", "Avro references, display_values and headers.", displayPairs},
	{"money comes with its currency", "The amount and the currency of values: native.", moneyHasACurrency},
	{"a duration is a moment after the start of 1970", "The seconds of values: native.", durationsAreMoments},
	{"no match is an empty list", "Telling the end of a table, and a deleted row, from a failure.", emptyList},
	{"an unknown table is a 400 that says so", "Refusing a misspelt table at start-up.", unknownTable},
	{"limit and offset cut one order", "page_size, and stepping over long runs of hidden rows.", limitAndOffset},
	{"replies carry the date", "Every time in a cursor, which is the instance's and never the host's.", dateHeader},
	{"a version is a second and a count", "The ledger, which decides whether a row has changed.", versions},
	{"a bare time is read as UTC", "The tail and the sweep. Set the user's time zone to GMT.", literalsAreUTC},
	{"ranges of time are honoured", "The tail and the sweep. Grant the query_range ACL.", timeRanges},
	{"paging by id visits each row once", "The backfill, reconcile, verify and shares. Grant the query_range ACL.", pagingByID},
	{"paging by time and id visits each row once", "The tail, through rows that share a second.", pagingByTime},
	{"OR binds tighter than AND", "Adding a cursor's conditions to a filter without changing its meaning.", precedence},
	{"rows are found by a list of ids", "Confirming deletes, fetching what a sweep finds, and resyncs.", byIDs},
	{"ids match in either case", "A share's list of ids, in which two spellings count as one row.", idsIgnoreCase},
	{"a URL of nearly 8 KB is served", "Reading many ids or columns in one request.", longURL},
	{"an uncounted total tells a full page from the last", "Going on past pages that ACLs thin or empty.", uncountedTotal},
	{"a counted total is of all matches", "Going on past hidden pages where the uncounted total is missing.", countedTotal},
	{"the Aggregate API counts matches", "Progress, previews, and paging behind a gateway that strips X-Total-Count.", aggregateCount},
	{"the dictionary describes every column", "Keeping secrets out: a column that it lacks is never published.", dictionary},
	{"encryption is configured by table and column", "Keeping out the columns under Field or Edge Encryption. Grant read access to both configuration tables.", encryptionSettings},
	{"an override names a display column", "Keeping out a secret that a reference would show. Grant read access to sys_dictionary_override.", displayOverrides},
	{"an answer shows the type of its variable", "Telling masked catalog answers from the others. Grant read access to the variables.", answerTypes},
	{"a link leads from an item to its answer and the variable", "variables on requested items. Grant read access to sc_item_option_mtom and sc_item_option.", itemAnswers},
	{"a record producer's answer names its row", "variables on other tables. Grant read access to question_answer.", producerAnswers},
	{"a cell names its row, its place and its set", "Multi-row sets in variables. Grant read access to sc_multi_row_question_answer and item_option_new_set.", cellAnswers},
	{"an answer carries a stamp of its own", "Prompt changes to variables. Grant the query_range ACL on the tables of answers.", stampedAnswers},
	{"the audit row of a deleted answer names its row", "Prompt deletes of answers. Grant read access to sys_audit_delete.payload; without it, only the full pass finds them.", deletedAnswers},
	{"a row names its class, whose table serves it", "children. Grant read access to each class.", rowsOfClasses},
	{"columns and flow variables are of different classes", "Leaving flow variables out of the dictionary, and no secret column with them.", dictionaryClasses},
	{"the dictionary is quick to search by stamp and by type", "The two queries before each publish. Add the index that nowstream check names.", dictionaryIndexes},
	{"a rotated table has a type that says so", "Telling rotated tables from extended ones.", rotationTypes},
	{"an archive's references hold ids, or are no references", "Telling an archived id from archived text.", archivedReferences},
	{"the audit of deletes names rows that are gone", "Prompt deletes. Grant read access to sys_audit_delete; without it, only reconcile finds them.", deleteAudit},
	{"checkpoints group and order the saves", "with: [changes], whose messages are the audit rows that share a checkpoint. Grant the role audit_viewer.", checkpoints},
	{"the audit spells a value as the row does", "Giving old and new values the types of their fields.", auditedValues},
	{"a journal entry names its row's class, and has an audit row", "Finding new entries, and ordering those that share a second.", journalEntries},
	{"related records are quick to find by row and by stamp", "Following journals, saves and attachments. Add the index that nowstream check names.", relatedIndexes},
	{"a file has the state, size and hash that are listed", "Waiting for a virus scan, and telling a whole file from a broken one.", attachedFiles},
	{"a batch answers as a single request does", "Asking many quiet tables at once. Without it, set batch_api to false.", batches},
}

const absent = "sys_id=00000000000000000000000000000000^sys_id=ffffffffffffffffffffffffffffffff"

func valuesAreText(in *instance) error {
	var errs []error
	for _, r := range result[[]map[string]json.RawMessage](in, in.get(in.table, in.first(), "fields=")) {
		for name, value := range r {
			errs = append(errs, demand(value[0] == '"', "%q is no JSON string", name))
		}
	}
	return errors.Join(append(errs, demand(len(errs) > 0, "the row has no values"))...)
}

func fieldsSelect(in *instance) error {
	return same("sysparm_fields", slices.Sorted(maps.Keys(in.rows[0])), []string{"sys_id", "sys_updated_on"})
}

func dotWalks(in *instance) error {
	for _, child := range in.list("sys_db_object", "super_classISNOTEMPTY", "fields=super_class,super_class.name") {
		for _, parent := range in.list("sys_db_object", "sys_id="+child["super_class"], "fields=name") {
			return same("super_class.name", []string{child["super_class.name"]}, []string{parent["name"]})
		}
	}
	return fmt.Errorf("%w: sys_db_object shows no table that extends another", errUndecided)
}

func displayPairs(in *instance) error {
	type pair struct {
		Value   string
		Display json.RawMessage `json:"display_value"`
	}
	raw := in.whole()
	var errs []error
	for _, r := range result[[]map[string]pair](in, in.get(in.table, in.first(), "fields=", "display_value=all")) {
		for name, value := range raw {
			errs = append(errs, demand(r[name].Value == value && r[name].Display != nil, "%q is not its raw value with a display value", name))
		}
	}
	return errors.Join(append(errs, demand(len(errs) > 0, "the row has no values"))...)
}

func emptyList(in *instance) error {
	rows := in.list(in.table, absent)
	return demand(rows != nil && len(rows) == 0, "the result is not an empty list")
}

func unknownTable(in *instance) error {
	r := in.get("u_nowstream_no_such_table", "")
	return demand(r.status == http.StatusBadRequest && strings.Contains(string(r.body), `"Invalid table`), "the answer is %d %.200q", r.status, r.body)
}

func limitAndOffset(in *instance) error {
	query := in.sample() + "^ORDERBYsys_id"
	all := in.ids(query)
	return same("limit 2 at offset 1", in.ids(query, "limit=2", "offset=1"), all[min(1, len(all)):min(3, len(all))])
}

func dateHeader(in *instance) error {
	date := in.get(in.table, in.first()).header.Get("Date")
	_, err := http.ParseTime(date)
	return demand(err == nil, "the Date header is %q", date)
}

func versions(in *instance) error {
	r := in.whole()
	_, timeErr := time.Parse(time.DateTime, r["sys_updated_on"])
	_, countErr := strconv.Atoi(r["sys_mod_count"])
	return errors.Join(
		demand(timeErr == nil && len(r["sys_updated_on"]) == len(time.DateTime), "sys_updated_on is %q", r["sys_updated_on"]),
		demand(countErr == nil, "sys_mod_count is %q", r["sys_mod_count"]))
}

func literalsAreUTC(in *instance) error {
	at := in.rows[0]["sys_updated_on"]
	return in.matches(in.first()+"^sys_updated_on>="+at+"^sys_updated_on<="+at, in.rows[0]["sys_id"])
}

// timeRanges keeps a day's distance, so that time zones play no part.
func timeRanges(in *instance) error {
	at, err := time.Parse(time.DateTime, in.rows[0]["sys_updated_on"])
	before, after := at.AddDate(0, 0, -1).Format(time.DateTime), at.AddDate(0, 0, 1).Format(time.DateTime)
	return errors.Join(err,
		in.matches(in.first()+"^sys_updated_on>"+before+"^sys_updated_on<"+after, in.rows[0]["sys_id"]),
		in.matches(in.first()+"^sys_updated_on>"+after),
		in.matches(in.first()+"^sys_updated_on<"+before))
}

// walk pages through the sample, and demands the rows that a single page has, in its order.
func (in *instance) walk(order string, beyond func(last row) string) error {
	var walked []row
	for query := in.sample(); len(walked) <= len(in.rows); query = beyond(walked[len(walked)-1]) {
		page := in.list(in.table, query+order, "fields=sys_id,sys_updated_on", "limit=3")
		if len(page) == 0 {
			break
		}
		walked = append(walked, page...)
	}
	return errors.Join(
		demand(len(walked) == len(in.rows), "pages of three gave %d of %d rows", len(walked), len(in.rows)),
		same("paging with "+order, idsOf(walked), in.ids(in.sample()+order)))
}

func pagingByID(in *instance) error {
	return in.walk("^ORDERBYsys_id", func(last row) string { return in.sample() + "^sys_id>" + last["sys_id"] })
}

func pagingByTime(in *instance) error {
	return in.walk("^ORDERBYsys_updated_on^ORDERBYsys_id", func(last row) string {
		return fmt.Sprintf("%[1]s^sys_updated_on>%[2]s^NQ%[1]s^sys_updated_on=%[2]s^sys_id>%[3]s", in.sample(), last["sys_updated_on"], last["sys_id"])
	})
}

func precedence(in *instance) error {
	second := in.rows[1]["sys_id"]
	return in.matches(in.first()+"^ORsys_id="+second+"^sys_id="+second, second)
}

func byIDs(in *instance) error {
	some := idsOf(in.rows[1:4])
	return in.matches("sys_idIN"+strings.Join(some, ",")+",00000000000000000000000000000000", some...)
}

func idsIgnoreCase(in *instance) error {
	for _, id := range idsOf(in.rows) {
		if upper := strings.ToUpper(id); upper != id {
			return in.matches("sys_id="+upper, id)
		}
	}
	return fmt.Errorf("%w: no id has a lower-case letter", errUndecided)
}

func longURL(in *instance) error {
	query := in.sample()
	for n := 0; ; n++ {
		longer := fmt.Sprintf("%s,%032d", query, n)
		if !in.client.Fits(in.request(in.table, longer)) {
			return in.matches(query, idsOf(in.rows)...)
		}
		query = longer
	}
}

func (in *instance) total(query string, options ...string) string {
	r := in.get(in.table, query, options...)
	result[[]row](in, r)
	return r.header.Get("X-Total-Count")
}

// uncountedTotal accepts the number of all matches too, since the connector only compares the header with the limit.
func uncountedTotal(in *instance) error {
	full := in.total(in.sample(), "limit=2")
	if full == "" {
		return fmt.Errorf("%w: no X-Total-Count comes under sysparm_no_count, so the connector will ask for counts", errUndecided)
	}
	count, _ := strconv.Atoi(full)
	return errors.Join(
		demand(count >= 2, "X-Total-Count is %q on a full page of 2", full),
		same("X-Total-Count on a last page and past the end", []string{in.total(in.first()), in.total(absent)}, []string{"1", "0"}))
}

func countedTotal(in *instance) error {
	return same("X-Total-Count", []string{in.total(in.sample(), "limit=2", "no_count=false")}, []string{strconv.Itoa(len(in.rows))})
}

func aggregateCount(in *instance) error {
	r := in.send(transport.Request{Path: "/stats/" + in.table, Query: in.parameters(in.sample(), "count=true")})
	return same("the count", []string{result[struct{ Stats row }](in, r).Stats["count"]}, []string{strconv.Itoa(len(in.rows))})
}

func dictionary(in *instance) error {
	unknown := in.whole()
	delete(unknown, "sys_tags") // rows have it, and no dictionary does
	for class := in.list("sys_db_object", "name="+in.table, "fields=name,super_class"); len(class) == 1; {
		for _, entry := range in.list("sys_dictionary", "name="+class[0]["name"], "fields=element,internal_type", "limit=5000") {
			if entry["internal_type"] != "" {
				delete(unknown, entry["element"])
			}
		}
		if class[0]["super_class"] == "" {
			break
		}
		class = in.list("sys_db_object", "sys_id="+class[0]["super_class"], "fields=name,super_class")
	}
	return demand(len(unknown) == 0, "sys_dictionary gives no type, under %s or an ancestor, for %q", in.table, slices.Sorted(maps.Keys(unknown)))
}

func deleteAudit(in *instance) error {
	query := "tablename=" + in.table
	r := in.get("sys_audit_delete", query, "fields=tablename,documentkey,sys_created_on", "limit=5")
	deletes := result[[]row](in, r)
	if count := r.header.Get("X-Total-Count"); len(deletes) == 0 && count != "" && count != "0" {
		return errors.New("sys_audit_delete counts rows and shows none")
	} else if len(deletes) == 0 {
		return fmt.Errorf("%w: sys_audit_delete has no row of %s", errUndecided, in.table)
	}
	var ids []string
	for _, d := range deletes {
		if _, err := time.Parse(time.DateTime, d["sys_created_on"]); err != nil || d["tablename"] != in.table || d["documentkey"] == "" {
			return fmt.Errorf("%s gave the row %q", query, d)
		}
		ids = append(ids, d["documentkey"])
	}
	// One or another may have been brought back.
	return demand(len(in.ids("sys_idIN"+strings.Join(ids, ","))) < len(ids), "all of the deleted rows %q still exist", ids)
}

func batches(in *instance) error {
	type header struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	single := in.request(in.table, in.first(), "no_count=false")
	body, err := json.Marshal(map[string]any{"batch_request_id": "contract", "rest_requests": []map[string]any{{
		"id": "1", "method": "GET", "url": in.apiPath + single.Path + "?" + single.Query.Encode(),
		"headers": []header{{"Accept", "application/json"}}, "exclude_response_headers": false,
	}}})
	if err != nil {
		return err
	}
	answer := decode[struct {
		Serviced []struct {
			Status  int `json:"status_code"`
			Headers []header
			Body    []byte
		} `json:"serviced_requests"`
	}](in, in.send(transport.Request{Method: "POST", Path: "/v1/batch", Header: http.Header{"Content-Type": {"application/json"}}, Body: body}))
	for _, item := range answer.Serviced {
		counted := slices.ContainsFunc(item.Headers, func(h header) bool { return strings.EqualFold(h.Name, "X-Total-Count") && h.Value == "1" })
		return errors.Join(
			demand(counted, "the item lacks its X-Total-Count"),
			same("the item", idsOf(result[[]row](in, reply{status: item.Status, body: item.Body})), idsOf(in.rows[:1])))
	}
	return errors.New("the batch's only item was not served")
}
