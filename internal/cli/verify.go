package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/verify"
)

// sweepWait covers a few sweeps at their default interval.
const sweepWait = 5 * time.Minute

// verifier is one run of the verify command.
type verifier struct {
	*app
	deployment                  *deployment
	repair, force, allowExpired bool
}

func (a *app) verifyCommand() *cobra.Command {
	v := &verifier{app: a}
	cmd := &cobra.Command{
		Use:   "verify [STREAM]",
		Short: "Compare tables with their topics",
		Long: `Compare every row of a table with what the stream's topic replays to. Without a name, do so for
every stream. The exit status is 3 if anything differs, even with --repair.

While a worker runs the stream, a recent difference counts only if it outlasts the stream's next
sweep, so the command may wait for that.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if v.force && !v.repair {
				return problem.Usagef("--force lifts a limit of --repair").Remedyf("add --repair, or drop --force")
			}
			if v.force && len(args) == 0 {
				return problem.Usagef("--force lets one stream delete any number of rows").Remedyf("name that stream")
			}
			return a.withDeployment(cmd.Context(), func(d *deployment) error {
				v.deployment = d
				a.noteIfNew(d)
				if len(args) == 0 {
					return v.verifyAll(cmd.Context())
				}
				return v.verifyNamed(cmd.Context(), args[0])
			}, config.NeedInstance)
		},
	}
	cmd.Flags().BoolVar(&v.repair, "repair", false, "request a resync of the rows that differ")
	cmd.Flags().BoolVar(&v.force, "force", false, "let --repair delete more than reconcile_max_delete_percent of the rows, and release held deletes")
	cmd.Flags().BoolVar(&v.allowExpired, "allow-expired", false, "accept that retention has dropped rows from a feed")
	return a.requesting(cmd)
}

func (v *verifier) verifyNamed(ctx context.Context, name string) error {
	stream, err := v.settings(ctx, v.deployment, name)
	if err != nil {
		return err
	}
	return v.withInstance(v.deployment.cfg, func(instance *plan.Instance) error {
		result, err := v.verifyStream(ctx, instance, stream)
		if err != nil {
			return err
		}
		if err := v.newVerdicts().add(result); err != nil || result.Agrees {
			return err
		}
		return errDifferences
	})
}

// verifyAll goes on past a stream that cannot be compared, and fails at the end.
func (v *verifier) verifyAll(ctx context.Context) error {
	d := v.deployment
	return v.withInstance(d.cfg, func(instance *plan.Instance) error {
		streams, err := instance.Streams(ctx, d.cfg)
		if err != nil {
			return err
		}
		named, broken := d.named()
		for _, s := range named {
			if !slices.ContainsFunc(streams, func(other config.Stream) bool { return other.Name == s.Name }) {
				streams = append(streams, s)
			}
		}
		if len(streams) == 0 {
			return problem.Usagef("the settings have no stream to verify").Remedyf("give the same --config and environment as the workers have")
		}
		results := v.newVerdicts()
		if err := results.begin(); err != nil {
			return err
		}
		var failures []error
		for _, stream := range streams {
			result, err := verdict{}, broken[stream.Name]
			if err == nil {
				result, err = v.verifyStream(ctx, instance, stream)
			}
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err != nil:
				failures = append(failures, fmt.Errorf("%s: %w", stream.Name, err))
			default:
				failures = append(failures, results.add(result))
			}
		}
		failures = append(failures, results.end())
		if err := errors.Join(failures...); err != nil || results.differing == nil {
			return err
		}
		return errDifferences
	})
}

func (v *verifier) verifyStream(ctx context.Context, instance *plan.Instance, stream config.Stream) (verdict, error) {
	defer v.stderr.hideProgress()
	options, err := v.options(ctx, instance, stream)
	if err != nil {
		return verdict{}, err
	}
	report, err := verify.Run(ctx, options)
	if err != nil {
		return verdict{}, err
	}
	request, refusal := report.Repair(v.force)
	result := verdict{Report: report, Refusal: refusal, Remedies: report.Remedies(), repairable: len(request.IDs) > 0 || refusal == "" && report.NeedsWholeResync()}
	if !v.repair || refusal != "" {
		return result, nil
	}
	var requests []cursor.Request
	// Deletes may be held for rows that verify cannot name: hidden ones, and those that a feed has dropped.
	if len(request.IDs) > 0 || v.force && v.deployment.holdsDeletes(stream.Name) {
		requests = append(requests, request)
	}
	if report.NeedsWholeResync() {
		requests = append(requests, cursor.Request{Stream: stream.Name, Action: cursor.Resync})
	}
	for _, request := range requests {
		r, err := v.submit(ctx, v.deployment, request)
		if err != nil {
			report.Close()
			return verdict{}, err
		}
		result.Repair = &r
	}
	return result, nil
}

func (d *deployment) holdsDeletes(stream string) bool {
	if d.store == nil {
		return false
	}
	c, err := d.store.Cursor(stream)
	return err == nil && c.Totals.Absent+c.Related[config.WithAttachments].Files.Held > 0
}

func (v *verifier) options(ctx context.Context, instance *plan.Instance, stream config.Stream) (o verify.Options, err error) {
	d := v.deployment
	o = verify.Options{
		Client: instance.Client, Cluster: d.cluster, Registry: instance.Registry, Instance: d.cfg.ServiceNow.InstanceID(),
		AllowExpired: v.allowExpired, StateDir: d.cfg.StateDir, IsNeighbour: d.neighboursOf(stream),
		Progress: func(p verify.Progress) {
			v.stderr.showProgress(stream.Name+": "+p.Phase, status.Progress{Rows: p.Done, Total: p.Total})
		},
	}
	var c cursor.Cursor
	if d.store != nil {
		if err := d.store.Sync(ctx); err != nil {
			return o, err
		}
		c, err = d.store.Cursor(stream.Name)
		if err != nil {
			return o, err
		}
		o.DeadLetters = d.store.DeadLetters
	}
	o.Topic, err = d.cluster.DescribeDataTopic(ctx, stream.TopicName(d.cfg.ServiceNow.InstanceName))
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return o, err
	}
	o.Follow(stream, c)
	o.Plan, err = instance.Planner.Plan(ctx, stream.ForTopic(o.Topic.Compacted))
	if err != nil {
		return o, err
	}
	if err := o.Plan.CheckSource(c, d.cfg.ServiceNow); err != nil && !d.store.Moving(stream.Name) {
		cause, _ := problem.Split(err)
		return o, problem.Usagef("%s", cause).Remedyf("give verify the same --config and variables as the workers")
	}
	if c.Backfill != nil && !c.Backfill.Seed {
		v.notef("note: the backfill of %s is not over, so the rows that it has not reached count as missing", stream.Name)
	}
	if stream.Mode != config.Initial && c.Backfill == nil && d.runs(stream.Name) {
		deadline := sync.OnceValue(func() time.Time { return time.Now().Add(sweepWait) })
		o.CatchUp = func(ctx context.Context, moment time.Time) error {
			return v.awaitSweep(ctx, stream, c.Settled, moment, deadline())
		}
	}
	return o, nil
}

// neighboursOf returns a test for the other streams that are configured on a stream's topic.
func (d *deployment) neighboursOf(stream config.Stream) func(name, table string) bool {
	named, _ := d.named()
	instance := d.cfg.ServiceNow.InstanceName
	return func(name, table string) bool {
		other, ok := d.cfg.Stream(name)
		if i := slices.IndexFunc(named, func(s config.Stream) bool { return s.Name == name }); i >= 0 {
			other, ok = named[i], true
		}
		return ok && !strings.EqualFold(name, stream.Name) && other.Table == table && other.TopicName(instance) == stream.TopicName(instance)
	}
}

// runs reports whether a stream is running or about to: for a moment after a start or a rebalance, no owner has reported it.
func (d *deployment) runs(name string) bool {
	expected := d.store != nil && slices.ContainsFunc(d.store.Heartbeats(""), func(h cursor.Heartbeat) bool {
		return h.Live() && slices.Contains(d.store.Loaded(h.Worker).Streams, name)
	})
	return slices.ContainsFunc(d.statuses(), func(s status.Stream) bool {
		return s.Name == name && (s.State == status.Running || s.State == status.Unassigned && expected)
	})
}

// awaitSweep returns once a stream has published all that was visible at a moment on the instance's clock,
// or will not do so before the deadline. settled is what its cursor said when the comparison began.
func (v *verifier) awaitSweep(ctx context.Context, stream config.Stream, settled, moment, deadline time.Time) error {
	d, name := v.deployment, stream.Name
	// Both readings of the instance's clock may trail it by a second.
	moment = moment.Add(time.Second)
	for told := false; ; told = true {
		if err := d.store.Sync(ctx); err != nil {
			return err
		}
		c, err := d.store.Cursor(name)
		// A sweep beside a resync or a full pass leaves CaughtUp alone, and only moves Settled to its start less the lookback.
		swept := c.CaughtUp.After(moment) || c.Settled.After(settled) && c.Settled.Add(stream.Lookback).After(moment)
		if err != nil || swept || c.Backfill != nil || !d.runs(name) {
			return err
		}
		if time.Now().After(deadline) {
			v.notef("warning: %s has not caught up within %s, so recent changes may count as differences", name, sweepWait)
			return nil
		}
		if !told {
			v.notef("Some rows differ or have just changed; waiting for the next sweep of %s, which comes every %s.", name, stream.SweepInterval)
		}
		if problem.Sleep(ctx, 250*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
}
