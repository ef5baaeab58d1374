package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/test/plantest"
)

// messagesUnder returns every message of a plan, as text.
func messagesUnder(t *testing.T, w *world, p *plan.Plan) (string, error) {
	var text strings.Builder
	err := w.Client.Pager(1000).Each(t.Context(), servicenow.Scan{Select: p.Rows, Where: p.Filter}, func(page *servicenow.Page) error {
		page.Unlisted = nil
		current, err := p.Drafts(t.Context(), new(producer.Buffer), []*servicenow.Page{page}, func(draft *producer.Draft) {
			if record := plantest.Must(draft.Encode(producer.Change{})); record != nil {
				fmt.Fprintf(&text, "%s %s %s\n", record.Key, record.Value, record.Headers)
			}
		})
		if err == nil && current != p {
			t.Fatal("the plan does not hold")
		}
		return err
	})
	return text.String(), err
}

// draftPage reads a page, lets the instance change, and counts the drafts.
func draftPage(t *testing.T, w *world, p *plan.Plan, buf *producer.Buffer, meanwhile func()) (current *plan.Plan, visited int) {
	page := plantest.Must(w.Client.Pager(5).Page(t.Context(), servicenow.Scan{Select: p.Rows}, nil))
	meanwhile()
	current = plantest.Must(p.Drafts(t.Context(), buf, []*servicenow.Page{page}, func(*producer.Draft) { visited++ }))
	return current, visited
}

func TestDraftsFollowTheDictionary(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_thing", Columns: columns{{Name: "u_pin"}, {Name: "u_stray", Unlisted: true}}})
		w.Instance.Insert("u_thing", simulator.Row{"u_pin": "1234", "u_stray": "x"})
		first, buf := plantest.Must(w.Plan("table: u_thing")), new(producer.Buffer)
		warned, visited := draftPage(t, w, first, buf, func() {})
		if warned == first || visited != 0 {
			t.Fatalf("%d drafts before the unlisted column was looked into", visited)
		}
		plantest.WantText(t, warnings(warned), `"u_stray" is not in the dictionary`)
		if current, visited := draftPage(t, w, warned, buf, func() {}); current != warned || visited != 1 {
			t.Fatalf("the unlisted column was looked into twice: %d drafts", visited)
		}
		current, visited := draftPage(t, w, warned, buf, func() { w.Instance.RetypeColumn("u_thing", "u_pin", "password2") })
		if visited != 0 || current.Rows.Index("u_pin") >= 0 {
			t.Errorf("%d drafts of a row whose column has turned secret", visited)
		}
	})
}

func TestOnlyAnOutboxRegistersTheSchema(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		p := plantest.Must(w.Plan("table: incident, format: avro"))
		hasID := func() bool {
			return string(p.Format.Delete(new(producer.Buffer), "a1", "", producer.Change{})[0].Value[1:5]) != "\x00\x00\x00\x00"
		}
		plantest.Must(p.Drafts(t.Context(), new(producer.Buffer), nil, nil))
		if hasID() {
			t.Error("a plain buffer registered the schema")
		}
		plantest.Must(p.Drafts(t.Context(), &producer.NewOutbox(nil, "", "").Buffer, nil, nil))
		if !hasID() {
			t.Error("a delete would be committed with no schema")
		}
	})
}

func TestDigestChangesWithTheMessages(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		digest := func(file, stream string) string { return plantest.Must(planIn(t, w, file, stream)).Digest() }
		const base = "table: incident, fields: [number, state, caller_id]"
		plain := digest("", base)
		// Cursors store it, so another value would owe every stream a full pass.
		if want := "b25c795afafe3c42"; plain != want {
			t.Errorf("the digest is %s, want %s", plain, want)
		}
		for _, same := range [][2]string{
			{"", base + ", poll_interval: 1m, page_size: 7, references: id"},
			{"", "table: incident, fields: [caller_id, state, number]"},
			{"privacy: {sys_user.email: blank}", base},
		} {
			if digest(same[0], same[1]) != plain {
				t.Errorf("%q changes the digest", same)
			}
		}
		seen := map[string]string{plain: "", digest("privacy: {incident.state: blank}", base): "a rule"}
		for _, setting := range []string{
			"headers: [state]", "display_values: [state]", "rename: {state: s}", "values: raw", "format: avro", "changed_only: true",
			"set: {n: state + 1}", "set: {n: state + 2}", "skip_if: state == 1", "mask: {number: blank}", "actions: [insert, update]",
			"mask: {number: hash}, mask_key: one", "mask: {number: hash}, mask_key: two", "key_field: number",
			"filter: state=1, on_filter_exit: ignore", "filter: state=1, on_filter_exit: delete", "filter: state=2, on_filter_exit: ignore",
		} {
			got := digest("", base+", "+setting)
			if other, taken := seen[got]; taken {
				t.Errorf("%q has the digest of %q", setting, other)
			}
			seen[got] = setting
		}
		if len(seen) != 19 {
			t.Errorf("%d different digests", len(seen))
		}

		audit := plantest.Must(w.Plan("table: sys_audit"))
		before := audit.Digest()
		w.Instance.RetypeColumn("sys_user", "title", "password2")
		if plantest.Must(audit.Current(t.Context())).Digest() == before {
			t.Error("a column turned secret, and the digest of sys_audit stayed")
		}
	})
}
