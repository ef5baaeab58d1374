package simulator_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestCountsCostWhatTheyScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{Behavior: behavior{CountLatency: time.Second}})
		costs := func(rows, status int, path string, params ...string) {
			t.Helper()
			r.ResetCounters()
			began := time.Now()
			equal(t, r.get(path, params...).status, status)
			equal(t, r.Counters().RowsCounted, rows)
			if status == 200 {
				equal(t, time.Since(began), time.Duration(rows)*time.Second)
			}
		}
		costs(5, 200, "stats/item", "count=true", "query=name=Apple")
		costs(2, 200, "stats/item", "count=true", "sum_fields=sys_mod_count", "query=sys_id>c")
		equal(t, r.Counters().RowsReturned, 0)
		costs(5, 200, "table/item", "limit=1")
		costs(0, 200, "table/item", "limit=1", "no_count=true")
		r.Configure(func(b *behavior) { b.CountLatency = 20 * time.Second })
		costs(3, 500, "stats/item", "count=true")
	})
}

func TestCountsInABatchCanBeRefusedOrZero(t *testing.T) {
	r := withItems(t, simulator.Options{})
	count := func() string {
		body := fmt.Sprintf(`{"rest_requests":[{"id":"1","method":"GET","url":%q}]}`, target("stats/item", "count=true", "sum_fields=size"))
		item := decode[batchReply](t, r.do("POST", "/api/now/v1/batch", body).body).Serviced[0]
		return fmt.Sprint(item.Status, " ", string(item.Body))
	}
	r.Inject(fault{Kind: simulator.CountRefused, Times: 1})
	r.Inject(fault{Kind: simulator.FalseZero, Times: 1})
	contains(t, count(), "403 ")
	equal(t, count(), `200 {"result":{"stats":{"count":"0","sum":{"size":""}}}}`)
	equal(t, count(), `200 {"result":{"stats":{"count":"5","sum":{"size":"129"}}}}`)
}

func TestReclassify(t *testing.T) {
	r := withItems(t, simulator.Options{KeepHistory: true})
	r.CreateTable(simulator.Table{Name: "toy", Extends: "item", Audit: true, Columns: []simulator.Column{{Name: "age"}}})
	file := r.Attach(simulator.Attachment{Table: "tool", RowID: "e", FileName: "a.txt"})
	r.Reclassify("tool", "e", "toy")

	equal(t, []string{r.ids("tool"), r.ids("toy"), r.ids("sys_audit_delete")}, []string{"", "e", ""})
	toy := r.Get("toy", "e")
	equal(t, []string{toy["name"], toy["age"], toy["sys_mod_count"], toy["sys_class_name"]}, []string{"Awl", "", "1", "toy"})
	equal(t, r.column("sys_audit", "fieldname"), "sys_class_name")
	equal(t, r.Get("sys_attachment", file)["table_name"], "toy")
	for table, action := range map[string]string{"tool": "delete", "toy": "insert", "item": "update"} {
		history := r.History(table)
		equal(t, history[len(history)-1].Action, action)
	}
	r.Reclassify("item", "e", "tool")
	equal(t, r.Get("tool", "e")["grip"], "")
}

func TestWritesThatLeaveLittleTrace(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.Update("item", "a", row{"name": "first"})
	r.Update("item", "a", row{"name": "second"}, simulator.WithSameCount(), simulator.WithUser("bob"))
	a := r.Get("item", "a")
	equal(t, []string{a["name"], a["sys_mod_count"], a["sys_updated_by"]}, []string{"second", "1", "bob"})

	equal(t, r.Clean("item", func(r simulator.Record) bool { return r.Get("size") == "10" }), []string{"b", "e"})
	equal(t, []string{r.ids("item"), r.ids("tool"), r.ids("sys_audit_delete")}, []string{"a c d", "", ""})
}
