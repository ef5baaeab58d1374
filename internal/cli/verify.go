package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/verify"
)

const (
	// listedIDs is how many rows of each kind the text names. JSON names them all.
	listedIDs = 5
	// sweepWait covers a few sweeps at their default interval.
	sweepWait = 5 * time.Minute
)

// verdict is a comparison, and the request that repairs what it found.
type verdict struct {
	*verify.Report
	Repair *receipt `json:"repair,omitempty"`
	// Refusal says why --repair does nothing without --force.
	Refusal string `json:"refusal,omitempty"`
}

func (a *app) verifyCommand() *cobra.Command {
	var repair, force bool
	cmd := &cobra.Command{
		Use:   "verify STREAM",
		Short: "Compare a table with its topic",
		Long: `Compare every row of a table with what the stream's topic replays to, and count the rows that are
missing, stale or extra. The exit status is 3 if there are any, even with --repair.

While a worker runs the stream, a difference counts only if it outlasts the stream's next sweep,
so the command may wait for that, up to three times.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if force && !repair {
				return problem.Usagef("--force lifts a limit of --repair").Remedyf("add --repair, or drop --force")
			}
			return a.withDeployment(cmd.Context(), func(d *deployment) error {
				return a.verify(cmd.Context(), d, args[0], repair, force)
			}, config.NeedInstance)
		},
	}
	cmd.Flags().BoolVar(&repair, "repair", false, "request a resync of the rows that differ")
	cmd.Flags().BoolVar(&force, "force", false, "let --repair delete more than reconcile_max_delete_percent of the rows")
	return a.requesting(cmd)
}

func (a *app) verify(ctx context.Context, d *deployment, name string, repair, force bool) error {
	stream, err := a.settings(ctx, d, name)
	if err != nil {
		return err
	}
	var v verdict
	err = a.withInstance(d.cfg, func(instance *plan.Instance) error {
		v.Report, err = a.compare(ctx, d, instance, stream)
		return err
	})
	if err != nil {
		return err
	}
	inTopic := v.Rows - v.Missing + v.Extra
	if !force && v.Extra > stream.MaxUnauditedDeletes(inTopic) {
		v.Refusal = fmt.Sprintf("A repair would delete %d of about %d rows, and lost access looks the same as deletion. "+
			"If the rows are really gone, run `nowstream verify %s --repair --force`.", v.Extra, inTopic, stream.Name)
	}
	if repair && v.Differs() && v.Refusal == "" {
		r, err := a.submit(ctx, d, cursor.Request{Stream: stream.Name, Action: cursor.Resync, IDs: v.IDs(), Keys: v.Keys})
		if err != nil {
			return err
		}
		v.Repair = &r
	}
	if err := a.report(v, v.write); err != nil || !v.Differs() {
		return err
	}
	return errDifferences
}

func (a *app) compare(ctx context.Context, d *deployment, instance *plan.Instance, stream config.Stream) (*verify.Report, error) {
	p, err := instance.Planner.Plan(ctx, stream)
	if err != nil {
		return nil, err
	}
	defer a.stderr.hideProgress()
	o := verify.Options{
		Client: instance.Client, Cluster: d.cluster, Registry: instance.Registry, Plan: p, Since: stream.Start.Time,
		Progress: func(p verify.Progress) { a.stderr.showProgress(p.Phase, status.Progress{Rows: p.Done, Total: p.Total}) },
	}
	if d.store == nil {
		a.noteIfNew(d)
		return verify.Run(ctx, o)
	}
	c, err := d.store.Cursor(stream.Name)
	if err != nil {
		return nil, err
	}
	if err := p.CheckSource(c, d.cfg.ServiceNow); err != nil && !d.store.Moving(stream.Name) {
		cause, _ := problem.Split(err)
		return nil, problem.Usagef("%s", cause).Remedyf("give verify the same --config and variables as the workers")
	}
	if c.Backfill != nil && !c.Backfill.Seed {
		a.notef("note: the backfill of %s is not over, so the rows that it has not reached count as missing", stream.Name)
	}
	o.DeadLetters, o.Began = d.store.DeadLetters, c.Began
	if stream.Mode == config.Incremental {
		o.Since = cmp.Or(c.Began, o.Since)
	} else if !c.Began.IsZero() {
		o.Since = c.Since // a later change to start does not move a cursor
	}
	if stream.Mode != config.Initial {
		deadline := sync.OnceValue(func() time.Time { return time.Now().Add(sweepWait) })
		o.CatchUp = func(ctx context.Context) error {
			return a.awaitSweep(ctx, d, stream, instance.Client.Now(), deadline())
		}
	}
	return verify.Run(ctx, o)
}

// awaitSweep returns once a stream has published all that was visible at a moment on the instance's clock,
// or will not do so before the deadline.
func (a *app) awaitSweep(ctx context.Context, d *deployment, stream config.Stream, moment, deadline time.Time) error {
	name := stream.Name
	runs := func(s status.Stream) bool { return s.Name == name && s.State == status.Running }
	for told := false; ; told = true {
		if err := d.store.Sync(ctx); err != nil {
			return err
		}
		c, err := d.store.Cursor(name)
		// Both readings of the instance's clock may trail it by a second.
		if err != nil || c.CaughtUp.After(moment.Add(time.Second)) || c.Backfill != nil || !slices.ContainsFunc(d.statuses(), runs) {
			return err
		}
		if time.Now().After(deadline) {
			a.notef("warning: %s has not caught up within %s, so recent changes may count as differences", name, sweepWait)
			return nil
		}
		if !told {
			a.notef("Some rows differ or have just changed; waiting for the next sweep of %s, which comes every %s.", name, stream.SweepInterval)
		}
		if !pause(ctx, 250*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (v verdict) write(w io.Writer) error {
	t := table{
		{"Stream", v.Stream},
		{"Compared", fmt.Sprintf("%d rows with %d messages", v.Rows, v.Messages)},
		{"Missing", someOf(v.MissingIDs)}, {"Stale", someOf(v.StaleIDs)}, {"Extra", someOf(v.ExtraIDs)},
	}
	for _, cause := range slices.Sorted(maps.Keys(v.Explained)) {
		t.add("Explained", fmt.Sprintf("%d by %s", v.Explained[cause], cause))
	}
	if v.Changing > 0 {
		t.add("Not judged", fmt.Sprintf("%d that kept changing", v.Changing))
	}
	if letters := v.DeadLetters; len(letters) > 0 {
		t.add("Dead letters", fmt.Sprintf("%d, such as %s: %s", len(letters), letters[0].ID, letters[0].Reason))
	}
	for _, warning := range v.Warnings {
		t.add("Warning", warning)
	}
	conclusion := "The topic agrees with the table."
	switch {
	case v.Repair != nil:
		conclusion = v.Repair.String()
	case v.Refusal != "":
		conclusion = "The topic differs from the table, and nothing was repaired. " + v.Refusal
	case v.Differs():
		conclusion = fmt.Sprintf("The topic differs from the table; `nowstream verify %s --repair` publishes those rows again.", v.Stream)
	case len(v.DeadLetters)+v.Changing > 0:
		conclusion = "The topic agrees with the table in all other rows."
	}
	return writeTables(w, t, table{{conclusion}})
}

func someOf(ids []string) string {
	switch {
	case len(ids) == 0:
		return "0"
	case len(ids) > listedIDs:
		return fmt.Sprintf("%d, such as %s", len(ids), strings.Join(ids[:listedIDs], " "))
	}
	return fmt.Sprintf("%d: %s", len(ids), strings.Join(ids, " "))
}
