package share

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// maxChecks bounds how often confirm reads the topic back and shares what it misses.
const maxChecks = 3

// confirmation is the state of confirm. Each check is another pass over the selection, which publishes only
// the versions that the run's own messages lack, so it holds for every option as the first pass does.
type confirmation struct {
	// Start holds, by topic and partition, the offsets from which the run wrote.
	Start map[string]map[int32]int64 `json:"start"`
	// Began is when the present pass began, and Before when the one before it did.
	Began  time.Time `json:"began"`
	Before time.Time `json:"before,omitzero"`
	// Reshared counts the rows that this check published, and Missed those that no recent edit explains.
	Reshared int64 `json:"reshared,omitzero"`
	Missed   int64 `json:"missed,omitzero"`
}

// readBack is what the run's messages hold.
type readBack struct {
	// versions has the mark of each row's newest message, by the hash of its id.
	versions map[uint64]uint64
	dead     map[string]bool
}

func (b *readBack) holds(id, version string) bool {
	return b.versions[xxhash.Sum64String(id)] == mark(id, version)
}

func (t *tables) checking() bool { return t.at.Run.Checks > 0 && t.Confirmation != nil }

func (t *tables) beginConfirmation(ctx context.Context) (*confirmation, error) {
	c := &confirmation{Start: map[string]map[int32]int64{}, Began: t.at.Run.Began}
	err := kafka.Retry(ctx, func(ctx context.Context) error {
		ends, err := t.Cluster.Admin().ListEndOffsets(ctx, append(slices.Clone(t.topics), t.OffsetStore.DeadLetters)...)
		if err != nil {
			return err
		}
		ends.Each(func(end kadm.ListedOffset) {
			if c.Start[end.Topic] == nil {
				c.Start[end.Topic] = map[int32]int64{}
			}
			c.Start[end.Topic][end.Partition] = end.Offset
		})
		return ends.Error()
	})
	return c, kafka.Explain(err, "find the end of the share's topics")
}

// nextCheck ends a pass, and begins another unless this one found nothing to share or was the last.
func (t *tables) nextCheck() {
	t.stopWalking()
	c, run := t.Confirmation, &t.at.Run
	t.readBack, t.Pending = nil, nil
	if run.Checks > 0 && c.Reshared == 0 || run.Checks == maxChecks {
		run.Unconfirmed, t.Confirmation = c.Missed, nil
		return
	}
	run.Checks++
	t.pass, t.Confirmation = pass{}, &confirmation{Start: c.Start, Began: t.now(), Before: c.Began}
}

func (t *tables) readTopicsBack(ctx context.Context) (*readBack, error) {
	if err := t.commit(ctx); err != nil {
		return nil, err
	}
	b := &readBack{versions: map[uint64]uint64{}, dead: map[string]bool{}}
	for topic, start := range t.Confirmation.Start {
		count, err := t.Cluster.Partitions(ctx, topic)
		if err != nil {
			return nil, kafka.Explain(err, "describe topic "+topic)
		}
		next := maps.Clone(start)
		for partition := range count {
			next[partition] = start[partition] // a new one is read from its beginning
		}
		err = t.Cluster.Replay(ctx, topic, next, kafka.Latest, func(record *kgo.Record) error {
			switch id := header(record, producer.HeaderID); {
			case header(record, producer.HeaderStream) != t.settings.Name:
			case topic == t.OffsetStore.DeadLetters:
				b.dead[id] = true
			default:
				b.versions[xxhash.Sum64String(id)] = mark(id, header(record, producer.HeaderVersion))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// publishAgain adds the message of a row that the topic lacks, or holds in another version.
func (t *tables) publishAgain(ctx context.Context, p *plan.Plan, row servicenow.Row, version string) error {
	id, b := row.ID(), t.readBack
	key := xxhash.Sum64String(id)
	_, known := b.versions[key]
	switch {
	case b.holds(id, version), b.holds(id, formerVersion(p, row)):
		t.Taken++
		return nil
	case b.dead[id], !known && t.settings.Limit > 0 && len(b.versions) >= t.settings.Limit:
		return nil
	}
	sent, err := p.AddRow(ctx, t.out, row, t.change(version))
	if !sent {
		return err
	}
	b.versions[key] = mark(id, version)
	t.Taken++
	t.at.Run.Reshared++
	t.Confirmation.Reshared++
	// Without a timestamp, only a row that is wholly absent is known to be no recent edit.
	if edited := !row.Time().Before(t.Confirmation.Before) || known && p.Hashed; !edited {
		t.Confirmation.Missed++
	}
	t.noteBorder(row, version)
	if !known {
		t.owe(p, id)
	}
	return nil
}
