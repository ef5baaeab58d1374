package simulator_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestDictionaryFollowsTheSchema(t *testing.T) {
	r := withItems(t, simulator.Options{})
	equal(t, r.column("sys_db_object", "super_class.name", "query=name=tool"), "item")
	equal(t, r.column("sys_dictionary", "internal_type", "query=name=tool^ORDERBYelement"), "collection string GUID")
	contains(t, r.get("table/sys_dictionary", "query=name=item^element=size").body,
		`{"link":"https://acme.example/api/now/table/sys_glide_object?name=integer","value":"integer"}`)

	const grade = "query=name=item^element=grade"
	r.AddColumn("item", simulator.Column{Name: "grade", Choices: []simulator.Choice{{Value: "a", Label: "Best"}}})
	r.Update("tool", "e", row{"grade": "a"})
	equal(t, r.column("sys_choice", "label", grade), "Best")
	r.RetypeColumn("item", "grade", "password2")
	equal(t, r.rows("sys_dictionary", grade, "fields=internal_type,internal_type.scalar_type,sys_mod_count"),
		[]row{{"internal_type": "password2", "internal_type.scalar_type": "string", "sys_mod_count": "1"}})
	equal(t, r.column("tool", "grade"), "a")

	r.DropColumn("item", "grade")
	equal(t, r.ids("sys_dictionary", grade)+r.ids("sys_choice", grade), "")
	r.AddColumn("item", simulator.Column{Name: "grade"})
	equal(t, r.column("tool", "grade"), "")

	r.DropTable("tool")
	equal(t, r.ids("item"), "a b c d")
	equal(t, r.ids("sys_db_object", "query=name=tool"), "")
}

func TestSystemColumns(t *testing.T) {
	r := newRig(t, simulator.Options{})
	for want, spec := range map[int]simulator.Table{
		1: {Name: "u_bare", NoTimestamps: true}, 3: {Name: "u_log", CreatedOnly: true, Rotated: true}, 5: {Name: "u_uncounted", NoModCount: true},
	} {
		r.CreateTable(spec)
		r.Update(spec.Name, r.Insert(spec.Name, nil), nil)
		equal(t, len(r.rows(spec.Name)[0]), want)
	}
	equal(t, r.column("sys_table_rotation", "name"), "u_log")
}

func TestLateCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{KeepHistory: true})
		stamp, tx := simulator.Timestamp(r.Now()), r.Begin()
		r.Update("item", "a", row{"size": "1"}, simulator.CommitAfter(time.Minute))
		r.Update("item", "b", row{"size": "2"}, simulator.CommitAfter(time.Hour))
		r.Delete("item", "c", simulator.InTransaction(tx))
		r.Insert("item", nil, simulator.CommitAfter(24*time.Hour))
		equal(t, r.column("item", "size", "limit=3"), "9 10 100")
		equal(t, r.Count("sys_audit_delete"), 0)

		time.Sleep(2 * time.Minute)
		equal(t, r.column("item", "sys_updated_on", "query=size=1"), stamp)
		r.Update("item", "b", row{"size": "3"})
		tx.Commit()
		equal(t, r.column("sys_audit_delete", "sys_created_on"), stamp)

		var versions []string
		for _, v := range r.History("item")[5:] {
			versions = append(versions, v.Action+" "+v.ID+" "+v.Values["size"])
		}
		equal(t, versions, []string{"update a 1", "update b 2", "update b 3", "delete c 100"})
	})
}

func TestWriteOptionsAndUndelete(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.Update("item", "a", nil, simulator.WithTime(time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)))
	r.Update("item", "b", nil, simulator.WithTime(time.Time{}))
	equal(t, r.ids("item", "query=sys_idINa,b,c^ORDERBYsys_updated_on"), "b c a")

	before := r.Get("item", "a")
	r.Delete("item", "a", simulator.WithoutAudit())
	equal(t, r.Count("sys_audit_delete"), 0)
	equal(t, r.Update("item", "a", nil), false)
	equal(t, r.Undelete("item", "a", simulator.WithoutSystemFields()), true)
	equal(t, r.Get("item", "a"), before)
	equal(t, r.Undelete("item", "a"), false)
}

func TestWhichDeletesAreAudited(t *testing.T) {
	r := newRig(t, simulator.Options{})
	for _, spec := range []simulator.Table{
		{Name: "u_plain"}, {Name: "u_quiet", NoAuditDelete: true}, {Name: "sys_other"}, {Name: "sys_user"}, {Name: "sc_cart"},
	} {
		spec.Columns = []simulator.Column{{Name: "name"}}
		r.CreateTable(spec)
		r.Delete(spec.Name, r.Insert(spec.Name, row{"name": "a<b"}))
	}
	equal(t, r.column("sys_audit_delete", "tablename", "query=ORDERBYtablename"), "sys_user u_plain")
	contains(t, r.column("sys_audit_delete", "payload"), "<name>a&lt;b</name>")
	equal(t, r.column("sys_dictionary", "attributes", "query=name=u_quiet^elementISEMPTY"), "no_audit_delete=true")
}

func TestEditsLeaveAuditHistoryAndJournalRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, simulator.Options{})
		r.CreateSampleTables()
		id := r.Insert("incident", row{"work_notes": "first"})
		time.Sleep(time.Second)
		r.Update("incident", id, row{"work_notes": "second", "state": "6"}, simulator.WithUser("ann"))

		equal(t, r.column("incident", "work_notes"), "")
		equal(t, r.rows("task", "fields=number,state,work_notes", "display_value=true"), []row{{
			"number": "INC0010001", "state": "Resolved",
			"work_notes": "2000-01-01 00:00:01 - ann (Work notes)\nsecond\n\n2000-01-01 00:00:00 - system (Work notes)\nfirst\n\n",
		}})
		equal(t, r.column("sys_audit", "newvalue", "query=documentkey="+id+"^ORDERBYfieldname"), "6 second")
		equal(t, r.column("sys_history_line", "field", "query=set.id="+id+"^ORDERBYfield"), "state work_notes")
	})
}

func TestCloneAndReplica(t *testing.T) {
	r := withItems(t, simulator.Options{KeepHistory: true})
	before, snapshot, thaw := r.Rows("item"), r.Snapshot(), r.FreezeReplica()
	r.Delete("item", "a")
	r.Insert("item", row{"sys_id": "f"})
	equal(t, r.ids("item"), "b c d e f")
	equal(t, r.ids("item", "query_category=reporting"), "a b c d e")
	equal(t, r.Counters().ReplicaReads, 1)
	thaw()
	equal(t, r.ids("item", "query_category=reporting"), "b c d e f")

	r.AddColumn("item", simulator.Column{Name: "extra"})
	r.DropTable("owner")
	r.Restore(snapshot)
	equal(t, r.Rows("item"), before)
	equal(t, r.ids("item", "query=owner.name=Ann Lee"), "a")
	equal(t, r.Count("sys_audit_delete"), 0)
	equal(t, len(r.History("item")), 5+2+2)
}

func TestViews(t *testing.T) {
	r := withItems(t, simulator.Options{})
	for name, left := range map[string]bool{"inner": false, "outer": true} {
		r.CreateView(simulator.View{Name: name, Members: []simulator.ViewMember{
			{Table: "item", Prefix: "it"}, {Table: "owner", Prefix: "ow", Where: "it_owner=ow_sys_id", LeftJoin: left},
		}})
	}
	equal(t, r.rows("inner", "fields=sys_id,it_name,ow_name"), []row{{"sys_id": "__ENC__YQ==-YW5u", "it_name": "Apple", "ow_name": "Ann Lee"}})
	equal(t, r.column("inner", "it_sys_id", "query=sys_id>__ENC__YQ==-YW5u"), "a")
	equal(t, r.column("outer", "it_sys_id", "query=it_sys_id>b^ORDERBYDESCit_sys_id"), "e d c")
	equal(t, r.column("sys_db_view_table", "variable_prefix", "query=view.name=outer^ORDERBYorder"), "it ow")
	equal(t, r.do("POST", "/api/now/table/inner", "{}").status, 403)

	r.Update("item", "b", row{"owner": "ann"})
	r.AddColumn("owner", simulator.Column{Name: "city"})
	equal(t, r.rows("inner", "fields=it_sys_id,ow_city", "query=it_sys_id>a"), []row{{"it_sys_id": "b", "ow_city": ""}})

	r.Generate(simulator.Bulk{Table: "item", Rows: 12_000})
	page := r.rows("outer", "query=it_sys_id>1^ORDERBYit_sys_id^ORDERBYow_sys_id", "limit=50", "no_count=true")
	log := r.Requests()
	equal(t, []int{len(page), log[len(log)-1].Examined, r.Count("outer")}, []int{50, 50, 12_005})
}

func TestArchive(t *testing.T) {
	r := withItems(t, simulator.Options{})
	before := r.Get("tool", "e")
	r.Archive("item", "e")
	archived := r.Get("ar_tool", "e")
	delete(archived, "sys_archived")
	equal(t, archived, before)
	equal(t, r.ids("item"), "a b c d")
	equal(t, r.column("sys_archive_log", "to_table", "query=id=e"), "ar_tool")
	equal(t, r.Count("sys_audit_delete"), 0)
}

func TestSampleDataIsRepeatableAndActivityChangesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, twin := newRig(t, simulator.Options{Seed: 7}), newRig(t, simulator.Options{Seed: 7})
		r.Seed(simulator.Sample{})
		twin.Seed(simulator.Sample{})
		equal(t, r.Rows("task"), twin.Rows("task"))
		equal(t, []int{r.Count("incident"), r.Count("task"), r.Count("incident_caller")}, []int{200, 240, 200})
		if n := len(r.Columns("incident")); n < 88 || n > 95 {
			t.Errorf("incident has %d columns", n)
		}
		for _, table := range []string{"sys_user", "sys_audit", "sys_history_line", "incident_caller"} {
			contains(t, r.get("table/"+table).body, simulator.SecretMarker)
		}
		equal(t, strings.Contains(r.get("table/incident", "display_value=all").body, simulator.SecretMarker), false)

		const recent = "query=sys_updated_on>javascript:gs.minutesAgo(30)"
		equal(t, r.ids("task", recent), "")
		stop := r.StartActivity(simulator.Activity{PerSecond: 10, LateShare: 0.1, LateBy: time.Minute})
		time.Sleep(20*time.Second + time.Millisecond)
		equal(t, stop(), 200)
		counts := slices.Compact(strings.Fields(r.column("task", "sys_mod_count", recent+"^ORDERBYsys_mod_count")))
		equal(t, counts[:2], []string{"0", "1"})
		equal(t, r.Count("sys_audit_delete") > 0, true)
		r.StartActivity(simulator.Activity{PerSecond: 1}) // Close must end it, or the bubble fails
	})
}
