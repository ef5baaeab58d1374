package main

import (
	"context"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
)

func TestCatchesUpAndThenStreams(t *testing.T) {
	t.Setenv("NOWSTREAM_TEST_BROKERS", "") // the example's topic has a fixed name, so it stays off shared brokers
	site := e2e.New(t, sandbox.Options{})
	box := site.Sandbox
	box.Instance.CreateSampleTables()
	urgent := box.Instance.Insert("incident", simulator.Row{"priority": "1"})
	box.Instance.Insert("incident", simulator.Row{"priority": "4"})

	var out strings.Builder
	if err := stream(t.Context(), &out, box.Environ(), true); err != nil || out.String() != "incidents.urgent: 1 inserts, 0 updates, 0 deletes\n" {
		t.Fatalf("once: %v, %q", err, out.String())
	}

	box.Instance.Update("incident", urgent, simulator.Row{"short_description": "Still urgent"})
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- stream(ctx, &out, box.Environ(), false) }()
	e2e.Until(t, "the update is published", func() bool { return len(ended) > 0 || len(site.Messages("incidents.urgent")) > 1 })
	interrupt()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
	if all := site.Messages("incidents.urgent"); len(all) != 2 || all[1].Fields()["short_description"] != "Still urgent" {
		t.Errorf("the topic holds %v", all)
	}
}
