package share

import (
	"context"
	"errors"
	"log/slog"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share/endpoint"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// StatusPrefix sets a scheduled share's status apart from that of a stream with the same name.
const StatusPrefix = "share:"

// Vet finds the mistakes that a run would before it touches Kafka, and returns the warnings that it would give.
func Vet(ctx context.Context, cfg *config.Config, settings config.Share, instance *plan.Instance, options plan.ClientOptions) (warnings problem.Warnings, err error) {
	s, err := New(cfg, settings, Options{})
	if err != nil {
		return nil, err
	}
	recorder := status.NewRecorder(slog.New(slog.DiscardHandler), 0, 0)
	err = s.check(ctx, Env{ClientOptions: options, Instance: instance, Status: recorder})
	return recorder.Warnings(), err
}

// VetOffline is the part of Vet that needs no server, no secret and no file, for a share that has been loaded.
func VetOffline(cfg *config.Config, settings config.Share) error {
	if err := checkCombinations(settings, Options{}); err != nil {
		return err
	}
	if settings.Endpoint == nil {
		_, err := transform.Inputs(settings.Transforms)
		return err
	}
	stream := settings.Stream
	stream.Table, stream.MaskKey = stream.Name, config.NewSecret("unknown")
	_, err := producer.NewObjectFormat(stream, cfg.ServiceNow, "")
	return errors.Join(err, endpoint.Check(*settings.Endpoint, cfg.ServiceNow))
}
