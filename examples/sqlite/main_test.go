package main

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
	"github.com/nowstream/nowstream/test/testtool"
)

func TestKeepsTheTableInStep(t *testing.T) {
	testtool.Path(t, "sqlite3")
	box := plantest.Must(sandbox.Start(sandbox.Options{}))
	defer box.Close()
	box.Instance.CreateTable(simulator.Table{Name: "u_asset", Columns: []simulator.Column{
		{Name: "name"}, {Name: "price", Type: "decimal"}, {Name: "parent", Reference: "u_asset"}, {Name: "opens", Type: "glide_time"},
	}})
	const stream = "streams: [{table: u_asset, format: avro, key_prefix: instance, headers: [parent], delete_format: both}]"
	cfg := plantest.Must(connector.ParseConfig([]byte(stream), box.Env))
	s := settings{brokers: box.Broker.Addr(), registry: box.Registry.URL(), topic: "servicenow.u_asset", db: filepath.Join(t.TempDir(), "mirror.db"), once: true}
	expect := func(query, want string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := connector.New(cfg, connector.WithLogger(plantest.Quiet)).RunOnce(ctx); err != nil {
			t.Fatal(err)
		}
		if err := follow(ctx, s); err != nil {
			t.Fatal(err)
		}
		if got, err := sqlite(s.db, query); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}

	const awkward = "it's; --\n.quit\né"
	box.Instance.Insert("u_asset", simulator.Row{"name": awkward, "price": "12.30", "parent": "a3", "opens": "1970-01-01 08:30:00"}, simulator.WithID("a1"))
	box.Instance.Insert("u_asset", simulator.Row{"name": "Saw"}, simulator.WithID("a2"))
	box.Instance.Insert("u_asset", simulator.Row{"name": "Axe"}, simulator.WithID("a3"))
	expect("SELECT name, price * 2, parent, opens FROM u_asset ORDER BY sys_id;", awkward+"|24.6|a3|08:30:00\nSaw|||\nAxe|||\n")

	// A second run must resume: reading from the start would undo this.
	if _, err := sqlite(s.db, "UPDATE u_asset SET name = 'untouched' WHERE sys_id = 'a3';"); err != nil {
		t.Fatal(err)
	}
	box.Instance.AddColumn("u_asset", simulator.Column{Name: "order", Type: "integer"})
	box.Instance.Update("u_asset", "a1", simulator.Row{"name": "Drill", "order": "7"})
	box.Instance.Delete("u_asset", "a2")
	expect(`SELECT sys_id, name, "order" + 1 FROM u_asset ORDER BY sys_id;`, "a1|Drill|8\na3|untouched|\n")
}
