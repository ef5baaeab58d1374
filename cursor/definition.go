package cursor

import (
	"context"

	"github.com/nowstream/nowstream/internal/status"
)

type definition struct {
	Config map[string]string `json:"config"`
}

// Definition returns the settings of a stream that was made over the API, or nil for any other.
func (s *OffsetStore) Definition(stream string) (map[string]string, error) {
	value := s.Value(KindDefinition, stream)
	if value == nil {
		return nil, nil
	}
	d, err := Unmarshal[definition](value)
	return d.Config, err
}

// Define stores a stream's settings, which the caller has checked, for every worker to see.
func (s *OffsetStore) Define(ctx context.Context, stream string, settings map[string]string) error {
	return s.put(ctx, s.Record(KindDefinition, stream, Marshal(definition{settings})))
}

// Undefine removes a stream that was made over the API. Its cursor stays, as a connector's offsets do.
func (s *OffsetStore) Undefine(ctx context.Context, stream string) error {
	return s.put(ctx, s.Record(KindDefinition, stream, nil), s.Record(KindTarget, stream, nil))
}

type target struct {
	State status.State `json:"state"`
}

// Target returns the state that operators want a stream in: Running, Paused or Stopped.
func (s *OffsetStore) Target(stream string) status.State {
	value := s.Value(KindTarget, stream)
	if value == nil {
		return status.Running
	}
	// Any record means "do not run", even one that this release cannot read.
	if t, err := Unmarshal[target](value); err == nil && t.State == status.Stopped {
		return status.Stopped
	}
	return status.Paused
}

// SetTarget pauses, stops or resumes a stream. The choice outlives restarts.
func (s *OffsetStore) SetTarget(ctx context.Context, stream string, state status.State) error {
	var value []byte
	if state != status.Running {
		value = Marshal(target{state})
	}
	return s.put(ctx, s.Record(KindTarget, stream, value))
}
