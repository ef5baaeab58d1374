package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
)

// start is strict, since nothing is published yet: whatever is wrong for the whole worker, or mistaken
// in a named stream, ends it. Only brokers that are down are waited for.
func (w *worker) start(ctx context.Context) (err error) {
	cfg := w.config()
	if err := errors.Join(cfg.Require(config.NeedInstance, config.NeedKafka), w.requireWork(cfg)); err != nil {
		return err
	}
	if err := w.listen(ctx, cfg); err != nil {
		return err
	}
	w.id = cmp.Or(cfg.WorkerID, defaultWorkerID(w.listener))
	w.instance, err = plan.NewInstance(cfg, plan.ClientOptions{Logger: w.log, Dial: w.dial, Once: w.once})
	if err != nil {
		return err
	}
	w.audit = w.instance.Client.DeleteAudit(ctx)
	if err := w.instance.Client.Login(ctx); err != nil {
		return orCheck(err, "servicenow.url (SERVICENOW_URL), and that the instance is awake and can be reached from here")
	}
	w.startedAt = w.instance.Client.Now()
	streams, err := w.validate(ctx, w.instance, cfg)
	if err != nil {
		return err
	}
	return w.awaitKafka(ctx, cfg, streams)
}

// awaitKafka waits for brokers that are down, if the worker has a page on which to say so. Any other worker
// exits, since that is then the only way in which it can be noticed.
func (w *worker) awaitKafka(ctx context.Context, cfg *config.Config, streams []config.Stream) error {
	for failures := 1; ; failures++ {
		err := w.openKafka(ctx, cfg, streams)
		if w.once || w.listener == nil || ctx.Err() != nil || !kafka.IsDown(err) {
			return err
		}
		if w.cluster != nil {
			w.cluster.Close()
			w.cluster = nil
		}
		w.api.CannotStart(err)
		delay := problem.Retry.Delay(failures)
		cause, remedy := problem.Split(err)
		w.log.Error("waiting for Kafka, without which the worker cannot start", "cause", cause, "remedy", remedy, "next_try", delay, "page", w.pageURL())
		if err := problem.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

func (w *worker) openKafka(ctx context.Context, cfg *config.Config, streams []config.Stream) (err error) {
	w.cluster, err = kafka.Connect(ctx, cfg.Kafka, kafka.Options{Logger: w.log, Dial: w.dial})
	if err != nil {
		return err
	}
	w.store, err = cursor.Open(ctx, w.cluster, cfg.Name)
	if err != nil {
		return err
	}
	if err := w.cluster.EnsureTopic(ctx, w.store.DeadLetters); err != nil {
		return err
	}
	if err := plan.AdmitInstance(w.store, cfg, streams); err != nil {
		return err
	}
	if err := w.checkPlacement(ctx, cfg, streams); err != nil {
		return kafka.Final(err)
	}
	return kafka.Final(w.register(ctx, cfg, streams))
}

// register is the first that a worker writes about itself, once nothing else can keep it from starting.
func (w *worker) register(ctx context.Context, cfg *config.Config, streams []config.Stream) error {
	if own := cfg.ServiceNow.InstanceID(); w.store.Instance() != own {
		if err := w.store.SetInstance(ctx, own); err != nil {
			return err
		}
	}
	w.rollout.load(cfg, streams)
	if _, err := w.rollout.advance(ctx, w.store, w.id); err != nil {
		return err
	}
	w.assignment.setConfigured(streams)
	w.assignment.update(w)
	return nil
}

// requireWork refuses a configuration that leaves the worker nothing to do, such as an empty file.
func (w *worker) requireWork(cfg *config.Config) error {
	// A worker that is told where to listen may be meant to get its streams over the API.
	if cfg.ListenSet && (cfg.Listen != config.Off || w.listener != nil) || len(cfg.Shares) > 0 {
		return nil
	}
	return cfg.Require(config.NeedStreams)
}

// validate expands a configuration's patterns, and checks its named streams against the dictionary.
func (w *worker) validate(ctx context.Context, instance *plan.Instance, cfg *config.Config) ([]config.Stream, error) {
	streams, err := instance.Expand(ctx, cfg)
	if err != nil {
		return nil, err
	}
	mistakes := w.scheduleMistakes(ctx, instance, cfg)
	for _, s := range cfg.Streams {
		if s.IsPattern() || !s.Active {
			continue
		}
		// A table that is merely denied stops its own stream, and no other.
		if _, err := instance.Planner.Plan(ctx, s); problem.IsUsage(err) {
			mistakes = append(mistakes, err)
		} else if err != nil && !problem.IsFatal(err) {
			return nil, err
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	if slices.ContainsFunc(streams, func(s config.Stream) bool { return s.Active && s.NeedsRegistry() }) {
		if w.instance.Registry == nil {
			return nil, problem.Usagef("this worker started without a schema registry").Remedyf("restart it to use a format that needs one")
		}
		return streams, orCheck(w.instance.Registry.Ping(ctx), "schema_registry.url (SCHEMA_REGISTRY_URL), and that the registry is running")
	}
	return streams, nil
}

// orCheck gives a remedy to a failure that has none, since at start-up nothing will try again.
func orCheck(err error, what string) error {
	if err == nil || problem.IsFatal(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return problem.Stopf("%w", err).Remedyf("check %s", what)
}

func defaultWorkerID(listener net.Listener) string {
	host, err := os.Hostname()
	if err != nil {
		host = "worker"
	}
	if listener != nil {
		if _, port, err := net.SplitHostPort(listener.Addr().String()); err == nil {
			return net.JoinHostPort(host, port)
		}
	}
	return fmt.Sprintf("%s-%s", host, strings.ToLower(rand.Text()[:8]))
}
