package verify_test

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/schema"
	"github.com/nowstream/nowstream/test/plantest"
)

// encodings has every format with a record key, flat and in an envelope.
var encodings = []string{
	"format: json, key_format: record",
	"format: json, envelope: debezium, key_field: number, key_prefix: instance",
	"format: connect_json, key_format: record, delete_format: both",
	"format: connect_json, envelope: debezium",
	"format: avro, key_format: record, key_field: number, rename: {number: ticket}, subject: record",
	"format: avro, envelope: debezium",
	"format: json_schema, key_format: record, subject: table",
	"format: json_schema, envelope: debezium",
	"format: protobuf, key_format: record, key_prefix: instance",
	"format: protobuf, envelope: debezium, subject: record",
}

func TestEveryEncodingIsVerifiedRepairedAndRebuilt(t *testing.T) {
	for _, settings := range encodings {
		t.Run(settings, func(t *testing.T) {
			run(t, onTable(settings), func(w *world) {
				w.Instance.AddColumn("incident", simulator.Column{Name: "u_old"})
				w.edit(0, "u_old", "soon gone")
				w.sync()
				w.Instance.DropColumn("incident", "u_old")
				w.Instance.AddColumn("incident", simulator.Column{Name: "u_price", Type: "decimal"})
				w.edit(0, "u_price", "0")
				w.Instance.Delete("incident", w.ids[1])
				w.sync()
				w.want("")

				w.edit(0, "u_price", "", simulator.WithoutSystemFields())
				w.Instance.Delete("incident", w.ids[2], simulator.WithoutAudit())
				w.repair(w.want("extra=1 stale=1"))
				w.want("")

				// A new ledger, made from the topic, knows every row and its key.
				w.DeleteTopic("nowstream.ledger")
				w.Instance.Delete("incident", w.ids[3], simulator.WithoutAudit())
				published := len(w.Messages(topic))
				w.sync()
				w.want("")
				for _, m := range w.Messages(topic)[published:] {
					if m.ID() != w.ids[3] || m.Action() != "delete" {
						w.T.Errorf("after the rebuild came %s of %s", m.Action(), m.ID())
					}
				}
			})
		})
	}
}

func TestATopicKeepsItsEncoding(t *testing.T) {
	for _, c := range []struct{ before, after, setting string }{
		{"format: json", "format: connect_json", "format"},
		{"format: avro", "format: protobuf", "format"},
		{"format: json_schema", "format: json_schema, key_format: record", "key_format"},
		{"key_format: record", "key_format: text", "key_format"},
		{"format: avro, key_format: record", "format: avro, envelope: debezium", "envelope"},
		{"envelope: debezium", "key_format: record", "envelope"},
	} {
		t.Run(c.before+" to "+c.after, func(t *testing.T) {
			run(t, onTable(c.before), func(w *world) {
				w.sync()
				for settings, cause := range map[string]string{c.after: "stored for the " + c.setting, c.after + ", name: renamed": "not in the stream's format"} {
					err := w.Once(onTable(settings))
					if err == nil {
						w.T.Fatalf("%s runs", settings)
					}
					plantest.WantText(w.T, err.Error(), cause, "another topic")
				}
				w.configure(onTable(c.after))
				if r := w.verify(); r.Agrees || r.OtherFormat != len(w.ids) || len(w.Messages(topic)) != len(w.ids) {
					w.T.Errorf("%d of %d messages are in another format: %+v", r.OtherFormat, len(w.Messages(topic)), r)
				}
			})
		})
	}
}

func TestProtobufNumbersOutliveTheCursor(t *testing.T) {
	run(t, onTable("format: protobuf"), func(w *world) {
		declarations := func() []string {
			w.sync()
			w.want("")
			registry := plantest.Must(schema.NewRegistry(w.Config.SchemaRegistry, w.Network.Dial))
			versions := plantest.Must(registry.Versions(w.T.Context(), topic+"-value"))
			return regexp.MustCompile(`\w+ = \d+`).FindAllString(versions[len(versions)-1].Schema, -1)
		}
		w.Instance.AddColumn("incident", simulator.Column{Name: "b_dropped"})
		before := declarations()
		w.Instance.DropColumn("incident", "b_dropped")
		w.Instance.AddColumn("incident", simulator.Column{Name: "a_added"})
		w.Request(cursor.Request{Stream: "incident", Action: cursor.Reset})
		after := declarations()
		if err := w.Once(onTable("format: protobuf, subject: record")); err == nil || !strings.Contains(err.Error(), "number the fields anew") {
			w.T.Errorf("under another subject: %v", err)
		}
		only := func(these, those []string) string {
			return strings.Join(slices.DeleteFunc(slices.Clone(these), func(d string) bool { return slices.Contains(those, d) }), ", ")
		}
		if gone, added := only(before, after), only(after, before); !strings.HasPrefix(gone, "b_dropped = ") || strings.Contains(gone, ",") ||
			added != "a_added = "+strconv.Itoa(len(before)+1) {
			w.T.Errorf("gone: %s; added: %s", gone, added)
		}
	})
}

func TestRelatedRecordsHaveAKeyThatAConverterFinds(t *testing.T) {
	run(t, onTable("format: protobuf, key_format: record, with: [journal, changes]"), func(w *world) {
		w.sync()
		w.edit(0, "comments", "hello")
		w.edit(0, "short_description", "edited")
		w.sync()
		registry := plantest.Must(schema.NewRegistry(w.Config.SchemaRegistry, w.Network.Dial))
		keys := w.Compacted(topic)
		for _, related := range []string{topic + ".journal", topic + ".changes"} {
			messages, versions := w.Messages(related), plantest.Must(registry.Versions(w.T.Context(), related+"-key"))
			if len(messages) == 0 || len(versions) != 1 {
				w.T.Fatalf("%s has %d messages, and its key %d versions", related, len(messages), len(versions))
			}
			for _, m := range messages {
				if keys[m.Key].ID() != m.Headers["nowstream.parent_sys_id"] || int(binary.BigEndian.Uint32([]byte(m.Key[1:]))) != versions[0].ID {
					w.T.Errorf("%s has the key %q", related, m.Key)
				}
			}
		}
	})
}

func TestClassesShareATopicInEachRegistryFormat(t *testing.T) {
	for _, settings := range []string{"format: protobuf, envelope: debezium", "format: json_schema, key_format: record", "format: avro, key_format: record"} {
		run(t, "streams: [{table: task, children: true, "+settings+"}]", func(w *world) {
			w.sync()
			w.Instance.Reclassify("incident", w.ids[0], "problem")
			w.edit(1, "short_description", "edited")
			w.Instance.Delete("incident", w.ids[2])
			w.sync()
			w.want("")
			if keys, rows := len(w.Compacted("servicenow.task")), w.Instance.Count("task"); keys != rows {
				w.T.Errorf("%s: %d keys for %d rows", settings, keys, rows)
			}
		})
	}
}
