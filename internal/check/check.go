// Package check is the read-only preflight: it lists every problem with the instance, the streams, the shares,
// Kafka and the registry at once, each with its remedy, and estimates what the streams will cost.
package check

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/schema"
)

// Options are a check's surroundings.
type Options struct {
	Logger *slog.Logger
	// Environ is searched for misspelt variables.
	Environ []string
	// Dial opens every connection; nil is the default dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// checker gathers the findings of checks that run side by side.
type checker struct {
	cfg *config.Config
	Options
	// planned is nil if the dictionary cannot be used, and settings then lacks the patterns' streams.
	planned  *plan.Instance
	settings []config.Stream

	mu       sync.Mutex
	findings []Finding
}

// stream is a stream under examination.
type stream struct {
	config.Stream
	plan *plan.Plan // nil if the stream cannot be planned
	// related has a plan for each kind in with that can be read.
	related []*related.Plan
	// absent says that its table does not exist, and readable that it passed the probes.
	absent, readable bool
	ledgerRows       int64
	// auditErr is what the stream's own probe of sys_audit_delete found.
	auditErr error
	// asTable would have its topic created as a table, and topicKind is empty if Kafka could not be asked.
	asTable   bool
	topicKind string
}

// fullPassInterval is zero if reconcile is off.
func (s *stream) fullPassInterval() time.Duration {
	if s.plan == nil {
		return s.ReconcileInterval
	}
	return s.plan.ReconcileInterval
}

func (s *stream) subject() string { return "stream " + s.Name }

func (s *stream) followsAudit() bool {
	if s.plan == nil {
		return s.Publishes(config.Delete) && s.Mode != config.Initial
	}
	return len(s.plan.Classes) > 0
}

// Run checks everything, going on past failures, and changes nothing. What the configuration lacks
// is reported like any other problem. It fails only if ctx ends.
func Run(ctx context.Context, cfg *config.Config, options Options) (*Report, error) {
	c := &checker{cfg: cfg, Options: options, settings: cfg.Streams}
	if len(cfg.Streams) > 0 || len(cfg.Shares) == 0 {
		c.fail("configuration", cfg.Require(config.NeedStreams))
	}
	c.warn("configuration", config.Misspelt(c.Environ)...)
	c.noteProxies()
	registry, err := schema.NewRegistry(cfg.SchemaRegistry, c.Dial)
	c.fail("registry", err)

	streams, batched := c.checkInstance(ctx, registry)
	if !c.fail("configuration", cfg.Require(config.NeedKafka)) {
		c.checkKafka(ctx, streams)
	}
	c.checkRegistry(ctx, registry, streams)

	report := &Report{Estimate: c.estimate(streams, batched), Streams: []Stream{}}
	for _, s := range streams {
		described := Stream{Name: s.Name, Table: s.Table, Topic: s.TopicName(cfg.ServiceNow.InstanceName), TopicKind: s.topicKind, LedgerRows: s.ledgerRows}
		report.Streams = append(report.Streams, described)
	}
	report.Findings = append([]Finding{}, c.findings...)
	report.settle()
	return report, ctx.Err()
}

func (c *checker) add(level Level, subject, cause, remedy string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.findings = append(c.findings, Finding{Level: level, Subject: subject, Cause: cause, Remedy: remedy})
}

// report notes each of err's parts, and says whether there was any.
func (c *checker) report(level Level, subject string, err error) bool {
	for _, part := range problem.List(err) {
		cause, remedy := problem.Split(part)
		if remedy == "" {
			remedy = "check the address and the way to it, then try again"
		}
		c.add(level, subject, cause, remedy)
	}
	return err != nil
}

func (c *checker) fail(subject string, err error) bool { return c.report(Problem, subject, err) }

func (c *checker) warn(subject string, warnings ...problem.Warning) {
	for _, warning := range warnings {
		c.add(Warning, subject, warning.Cause, warning.Remedy)
	}
}

// active wraps the streams that would run.
func active(settings []config.Stream) []*stream {
	var streams []*stream
	for _, s := range settings {
		if s.Active && !s.IsPattern() {
			streams = append(streams, &stream{Stream: s})
		}
	}
	return streams
}

// each visits the items, at most limit at a time.
func each[T any](items []T, limit int, visit func(T)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error { visit(item); return nil })
	}
	_ = group.Wait() // no visit fails
}

func having(streams []*stream, wanted func(*stream) bool) []*stream {
	return slices.DeleteFunc(slices.Clone(streams), func(s *stream) bool { return !wanted(s) })
}

// some lists a few names, and counts the rest.
func some(names []string) string {
	const shown = 12
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
