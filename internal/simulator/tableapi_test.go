package simulator_test

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestValueShapes(t *testing.T) {
	r := withItems(t, simulator.Options{})
	levels := []simulator.Choice{{Value: "2", Label: "2 - Medium"}}
	const link = `"link":"https://acme.example/api/now/v2/table/owner/ann"`
	for _, c := range []struct {
		column              simulator.Column
		value               string
		raw, display, pairs string
	}{
		{simulator.Column{Reference: "owner"}, "ann", `{` + link + `,"value":"ann"}`, `{"display_value":"Ann Lee",` + link + `}`,
			`{"display_value":"Ann Lee",` + link + `,"value":"ann"}`},
		{simulator.Column{Reference: "owner"}, "", `""`, `""`, `{"display_value":"","value":""}`},
		{simulator.Column{Choices: levels}, "2", `"2"`, `"2 - Medium"`, `{"display_value":"2 - Medium","value":"2"}`},
		{simulator.Column{Choices: levels}, "", `""`, `""`, `{"display_value":null,"value":""}`},
		{simulator.Column{Type: "integer"}, "-1234567", `"-1234567"`, `"-1,234,567"`, `{"display_value":"-1,234,567","value":"-1234567"}`},
		{simulator.Column{Type: "due_date"}, "", `""`, `"UNKNOWN"`, `{"display_value":"UNKNOWN","value":""}`},
		{simulator.Column{Type: "glide_duration"}, "1970-01-02 03:04:05", `"1970-01-02 03:04:05"`, `"1 Day 3 Hours 4 Minutes"`,
			`{"display_value":"1 Day 3 Hours 4 Minutes","value":"1970-01-02 03:04:05"}`},
		{simulator.Column{Type: "currency"}, "12.5", `"12.5"`, `"$12.50"`,
			`{"display_value":"$12.50","currency_display_value":"USD;12.50","value":"12.5"}`},
		{simulator.Column{Type: "glide_list", Reference: "owner"}, "ann,ann", `"ann,ann"`, `"Ann Lee, Ann Lee"`,
			`{"display_value":"Ann Lee, Ann Lee","value":"ann,ann"}`},
		{simulator.Column{}, "\"\\\n\x01é", `"\"\\\n\u0001é"`, `"\"\\\n\u0001é"`, `{"display_value":"\"\\\n\u0001é","value":"\"\\\n\u0001é"}`},
	} {
		c.column.Name = "f"
		r.AddColumn("item", c.column)
		r.Update("item", "a", row{"f": c.value})
		for mode, want := range map[string]string{"false": c.raw, "true": c.display, "all": c.pairs} {
			equal(t, r.get("v2/table/item/a", "fields=f", "display_value="+mode).body, `{"result":{"f":`+want+`}}`)
		}
		r.DropColumn("item", "f")
	}
	equal(t, r.get("table/item/c", "fields=owner", "display_value=all", "exclude_reference_link=true").body,
		`{"result":{"owner":{"display_value":"","value":"gone"}}}`)
	equal(t, r.rows("item", "fields=owner.name,nosuch,grip", "limit=1"), []row{{"owner.name": "Ann Lee"}})
	equal(t, r.column("item", "sys_class_name", "offset=3", "display_value=true"), "Item Tool")
}

func TestErrors(t *testing.T) {
	r := withItems(t, simulator.Options{Behavior: behavior{MaxURLLength: 8192}})
	r.DenyTable("owner")
	r.HideColumns("item", "alias")
	r.CreateTable(simulator.Table{Name: "closed", NoWebService: true})
	long := "query=name!=" + strings.Repeat("x", 5000)
	for _, c := range []struct {
		got    response
		status int
		text   string
	}{
		{r.get("v2/table/item", "query=size=1"), 200, `{"result":[]}`},
		{r.get("v1/table/item", "query=size=1"), 404, "Records matching query not found"},
		{r.get("table/item/zz"), 404, "No Record found"},
		{r.get("table/nosuch"), 400, "Invalid table nosuch"},
		{r.get("nosuch"), 400, "does not represent any resource"},
		{r.get("table/item", "offset=-1"), 400, `"status":"failure"`},
		{r.get("table/item", long), 400, "Pagination not supported"},
		{r.get("table/item", long, "suppress_pagination_header=true"), 200, "Apple"},
		{r.get("table/item", long+long), 414, "<html>"},
		{r.get("table/owner"), 403, "User Not Authorized"},
		{r.get("table/closed"), 403, "User Not Authorized"},
		{r.get("table/item", "query=alias=none"), 403, "Insufficient rights to query records"},
		{r.do("POST", "/api/now/table/item", "{"), 400, "Exception while reading request"},
		{r.do("DELETE", "/api/now/table/item", ""), 405, "Method not Supported"},
	} {
		equal(t, c.got.status, c.status)
		contains(t, c.got.body, c.text)
	}
}

func TestRowACLsApplyAfterTheLimit(t *testing.T) {
	r := withItems(t, simulator.Options{})
	lift := r.HideRows("item", func(record simulator.Record) bool { return record.ID() < "d" })
	equal(t, r.ids("item", "limit=2"), "")
	equal(t, r.ids("item", "limit=4"), "d")
	equal(t, r.get("table/item/a").status, 404)
	equal(t, r.get("stats/item", "count=true").body, `{"result":{"stats":{"count":"5"}}}`)

	total := func(params ...string) string {
		return r.get("table/item", append(params, "limit=2")...).header.Get("X-Total-Count")
	}
	equal(t, total(), "5")
	equal(t, total("no_count=true"), "2")
	equal(t, total("no_count=true", "offset=4"), "1")
	equal(t, total("no_count=true", "offset=9"), "0")
	r.Configure(func(b *behavior) { b.OmitUncountedTotal = true })
	equal(t, total("no_count=true"), "")

	lift()
	r.Restrict(simulator.Rule{Table: "item", FilterRow: func(record simulator.Record) bool { return record.ID() < "d" }})
	equal(t, r.ids("item", "limit=2"), "d e")
	equal(t, total(), "2")
}

func TestFieldACLsAndUsers(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.Restrict(simulator.Rule{Table: "item", User: "someone else", Deny: true})
	r.Restrict(simulator.Rule{Table: "item", User: simulator.DefaultUsername, HideField: func(record simulator.Record, column string) bool {
		return column == "name" && record.Get("size") == "9"
	}})
	r.HideColumns("owner", "name")
	equal(t, r.rows("item", "fields=name,owner.name", "limit=2"), []row{{}, {"name": "banana"}})
}

func TestDomains(t *testing.T) {
	user := simulator.User{Name: simulator.DefaultUsername, Password: simulator.DefaultPassword, Domain: "north"}
	r := withItems(t, simulator.Options{Users: []simulator.User{user}})
	r.AddColumn("item", simulator.Column{Name: "sys_domain", Type: "domain_id"})
	r.Update("item", "a", row{"sys_domain": "south"})
	r.Update("item", "b", row{"sys_domain": "north"})
	equal(t, r.ids("item", "limit=1", "query_no_domain=true"), "b")
	user.QueryNoDomain = true
	r.SetUser(user)
	equal(t, r.ids("item", "limit=1"), "b")
	equal(t, r.ids("item", "limit=1", "query_no_domain=true"), "a")
}

func TestLinkHeader(t *testing.T) {
	r := withItems(t, simulator.Options{})
	page := func(offset, relation string) string {
		return "<https://acme.example/api/now/table/item?sysparm_limit=2&sysparm_offset=" + offset + `>;rel="` + relation + `"`
	}
	equal(t, r.get("table/item", "limit=2", "offset=2").header.Get("Link"),
		page("0", "first")+","+page("0", "prev")+","+page("4", "next")+","+page("4", "last"))
	equal(t, r.get("table/item").header.Get("Link"), "")
	equal(t, r.get("table/item", "limit=2", "no_count=true").header.Get("Link"), "")
}

func TestWritesOverHTTP(t *testing.T) {
	r := withItems(t, simulator.Options{})
	created := r.do("POST", "/api/now/table/tool", `{"name":"Saw","size":7,"nosuch":1,"sys_updated_on":"2001-01-01 00:00:00"}`)
	equal(t, created.status, 201)
	saw := decode[struct{ Result row }](t, created.body).Result
	equal(t, saw["size"], "7")
	equal(t, saw["sys_updated_on"], saw["sys_created_on"])
	path := strings.TrimPrefix(created.header.Get("Location"), origin)

	modCount := func(method, query, body string) string {
		equal(t, r.do(method, path+query, body).status, 200)
		return r.Get("item", saw["sys_id"])["sys_mod_count"]
	}
	equal(t, modCount("PATCH", "", `{"size":"8"}`), "1")
	equal(t, modCount("PUT", "", `{"size":"8"}`), "1")
	equal(t, modCount("PATCH", "?sysparm_suppress_auto_sys_field=true", `{"size":"9"}`), "1")
	equal(t, r.Get("item", saw["sys_id"])["size"], "9")

	equal(t, r.do("DELETE", "/api/now/table/item/"+saw["sys_id"], "").status, 204)
	equal(t, r.do("DELETE", path, "").status, 404)
	equal(t, r.column("sys_audit_delete", "tablename"), "tool")
}

func TestTransportSwitches(t *testing.T) {
	r := withItems(t, simulator.Options{Behavior: behavior{ClockSkew: 48 * time.Hour}})
	plain := r.get("table/item")
	date, err := http.ParseTime(plain.header.Get("Date"))
	equal(t, err, nil)
	equal(t, time.Until(date).Round(24*time.Hour), 48*time.Hour)

	request := r.request("GET", target("table/item"), "")
	request.Header.Set("Accept-Encoding", "gzip")
	unzipper, err := gzip.NewReader(strings.NewReader(r.send(request).body))
	if err != nil {
		t.Fatal(err)
	}
	unzipped, err := io.ReadAll(unzipper)
	equal(t, err, nil)
	equal(t, string(unzipped), plain.body)

	steady := r.rows("item")
	r.Configure(func(b *behavior) { b.DisableGzip, b.ShuffleKeys = true, true })
	shuffled := r.send(request)
	equal(t, len(shuffled.body), len(plain.body))
	equal(t, shuffled.body == plain.body, false)
	equal(t, r.rows("item"), steady)

	r.Configure(func(b *behavior) { b.OmitEmptyValues = true })
	equal(t, r.rows("item", "fields=name,alias", "limit=1"), []row{{"name": "Apple"}})
}

func TestAggregates(t *testing.T) {
	r := withItems(t, simulator.Options{})
	equal(t, r.get("stats/item", "count=true", "min_fields=size", "max_fields=size", "sum_fields=size", "avg_fields=size").body,
		`{"result":{"stats":{"count":"5","min":{"size":"9"},"max":{"size":"100"},"sum":{"size":"129"},"avg":{"size":"32.2500"}}}}`)
	group := func(count, value string) string {
		return `{"stats":{"count":"` + count + `"},"groupby_fields":[{"field":"size","value":"` + value + `"}]}`
	}
	grouped := func(params ...string) string {
		return r.get("stats/item", append(params, "count=true", "group_by=size")...).body
	}
	equal(t, grouped("query=sys_idINb,d,e"), `{"result":[`+group("1", "")+","+group("2", "10")+"]}")
	equal(t, grouped("query=sys_idINb,d,e", "order_by=COUNT^DESC"), `{"result":[`+group("2", "10")+","+group("1", "")+"]}")
	equal(t, grouped("having=count^size^>^1"), `{"result":[`+group("2", "10")+"]}")
	equal(t, r.get("stats/item", "max_fields=nosuch").status, 400)
}

func TestCounters(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.get("table/item", "fields=name,size", "limit=3")
	r.get("table/item/a", "fields=name", "display_value=all")
	r.get("stats/owner", "count=true")
	c := r.Counters()
	equal(t, c.ByAPI, map[simulator.API]int{simulator.TableAPI: 2, simulator.AggregateAPI: 1})
	equal(t, c.ByTable, map[string]int{"item": 2, "owner": 1})
	equal(t, []int{c.RowsReturned, c.ValuesRendered, c.DisplayValues, c.PeakConcurrency}, []int{4, 8, 1, 1})
	equal(t, c.LongestURL, len(r.Requests()[1].URL))
	equal(t, r.Requests()[0].Params.Get("sysparm_limit"), "3")
}
