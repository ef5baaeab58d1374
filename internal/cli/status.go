package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "status",
		Short: "Show each stream's health, state and lag",
		Long: `Show each stream's health, state, lag and worker, whether its topic is a table or a feed, and why it waits or failed.

This reads what the workers last wrote to Kafka, so it needs only the brokers and the name.
The counts begin when a stream's present worker took it over.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withDeployment(cmd.Context(), func(d *deployment) error {
				a.noteIfNew(d)
				streams := d.statuses()
				a.noteOutage(cmd.Context(), d, streams)
				return a.report(streams, func(w io.Writer) error { return writeStatuses(w, streams) })
			})
		},
	})
}

// noteOutage asks the brokers themselves, since a worker that cannot write to Kafka cannot say so there.
func (a *app) noteOutage(ctx context.Context, d *deployment, streams []status.Stream) {
	state := kafka.StateOf(d.cfg.Name)
	topics := []string{state.Offsets, state.Ledger}
	for _, s := range streams {
		topics = append(topics, s.Topic)
	}
	outage := d.cluster.Diagnose(ctx, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	if outage == nil {
		return
	}
	a.notef("warning: %s", kafka.Final(outage))
	for i, s := range streams {
		if own := outage.Affecting(s.Topic, state.Offsets, state.Ledger); own != nil && (s.State == status.Running || s.State == status.Unassigned) {
			s.Waiting = own.Error()
			streams[i] = s.Assessed()
		}
	}
}

func (a *app) noteIfNew(d *deployment) {
	if d.store == nil {
		a.notef("note: no worker has run under the name %s on this cluster", d.cfg.Name)
	}
}

func writeStatuses(w io.Writer, streams []status.Stream) error {
	t := table{{"STREAM", "STATE", "PHASE", "LAG", "WORKER", "INSERTS", "UPDATES", "DELETES", "DEAD LETTERS", "TOPIC", "HEALTH"}}
	var remarks table
	for _, s := range streams {
		phase, lag := cmp.Or(s.Phase, "-"), "-"
		if s.Backfill != nil {
			phase += ", " + rowsOf(s.Backfill)
		}
		if !s.CursorTime.IsZero() {
			lag = (time.Duration(s.LagSeconds) * time.Second).String()
		}
		cells := append([]string{s.Name, string(s.State), phase, lag, cmp.Or(s.Worker, "-")}, countCells(s.Counts)...)
		t.add(append(cells, cmp.Or(s.TopicKind, "-"), string(s.Health))...)

		remark := func(kind, text string) {
			if text != "" {
				remarks.add(s.Name, kind+": "+text)
			}
		}
		remark("failed", s.Error)
		remark("remedy", s.Remedy)
		remark("waiting", s.Waiting)
		if s.PassOwed {
			remark("behind", "rows are still to be read again, after a change of settings or a gap in access")
		}
		for _, warning := range s.Warnings {
			remark("warning", warning)
		}
	}
	return writeTables(w, t, remarks)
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
