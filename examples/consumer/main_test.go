package main

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestPrintsJSONAndAvro(t *testing.T) {
	box := plantest.Must(sandbox.Start(sandbox.Options{}))
	defer box.Close()
	box.Instance.CreateTable(simulator.Table{Name: "u_tool", Columns: []simulator.Column{
		{Name: "name", Display: true}, {Name: "price", Type: "decimal"}, {Name: "kit", Reference: "u_tool"}, {Name: "opens", Type: "glide_time"},
	}})
	box.Instance.Insert("u_tool", simulator.Row{"name": "Drill", "price": "12.30", "kit": "a1", "opens": "1970-01-01 08:30:00"}, simulator.WithID("a1"))
	cfg := plantest.Must(connector.ParseConfig([]byte(`
defaults: {delete_format: tombstone}
streams: [{table: u_tool, name: a, topic: json}, {table: u_tool, name: b, topic: avro, format: avro}]`), box.Env))
	for range 2 {
		if err := connector.New(cfg, connector.WithLogger(plantest.Quiet)).RunOnce(t.Context()); err != nil {
			t.Fatal(err)
		}
		box.Instance.Delete("u_tool", "a1")
	}

	for topic, parts := range map[string][]string{
		"json": {`"price":12.30`, `"kit":"a1"`},
		"avro": {`"price":12.3`, `"kit":{"display_value":"Drill","value":"a1"}`},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var out bytes.Buffer
		err := consume(ctx, &out, []string{box.Broker.Addr()}, box.Registry.URL(), topic, 2)
		cancel()
		inserted, deleted, _ := strings.Cut(out.String(), "\n")
		for _, part := range append(parts, `"key":"a1"`, `"action":"insert"`, `"name":"Drill"`, `"opens":"08:30:00Z"`) {
			if !strings.Contains(inserted, part) {
				t.Errorf("%s: no %s in %s", topic, part, inserted)
			}
		}
		if err != nil || !strings.Contains(deleted, `"action":"delete"`) || !strings.Contains(deleted, `"value":null`) {
			t.Errorf("%s: %v, %s", topic, err, deleted)
		}
	}
}
