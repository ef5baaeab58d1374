package discovery_test

import (
	"testing"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestAnInactiveMemberIsNoPartOfItsView(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateView(simulator.View{Name: "u_view", Members: []simulator.ViewMember{
			{Table: "incident", Prefix: "inc"},
			{Table: "sys_user", Prefix: "usr", Where: "usr_sys_id = inc_caller_id", Inactive: true},
		}})
		p, rows := plantest.Must(w.Plan("table: u_view")), 0
		if err := w.Client.Pager(7).EachRow(t.Context(), servicenow.Scan{Select: p.Rows}, func(servicenow.Row) { rows++ }); err != nil {
			t.Fatal(err)
		}
		if rows != 30 || has(p.Table, "usr_email") {
			t.Errorf("%d rows of 30, with the members %v", rows, p.Table.Members)
		}
	})
}

func TestAViewThatLeavesOutAnIDIsRefusedForThat(t *testing.T) {
	for name, restrict := range map[string]func(*simulator.Instance, string) func(){
		"readable": nil, "denied": (*simulator.Instance).DenyTable, "hidden": (*simulator.Instance).HideAllRows,
	} {
		t.Run(name, func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *world) {
				for view, fields := range map[string][]string{"u_without": {"number", "caller_id"}, "u_with": {"number", "caller_id", "sys_id"}} {
					w.Instance.CreateView(simulator.View{Name: view, Members: []simulator.ViewMember{
						{Table: "incident", Prefix: "inc", Fields: fields},
						{Table: "sys_user", Prefix: "usr", Where: "usr_sys_id = inc_caller_id"},
					}})
				}
				if restrict != nil {
					restrict(w.Instance, "sys_db_view_table_field")
				}
				table(t, w, "u_with")
				_, err := w.Catalog.Table(t.Context(), "u_without")
				wantStop(t, err, "inc_sys_id", "add sys_id to the View Fields of incident")
			})
		})
	}
}
