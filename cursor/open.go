package cursor

import (
	"context"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

const layoutName = "state"

type layout struct {
	Partitions int32 `json:"partitions"`
}

// Open returns the offset store of the connector with the given name, and creates its state topics if they are missing.
func Open(ctx context.Context, cluster *kafka.Cluster, name string) (*OffsetStore, error) {
	s, err := open(ctx, cluster, name)
	return s, kafka.Final(err)
}

func open(ctx context.Context, cluster *kafka.Cluster, name string) (*OffsetStore, error) {
	state, err := cluster.EnsureState(ctx, name)
	if err != nil {
		return nil, err
	}
	s, err := load(ctx, cluster, state)
	if err != nil || s.Value(kindLayout, layoutName) != nil {
		return s, err
	}
	return s, s.put(ctx, s.Record(kindLayout, layoutName, Marshal(layout{s.Partitions})))
}

// Inspect is Open for readers. It writes nothing, and returns kafka.ErrNoState if the topics are missing.
// It does not wait out an outage.
func Inspect(ctx context.Context, cluster *kafka.Cluster, name string) (s *OffsetStore, err error) {
	err = cluster.FailFast(ctx, []string{kafka.StateOf(name).Offsets}, func(ctx context.Context) error {
		state, err := cluster.InspectState(ctx, name)
		if err == nil {
			s, err = load(ctx, cluster, state)
		}
		return err
	})
	return s, err
}

func load(ctx context.Context, cluster *kafka.Cluster, state kafka.State) (*OffsetStore, error) {
	s := newOffsetStore(cluster, state)
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	value := s.Value(kindLayout, layoutName)
	if value == nil {
		return s, nil
	}
	was, err := Unmarshal[layout](value)
	if err != nil {
		return nil, problem.Stopf("cannot use %s: %w", s.Offsets, err).
			Remedyf("upgrade nowstream, or start afresh under another name with `NOWSTREAM_NAME=other nowstream run`")
	}
	if was.Partitions != s.Partitions {
		return nil, problem.Stopf("%s had %d partitions and now has %d, so streams would look for their cursors in the wrong ones",
			s.Offsets, was.Partitions, s.Partitions).
			Remedyf("delete both state topics with `rpk topic delete %s %s`, then let the streams backfill "+
				"or place each with `nowstream offsets set STREAM --time TIME`", s.Offsets, s.Ledger)
	}
	return s, nil
}
