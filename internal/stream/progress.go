package stream

import (
	"context"
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
)

// completeness is what a stream's record in <name>.progress says of its topic. A zero time is null there.
type completeness struct {
	backfillComplete              bool
	completeThrough, reconciledAt time.Time
}

func completenessOf(c cursor.Cursor, s config.Stream, now time.Time) completeness {
	if c.Backfill != nil || c.Totals.Unverified > 0 {
		return completeness{}
	}
	is := completeness{backfillComplete: true, completeThrough: c.Settled.UTC(), reconciledAt: c.Reconciled.UTC()}
	if c.Source.TimestampField == "" {
		// Only a read of every row finds the changes of such a table.
		is.completeThrough = earliest(is.completeThrough, is.reconciledAt)
	}
	// A pass that seeds publishes nothing, so the topic does not wait for it.
	owed := s.Mode != config.Initial && !c.Seeding && (c.PassOwed || c.FullPass != nil && c.FullPass.Owed)
	if owed || c.CountOwed || c.Settled.After(now.Add(ClockSlack)) {
		is.completeThrough = time.Time{}
	}
	return is
}

// progress writes a stream's record in <name>.progress, in each transaction that changes what it says.
type progress struct {
	// written is nil until this run has committed a record.
	written *completeness
	// offsets holds, by partition, an offset past the stream's last message. It is nil until a record needs it.
	offsets map[int32]int64
}

type progressValue struct {
	Stream           string          `json:"stream"`
	Table            string          `json:"table"`
	Topic            string          `json:"topic"`
	BackfillComplete bool            `json:"backfill_complete"`
	CompleteThrough  *time.Time      `json:"complete_through"`
	ReconciledAt     *time.Time      `json:"reconciled_at"`
	Offsets          map[int32]int64 `json:"offsets"`
}

// progressRecord returns what makes a transaction's record once its messages have their offsets, or nil if none is due.
func (l *loop) progressRecord(ctx context.Context, t *transaction) func() *kgo.Record {
	p, topic := &l.progress, l.Task.ProgressTopic()
	is := completenessOf(t.cursor, l.Settings, t.gate.now)
	if topic == "" {
		p.written = nil
	}
	if topic == "" || p.written != nil && *p.written == is {
		return nil
	}
	if p.offsets == nil {
		offsets, err := l.Cluster.EndOffsets(ctx, t.cursor.Topic.Name)
		if err != nil {
			return nil // the rows need not wait, and the next commit tries again
		}
		p.offsets = offsets
	}
	return func() *kgo.Record {
		// A commit that fails ends the run, so nothing is undone here.
		p.written = &is
		p.note(t)
		value, _ := json.Marshal(progressValue{ // plain data always marshals
			Stream: l.Settings.Name, Table: l.Settings.Table, Topic: t.cursor.Topic.Name, Offsets: p.offsets,
			BackfillComplete: is.backfillComplete, CompleteThrough: orNull(is.completeThrough), ReconciledAt: orNull(is.reconciledAt),
		})
		return &kgo.Record{Topic: topic, Key: []byte(l.Settings.Name), Value: value}
	}
}

// note takes in the offsets of messages that Kafka has acknowledged.
func (p *progress) note(t *transaction) {
	if p.offsets == nil {
		return
	}
	for _, message := range t.out.Messages {
		if message.Topic == t.cursor.Topic.Name {
			p.offsets[message.Partition] = max(p.offsets[message.Partition], message.Offset+1)
		}
	}
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
