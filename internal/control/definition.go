package control

import (
	"context"

	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/stored"
)

type definition struct {
	Config map[string]string `json:"config"`
}

// Definition returns the settings of a stream that was made over the API, or nil for any other.
func (b *Board) Definition(stream string) (map[string]string, error) {
	value := b.Value(KindDefinition, stream)
	if value == nil {
		return nil, nil
	}
	d, err := stored.Unmarshal[definition](value)
	return d.Config, err
}

// Define stores a stream's settings, which the caller has checked, for every worker to see.
func (b *Board) Define(ctx context.Context, stream string, settings map[string]string) error {
	return b.put(ctx, b.Record(KindDefinition, stream, stored.Marshal(definition{settings})))
}

// Undefine removes a stream that was made over the API. Its cursor stays, as a connector's offsets do.
func (b *Board) Undefine(ctx context.Context, stream string) error {
	return b.put(ctx, b.Record(KindDefinition, stream, nil), b.Record(KindTarget, stream, nil))
}

type target struct {
	State status.State `json:"state"`
}

// Target returns the state that operators want a stream in: Running, Paused or Stopped.
func (b *Board) Target(stream string) status.State {
	value := b.Value(KindTarget, stream)
	if value == nil {
		return status.Running
	}
	// Any record means "do not run", even one that this release cannot read.
	if t, err := stored.Unmarshal[target](value); err == nil && t.State == status.Stopped {
		return status.Stopped
	}
	return status.Paused
}

// SetTarget pauses, stops or resumes a stream. The choice outlives restarts.
func (b *Board) SetTarget(ctx context.Context, stream string, state status.State) error {
	var value []byte
	if state != status.Running {
		value = stored.Marshal(target{state})
	}
	return b.put(ctx, b.Record(KindTarget, stream, value))
}
