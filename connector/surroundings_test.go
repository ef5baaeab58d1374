package connector_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

// The tests in this file change what is around a stream: its settings, its topic and its state.

func TestNewSettingsPublishOnlyTheRowsThatDiffer(t *testing.T) {
	// Of the 20 rows, 5 have a note.
	for _, c := range []struct {
		before, after    string
		messages, remove int
	}{
		{"page_size: 3", "page_size: 4, poll_interval: 1s", 0, 0},
		{"page_size: 3", "mask: {note: blank}", 5, 0},
		{"fields: [name]", "fields: [name, note]", 5, 0},
		{"page_size: 3", "exclude_fields: [code]", 20, 0},
		{"page_size: 3", "values: raw", 20, 0},
		{"page_size: 3", "changed_only: true", 0, 0},
		{"skip_if: amount < 7", "page_size: 3", 7, 0},
		{"page_size: 3", "skip_if: amount < 7", 7, 7},
		{"page_size: 3", "filter: amount>11", 12, 12},
		{"filter: amount>11", "filter: amount>9", 2, 0},
		{"actions: [update, delete]", "page_size: 3", 20, 0},
		{"mode: incremental", "page_size: 3", 20, 0},
		{"page_size: 3", "mode: incremental", 0, 0},
	} {
		t.Run(c.before+" to "+c.after, func(t *testing.T) {
			withItems(t, 20, func(r *rig.Rig, ids []string) {
				for _, id := range ids[:5] {
					r.Instance.Update(table, id, row{"note": "private"}, ago(r, time.Hour))
				}
				r.CatchUp(stream(c.before))
				before := len(r.Messages(topic))
				r.CatchUp(stream(c.after))
				r.CatchUp(stream(c.after))
				expectMessages(r, before+c.messages)
				if deletes := countDeletes(r); deletes != c.remove {
					r.T.Errorf("%d deletes, want %d", deletes, c.remove)
				}
			})
		})
	}
}

func TestANewTopicGetsEveryRow(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream())
		expectError(r, r.Once(stream("format: avro")), "format", "another topic")
		// No cursor remembers the format of a stream under a new name.
		expectError(r, r.Once(stream("name: renamed", "format: avro")), "not in the stream's format", "another topic")
		r.CatchUp(stream("topic: other", "format: avro"))
		if got := len(r.Messages("other")); got != 20 {
			r.T.Errorf("the new topic has %d messages", got)
		}
		// The first topic still has them all.
		r.CatchUp(stream())
		expectMessages(r, 20)
	})
}

func TestADeletedTopicIsFilledAgain(t *testing.T) {
	for _, busy := range []bool{false, true} {
		withItems(t, 20, func(r *rig.Rig, ids []string) {
			r.Start(stream())
			time.Sleep(10 * time.Second)
			r.DeleteTopic(topic)
			if busy {
				editAll(r, ids[:1])
			}
			time.Sleep(3 * time.Minute)
			expectMessages(r, 20)
			expectTopicIsTable(r)
		})
	}
}

func TestTheLedgerIsRebuiltFromTheTopic(t *testing.T) {
	for name, c := range map[string]struct {
		lose     func(*rig.Rig)
		settings string
		messages int
	}{
		"a lost ledger":  {func(r *rig.Rig) { r.DeleteTopic("nowstream.ledger") }, stream(), 2},
		"lost cursors":   {func(r *rig.Rig) { r.DeleteTopic("nowstream.offsets") }, stream(), 2},
		"a new name":     {func(*rig.Rig) {}, stream("name: renamed"), 2},
		"reset on order": {func(r *rig.Rig) { r.Request(cursor.Request{Stream: table, Action: cursor.Reset}) }, stream(), 20},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 20, func(r *rig.Rig, ids []string) {
				r.CatchUp(stream())
				r.Instance.Delete(table, ids[0], simulator.WithoutAudit())
				r.Instance.Update(table, ids[1], row{"name": "silent"}, simulator.WithoutSystemFields())
				c.lose(r)
				r.CatchUp(c.settings)
				expectMessages(r, 20+c.messages)
				expectTopicIsTable(r)
			})
		})
	}
}

func TestAnotherInstancesTopicIsRefused(t *testing.T) {
	withItems(t, 3, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream())
		r.Env["SERVICENOW_INSTANCE_NAME"] = "elsewhere"
		expectError(r, r.Once("name: second\n"+stream()), `from the instance "sandbox"`, "another topic")
		expectMessages(r, 3)
		r.CatchUp("name: second\n" + stream("key_prefix: instance"))
		expectMessages(r, 6)
	})
}

func TestATableLosesAKeyThatChanges(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		settings := "kafka: {partitions: 1, topic_config: {cleanup.policy: compact}}\n" + stream("key_field: code")
		r.CatchUp(settings)
		r.Instance.Update(table, ids[0], row{"code": "new"})
		r.CatchUp(settings)
		all := r.Messages(topic)
		if len(all) != 3 || all[1].Key != "C0" || all[1].Raw != nil || all[1].Headers["nowstream.reason"] != "key" || all[2].Key != "new" {
			r.T.Errorf("got %+v", all)
		}
	})
}

func TestARowOfATableNeverChangesPartition(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, ids []string) {
		settings := "kafka: {partitions: 2}\n" + stream()
		r.CatchUp(settings)
		if _, err := kadm.NewClient(rawClient(r)).CreatePartitions(context.Background(), 3, topic); err != nil {
			r.T.Fatal(err)
		}
		editAll(r, ids)
		r.CatchUp(settings)
		r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
		r.CatchUp(settings)
		partitions, records := map[string]int32{}, r.Consume(topic).Drain()
		for _, record := range records {
			if was, ok := partitions[string(record.Key)]; ok && was != record.Partition || len(records) != 90 {
				r.T.Fatalf("%s moved from partition %d to %d, among %d records", record.Key, was, record.Partition, len(records))
			}
			partitions[string(record.Key)] = record.Partition
		}
	})
}

func TestAFeedGetsTheLastWeeksDeletesOnceTheyAreWanted(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		noDeletes := stream("actions: [insert, update]")
		r.CatchUp(noDeletes)
		for _, id := range ids[:2] {
			time.Sleep(8 * 24 * time.Hour)
			r.Instance.Delete(table, id)
			r.CatchUp(noDeletes)
		}
		r.CatchUp(stream())
		expectMessages(r, 21)
		if got := lastOf(r, ids[1]).Action(); got != "delete" {
			r.T.Errorf("the last message of the row is an %s", got)
		}
	})
}
