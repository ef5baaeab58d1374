package verify_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/verify"
	"github.com/nowstream/nowstream/schema"
	"github.com/nowstream/nowstream/test/plantest"
	"github.com/nowstream/nowstream/test/rig"
)

const topic = "servicenow.incident"

// world is the real engine over a seeded instance, with the settings whose first stream is verified.
type world struct {
	*rig.Rig
	cluster *kafka.Cluster
	yaml    string
	ids     []string
	options verify.Options
}

func run(t *testing.T, settings string, test func(*world)) {
	t.Helper()
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.Seed(simulator.Sample{Incidents: 20, Users: 5})
		w := &world{Rig: r, ids: r.Instance.IDs("incident")}
		w.configure(settings)
		w.cluster = plantest.Must(kafka.Connect(r.T.Context(), r.Config.Kafka, kafka.Options{Logger: plantest.Quiet, Dial: r.Network.Dial}))
		defer w.cluster.Close()
		time.Sleep(time.Hour) // the seeded rows are then older than any lookback
		test(w)
	})
}

func (w *world) configure(settings string) {
	w.yaml = settings
	if !strings.Contains(settings, "streams:") {
		w.yaml = "streams: [{table: incident, " + settings + "}]"
	}
}

func (w *world) sync() {
	time.Sleep(5 * time.Second)
	w.CatchUp(w.yaml)
	time.Sleep(5 * time.Second)
}

// feed makes the topic one that is not compacted.
const feed = "kafka: {partitions: 1, topic_config: {cleanup.policy: delete}}\n"

// onFeed gives the settings of a stream of incidents on a feed.
func onFeed(settings string) string { return feed + "streams: [{table: incident, " + settings + "}]" }

// onTable is onFeed for a compacted topic, whatever the stream would create.
func onTable(settings string) string {
	return "kafka: {partitions: 4, topic_config: {cleanup.policy: compact}}\nstreams: [{table: incident, " + settings + "}]"
}

func (w *world) verify() *verify.Report {
	ctx, cfg, o := w.T.Context(), w.Settings("verify", w.yaml), w.options
	instance := plantest.Must(plan.NewInstance(cfg, plan.ClientOptions{Logger: plantest.Quiet, Dial: w.Network.Dial, Once: true}))
	defer instance.Close()
	stream := cfg.Streams[0]
	o.Client, o.Registry, o.Instance = instance.Client, instance.Registry, cfg.ServiceNow.InstanceID()
	o.Cluster, o.DeadLetters = w.cluster, "nowstream.dead-letters"
	o.IsNeighbour = func(name, _ string) bool { _, ok := cfg.Stream(name); return ok }
	o.Topic, _ = w.cluster.DescribeDataTopic(ctx, stream.TopicName("")) // it may not exist yet
	o.Follow(stream, plantest.Must(w.OffsetStore().Cursor(stream.Name)))
	o.Plan = plantest.Must(instance.Planner.Plan(ctx, stream.ForTopic(o.Topic.Compacted)))
	o.StateDir = cfg.StateDir
	report := plantest.Must(verify.Run(ctx, o))
	w.T.Cleanup(report.Close)
	return report
}

// want verifies, and compares all that is not zero: "missing=1 retention=2".
func (w *world) want(summary string) *verify.Report {
	w.T.Helper()
	r := w.verify()
	counts := map[string]int{
		"missing": r.Missing, "stale": r.Stale, "extra": r.Extra, "expired": r.Expired, "excluded": r.Excluded, "hidden": r.Hidden,
		"misplaced": r.Misplaced, "displaced": r.Displaced, "dead": len(r.DeadLetters), "leftovers": r.Leftovers, "format": r.OtherFormat,
	}
	agrees := slices.Max(slices.Collect(maps.Values(counts))) == 0
	counts["changing"], counts["warnings"] = r.Changing, len(r.Warnings)
	maps.Copy(counts, r.Explained)
	var got []string
	for name, count := range counts {
		if count > 0 {
			got = append(got, fmt.Sprint(name, "=", count))
		}
	}
	slices.Sort(got)
	if strings.Join(got, " ") != summary || r.Agrees != agrees || r.Rows+r.Hidden == 0 {
		w.T.Errorf("%s: got %q, want %q\n%s", w.yaml, got, summary, plantest.Must(json.Marshal(r)))
	}
	if request, refusal := r.Repair(true); refusal != "" || !r.Agrees && len(request.IDs)+len(r.Remedies()) == 0 {
		w.T.Errorf("%s: %q comes with neither a repair nor a remedy", w.yaml, got)
	}
	return r
}

// repair has the stream carry out a report's repair.
func (w *world) repair(r *verify.Report) {
	request, _ := r.Repair(true)
	w.Request(request)
	w.sync()
}

// lastAbout returns a copy of the last record about a row, to be produced again.
func (w *world) lastAbout(i int) (record *kgo.Record) {
	for _, m := range w.Messages(topic) {
		if m.ID() == w.ids[i] {
			record = &kgo.Record{Key: []byte(m.Key), Value: m.Raw}
			for name, value := range m.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
			}
		}
	}
	return record
}

// with sets a header, or removes it if the value is empty.
func with(record *kgo.Record, name, value string) *kgo.Record {
	record.Headers = slices.DeleteFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == name })
	if value != "" {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return record
}

func under(key string, record *kgo.Record) *kgo.Record {
	record.Key = []byte(key)
	return record
}

func (w *world) edit(i int, column, value string, options ...simulator.WriteOption) {
	w.Instance.Update("incident", w.ids[i], simulator.Row{column: value}, options...)
}

func (w *world) produce(records ...*kgo.Record) {
	w.produceBy(kgo.StickyKeyPartitioner(nil), records...)
}

func (w *world) produceBy(partitioner kgo.Partitioner, records ...*kgo.Record) {
	client := plantest.Must(w.cluster.NewClient(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(partitioner)))
	defer client.Close()
	if err := client.ProduceSync(w.T.Context(), records...).FirstErr(); err != nil {
		w.T.Fatal(err)
	}
}

func TestFindsDriftThatNoTimestampShows(t *testing.T) {
	for _, settings := range []string{
		"format: json", "values: raw", "format: avro", "format: avro, references: id, subject: table, delete_format: tombstone",
		"key_field: number, key_prefix: instance, display_values: [state]", "delete_format: both, changed_only: true",
		"set: {loud: upper(short_description)}, rename: {number: ticket}, mask: {short_description: hash}, mask_key: a-long-enough-key-for-a-mask",
	} {
		run(t, settings, func(w *world) {
			w.sync()
			w.edit(0, "short_description", "published")
			w.Instance.Delete("incident", w.ids[1])
			w.sync()
			w.want("")

			var key string
			for _, m := range w.Messages(topic) {
				if m.ID() == w.ids[3] {
					key = m.Key
				}
			}
			w.edit(2, "short_description", "unseen", simulator.WithoutSystemFields())
			w.Instance.Delete("incident", w.ids[3], simulator.WithoutAudit())
			imported := w.Instance.Insert("incident", nil, simulator.WithTime(time.Now().Add(-48*time.Hour)))
			r := w.want("extra=1 missing=1 stale=1")
			request, _ := r.Repair(false)
			if !slices.Equal(request.IDs, []string{imported, w.ids[2], w.ids[3]}) || !maps.Equal(request.Keys, map[string]string{w.ids[3]: key}) {
				t.Errorf("%s: %+v", settings, request)
			}
		})
	}
}

func TestComparesAcrossSchemaVersions(t *testing.T) {
	run(t, "format: avro", func(w *world) {
		values := map[string]string{"decimal": "-12.30", "float": "1.50E3", "glide_date": "2025-03-09", "glide_time": "1970-01-01 08:30:00", "longint": "many"}
		for kind, value := range values {
			w.Instance.AddColumn("incident", simulator.Column{Name: "u_" + kind, Type: kind})
			w.edit(0, "u_"+kind, value)
		}
		w.sync()
		w.edit(1, "short_description", "first schema")
		w.sync()
		w.Instance.AddColumn("incident", simulator.Column{Name: "u_new"})
		w.edit(2, "u_new", "second schema")
		w.sync()
		w.want("")
		w.edit(0, "u_longint", "few", simulator.WithoutSystemFields())
		w.edit(1, "u_new", "unseen", simulator.WithoutSystemFields())
		w.want("stale=2")
	})
}

func TestSpellingIsNoDifference(t *testing.T) {
	run(t, "fields: [short_description, u_price]", func(w *world) {
		w.Instance.AddColumn("incident", simulator.Column{Name: "u_price", Type: "decimal"})
		w.edit(0, "short_description", "a/b")
		w.edit(0, "u_price", "10")
		w.sync()
		for values, want := range map[string]string{
			`"u_price":10.00,"u_new":null,"short_description":"\u0061\/b"`: "",
			`"u_price":1.0,"short_description":"a/b"`:                      "stale=1",
			`"u_price":"10","short_description":"a/b"`:                     "stale=1",
		} {
			w.produce(&kgo.Record{Key: []byte(w.ids[0]), Value: []byte(`{"sys_id":"` + w.ids[0] + `",` + values + "}")})
			w.want(want)
		}
	})
}

func TestSettingsExplainDifferences(t *testing.T) {
	for settings, want := range map[string]string{
		"mode: initial":                                                "mode=3",
		"mode: incremental":                                            "mode=18",
		"actions: [insert]":                                            "actions=2",
		"actions: [update, delete]":                                    "actions=19",
		"mode: incremental, actions: [insert]":                         "actions=1 mode=18",
		"filter: short_description!=edited":                            "filter=1",
		`skip_if: short_description == "edited"`:                       "skipped=1",
		"changed_only: true, fields: [number, sys_updated_on]":         "",
		`set: {n: 'short_description == "edited" ? 1 % int("0") : 0'}`: "dead=1",
	} {
		run(t, onFeed(settings), func(w *world) {
			w.sync()
			w.edit(0, "short_description", "edited")
			w.Instance.Delete("incident", w.ids[1])
			w.Instance.Insert("incident", simulator.Row{"short_description": "new"})
			w.sync()
			w.want(want)
		})
	}
}

func TestRowThatShouldHaveLeftTheTopic(t *testing.T) {
	run(t, "filter: short_description!=edited, on_filter_exit: delete", func(w *world) {
		w.sync()
		w.edit(0, "short_description", "edited")
		w.want("stale=1")
		w.sync()
		w.want("")
	})
}

func TestStreamsThatShareATopic(t *testing.T) {
	run(t, feed+"streams: [{table: incident}, {table: incident, name: slim, fields: [number]}, {table: sys_user, topic: "+topic+"}]", func(w *world) {
		w.want("missing=20") // there is no topic yet
		w.sync()
		if r := w.want(""); r.Messages != 20 || len(w.Messages(topic)) <= 40 {
			t.Errorf("%d of %d messages were taken for the stream's", r.Messages, len(w.Messages(topic)))
		}
	})
}

func TestView(t *testing.T) {
	run(t, "streams: [{table: incident_caller}]", func(w *world) {
		w.sync()
		w.want("")
		w.edit(0, "short_description", "unseen")
		w.Instance.Delete("incident", w.ids[1])
		w.want("extra=1 stale=1")
	})
}

func TestKeyThatMovesBetweenPartitions(t *testing.T) {
	run(t, "kafka: {partitions: 8}\nstreams: [{table: incident, key_field: short_description}]", func(w *world) {
		for round := range 3 {
			for i := range w.ids {
				w.edit(i, "short_description", fmt.Sprint(round, "/", i))
			}
			w.sync()
		}
		w.want("")
	})
}

func TestDeadLetterExcusesOnlyItsVersion(t *testing.T) {
	run(t, "format: json", func(w *world) {
		w.edit(0, "description", strings.Repeat("x", 2<<20))
		w.sync()
		if r := w.want("dead=1"); len(r.DeadLetters) == 1 && (r.DeadLetters[0].ID != w.ids[0] || !strings.Contains(r.DeadLetters[0].Reason, "max.message.bytes")) {
			t.Errorf("%+v", r.DeadLetters)
		}
		w.edit(0, "description", "short again")
		w.want("missing=1")
	})
}

func TestRecordsOfOtherProducers(t *testing.T) {
	run(t, "format: avro, key_prefix: instance", func(w *world) {
		w.sync()
		registry := plantest.Must(schema.NewRegistry(w.Config.SchemaRegistry, w.Network.Dial))
		listID := plantest.Must(registry.Register(w.T.Context(), "other", sr.TypeAvro, `{"type":"record","name":"r","fields":[{"name":"a","type":{"type":"array","items":"null"}}]}`))
		ours := w.Messages(topic)[0].Raw
		key := func(i int) []byte { return []byte("sandbox:" + w.ids[i]) }
		huge := binary.AppendVarint(nil, 1<<60)
		w.produce(
			&kgo.Record{Key: key(0)},
			&kgo.Record{Key: key(1), Value: []byte(`{"sys_id":"` + w.ids[1] + `"}`)},
			&kgo.Record{Key: key(2), Value: append(binary.BigEndian.AppendUint32([]byte{0}, uint32(listID)), huge...)},
			&kgo.Record{Key: key(3), Value: slices.Concat(ours[:5], huge)},
			&kgo.Record{Key: key(4), Value: []byte{0, 0, 0, 9, 9, 0}},
			with(&kgo.Record{Key: []byte("sandbox:javascript:invented"), Value: ours}, "nowstream.sys_id", "javascript:invented"),
			&kgo.Record{Key: []byte("unrelated"), Value: []byte("hello")},
		)
		w.want("extra=1 format=4 leftovers=1 missing=1 stale=4")
	})
}

func TestLiveStreamRaisesNoAlarm(t *testing.T) {
	run(t, "page_size: 5, poll_interval: 2s, sweep_interval: 5s", func(w *world) {
		w.sync()
		w.Start(w.yaml)
		w.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 200 * time.Millisecond })
		defer w.Instance.StartActivity(simulator.Activity{PerSecond: 1, Tables: []string{"incident"}})()
		waits, phases := 0, map[string]bool{}
		w.options.Progress = func(p verify.Progress) { phases[p.Phase] = true }
		w.options.CatchUp = func(context.Context, time.Time) error {
			waits++
			time.Sleep(15 * time.Second)
			return nil
		}
		for range 5 {
			if r := w.verify(); !r.Agrees {
				t.Errorf("%+v", r)
			}
		}
		if waits == 0 || len(phases) != 3 {
			t.Errorf("nothing ever seemed to differ: %d waits, phases %v", waits, phases)
		}
	})
}

func TestOnlyARowThatTheStreamKeepsPublishingIsNotJudged(t *testing.T) {
	run(t, "format: json", func(w *world) {
		w.sync()
		w.edit(0, "description", "edited")
		w.options.CatchUp = func(context.Context, time.Time) error {
			w.edit(0, "description", "edited") // the count still rises
			w.sync()
			w.edit(0, "description", "edited")
			return nil
		}
		w.want("changing=1")

		waits := 0
		w.options.CatchUp = func(context.Context, time.Time) error {
			waits++
			w.edit(0, "description", "never published")
			return nil
		}
		w.want("stale=1")
		if waits != 1 {
			t.Errorf("waited %d times for a stream that publishes nothing", waits)
		}
	})
}

func TestDifferencesThatNoSweepMendsAreNotWaitedFor(t *testing.T) {
	run(t, "format: json", func(w *world) {
		w.sync()
		waits := 0
		w.options.CatchUp = func(context.Context, time.Time) error {
			waits++
			return nil
		}
		w.edit(0, "description", "unseen", simulator.WithoutSystemFields())
		w.Instance.Insert("incident", nil, simulator.WithTime(time.Now().Add(-48*time.Hour)))
		w.want("missing=1 stale=1")
		if waits != 0 {
			t.Errorf("waited %d times", waits)
		}
		// A delete has no timestamp to say how old it is.
		w.Instance.Delete("incident", w.ids[1], simulator.WithoutAudit())
		w.want("extra=1 missing=1 stale=1")
		if waits != 1 {
			t.Errorf("waited %d times", waits)
		}
	})
}

func TestRowThatGoesAfterTheScanHasItsKey(t *testing.T) {
	run(t, "key_field: number", func(w *world) {
		w.sync()
		key := string(w.lastAbout(0).Key)
		w.edit(0, "description", "edited")
		w.options.CatchUp = func(context.Context, time.Time) error {
			w.Instance.Delete("incident", w.ids[0], simulator.WithoutAudit())
			return nil
		}
		if r := w.want("extra=1"); !maps.Equal(r.Keys, map[string]string{w.ids[0]: key}) {
			t.Errorf("keys %v", r.Keys)
		}
	})
}
