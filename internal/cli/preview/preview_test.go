package preview_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/cli/preview"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func look(t *testing.T, w *plantest.World, settings string) (*preview.Report, string) {
	report := plantest.Must(preview.Run(t.Context(), w.Config.ServiceNow, w.Client, plantest.Must(w.Plan(settings))))
	var text strings.Builder
	if err := report.Write(&text); err != nil {
		t.Fatal(err)
	}
	return report, text.String()
}

func countOf(rows []simulator.Row, matches func(simulator.Row) bool) int64 {
	return int64(len(slices.DeleteFunc(slices.Clone(rows), func(row simulator.Row) bool { return !matches(row) })))
}

func TestCountsMatchTheTable(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		// The clock stands at the first second of a month, which must count once.
		w.Instance.Insert("incident", simulator.Row{"priority": "4"})
		w.Instance.Insert("incident", simulator.Row{"priority": "1", "active": "true"})
		report, text := look(t, w, "table: task, filter: priority!=1^NQactive=false")
		rows := slices.DeleteFunc(w.Instance.Rows("task"), func(row simulator.Row) bool { return row["priority"] == "1" && row["active"] != "false" })
		if report.Rows != int64(len(rows)) || len(rows) == w.Instance.Count("task") {
			t.Errorf("%d rows, want %d of %d", report.Rows, len(rows), w.Instance.Count("task"))
		}
		if len(report.Months) != 12 || report.Months[0].Month != "1999-02" || report.Months[11] != (preview.Month{Month: "2000-01", Created: 1}) {
			t.Fatalf("months %v", report.Months)
		}
		for _, m := range report.Months {
			if want := countOf(rows, func(row simulator.Row) bool { return strings.HasPrefix(row["sys_created_on"], m.Month) }); m.Created != want {
				t.Errorf("%v, want %d", m, want)
			}
		}
		if len(report.Children) != 3 || report.Children[0].Table != "incident" || len(report.Related) != 3 {
			t.Fatalf("children %v, related %v", report.Children, report.Related)
		}
		for _, child := range report.Children {
			if want := countOf(rows, func(row simulator.Row) bool { return row["sys_class_name"] == child.Table }); child.Rows != want {
				t.Errorf("%v, want %d", child, want)
			}
		}
		for i, field := range []string{"element_id", "documentkey", "table_sys_id"} {
			want := countOf(w.Instance.Rows(report.Related[i].Table), func(related simulator.Row) bool {
				return slices.ContainsFunc(rows, func(row simulator.Row) bool { return row["sys_id"] == related[field] })
			})
			if report.Related[i].Estimate != want || want == 0 {
				t.Errorf("%v, want %d", report.Related[i], want)
			}
		}
		plantest.WantText(t, text, "1999-02", strings.Repeat("█", 40), "Child tables", "Related records\n", "journal (sys_journal_field)")
		t.Log("\n" + text)
	})
}

func TestRelatedRecordsAreScaledFromASample(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		w.Instance.CreateTable(simulator.Table{Name: "u_big"})
		for range 1000 {
			id := w.Instance.Insert("u_big", nil)
			w.Instance.Insert("sys_journal_field", simulator.Row{"element_id": id})
			w.Instance.Insert("sys_journal_field", simulator.Row{"element_id": id})
		}
		report, text := look(t, w, "table: u_big")
		if report.Related[0].Estimate != 2000 {
			t.Errorf("related %v", report.Related)
		}
		plantest.WantText(t, text, "1,000 rows", "estimated from 150 rows")
	})
}

func TestWhatCannotBeCountedIsANote(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		w.Instance.DenyTable("sys_audit")
		w.Instance.Inject(simulator.Fault{Kind: simulator.RangeIgnored, Table: "incident", Columns: []string{"sys_created_on"}})
		w.Instance.CreateTable(simulator.Table{Name: "u_bare", Label: "\x1b[2J\nBare", NoTimestamps: true})
		report, text := look(t, w, "table: incident")
		if report.Rows != 30 || len(report.Months) != 0 || len(report.Related) != 2 {
			t.Errorf("%+v", report)
		}
		plantest.WantText(t, text, "no estimate of audit", "no chart", "query_range")
		_, text = look(t, w, "table: u_bare")
		plantest.WantText(t, text, `\x1b[2J\nBare`, "has no sys_created_on")
	})
}

func TestViewAndStart(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		if view, _ := look(t, w, "table: incident_caller"); view.Rows != 30 || len(view.Months) != 12 || len(view.Notes) != 0 {
			t.Errorf("%+v", view)
		}
		want := countOf(w.Instance.Rows("incident"), func(row simulator.Row) bool { return row["sys_updated_on"] >= "1999-06-01" })
		if since, _ := look(t, w, "table: incident, start: 1999-06-01"); since.Rows != want || want == 30 {
			t.Errorf("%d rows, want %d", since.Rows, want)
		}
	})
}
