package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// deployment is a connector as its settings and its offsets topic show it.
type deployment struct {
	cfg     *config.Config
	cluster *kafka.Cluster
	// store is nil if no worker has run yet.
	store *cursor.OffsetStore
}

// withDeployment connects to Kafka and reads the offsets topic, without writing anything, for as long as use runs.
func (a *app) withDeployment(ctx context.Context, use func(*deployment) error, needs ...config.Need) error {
	cfg, err := a.load(append(needs, config.NeedKafka)...)
	if err != nil {
		return err
	}
	d := &deployment{cfg: cfg}
	d.cluster, err = kafka.Connect(ctx, cfg.Kafka, kafka.Options{Logger: a.log})
	if err != nil {
		return err
	}
	defer d.cluster.Close()
	d.store, err = cursor.Inspect(ctx, d.cluster, cfg.Name)
	if err != nil && !errors.Is(err, kafka.ErrNoState) {
		return err
	}
	return use(d)
}

// named returns the streams that the settings name or that were made over the API, and what is wrong with any of them.
func (d *deployment) named() ([]config.Stream, map[string]error) {
	streams := slices.DeleteFunc(slices.Clone(d.cfg.Streams), config.Stream.IsPattern)
	if d.store == nil {
		return streams, nil
	}
	defined, broken := plan.Defined(d.cfg, d.store)
	return append(streams, defined...), broken
}

// statuses returns the named streams and those that workers report.
func (d *deployment) statuses() []status.Stream {
	streams, _ := d.named()
	instance := d.cfg.ServiceNow.InstanceName
	if d.store != nil {
		statuses := append([]status.Stream{}, d.store.Statuses(streams, instance)...)
		d.store.AddResyncs(statuses)
		return statuses
	}
	statuses := []status.Stream{}
	for _, s := range streams {
		statuses = append(statuses, status.Stream{Name: s.Name, Table: s.Table, Topic: s.TopicName(instance), State: status.Unassigned, Inactive: !s.Active}.Assessed())
	}
	return statuses
}

// settings returns the stream that is named in the settings, was made over the API, or is matched by a pattern.
func (a *app) settings(ctx context.Context, d *deployment, name string) (config.Stream, error) {
	streams, broken := d.named()
	isWanted := func(s config.Stream) bool { return strings.EqualFold(s.Name, name) }
	var lineage []string
	if _, matches := d.cfg.Stream(name); matches && !slices.ContainsFunc(streams, isWanted) {
		// A pattern matches misspelt names too, so the instance has to say.
		err := a.withInstance(d.cfg, func(instance *plan.Instance) (err error) {
			streams, err = instance.Streams(ctx, d.cfg)
			lineage = instance.Catalog.Lineage(strings.ToLower(name))
			return err
		})
		if err != nil {
			return config.Stream{}, err
		}
	}
	if i := slices.IndexFunc(streams, isWanted); i >= 0 {
		return streams[i], broken[streams[i].Name]
	}
	if wanted, matches := d.cfg.Stream(name); matches && wanted.SameTopic.Pattern != "" {
		if i := slices.IndexFunc(streams, func(s config.Stream) bool { return s.FromPattern && slices.Contains(lineage, s.Table) }); i >= 0 {
			return config.Stream{}, problem.Usagef("%s has no stream of its own, since its pattern sends it to one topic with %s", wanted.Table, streams[i].Table).
				Remedyf("name the stream %s", streams[i].Name)
		}
	}
	return config.Stream{}, problem.Usagef("the settings have no stream %q", name).
		Remedyf("give the same --config and environment as the workers have; `nowstream status` lists their streams")
}

// addressee returns the stream that a request is for. Its owner has the settings, so a name and a table will do.
func (a *app) addressee(ctx context.Context, d *deployment, name string) (config.Stream, error) {
	for _, s := range d.statuses() {
		if strings.EqualFold(s.Name, name) {
			stream := d.cfg.DefaultStream(s.Table)
			if configured, ok := d.cfg.Stream(s.Name); ok {
				stream = configured
			}
			stream.Name = s.Name
			return stream, nil
		}
	}
	return a.settings(ctx, d, name)
}

// withInstance makes the instance's clients for as long as use runs.
func (a *app) withInstance(cfg *config.Config, use func(*plan.Instance) error) error {
	if err := cfg.Require(config.NeedInstance); err != nil {
		return err
	}
	instance, err := a.instance(cfg)
	if err != nil {
		return err
	}
	defer instance.Close()
	return use(instance)
}

// withPlan resolves a configured stream, or else a table under the default settings. It does not touch Kafka.
func (a *app) withPlan(ctx context.Context, name string, use func(*plan.Instance, *plan.Plan) error) error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	stream, configured := cfg.Stream(name)
	if !configured {
		stream = cfg.DefaultStream(strings.ToLower(name))
	}
	return a.withInstance(cfg, func(instance *plan.Instance) error {
		p, err := instance.Planner.Plan(ctx, stream)
		if err != nil {
			return err
		}
		if !configured {
			a.notef("note: the settings have no stream %s, so this is the table with the default settings", name)
		}
		for _, warning := range p.Warnings {
			a.notef("warning: %s", warning)
		}
		return use(instance, p)
	})
}

// rowsOf describes a backfill's progress.
func rowsOf(p *status.Progress) string {
	if p.Total < p.Rows {
		return fmt.Sprintf("%d rows", p.Rows)
	}
	return fmt.Sprintf("%d of %d rows", p.Rows, p.Total)
}
