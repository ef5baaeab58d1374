package privacy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// A turn makes a column secret while streams run. With longAgo, its metadata has the timestamps that an update set brings.
type turn struct {
	name  string
	apply func(in *simulator.Instance, table, column string, stamp simulator.WriteOption)
	// adds says that the column must not exist beforehand.
	adds bool
}

var turns = []turn{
	{"added", func(in *simulator.Instance, table, column string, stamp simulator.WriteOption) {
		in.AddColumn(table, simulator.Column{Name: column, Type: "password2"})
		restamp(in, table, column, stamp)
	}, true},
	{"added with a new type", func(in *simulator.Instance, table, column string, stamp simulator.WriteOption) {
		in.Insert("sys_glide_object", row{"name": "u_" + column, "scalar_type": "password2"}, stamp)
		in.AddColumn(table, simulator.Column{Name: column, Type: "u_" + column})
		restamp(in, table, column, stamp)
	}, true},
	{"retyped", func(in *simulator.Instance, table, column string, stamp simulator.WriteOption) {
		in.RetypeColumn(table, column, "password2")
		restamp(in, table, column, stamp)
	}, false},
	{"field encrypted", func(in *simulator.Instance, table, column string, stamp simulator.WriteOption) {
		in.Encrypt(table, column, simulator.FieldEncryption, stamp)
	}, false},
	{"edge encrypted", func(in *simulator.Instance, table, column string, stamp simulator.WriteOption) {
		in.Encrypt(table, column, simulator.EdgeEncryption, stamp)
	}, false},
}

func restamp(in *simulator.Instance, table, column string, stamp simulator.WriteOption) {
	for _, entry := range in.Rows("sys_dictionary") {
		if entry["name"] == table && entry["element"] == column {
			in.Update("sys_dictionary", entry["sys_id"], nil, stamp)
		}
	}
}

func stampOf(in *simulator.Instance, longAgo bool) simulator.WriteOption {
	if longAgo {
		return simulator.WithTime(in.Now().AddDate(-1, 0, 0))
	}
	return simulator.WithTime(in.Now())
}

// Each table is streamed alone, since one stream's look at the dictionary would serve the others.
func TestTheFirstEditOfANewSecretStaysIn(t *testing.T) {
	for _, table := range []string{"u_item", "sys_audit", "sys_history_line", "sys_journal_field"} {
		t.Run(table, func(t *testing.T) {
			rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
				in := r.Instance
				in.CreateTable(simulator.Table{Name: "u_item", Audit: true, Columns: []simulator.Column{{Name: "note"}, {Name: "old"}}})
				in.Encrypt("u_item", "old", simulator.EdgeEncryption) // installs the plugin
				id := in.Insert("u_item", nil)
				edit := func(column, value string) {
					in.Update("u_item", id, row{column: value})
					in.Insert("sys_journal_field", row{"name": "u_item", "element": column, "element_id": id, "value": value})
				}
				for i := range 2 * len(turns) {
					if column := fmt.Sprint("u_", i); !turns[i/2].adds {
						in.AddColumn("u_item", simulator.Column{Name: column})
						edit(column, "as yet public")
					}
				}
				time.Sleep(time.Hour)
				r.Start("streams: [{table: " + table + ", poll_interval: 10s}]")
				time.Sleep(time.Minute)
				for i := range 2 * len(turns) {
					turn, column, longAgo := turns[i/2], fmt.Sprint("u_", i), i%2 == 1
					turn.apply(in, "u_item", column, stampOf(in, longAgo))
					edit(column, fmt.Sprintf("%s%s, long ago: %t", marker, turn.name, longAgo))
					edit("note", open+column)
					time.Sleep(30 * time.Second)
					if !strings.Contains(textOf(r.Messages("servicenow."+table)), open+column) {
						t.Fatalf("%s: the edit beside the secret was not published", turn.name)
					}
				}
				search(t, "the topic", textOf(r.Messages("servicenow."+table)))
			})
		})
	}
}
