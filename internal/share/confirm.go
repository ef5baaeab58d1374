package share

import (
	"context"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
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
	// newest has the version of each row's newest message, by idHash.
	newest      map[uint64]versionHash
	deadLetters map[string]bool
}

func idHash(id string) uint64 { return xxhash.Sum64String(id) }

// confirming reports whether the present pass is one of confirm's checks.
func (r *run) confirming() bool { return r.at.Run.Checks > 0 && r.at.Tables.Confirmation != nil }

func beginConfirmation(ctx context.Context, r *run) (*confirmation, error) {
	c := &confirmation{Start: map[string]map[int32]int64{}, Began: r.at.Run.Began}
	err := kafka.Retry(ctx, func(ctx context.Context) error {
		ends, err := r.Cluster.Admin().ListEndOffsets(ctx, append(slices.Clone(r.topics), r.OffsetStore.DeadLetters)...)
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
func nextCheck(r *run) {
	at, run := r.at.Tables, &r.at.Run
	c := at.Confirmation
	at.Pending = nil
	if run.Checks > 0 && c.Reshared == 0 || run.Checks == maxChecks {
		run.Unconfirmed, at.Confirmation = c.Missed, nil
		return
	}
	run.Checks++
	at.pass, at.Confirmation = pass{}, &confirmation{Start: c.Start, Began: r.now(), Before: c.Began}
}

func readTopicsBack(ctx context.Context, r *run, base *plan.Plan) (*readBack, error) {
	if err := r.commit(ctx); err != nil {
		return nil, err
	}
	found := &readBack{newest: map[uint64]versionHash{}, deadLetters: map[string]bool{}}
	for topic, start := range r.at.Tables.Confirmation.Start {
		err := r.Cluster.ReadTopicFrom(ctx, topic, start, func(record *kgo.Record) error {
			switch h := producer.ReadHeaders(record); {
			case h.Stream != r.settings.Name:
			case topic == r.OffsetStore.DeadLetters:
				found.deadLetters[h.ID] = true
			default:
				stamp, count, fingerprint := producer.ParseVersion(h.Version)
				found.newest[idHash(h.ID)] = hashVersion(base, h.ID, stamp, count, fingerprint)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
