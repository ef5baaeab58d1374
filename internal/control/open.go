package control

import (
	"context"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/stored"
)

const layoutName = "state"

type layout struct {
	Partitions int32 `json:"partitions"`
}

// Open returns the board of the connector with the given name, and creates its state topics if they are missing.
func Open(ctx context.Context, cluster *kafka.Cluster, name string) (*Board, error) {
	b, err := open(ctx, cluster, name)
	return b, kafka.Final(err)
}

func open(ctx context.Context, cluster *kafka.Cluster, name string) (*Board, error) {
	state, err := cluster.EnsureState(ctx, name)
	if err != nil {
		return nil, err
	}
	b, err := load(ctx, cluster, state)
	if err != nil || b.Value(kindLayout, layoutName) != nil {
		return b, err
	}
	return b, b.put(ctx, b.Record(kindLayout, layoutName, stored.Marshal(layout{b.Partitions})))
}

// Inspect is Open for readers. It writes nothing, and returns kafka.ErrNoState if the topics are missing.
// It does not wait out an outage.
func Inspect(ctx context.Context, cluster *kafka.Cluster, name string) (b *Board, err error) {
	err = cluster.FailFast(ctx, []string{kafka.StateOf(name).Offsets}, func(ctx context.Context) error {
		state, err := cluster.InspectState(ctx, name)
		if err == nil {
			b, err = load(ctx, cluster, state)
		}
		return err
	})
	return b, err
}

func load(ctx context.Context, cluster *kafka.Cluster, state kafka.State) (*Board, error) {
	b := NewBoard(cluster, state)
	if err := b.Sync(ctx); err != nil {
		return nil, err
	}
	value := b.Value(kindLayout, layoutName)
	if value == nil {
		return b, nil
	}
	was, err := stored.Unmarshal[layout](value)
	if err != nil {
		return nil, problem.Stopf("cannot use %s: %w", b.Offsets, err).
			Remedyf("upgrade nowstream, or start afresh under another name with `NOWSTREAM_NAME=other nowstream run`")
	}
	if was.Partitions != b.Partitions {
		return nil, problem.Stopf("%s had %d partitions and now has %d, so streams would look for their cursors in the wrong ones",
			b.Offsets, was.Partitions, b.Partitions).
			Remedyf("delete both state topics with `rpk topic delete %s %s`, then let the streams backfill "+
				"or place each with `nowstream offsets set STREAM --time TIME`", b.Offsets, b.Ledger)
	}
	return b, nil
}
