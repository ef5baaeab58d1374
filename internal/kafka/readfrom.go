package kafka

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ReadTopicFrom is ReadTopic from the given offsets on. A partition that has none is read from its beginning.
func (c *Cluster) ReadTopicFrom(ctx context.Context, name string, from map[int32]int64, visit func(*kgo.Record) error) error {
	next, err := c.beginning(ctx, name)
	if err != nil {
		return err
	}
	maps.Copy(next, from)
	return c.Replay(ctx, name, next, Latest, visit)
}
