package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

// clockAllowance is how far the instance's clock may be ahead of this host's.
const clockAllowance = 15 * time.Minute

func (a *app) offsetsCommand() *cobra.Command {
	list := a.reporting(&cobra.Command{
		Use:   "list",
		Short: "Show each stream's cursor, and the requests that wait",
		Args:  arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withDeployment(cmd.Context(), func(d *deployment) error {
				a.noteIfNew(d)
				offsets := readOffsets(d.store)
				return a.report(offsets, func(w io.Writer) error { return writeOffsets(w, offsets) })
			})
		},
	})

	var from string
	set := a.requesting(&cobra.Command{
		Use:   "set STREAM",
		Short: "Follow changes from a given time, with no backfill",
		Long: `Have a stream follow changes from a given time. Any backfill is skipped.

An earlier time publishes the rows changed since then again. A later one skips the changes in between.`,
		Example: "  nowstream offsets set incident --time '2025-03-09 14:00:00'\n  nowstream offsets set incident --time now",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := pastTime(from)
			if err != nil {
				return fmt.Errorf("--time: %w", err)
			}
			return a.moveCursor(cmd.Context(), args[0], cursor.Request{Action: cursor.Set, Time: at})
		},
	})
	set.Flags().StringVar(&from, "time", "", "a date and `TIME`, in UTC unless it says otherwise, or now")
	cobra.CheckErr(set.MarkFlagRequired("time"))

	reset := a.requesting(&cobra.Command{
		Use:   "reset STREAM",
		Short: "Start a stream afresh, backfill included",
		Long:  "Have a stream forget its cursor and start afresh. Its backfill publishes every row again; the topic is not emptied.",
		Args:  arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.moveCursor(cmd.Context(), args[0], cursor.Request{Action: cursor.Reset})
		},
	})
	return parent("offsets", "Read and change cursors", list, set, reset)
}

func pastTime(text string) (time.Time, error) {
	if strings.EqualFold(strings.TrimSpace(text), "now") {
		return time.Now().UTC().Truncate(time.Second), nil
	}
	at, err := config.ParseTime(text)
	if err == nil && (at.IsZero() || time.Until(at) > clockAllowance) {
		err = problem.Usagef("no change can be followed from %q", text).Remedyf("give a time that has passed; without a zone it is UTC")
	}
	return at, err
}

func (a *app) moveCursor(ctx context.Context, name string, request cursor.Request) error {
	return a.withDeployment(ctx, func(d *deployment) error {
		stream, err := a.addressee(ctx, d, name)
		if err != nil {
			return err
		}
		request.Stream = stream.Name
		return a.request(ctx, d, request)
	})
}

// offset is a stream's place, and what it has been asked to do.
type offset struct {
	Stream string         `json:"stream"`
	Cursor *cursor.Cursor `json:"cursor"`
	// Error says why a stored cursor cannot be read.
	Error    string    `json:"error,omitempty"`
	Requests []pending `json:"requests"`
}

type pending struct {
	ID     string        `json:"id"`
	Action cursor.Action `json:"action"`
	Time   time.Time     `json:"time,omitzero"`
	Rows   int           `json:"rows,omitzero"`
	Filter string        `json:"filter,omitempty"`
}

func readOffsets(store *cursor.OffsetStore) []offset {
	offsets := []offset{}
	if store == nil {
		return offsets
	}
	waiting := store.Requests()
	names := slices.AppendSeq(store.Names(cursor.KindCursor), maps.Keys(waiting))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		o := offset{Stream: name, Requests: []pending{}}
		if c, err := store.Cursor(name); err != nil {
			o.Error = err.Error()
		} else if store.Value(cursor.KindCursor, name) != nil {
			o.Cursor = &c
		}
		for _, r := range waiting[name] {
			o.Requests = append(o.Requests, pending{r.ID, r.Action, r.Time, len(r.IDs), r.Filter})
		}
		offsets = append(offsets, o)
	}
	return offsets
}

func writeOffsets(w io.Writer, offsets []offset) error {
	t := table{{"STREAM", "TABLE", "CURSOR", "COMPLETE UNTIL", "BACKFILL"}}
	var remarks table
	for _, o := range offsets {
		c, backfill := cmp.Or(o.Cursor, &cursor.Cursor{}), "-"
		settled := c.Settled
		if b := c.Backfill; b != nil {
			backfill, settled = rowsOf(&status.Progress{Rows: b.Rows, Total: b.Total}), time.Time{}
		}
		t.add(o.Stream, cmp.Or(c.Source.Table, "-"), moment(cmp.Or(c.Tail, c.Began)), moment(settled), backfill)
		if o.Error != "" {
			remarks.add(o.Stream, "unreadable: "+o.Error)
		}
		for _, r := range o.Requests {
			remarks.add(o.Stream, "waiting: "+r.String())
		}
	}
	return writeTables(w, t, remarks)
}

func (r pending) String() string {
	text := cmp.Or(string(r.Action), "a request that this version cannot read")
	if r.Action == cursor.Cancel {
		text = "the cancellation of a resync"
	}
	if !r.Time.IsZero() {
		text += " to " + moment(r.Time)
	}
	if r.Rows > 0 {
		text += " of " + english.Plural(r.Rows, "row", "")
	}
	if r.Filter != "" {
		text += " where " + r.Filter
	}
	return text
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}
