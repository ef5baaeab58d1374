package share_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestArchivedReferences(t *testing.T) {
	for _, retain := range []bool{false, true} {
		within(t, 3, func(w *world, _ []string) {
			w.Instance.CreateTable(simulator.Table{Name: "u_person", Columns: []simulator.Column{{Name: "name"}}})
			w.Instance.AddColumn(items, simulator.Column{Name: "caller", Reference: "u_person"})
			ann := w.Instance.Insert("u_person", row{"name": "Ann Lee"})
			live, archived := w.insert(items, row{"caller": ann}), w.insert(items, row{"caller": ann})
			shown := func(topic, id string) string {
				fields := w.message(topic, id).Fields()
				return fmt.Sprint(fields["caller"], "/", fields["dv_caller"])
			}
			if retain {
				w.Instance.ArchiveRetainingReferences(items, archived)
				w.share("archive: true, filter: caller=" + ann)
				equal(t, "a retained reference", shown(topic, archived), ann+"/")
				return
			}
			w.Instance.Archive(items, archived)
			w.share("archive: true")
			equal(t, "a live row", shown(topic, live), ann+"/")
			equal(t, "an archived row", shown(topic, archived), "/Ann Lee")
			w.share("topic: avro, archive: true, format: avro, ids: [" + archived + "]")
			equal(t, "copies of the text in Avro, where a reference would hold two", strings.Count(string(w.message("avro", archived).Raw), "Ann Lee"), 1)
			for i, hiding := range []string{"mask: {caller: blank}", "exclude_fields: [caller]", "fields: [name], key_field: caller"} {
				name := fmt.Sprint("hidden", i)
				w.share("topic: " + name + ", archive: true, ids: [" + archived + "], " + hiding)
				equal(t, "the text shows despite "+hiding, strings.Contains(string(w.message(name, archived).Raw), "Ann"), false)
			}
			w.refuses("archive: true, filter: caller="+ann, "as text")
			w.refuses("archive: true, filter: caller.name=Ann", "as text")
		})
	}
}
