package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

// receipt says what became of a request.
type receipt struct {
	Stream string        `json:"stream"`
	Action cursor.Action `json:"action"`
	// Done is false while the request waits in Kafka or is under way.
	Done   bool   `json:"done"`
	Worker string `json:"worker_id,omitempty"`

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
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.wait)
	defer cancel()
	// The request is safe in Kafka, so failing to see it through is no failure of the command.
	r.Done = d.store.Await(ctx, parts) == nil
	return r, nil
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
	const watch = "`nowstream offsets list` shows it until it is done"
	var outcome string
	switch {
	case r.Done:
		outcome = "was carried out by " + r.Worker
	case r.halted != "":
		outcome = fmt.Sprintf("waits in Kafka, since the stream is %s; %s", strings.ToLower(string(r.halted)), watch)
	case r.Worker == "":
		outcome = "waits in Kafka, since no worker runs the stream; the next `nowstream run` carries it out"
	default:
		outcome = fmt.Sprintf("is with %s and not finished yet; %s, and `nowstream status` shows the stream's progress", r.Worker, watch)
	}
	return fmt.Sprintf("%s: the %s request %s.", r.Stream, r.Action, outcome)
}
