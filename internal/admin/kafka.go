package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// catchUp brings this worker up to date. A read goes on without Kafka, since that is when operators most want
// an answer; a change does not.
func (s *server) catchUp(r *http.Request) error {
	if !isRead(r) {
		return s.beforeChange(r.Context())
	}
	if err := s.briefly(r.Context(), s.Backend.Refresh); err != nil {
		s.Log.Debug("answering from what was last read", "cause", err)
	}
	return nil
}

// briefly reads the offsets topic, or says within syncTimeout why it cannot.
func (s *server) briefly(ctx context.Context, sync func(context.Context) error) error {
	if outage := s.OffsetStore.Outage(); outage != nil {
		return fmt.Errorf("%s cannot be read: %w", s.OffsetStore.Offsets, outage)
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := sync(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s cannot be read: Kafka has not answered for %s", s.OffsetStore.Offsets, syncTimeout)
	}
	return err
}

func (s *server) beforeChange(ctx context.Context) error {
	if err := s.OffsetStore.FailFast(ctx, s.Backend.Refresh); err != nil {
		return fmt.Errorf("nothing was changed, since %s cannot be read from Kafka: %w", s.OffsetStore.Offsets, err)
	}
	return nil
}

// store writes a change to the offsets topic, and has this worker act on it.
func (s *server) store(ctx context.Context, write func(context.Context) error) error {
	if err := s.OffsetStore.FailFast(ctx, write); err != nil {
		return fmt.Errorf("the change may not be stored in %s: %w", s.OffsetStore.Offsets, err)
	}
	// This only hastens what the worker would do anyway. The write stands, so a failure is not the caller's.
	if err := s.OffsetStore.FailFast(ctx, s.Backend.Refresh); err != nil {
		s.Log.Warn("a change is stored, and takes effect later", "cause", err)
	}
	return nil
}
