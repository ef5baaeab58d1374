//go:build interop && linux

package interop_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/consumers"
	"github.com/nowstream/nowstream/test/interop/readers"
)

// tool is a running consumer, which prints a JSON object for each change among the lines of its log.
type tool struct {
	*e2e.Process
	// check fails the test if the tool has failed without ending.
	check func(*testing.T)
}

type line struct {
	From  string // the recipe, where one process runs several
	Kind  string // of a row in Flink's changelog
	Key   json.RawMessage
	Value values
	Types map[string]string
}

// id returns the sys_id in a key of text or a record key.
func (l line) id() string {
	var record values
	if json.Unmarshal(l.Key, &record) == nil {
		return record.text("sys_id")
	}
	return unquote(l.Key)
}

func startTool(t *testing.T, command []string, args ...string) tool {
	t.Helper()
	return tool{e2e.StartProgram(t, nil, command[0], slices.Concat(command[1:], args)...), func(*testing.T) {}}
}

// linesThrough waits until a recipe has printed a line that holds a text, and returns all its lines.
func (p tool) linesThrough(t *testing.T, recipe, text string) []line {
	t.Helper()
	var lines []line
	read, found := 0, false
	// Longer than other waits, since all the tools share the machine.
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(250 * time.Millisecond) {
		ended := p.Ended()
		for printed := range strings.Lines(p.Stdout()[read:]) {
			if !strings.HasSuffix(printed, "\n") {
				break
			}
			read += len(printed)
			var l line
			if json.Unmarshal([]byte(printed), &l) == nil && l.From == recipe {
				lines, found = append(lines, l), found || strings.Contains(printed, text)
			}
		}
		if found {
			return lines
		}
		p.check(t)
		if ended || time.Now().After(deadline) {
			t.Fatalf("no line of %d has %s (recipe %q, ended: %t)", len(lines), text, recipe, ended)
		}
	}
}

func changesOf(lines []line) (changes []change) {
	for _, l := range lines {
		changes = append(changes, change{l.id(), l.Value})
	}
	return changes
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (h *history) flink(t *testing.T) {
	names := []string{"flink-upsert.sql", "flink-debezium.sql"}
	var files []string
	for _, name := range names {
		files = append(files, writeFile(t, t.TempDir(), name, h.recipe(t, name)))
	}
	flink := startTool(t, consumers.Flink(t), files...)
	for _, name := range names {
		flink.linesThrough(t, name, "priority")
	}
	h.awaitTheEnd(t)

	type group struct {
		incidents, reassignments int
		lastChange               string
	}
	want := map[string]group{}
	for _, row := range h.Instance.Rows("incident") {
		g := want[row["priority"]]
		reassignments, _ := strconv.Atoi(row["reassignment_count"]) // SUM passes over a null
		want[row["priority"]] = group{g.incidents + 1, g.reassignments + reassignments, max(g.lastChange, row["sys_updated_on"])}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			got := map[string]group{}
			lines := flink.linesThrough(t, name, `"priority":"`+lastPriority+`"`)
			for _, l := range lines {
				priority := l.Value.text("priority")
				incidents, _ := strconv.Atoi(l.Value.text("incidents"))
				reassignments, _ := strconv.Atoi(l.Value.text("reassignments"))
				lastChange, err := time.Parse(time.RFC3339, l.Value.text("last_change"))
				if priority == "null" || incidents < 1 || err != nil {
					t.Fatalf("on the way, a group was %s", l.Value)
				}
				delete(got, priority)
				if strings.HasPrefix(l.Kind, "+") {
					got[priority] = group{incidents, reassignments, simulator.Timestamp(lastChange)}
				}
			}
			if !maps.Equal(got, want) {
				t.Fatalf("by priority, Flink has\n%v\nand the table\n%v", got, want)
			}
			t.Logf("after %d changes to the result, it equals the table's: %v", len(lines), got)
		})
	}
}

func (h *history) streams(t *testing.T) {
	table := startTool(t, consumers.Streams(t, "IncidentTable", h.recipe(t, "IncidentTable.java")), h.Brokers)
	table.linesThrough(t, "", fullRow)
	h.awaitTheEnd(t)
	// A blank row is no version that its row held.
	h.judgeChanges(t, reading{stream: "incident"}, changesOf(table.linesThrough(t, "", lastRow)))
}

func (h *history) python(t *testing.T) {
	running := map[string]tool{}
	for _, format := range []string{"avro", "json_schema", "protobuf"} {
		for _, stream := range []string{"incident." + format, "incident." + format + "-envelope"} {
			running[stream] = h.consume(t, stream)
			running[stream].linesThrough(t, "", fullRow)
		}
	}
	h.awaitTheEnd(t)
	for _, stream := range slices.Sorted(maps.Keys(running)) {
		r := reading{stream: stream}
		if strings.Contains(stream, "protobuf") {
			t.Run(stream+" with classes of the last schema", func(t *testing.T) {
				h.judgePython(t, reading{stream: stream, unknown: []string{droppedColumn.Name}}, h.consume(t, stream))
			})
			r.unknown = []string{addedColumns[0].Name, addedColumns[1].Name}
		}
		t.Run(stream, func(t *testing.T) { h.judgePython(t, r, running[stream]) })
	}
}

// consume starts consume.py, for Protobuf with the schemas that the stream has now.
func (h *history) consume(t *testing.T, stream string) tool {
	format, envelope := strings.CutSuffix(strings.TrimPrefix(stream, "incident."), "-envelope")
	args := []string{format, h.Topic(stream), "--brokers", h.Brokers, "--registry", h.RegistryURL}
	proto := func(name string, flags ...string) string {
		printed := e2e.Start(t, h.Settings, append([]string{"schema", stream, "--config", h.config}, flags...)...).Exits(0)
		return writeFile(t, t.TempDir(), name, printed.Stdout())
	}
	if envelope {
		args = append(args, "--record-key")
	}
	if format == "protobuf" {
		args = append(args, "--value-proto", proto("value.proto"))
		if envelope {
			args = append(args, "--key-proto", proto("key.proto", "--key"))
		}
	}
	return startTool(t, []string{readers.Interpreter(t), filepath.Join(recipes, "consume.py")}, args...)
}

func (h *history) judgePython(t *testing.T, r reading, consumer tool) {
	changes := changesOf(consumer.linesThrough(t, "", lastRow))
	if strings.HasSuffix(r.stream, "-envelope") {
		changes = h.openEnvelopes(t, r, changes)
	}
	h.judgeChanges(t, r, changes)
}

// openEnvelopes returns each envelope's after. It demands that each before is the row's last after, and that op fits both.
func (h *history) openEnvelopes(t *testing.T, r reading, envelopes []change) (changes []change) {
	t.Helper()
	last := map[string]values{}
	for _, e := range envelopes {
		if e.row == nil {
			continue // the tombstone after a d
		}
		var before, after values
		for name, row := range map[string]*values{"before": &before, "after": &after} {
			if e.row[name] != nil {
				must(t, json.Unmarshal(e.row[name], row))
			}
		}
		got, want := h.respell(t, r, before), h.respell(t, r, last[e.id])
		delete(got, droppedColumn.Name)
		delete(want, droppedColumn.Name)
		if !maps.Equal(got, want) {
			t.Fatalf("%s: before is\n%v\nand the last after was\n%v", e.id, got, want)
		}
		op := e.row.text("op")
		if fits := map[[2]bool][]string{{false, true}: {"r", "c"}, {true, true}: {"u"}, {true, false}: {"d"}}; !slices.Contains(fits[[2]bool{before != nil, after != nil}], op) {
			t.Fatalf("%s: op %q with before %t and after %t", e.id, op, before != nil, after != nil)
		}
		last[e.id], changes = after, append(changes, change{e.id, after})
	}
	return changes
}
