package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

const requestPollInterval = 200 * time.Millisecond

// receipt says what became of a request.
type receipt struct {
	Stream string        `json:"stream"`
	Action cursor.Action `json:"action"`
	// Done is false while the request waits in Kafka or is under way.
	Done   bool   `json:"done"`
	Worker string `json:"worker_id,omitempty"`
	// Resync is how far a resync has come. It is nil for one that is queued behind another.
	Resync *status.Resync `json:"resync,omitempty"`

	// halted is the state in which the stream carries out no resync, if it is in one.
	halted status.State
}

// requesting gives a command that submits requests the flags --wait and --json.
func (a *app) requesting(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().DurationVar(&a.wait, "wait", 30*time.Second, "how long to wait for a running worker to carry it out")
	return a.reporting(cmd)
}

// submit writes a request and, if a worker is there to carry it out, waits a while for that.
func (a *app) submit(ctx context.Context, d *deployment, request cursor.Request) (r receipt, err error) {
	d.store, err = cursor.Open(ctx, d.cluster, d.cfg.Name)
	if err != nil {
		return r, err
	}
	parts, err := d.store.Submit(ctx, request)
	if err != nil {
		return r, err
	}
	r = receipt{Stream: request.Stream, Action: request.Action, Worker: d.store.Owner(request.Stream)}
	if target := d.store.Target(request.Stream); target != status.Running && request.Action == cursor.Resync {
		r.halted = target
	}
	if r.Worker == "" || r.halted != "" {
		r.Resync, _ = d.resyncOf(parts[0])
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.wait)
	defer cancel()
	// The request is safe in Kafka, so failing to see it through is no failure of the command.
	if request.Action == cursor.Resync {
		r.Resync, r.Done = a.followResync(ctx, d, parts)
	} else {
		r.Done = d.store.Await(ctx, parts) == nil
	}
	return r, nil
}

// followResync shows a resync's progress until it has ended, waits for backfill_window, or ctx ends.
func (a *app) followResync(ctx context.Context, d *deployment, parts []cursor.Request) (_ *status.Resync, done bool) {
	defer a.stderr.hideProgress()
	for {
		done = !d.store.Pending(parts)
		resync, windowClosed := d.resyncOf(parts[0])
		if resync != nil {
			a.stderr.showProgress(parts[0].Stream+": resync", resync.Progress)
		}
		if done || windowClosed || problem.Sleep(ctx, requestPollInterval) != nil || d.store.Sync(ctx) != nil {
			return resync, done
		}
	}
}

// resyncOf returns the progress or the result of a request's resync, or nil if the stream shows another.
func (d *deployment) resyncOf(request cursor.Request) (_ *status.Resync, windowClosed bool) {
	if last := d.store.LastResync(request.Stream); last.ID == request.ResyncID() && !last.Open() {
		last.Summary = last.Describe()
		return &last, false
	}
	for _, s := range d.statuses() {
		if s.Name == request.Stream && s.Resync != nil && s.Resync.ID == request.ResyncID() {
			return s.Resync, !s.WindowOpens.IsZero() && s.Resync.WaitingUntil.Equal(s.WindowOpens)
		}
	}
	return nil, false
}

// request submits a request and reports what became of it.
func (a *app) request(ctx context.Context, d *deployment, request cursor.Request) error {
	r, err := a.submit(ctx, d, request)
	if err != nil {
		return err
	}
	return a.report(r, table{{r.String()}}.write)
}

func (r receipt) String() string {
	watch := "`nowstream offsets list` shows it until it is done"
	if r.Action == cursor.Resync {
		watch = "`nowstream status` shows its progress"
	}
	var outcome string
	switch {
	case r.Done && r.Action == cursor.Resync && r.Resync != nil && r.Resync.State != status.ResyncDone:
		outcome = "has ended on " + r.Worker
	case r.Done:
		outcome = "was carried out by " + r.Worker
	case r.halted != "":
		outcome = fmt.Sprintf("waits in Kafka, since the stream is %s; %s", strings.ToLower(string(r.halted)), watch)
	case r.Worker == "":
		outcome = "waits in Kafka, since no worker runs the stream; the next `nowstream run` carries it out"
	default:
		outcome = fmt.Sprintf("is with %s and not finished yet; %s", r.Worker, watch)
	}
	text := fmt.Sprintf("%s: the %s request %s.", r.Stream, r.Action, outcome)
	if r.Resync != nil && r.Worker != "" && r.halted == "" {
		text += " Resync: " + describeResync(r.Resync) + "."
	}
	return text
}
