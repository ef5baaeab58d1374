package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "status [STREAM]",
		Short: "Show each stream's health, state and lag",
		Long: `Show each stream's health, state, lag and worker, when it was last reconciled and what that found,
how far a resync has come, and why the stream waits or failed.

This reads what the workers last wrote to Kafka, so it needs only the brokers and the name.
Inserts, updates and deletes count from when a stream's present worker took it over.

With --check, the exit status is the worst health of the active streams: 0 ok, 3 behind, 4 attention,
5 failed. It is 1 if the health cannot be read, or there is no such stream.`,
		Example: "  nowstream status\n  nowstream status incident --check",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withDeployment(cmd.Context(), func(d *deployment) error {
				a.noteIfNew(d)
				streams := d.statuses()
				if len(args) > 0 {
					streams = slices.DeleteFunc(streams, func(s status.Stream) bool { return !strings.EqualFold(s.Name, args[0]) })
					if len(streams) == 0 {
						return problem.Stopf("there is no stream %s", problem.Quote(args[0])).Remedyf("`nowstream status` lists them")
					}
				}
				a.noteOutage(cmd.Context(), d, streams)
				if err := a.report(streams, func(w io.Writer) error { return writeStatuses(w, streams) }); err != nil || !check {
					return err
				}
				return a.checkHealth(streams)
			})
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "exit with 3 if a stream is behind, 4 if one needs attention, and 5 if one has failed")
	return a.reporting(cmd)
}

// unhealthy ends status --check, which has already said why.
type unhealthy status.Health

func (u unhealthy) Error() string { return "the worst health is " + string(u) }

func (u unhealthy) exitStatus() int {
	return map[status.Health]int{status.HealthBehind: 3, status.HealthAttention: 4, status.HealthFailed: 5}[status.Health(u)]
}

func (a *app) checkHealth(streams []status.Stream) error {
	active := slices.DeleteFunc(slices.Clone(streams), func(s status.Stream) bool { return s.Inactive })
	if len(active) == 0 {
		return problem.Stopf("there is no active stream to check").Remedyf("give the workers' name, or their --config and environment")
	}
	for _, health := range slices.Backward(status.Healths[1:]) {
		var names []string
		for _, s := range active {
			if s.Health == health {
				names = append(names, s.Name)
			}
		}
		if len(names) > 0 {
			a.notef("%s: %s", health, strings.Join(names, ", "))
			return unhealthy(health)
		}
	}
	return nil
}

// noteOutage asks the brokers themselves, since a worker that cannot write to Kafka cannot say so there.
func (a *app) noteOutage(ctx context.Context, d *deployment, streams []status.Stream) {
	state := kafka.StateOf(d.cfg.Name)
	topics := []string{state.Offsets, state.Ledger}
	for _, s := range streams {
		if s.Topic != "" {
			topics = append(topics, s.Topic)
		}
	}
	outage := d.cluster.Diagnose(ctx, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	if outage == nil {
		return
	}
	a.notef("warning: %s", kafka.Final(outage))
	for i, s := range streams {
		if own := outage.Affecting(s.Topic, state.Offsets, state.Ledger); own != nil && (s.State == status.Running || s.State == status.Unassigned) {
			s.Waiting, s.RetryAt = own.Error(), time.Time{}
			streams[i] = s.Assessed()
		}
	}
}

func (a *app) noteIfNew(d *deployment) {
	if d.store == nil {
		a.notef("note: no worker has run under the name %s on this cluster", d.cfg.Name)
	}
}

// resultShown is how long a resync's result stays among the remarks.
const resultShown = time.Hour

func writeStatuses(w io.Writer, streams []status.Stream) error {
	t := table{{"STREAM", "STATE", "PHASE", "LAG", "WORKER", "INSERTS", "UPDATES", "DELETES", "DEAD LETTERS", "TOPIC", "HEALTH", "RECONCILED"}}
	var remarks table
	for _, s := range streams {
		phase, lag, health := cmp.Or(s.Phase, "-"), "-", string(s.Health)
		if s.Backfill != nil {
			phase += ", " + rowsOf(s.Backfill)
		}
		if !s.CursorTime.IsZero() {
			lag = (time.Duration(s.LagSeconds) * time.Second).String()
		}
		if s.HealthReason != "" && s.HealthReason != health {
			health += " (" + s.HealthReason + ")"
		}
		counts := s.Counts
		counts.DeadLetters = s.DeadLetterRows
		cells := append([]string{s.Name, string(s.State), phase, lag, cmp.Or(s.Worker, "-")}, countCells(counts)...)
		t.add(append(cells, cmp.Or(s.TopicKind, "-"), health, reconciled(s))...)
		remarks = append(remarks, remarksOn(s)...)
	}
	return writeTables(w, t, remarks)
}

func reconciled(s status.Stream) string {
	if s.ReconciledAt.IsZero() {
		return "-"
	}
	var found []string
	for i, rows := range []int64{s.Repaired.Missing, s.Repaired.Stale, s.Repaired.Extra} {
		if rows > 0 {
			found = append(found, count(rows)+" "+[]string{"missing", "stale", "extra"}[i])
		}
	}
	if len(found) == 0 {
		return span(time.Since(s.ReconciledAt)) + " ago, nothing to repair"
	}
	return span(time.Since(s.ReconciledAt)) + " ago, repaired " + strings.Join(found, ", ")
}

func remarksOn(s status.Stream) (remarks table) {
	remark := func(kind, text string) {
		if text != "" {
			remarks.add(s.Name, kind+": "+text)
		}
	}
	remark("failed", s.Error)
	remark("remedy", s.Remedy)
	remark("waiting", s.Waiting)
	remark("next try", timeUntil(s.RetryAt))
	if s.PassOwed {
		remark("behind", "rows are still to be read again, after a change of settings or a gap in access")
		remark("backfill_window opens", timeUntil(s.WindowOpens))
	}
	if strings.HasPrefix(s.Name, share.StatusPrefix) && !s.NextDue.IsZero() {
		remark("next due", moment(s.NextDue))
	}
	if r := s.Resync; r != nil && (r.Ended.IsZero() || time.Since(r.Ended) < resultShown) {
		remark("resync", describeResync(r))
	}
	for _, warning := range s.Warnings {
		remark("warning", warning)
	}
	return remarks
}

func describeResync(r *status.Resync) string {
	if wait := timeUntil(r.WaitingUntil); wait != "" {
		return r.Summary + "; next try " + wait
	}
	return r.Summary
}

// timeUntil says how long it is until a time, or returns "" if that has passed.
func timeUntil(at time.Time) string {
	if wait := time.Until(at); wait > 0 {
		return "in " + span(wait)
	}
	return ""
}

func span(d time.Duration) string {
	if d >= time.Hour {
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return max(d, 0).Round(time.Second).String()
}

func countCells(c status.Counts) []string {
	return []string{count(c.Inserts), count(c.Updates), count(c.Deletes), count(c.DeadLetters)}
}

// writeTables writes a table, and below it another unless that is empty.
func writeTables(w io.Writer, first, second table) error {
	if err := first.write(w); err != nil || len(second) == 0 {
		return err
	}
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	return second.write(w)
}
