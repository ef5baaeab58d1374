package verify_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/verify"
	"github.com/nowstream/nowstream/test/plantest"
)

// The tests here leave a topic that does not replay to its table, in ways that a look at each row's last message misses.

func TestRowsThatRetentionDropped(t *testing.T) {
	run(t, onFeed("format: json"), func(w *world) {
		w.sync()
		ends := plantest.Must(w.cluster.Admin().ListEndOffsets(w.T.Context(), topic)).Offsets()
		w.edit(0, "short_description", "kept")
		w.sync()
		plantest.Must(w.cluster.Admin().DeleteRecords(w.T.Context(), ends))
		w.want("expired=19")
		w.options.AllowExpired = true
		w.want("retention=19")
		w.edit(1, "short_description", "lost")
		w.want("missing=1 retention=18")
		w.options.AllowExpired = false
		w.repair(w.want("expired=18 missing=1"))
		w.want("")
	})
}

func TestATableMayNotExpire(t *testing.T) {
	run(t, onTable("format: json"), func(w *world) {
		w.sync()
		ctx, admin := w.T.Context(), w.cluster.Admin()
		plantest.Must(admin.DeleteRecords(ctx, plantest.Must(admin.ListEndOffsets(ctx, topic)).Offsets()))
		w.options.AllowExpired = true
		w.want("missing=20 warnings=1")
	})
}

func TestMessagesMadeUnderOtherSettings(t *testing.T) {
	for before, after := range map[string]string{
		"format: json":              "exclude_fields: [number]",
		"format: avro":              "format: avro, fields: [number]",
		"values: raw":               "values: typed",
		"headers: [number]":         "format: json",
		"display_values: [state]":   "format: json",
		"values: typed":             "mask: {number: blank}",
		"fields: [state]":           "fields: [state], headers: [number]",
		"rename: {number: ticket}":  "format: json",
		"changed_only: true":        "changed_only: true, exclude_fields: [number]",
		"key_prefix: instance":      "format: json",
		"set: {n: 'upper(number)'}": "format: json",
	} {
		run(t, onFeed(before), func(w *world) {
			w.sync()
			w.configure(onFeed(after))
			w.want("stale=20")
		})
	}
}

func TestDisplayValuesOfARenamedUser(t *testing.T) {
	for _, settings := range []string{"display_values: [caller_id]", "format: avro", "headers: [caller_id]"} {
		run(t, "fields: [number, caller_id], "+settings, func(w *world) {
			user := w.Instance.Insert("sys_user", simulator.Row{"name": "Before"})
			w.edit(0, "caller_id", user)
			w.sync()
			w.want("")
			w.Instance.Update("sys_user", user, simulator.Row{"name": "Anonymous"})
			w.repair(w.want("stale=1"))
			w.want("")
		})
	}
}

func TestAVersionHeaderProvesNothing(t *testing.T) {
	run(t, onTable("format: json"), func(w *world) {
		w.sync()
		forged := w.lastAbout(0)
		forged.Value = w.lastAbout(1).Value
		w.produce(forged)
		w.want("stale=1")
	})
}

func TestRowsThatTheStreamNoLongerSelects(t *testing.T) {
	for _, narrowed := range []string{"filter: short_description!=out", `skip_if: short_description == "out"`} {
		run(t, onTable("format: json"), func(w *world) {
			w.edit(0, "short_description", "out")
			w.sync()
			w.configure(onTable(narrowed + ", on_filter_exit: ignore"))
			if request, _ := w.want("excluded=1").Repair(true); len(request.IDs) > 0 {
				t.Errorf("%s: a resync cannot mend %v", narrowed, request.IDs)
			}
			w.configure(onTable(narrowed))
			if r := w.want("stale=1"); !maps.Equal(r.Keys, map[string]string{w.ids[0]: w.ids[0]}) {
				t.Errorf("%s: keys %v", narrowed, r.Keys)
			}
		})
	}
}

func TestTheGhostOfARenamedStream(t *testing.T) {
	for _, on := range []func(string) string{onTable, onFeed} {
		run(t, on("name: earlier"), func(w *world) {
			w.sync()
			ghost := w.lastAbout(0)
			w.Instance.Delete("incident", w.ids[0])
			w.configure(on("name: later"))
			w.sync()
			w.produce(ghost) // in case the new stream has deleted it by itself
			w.repair(w.want("extra=1"))
			w.want("")
		})
	}
}

func TestRowsOfOtherStreamsAndInstances(t *testing.T) {
	for _, on := range []func(string) string{onTable, onFeed} {
		run(t, on("key_prefix: instance}, {table: sys_user, topic: "+topic), func(w *world) {
			w.sync()
			w.produce(with(under("other:"+w.ids[0], w.lastAbout(0)), "nowstream.instance", "other"))
			w.Instance.Delete("incident", w.ids[0])
			w.sync()
			w.want("")

			w.produce(with(w.lastAbout(1), "nowstream.instance", "other"))
			w.repair(w.want("leftovers=1 missing=1"))
			w.want("")

			w.configure(on("key_prefix: instance"))
			r := w.verify()
			if users := w.Instance.Count("sys_user"); r.Agrees || r.Leftovers != users || !strings.Contains(r.Remedies()[0], `"sys_user"`) {
				t.Errorf("%d of %d users are leftovers: %v", r.Leftovers, users, r.Remedies())
			}
		})
	}
}

func TestARowThatMayBeAnotherInstancesIsNeverDeleted(t *testing.T) {
	run(t, onTable("key_prefix: instance"), func(w *world) {
		w.sync()
		const id = "0123456789abcdef0123456789abcdef"
		w.produce(with(with(under("other:"+id, w.lastAbout(0)), "nowstream.sys_id", id), "nowstream.instance", ""))
		if request, _ := w.want("leftovers=1").Repair(true); len(request.IDs) > 0 {
			t.Errorf("%+v", request)
		}
	})
}

func TestTwoFilteredStreamsOnOneTable(t *testing.T) {
	const keep = ", on_filter_exit: ignore, actions: [insert, update]"
	run(t, onTable("filter: short_description!=theirs"+keep+"}, {table: incident, name: second, filter: 'short_descriptionINtheirs,both'"+keep), func(w *world) {
		w.sync()
		w.edit(0, "short_description", "theirs")
		w.edit(1, "short_description", "both")
		w.sync()
		w.produce(with(w.lastAbout(1), "nowstream.stream", "second"))
		w.want("")
	})
}

func TestMixedFormats(t *testing.T) {
	run(t, onTable("format: avro"), func(w *world) {
		w.sync()
		good, json := w.lastAbout(0), w.lastAbout(0)
		json.Value = []byte(`{"sys_id":"` + w.ids[0] + `"}`)
		w.produce(json)
		w.want("format=1 stale=1")
		w.produce(good)
		w.want("format=1")
		w.configure(onTable("format: json"))
		w.want("format=21 stale=20")
	})
}

func TestADeleteThatIsOnlyARecord(t *testing.T) {
	run(t, onTable("delete_format: record"), func(w *world) {
		w.sync()
		w.Instance.Delete("incident", w.ids[0])
		w.sync()
		w.want("")
		w.configure(onTable("format: json"))
		w.repair(w.want("extra=1"))
		w.want("")
	})
}

func TestARowUnderAnOldKey(t *testing.T) {
	run(t, onTable("key_field: number"), func(w *world) {
		w.sync()
		w.produce(under("an old number", w.lastAbout(0)), under("another", w.lastAbout(0)))
		w.want("misplaced=1")
		w.produce(&kgo.Record{Key: []byte("another")})
		w.Instance.Delete("incident", w.ids[0])
		w.sync()
		r := w.want("extra=1")
		if r.Keys[w.ids[0]] != "an old number" {
			t.Errorf("keys %v", r.Keys)
		}
		w.repair(r)
		w.want("")
	})
}

func TestARowInAnotherPartition(t *testing.T) {
	run(t, onTable("format: json"), func(w *world) {
		w.sync()
		elsewhere := w.lastAbout(0)
		elsewhere.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic(topic).Partition(elsewhere, 4)+1) % 4
		w.produceBy(kgo.ManualPartitioner(), elsewhere)
		w.want("misplaced=1")
		w.Instance.Delete("incident", w.ids[0])
		w.sync()
		w.want("misplaced=1")
		w.produceBy(kgo.ManualPartitioner(), &kgo.Record{Key: elsewhere.Key, Partition: elsewhere.Partition})
		w.want("")
	})
}

func TestPartitionsAddedLaterMisplaceNothing(t *testing.T) {
	run(t, onTable("format: json"), func(w *world) {
		w.sync()
		plantest.Must(w.cluster.Admin().UpdatePartitions(w.T.Context(), 7, topic))
		for _, id := range w.ids[:10] {
			w.Instance.Delete("incident", id, simulator.WithoutAudit())
		}
		w.repair(w.want("extra=10"))
		w.want("")
	})
}

func TestRowsPublishedBetweenBatchesCountOnce(t *testing.T) {
	verify.SetBatchRows(t, 2)
	verify.SpillEarly(t)
	run(t, onTable("page_size: 5"), func(w *world) {
		w.sync()
		mended := w.lastAbout(19)
		for i, id := range w.ids {
			if i%2 == 1 {
				w.produce(&kgo.Record{Key: []byte(id)})
			} else if i < 10 {
				w.Instance.Delete("incident", id, simulator.WithoutAudit())
			}
		}
		w.options.Progress = func(p verify.Progress) {
			if p.Phase == verify.ReadingTable && p.Done == 5 {
				w.produce(mended)
			}
		}
		if r := w.want("extra=5 missing=9"); len(r.Keys) != 5 {
			t.Errorf("keys %v", r.Keys)
		}
	})
}

func TestRowsThatShareAKey(t *testing.T) {
	run(t, onTable("key_field: sys_class_name"), func(w *world) {
		w.sync()
		w.want("displaced=19")
		w.Broker.Compact()
		w.want("displaced=19")
	})
}

func TestRowsThatACLsHide(t *testing.T) {
	for _, settings := range []string{"format: json", "filter: numberISNOTEMPTY"} {
		run(t, settings, func(w *world) {
			hide := func(ids ...string) func() {
				return w.Instance.HideRows("incident", func(r simulator.Record) bool { return slices.Contains(ids, r.ID()) })
			}
			lift := w.Instance.HideAllRows("incident")
			w.want("hidden=20")
			lift()

			hide(w.ids[0])
			w.sync()
			w.want("ACLs=1")

			hide(w.ids[1], w.ids[2])
			w.Instance.Delete("incident", w.ids[3], simulator.WithoutAudit())
			request, _ := w.want("ACLs=1 extra=1 hidden=2").Repair(true)
			if !slices.Equal(request.IDs, w.ids[3:4]) || len(request.Keys) != 1 {
				t.Errorf("%s: %+v", settings, request)
			}
		})
	}
}

func TestRowsThatRotationDroppedAreNoDifference(t *testing.T) {
	run(t, "streams: [u_log]", func(w *world) {
		w.Instance.CreateTable(simulator.Table{Name: "u_log", Rotated: true, CreatedOnly: true, Columns: []simulator.Column{{Name: "message"}}})
		dropped := w.Instance.Insert("u_log", simulator.Row{"message": "old"})
		w.Instance.Insert("u_log", simulator.Row{"message": "new"})
		w.sync()
		w.Instance.Delete("u_log", dropped, simulator.WithoutAudit())
		w.want("rotation=1")
	})
}

func TestARepairDeletesMuchOfATableOnlyByForce(t *testing.T) {
	run(t, onTable("filter: short_description!=out"), func(w *world) {
		w.sync()
		for _, id := range w.ids[:5] {
			w.Instance.Delete("incident", id, simulator.WithoutAudit())
		}
		if request, refusal := w.want("extra=5").Repair(false); len(request.IDs) != 5 || request.Force || refusal != "" {
			t.Errorf("%+v, %s", request, refusal)
		}
		w.edit(5, "short_description", "out", simulator.WithoutSystemFields())
		r := w.want("extra=5 stale=1")
		if request, refusal := r.Repair(false); len(request.IDs) > 0 || !strings.Contains(refusal, "6 of about 20") {
			t.Errorf("%+v, %s", request, refusal)
		}
		w.repair(r)
		w.want("")
	})
}
