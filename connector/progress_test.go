package connector_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/test/rig"
)

const progressTopic = "nowstream.progress"

type progressRecord struct {
	Topic            string
	BackfillComplete bool       `json:"backfill_complete"`
	CompleteThrough  *time.Time `json:"complete_through"`
	ReconciledAt     *time.Time `json:"reconciled_at"`
	Offsets          map[int32]int64
}

func progressRecords(r *rig.Rig) (records []progressRecord) {
	r.T.Helper()
	for _, m := range r.Messages(progressTopic) {
		var record progressRecord
		if err := json.Unmarshal(m.Raw, &record); err != nil || m.Key != table || record.Topic != topic {
			r.T.Fatalf("%s has the record %s: %s (%v)", progressTopic, m.Key, m.Raw, err)
		}
		records = append(records, record)
	}
	return records
}

func TestProgressSaysUpToWhichOffsetsATopicIsComplete(t *testing.T) {
	withItems(t, 100, func(r *rig.Rig, ids []string) {
		settings := "kafka: {partitions: 3}\n" + stream("page_size: 10", "lookback: 20s", "sweep_interval: 15s")
		w := r.Start(settings)
		time.Sleep(10 * time.Second)
		edited := r.Instance.Now()
		change(r, ids[0], row{"name": "edited"})
		w.Crash()
		w = r.Start(settings)
		time.Sleep(90 * time.Second)

		all, messages := progressRecords(r), r.Consume(topic).Drain()
		if first := all[0]; first.BackfillComplete || first.CompleteThrough != nil || first.ReconciledAt != nil {
			r.T.Errorf("the first record is %+v", first)
		}
		for i, p := range all {
			names := map[string]string{}
			for _, m := range messages {
				if m.Offset < p.Offsets[m.Partition] {
					names[string(m.Key)] = rig.MessageOf(m).Fields()["name"]
				}
			}
			lacksEdit := p.CompleteThrough != nil && p.CompleteThrough.After(edited) && names[ids[0]] != "edited"
			if len(p.Offsets) != 3 || p.BackfillComplete && (len(names) != len(ids) || p.ReconciledAt == nil) || lacksEdit {
				r.T.Errorf("record %d is %+v, and up to there the topic has %d rows, the first named %q", i, p, len(names), names[ids[0]])
			}
		}
		// The table has been quiet since the edit.
		if last := all[len(all)-1]; !last.BackfillComplete || last.CompleteThrough.Before(edited.Add(45*time.Second)) {
			r.T.Errorf("the last record is %+v, and the edit was at %s", last, edited)
		}
		if policy := r.Broker.TopicInfo(progressTopic).Configs["cleanup.policy"]; policy == nil || *policy != "compact" {
			r.T.Error("the topic is not compacted")
		}

		w.Stop()
		r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
		r.CatchUp(settings)
		if later := progressRecords(r)[len(all):]; !later[len(later)-1].BackfillComplete || len(later) < 2 {
			r.T.Errorf("after a reset: %+v", later)
		}
	})
}

func TestProgressPromisesNothingWhileAPassIsOwed(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, _ []string) {
		r.CatchUp(stream("filter: amount>2"))
		earlier := len(progressRecords(r))
		r.CatchUp(stream())
		if all := progressRecords(r); all[earlier].CompleteThrough != nil || all[len(all)-1].CompleteThrough == nil {
			r.T.Errorf("got %+v", all[earlier:])
		}
	})
}

func TestStreamsRunWithoutAProgressTopic(t *testing.T) {
	withItems(t, 5, func(r *rig.Rig, ids []string) {
		compact := map[string]string{"cleanup.policy": "compact"}
		err := errors.Join(r.Broker.CreateTopic("nowstream.offsets", 2, compact), r.Broker.CreateTopic(ledgerTopic, 2, compact),
			r.Broker.CreateTopic("nowstream.dead-letters", 1, nil), r.Broker.CreateTopic(topic, 1, compact))
		if err != nil {
			r.T.Fatal(err)
		}
		r.Start("kafka: {create_topics: false}\n" + stream("sweep_interval: 15s", "lookback: 20s"))
		time.Sleep(10 * time.Second)
		expectMessages(r, 5)
		if !strings.Contains(r.Logs(), "--topic "+progressTopic) {
			r.T.Error("the log does not say how to create the topic")
		}
		if err := r.Broker.CreateTopic(progressTopic, 2, compact); err != nil {
			r.T.Fatal(err)
		}
		r.Until(2*time.Minute, "a record of progress", func() bool { return len(progressRecords(r)) > 0 })

		r.DeleteTopic(progressTopic)
		time.Sleep(20 * time.Second)
		r.Instance.Update(table, ids[0], row{"name": "edited"})
		r.Until(2*time.Minute, "the edit", func() bool { return len(r.Messages(topic)) == 6 })
		r.InStep(table)
	})
}
