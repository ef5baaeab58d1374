package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/deadletter"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/status"
)

func (a *app) deadLettersCommand() *cobra.Command {
	var all bool
	list := a.reporting(&cobra.Command{
		Use:   "list [STREAM]",
		Short: "Show the rows that could not be published, and why",
		Long: `Show the rows that could not be published, and why. Give the name of a stream or a share to see only its own.

A row is open until it is published or gone, and then resolved. The dead letters of shares
are untracked, since no ledger says what became of them.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withDeadLetters(cmd.Context(), args, func(_ *deployment, letters []deadletter.Letter) error {
				if !all {
					letters = slices.DeleteFunc(letters, func(l deadletter.Letter) bool { return l.State == deadletter.Resolved })
				}
				return a.report(letters, func(w io.Writer) error { return writeDeadLetters(w, letters) })
			})
		},
	})
	list.Flags().BoolVar(&all, "all", false, "show the resolved ones too")

	retry := a.requesting(&cobra.Command{
		Use:   "retry [STREAM]",
		Short: "Publish those rows, once the cause is gone",
		Long: `Request a resync of the rows whose dead letters are open, and show its result. Each row is read
from the instance again. For notes, saves and files the stream is restarted, which tries them again.
The exit status is 3 if any of them still cannot be published.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withDeadLetters(cmd.Context(), args, func(d *deployment, letters []deadletter.Letter) error {
				return a.retryDeadLetters(cmd.Context(), d, letters)
			})
		},
	})
	return parent("dead-letters", "List and retry the rows that could not be published", list, retry)
}

// withDeadLetters reads the letters of the stream that args may name.
func (a *app) withDeadLetters(ctx context.Context, args []string, use func(*deployment, []deadletter.Letter) error) error {
	return a.withDeployment(ctx, func(d *deployment) (err error) {
		a.noteIfNew(d)
		name, letters := strings.TrimPrefix(strings.Join(args, ""), share.StatusPrefix), []deadletter.Letter{}
		if d.store != nil {
			letters, err = deadletter.List(ctx, d.cluster, d.store, name)
		}
		if err != nil {
			return kafka.Final(err)
		}
		// A misspelt name must not pass for a stream with no dead letters, nor an empty shell variable for every stream.
		if len(args) > 0 && (name == "" || len(letters) == 0 && !d.knows(name)) {
			return problem.Usagef("there is no stream or share %s", problem.Quote(args[0])).Remedyf("`nowstream status` lists the streams")
		}
		return use(d, letters)
	})
}

func (d *deployment) knows(name string) bool {
	return slices.ContainsFunc(d.cfg.Shares, func(s config.Share) bool { return strings.EqualFold(s.Name, name) }) ||
		slices.ContainsFunc(d.statuses(), func(s status.Stream) bool {
			return strings.EqualFold(strings.TrimPrefix(s.Name, share.StatusPrefix), name)
		})
}

func writeDeadLetters(w io.Writer, letters []deadletter.Letter) error {
	if len(letters) == 0 {
		return table{{"No dead letter is open."}}.write(w)
	}
	t := table{{"STREAM", "TABLE", "SYS_ID", "STATE", "TIME", "REASON"}}
	for _, l := range letters {
		t.add(l.Stream, l.Table, l.ID, l.State, moment(l.At), l.Reason)
	}
	return t.write(w)
}

func (a *app) retryDeadLetters(ctx context.Context, d *deployment, letters []deadletter.Letter) error {
	// Any resync also tries the related records again, so only a stream with no open row needs the restart.
	requests, related, untracked := map[string]cursor.Request{}, map[string][]string{}, 0
	for _, l := range letters {
		switch {
		case l.State == deadletter.Untracked:
			untracked++
		case l.State != deadletter.Open:
		case l.Kind != "":
			related[l.Stream] = append(related[l.Stream], l.Kind)
		default:
			requests[l.Stream] = cursor.Request{Stream: l.Stream, Action: cursor.Resync, IDs: append(requests[l.Stream].IDs, l.ID)}
		}
	}
	for stream := range related {
		if _, resynced := requests[stream]; !resynced {
			requests[stream] = cursor.Request{Stream: stream, Action: cursor.Restart}
		}
	}
	if untracked > 0 {
		a.notef("note: the untracked dead letters (%d) are not retried; publish their rows with `nowstream share TABLE --ids`", untracked)
	}
	receipts, lines, failedAgain := []receipt{}, table{}, false
	for _, stream := range slices.Sorted(maps.Keys(requests)) {
		r, err := a.submit(ctx, d, requests[stream])
		if err != nil {
			return err
		}
		receipts = append(receipts, r)
		lines.add(r.String())
		failedAgain = failedAgain || r.Resync != nil && (r.Resync.DeadLetters+r.Resync.Hidden > 0 || r.Resync.Error != "")
		if len(related[stream]) == 0 || !r.Done {
			continue
		}
		if a.awaitRelated(ctx, d, stream, related[stream]) {
			lines.add(stream + ": no note, save or file has an open dead letter any more.")
		} else {
			lines.add(stream + ": some notes, saves or files are still not published; `nowstream dead-letters list` says why.")
			failedAgain = true
		}
	}
	if len(receipts) == 0 {
		lines.add("No dead letter is open.")
	}
	if err := a.report(receipts, lines.write); err != nil || !failedAgain {
		return err
	}
	return errDifferences
}

// awaitRelated reports whether some kinds of a stream's related records lose their dead letters within --wait.
func (a *app) awaitRelated(ctx context.Context, d *deployment, stream string, kinds []string) bool {
	ctx, cancel := context.WithTimeout(ctx, a.wait)
	defer cancel()
	for d.store.Sync(ctx) == nil {
		c, err := d.store.Cursor(stream)
		if err == nil && !slices.ContainsFunc(kinds, func(kind string) bool { return c.Related[kind].DeadLetters() > 0 }) {
			return true
		}
		if problem.Sleep(ctx, requestPollInterval) != nil {
			break
		}
	}
	return false
}
