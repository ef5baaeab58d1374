//go:build interop && linux

package interop_test

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/cluster"
	"github.com/nowstream/nowstream/test/interop/consumers"
)

// jdbcRecipes run with PrintingSink in place of their connector.
var jdbcRecipes = map[string]reading{
	"jdbc-debezium": {stream: "incident.connect", native: true},
	"jdbc-envelope": {stream: "incident.connect-envelope"},
	"jdbc-filter":   {stream: "incident.connect-both"},
}

func (h *history) connect(t *testing.T) {
	_, err := h.cluster.Admin.CreateTopic(t.Context(), 1, -1, nil, "control-iceberg")
	must(t, err)
	dir := t.TempDir()
	var files []string
	for name := range jdbcRecipes {
		text := h.recipe(t, name+".json", "io.debezium.connector.jdbc.JdbcSinkConnector", "PrintingSink", "io.confluent.connect.jdbc.JdbcSinkConnector", "PrintingSink")
		files = append(files, writeFile(t, dir, name+".json", text))
	}
	// A catalog each, since connectors that start together would race to set one up.
	lakes := map[string]string{"flat": t.TempDir(), "envelope": t.TempDir(), "json": t.TempDir()}
	for name, lake := range lakes {
		file := "iceberg-" + name + ".json"
		files = append(files, writeFile(t, dir, file, h.recipe(t, file, "/var/lib/iceberg", lake)))
	}
	connect := h.startConnect(t, files)
	for name := range jdbcRecipes {
		connect.linesThrough(t, name, fullRow)
	}
	h.awaitTheEnd(t)
	readLake := func(t *testing.T, name string) []line {
		reader := startTool(t, consumers.ReadIceberg(t), lakes[name], "servicenow.incident_"+name, lastRow)
		reader.check = connect.check
		return reader.linesThrough(t, "", lastRow)
	}

	for name, r := range jdbcRecipes {
		t.Run(name, func(t *testing.T) {
			lines := connect.linesThrough(t, name, lastRow)
			h.judgeChanges(t, r, changesOf(lines))
			h.judgeTypes(t, r, lines[len(lines)-1].Types, func(c *columnType) string { return c.connect })
		})
	}
	for name, log := range map[string]struct {
		reading
		isDelete func(values) bool
	}{
		"flat": {reading{stream: "incident.connect-both"}, func(row values) bool { return row.text("_action") == "delete" }},
		"envelope": {reading{stream: "incident.connect-envelope"}, func(row values) bool {
			var cdc struct{ Op string }
			return json.Unmarshal(row["_cdc"], &cdc) == nil && cdc.Op == "D"
		}},
	} {
		t.Run("iceberg-"+name, func(t *testing.T) {
			lines := readLake(t, name)
			changes := changesOf(lines)
			for i, c := range changes {
				if log.isDelete(c.row) {
					changes[i].row = nil
				}
			}
			h.judgeChanges(t, log.reading, changes)
			h.judgeTypes(t, log.reading, lines[0].Types, func(c *columnType) string { return c.iceberg })
		})
	}
	// Without a schema, the sink gives a column the type of its first value.
	t.Run("iceberg-json", func(t *testing.T) { h.judgeWholeThenFraction(t, changesOf(readLake(t, "json"))) })
}

func (h *history) startConnect(t *testing.T, connectors []string) tool {
	dir, api := t.TempDir(), "http://"+cluster.FreeAddr(t)
	properties := writeFile(t, dir, "worker.properties", strings.Join([]string{
		"bootstrap.servers=" + h.Brokers,
		"listeners=" + api,
		"offset.storage.file.filename=" + filepath.Join(dir, "offsets"),
		// On a quiet topic, Iceberg's sink hears of a commit only this often.
		"offset.flush.interval.ms=1000",
		"plugin.path=" + consumers.ConnectPlugins(t),
		"plugin.discovery=service_load",
		// Every recipe names its own converters.
		"key.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
		"value.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
	}, "\n"))
	connect := startTool(t, consumers.Connect(t), append([]string{properties}, connectors...)...)
	connect.check = func(t *testing.T) { failIfATaskHasFailed(t, connect.Process, api) }
	return connect
}

func failIfATaskHasFailed(t *testing.T, connect *e2e.Process, api string) {
	t.Helper()
	if connect.Ended() {
		t.Fatal("Connect has ended")
	}
	response, err := http.Get(api + "/connectors?expand=status")
	if err != nil {
		return // it does not listen yet
	}
	defer func() { _ = response.Body.Close() }()
	type state struct{ State, Trace string }
	var connectors map[string]struct {
		Status struct {
			Connector state
			Tasks     []state
		}
	}
	if json.NewDecoder(response.Body).Decode(&connectors) != nil {
		return // it is still starting
	}
	for name, c := range connectors {
		for _, s := range append(c.Status.Tasks, c.Status.Connector) {
			if s.State == "FAILED" {
				t.Fatalf("%s has failed:\n%s", name, s.Trace)
			}
		}
	}
}
