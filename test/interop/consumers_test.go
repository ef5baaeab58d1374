//go:build interop && linux

package interop_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/readers"
	"github.com/nowstream/nowstream/test/rig"
)

const recipes = "../../examples/consumers"

// Each subtest starts a tool, waits until it has read the backfill, and pauses in awaitTheEnd. So all tools follow
// one history as it happens, and are judged afterwards.
func TestStockConsumers(t *testing.T) {
	h := newHistory(t)
	worker := h.Start("run", "--config", h.config)
	for _, stream := range h.tables {
		worker.Await(`backfill finished.*"stream":"` + stream + `"`)
	}
	h.abortARecordInEachTopic()

	t.Run("Flink", h.flink)
	t.Run("Connect", h.connect)
	t.Run("Streams", h.streams)
	t.Run("Python", h.python)

	h.play(worker)
}

// awaitTheEnd pauses a subtest until TestStockConsumers has played the history.
func (h *history) awaitTheEnd(t *testing.T) {
	t.Parallel()
	if h.published == nil {
		t.Fatal("the history was not played to its end")
	}
}

// history is a trial of one table, incident, with the streams of the recipes. The trial's tables are their names.
type history struct {
	*trial
	config string // the path of the streams' file
	// columns has the dictionary's type for each column that the table has ever had.
	columns map[string]string
	// published is what each stream's topic holds in the end.
	published map[string][]rig.Message
}

// envelopes adds to the recipes' streams an envelope in each format that has a registry.
const envelopes = `
  - {table: incident, name: incident.avro-envelope, format: avro, envelope: debezium}
  - {table: incident, name: incident.json_schema-envelope, format: json_schema, envelope: debezium}
  - {table: incident, name: incident.protobuf-envelope, format: protobuf, envelope: debezium}
`

func newHistory(t *testing.T) *history {
	readers.Interpreter(t) // skips or installs now
	c := stockCluster(t)
	site := e2e.New(t, sandbox.Options{Instance: simulator.Options{KeepHistory: true}})
	site.Instance.Seed(simulator.Sample{Incidents: 40, Users: 10})
	site.Brokers = c.Brokers()
	h := &history{trial: &trial{Site: site, cluster: c, topicPrefix: "servicenow."}, columns: map[string]string{}}
	h.addSpecimens()

	text := h.recipe(t, "nowstream.yaml") + envelopes
	cfg, err := config.Parse([]byte(text), site.Env)
	must(t, err)
	for _, stream := range cfg.Streams {
		h.tables = append(h.tables, stream.Name)
	}
	h.config = site.File("nowstream.yaml", text)
	// One partition, so that a tool that has read lastRow has read everything.
	h.Site = site.With("NOWSTREAM_TOPIC=servicenow.{stream}", "KAFKA_BROKERS="+site.Brokers,
		"KAFKA_PARTITIONS=1", "NOWSTREAM_POLL_INTERVAL=1s", "NOWSTREAM_SWEEP_INTERVAL=5s", "NOWSTREAM_RECONCILE_INTERVAL=10s",
		"NOWSTREAM_HEADERS=sys_mod_count")
	return h
}

// recipe returns a file of examples/consumers, with the cluster's address and the given old and new texts put in.
func (h *history) recipe(t *testing.T, name string, replacements ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(recipes, name))
	must(t, err)
	return strings.NewReplacer(append(replacements, "localhost:9092", h.Brokers)...).Replace(string(text))
}

// abortARecordInEachTopic fails any recipe that reads uncommitted. A killed worker leaves such records only in some topics.
func (h *history) abortARecordInEachTopic() {
	client := h.Client(kgo.TransactionalID(rand.Text()))
	defer client.Close()
	must(h.T, client.BeginTransaction())
	for _, topic := range h.topics() {
		must(h.T, client.ProduceSync(h.T.Context(), &kgo.Record{Topic: topic, Key: []byte("aborted"), Value: []byte("aborted")}).FirstErr())
	}
	must(h.T, client.EndTransaction(h.T.Context(), kgo.TryAbort))
}

// play puts the table and the worker through all that could mislead a consumer, and ends each topic with lastRow.
func (h *history) play(worker *e2e.Process) {
	sim, seeded := h.Instance, slices.DeleteFunc(h.Instance.IDs("incident"), func(id string) bool { return specimens()[id] != nil })
	stopEdits := sim.StartActivity(simulator.Activity{PerSecond: 5, Tables: []string{"incident"}, NoDeletes: true})
	sim.Delete("incident", seeded[0])
	h.awaitDeleted(seeded[0])

	for _, column := range addedColumns {
		h.addColumn(column)
	}
	for _, number := range wholeThenFraction {
		sim.Update("incident", fullRow, simulator.Row{addedColumns[0].Name: number, addedColumns[1].Name: number})
		h.awaitPublished(fullRow)
	}

	h.freezeInATransaction(worker)
	worker.Kill()
	// Between two polls, one row comes and goes, and another changes and goes.
	sim.Delete("incident", sim.Insert("incident", simulator.Row{"priority": "1", "reassignment_count": "1"}))
	sim.Update("incident", seeded[1], simulator.Row{"priority": "7"})
	sim.Delete("incident", seeded[1])
	worker = h.Start("run", "--config", h.config)
	h.awaitFlow()

	sim.DropColumn("incident", droppedColumn.Name)
	sim.Update("incident", fullRow, simulator.Row{"short_description": "A column is gone"})
	h.awaitPublished(fullRow)

	h.runForEachStream("resync")
	for _, stream := range h.tables {
		worker.Await(`resync finished.*"stream":"` + stream + `"`)
	}
	h.awaitEverywhere("a resync", func(m rig.Message) bool { return m.Headers["nowstream.origin"] == "resync" })

	// No timestamp or audit row shows these three changes, so they are left to reconcile.
	stopEdits()
	backdated := sim.Insert("incident", simulator.Row{"priority": "2"}, simulator.WithTime(sim.Now().AddDate(-1, 0, 0)))
	sim.Delete("incident", seeded[2], simulator.WithoutAudit())
	h.awaitPublished(backdated)
	h.awaitDeleted(seeded[2])
	sim.Update("incident", backdated, simulator.Row{"priority": "6"}, simulator.WithoutSystemFields())
	h.awaitEverywhere("a reconciled update", func(m rig.Message) bool {
		return m.ID() == backdated && m.Action() == "update" && m.Headers["nowstream.origin"] == "reconcile"
	})

	h.runForEachStream("verify")
	h.awaitPublished(sim.Insert("incident", simulator.Row{"priority": lastPriority}, simulator.WithID(lastRow)))
	worker.Stop()
	h.published = map[string][]rig.Message{}
	for _, stream := range h.tables {
		h.published[stream] = h.Messages(h.Topic(stream))
	}
}

// runForEachStream runs a command side by side for all streams, since each mostly waits for the worker.
func (h *history) runForEachStream(command string) {
	h.T.Helper()
	var running []*e2e.Process
	for _, stream := range h.tables {
		running = append(running, h.Start(command, stream, "--config", h.config))
	}
	for _, p := range running {
		p.Exits(0)
	}
}

// awaitPublished waits until every topic has the version that a row has now.
func (h *history) awaitPublished(id string) {
	h.T.Helper()
	want, err := strconv.Atoi(h.Instance.Get("incident", id)["sys_mod_count"])
	must(h.T, err)
	h.awaitEverywhere(fmt.Sprintf("version %d of %s", want, id), func(m rig.Message) bool {
		count, err := strconv.Atoi(m.Headers["sys_mod_count"])
		return m.ID() == id && err == nil && count >= want
	})
}

func (h *history) awaitDeleted(id string) {
	h.T.Helper()
	h.awaitEverywhere("the delete of "+id, func(m rig.Message) bool { return m.ID() == id && m.Action() == "delete" })
}

func (h *history) awaitEverywhere(what string, is func(rig.Message) bool) {
	h.T.Helper()
	for _, topic := range h.topics() {
		e2e.Until(h.T, topic+" has "+what, func() bool { return slices.ContainsFunc(h.Messages(topic), is) })
	}
}
