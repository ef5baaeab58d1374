package plan_test

import (
	"strings"
	"testing"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/test/plantest"
)

// values returns the values of all of a stream's messages.
func values(t *testing.T, w *plantest.World, settings string) string {
	p := plantest.Must(w.Plan(settings))
	var text strings.Builder
	err := w.Client.Pager(100).EachRow(t.Context(), servicenow.Scan{Select: p.Rows}, func(row servicenow.Row) {
		text.Write(plantest.Must(p.Format.Draft(new(producer.Buffer), row).Encode(producer.Change{})).Value)
	})
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAStreamOfAnArchive(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		in := w.Instance
		ann := in.Insert("sys_user", simulator.Row{"name": "Ann Lee"})
		in.CreateTable(simulator.Table{Name: "u_vault", Columns: []simulator.Column{{Name: "pin", Type: "password", Display: true}}})
		in.AddColumn("incident", simulator.Column{Name: "u_vault", Reference: "u_vault"})
		in.Archive("incident", in.Insert("incident", simulator.Row{"caller_id": ann, "u_vault": in.Insert("u_vault", simulator.Row{"pin": "canary"})}))
		in.ArchiveRetainingReferences("incident", in.Insert("incident", simulator.Row{"opened_by": ann}))
		in.ArchiveRetainingReferences("problem", in.Insert("problem", simulator.Row{"opened_by": ann}))

		got := values(t, w, "table: ar_incident")
		plantest.WantText(t, got, `"caller_id":null`, `"dv_caller_id":"Ann Lee"`, `"opened_by":"`+ann)
		if strings.Contains(got, `"caller_id":"`) || strings.Contains(got, "canary") || plantest.Must(w.Plan("table: ar_incident")).Rows.Display {
			t.Errorf("text stands for an id, a secret shows, or display values are asked for: %s", got)
		}
		plantest.WantText(t, values(t, w, "table: ar_incident, fields: [caller_id], rename: {dv_caller_id: caller}"), `"caller":"Ann Lee"`)
		for _, settings := range []string{"filter: caller_id=" + ann, "filter: caller_id.active=true", "fields: [caller_id.email]"} {
			if _, err := w.Plan("table: ar_incident, " + settings); err == nil || !strings.Contains(err.Error(), "as text") {
				t.Errorf("%s: %v", settings, err)
			}
		}
		if got := values(t, w, "table: ar_problem, filter: opened_by="+ann); !strings.Contains(got, `"opened_by":"`+ann) || strings.Contains(got, "dv_") {
			t.Errorf("retained references: %s", got)
		}
	})
}

func TestAnArchiveKeepsAColumnThatItsTableHasDropped(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		in := w.Instance
		in.AddColumn("incident", simulator.Column{Name: "u_pin"})
		in.Archive("incident", in.Insert("incident", simulator.Row{"u_pin": "canary", "short_description": "kept"}))
		in.RetypeColumn("incident", "u_pin", "password2")
		in.DropColumn("incident", "u_pin")
		got := values(t, w, "table: ar_incident")
		if plantest.WantText(t, got, `"kept"`, `"sys_archived"`); strings.Contains(got, "canary") {
			t.Errorf("a column that was secret leaves: %s", got)
		}
		w.Catalog.SetPrivacy(discovery.NewPrivacy(&config.Config{Privacy: map[string]string{"ar_incident.u_pin": config.Publish}}))
		if _, publishable := plantest.Must(w.Catalog.Table(t.Context(), "ar_incident")).Column("u_pin"); !publishable {
			t.Error("a rule does not publish it")
		}
	})
}

func TestDigitsThatAreNoNumberKeepTheirZeros(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *plantest.World) {
		w.Instance.CreateTable(simulator.Table{Name: "u_shift", Columns: []simulator.Column{{Name: "at", Type: "integer_time"}, {Name: "on", Type: "integer_date"}}})
		w.Instance.Insert("u_shift", simulator.Row{"at": "003000", "on": "00000000"})
		plantest.WantText(t, values(t, w, "table: u_shift"), `"at":"003000"`, `"on":"00000000"`)
	})
}
