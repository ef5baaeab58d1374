package cursor

import (
	"context"

	"github.com/nowstream/nowstream/internal/kafka"
)

// Outage returns what is known to keep the offsets topic from being used, or nil.
func (s *OffsetStore) Outage() error {
	if outage := s.cluster.Outage().Affecting(s.Offsets); outage != nil {
		return outage
	}
	return nil
}

// FailFast runs an operation on the offsets topic for a person who is waiting. In an outage it fails within seconds, and names that.
func (s *OffsetStore) FailFast(ctx context.Context, operation func(context.Context) error) error {
	if err := s.Outage(); err != nil {
		return kafka.Final(err)
	}
	return s.cluster.FailFast(ctx, []string{s.Offsets}, operation)
}
