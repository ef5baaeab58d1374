package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/share/idlist"
	"github.com/nowstream/nowstream/internal/status"
)

// How long the ids of a resync are looked up before the request is sent without that.
const (
	lookUpWait      = 15 * time.Second
	lookUpWaitPerID = 10 * time.Millisecond
)

func (a *app) resyncCommand() *cobra.Command {
	var ids []string
	var cancel bool
	request := cursor.Request{Action: cursor.Resync}
	cmd := &cobra.Command{
		Use:   "resync STREAM",
		Short: "Publish rows again, beside live changes",
		Long: `Have the stream's worker publish rows again, beside live changes: all of them, or those that
--ids and --filter select. If no worker runs, the request waits in Kafka.
The command shows the progress for as long as --wait says, and "nowstream status" does afterwards.

With a login to the instance, it also says which of the ids the table does not have.`,
		Example: "  nowstream resync incident --filter 'priority=1^active=true'\n  nowstream resync incident --ids @ids.txt\n  nowstream resync incident --cancel",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.IDs, err = idlist.Read(ids)
			if err != nil {
				return fmt.Errorf("--ids: %w", err)
			}
			// An empty shell variable must not turn into a resync of the whole table.
			if cmd.Flags().Changed("ids") && len(request.IDs) == 0 {
				return problem.Usagef("--ids names no row").Remedyf("give some ids, or leave it out to resync every row")
			}
			return a.withDeployment(cmd.Context(), func(d *deployment) error {
				stream, err := a.addressee(cmd.Context(), d, args[0])
				if err == nil && cmd.Flags().Changed("filter") {
					err = a.checkFilter(cmd.Context(), d.cfg, stream, request.Filter)
				}
				if err != nil {
					return err
				}
				if cancel {
					return a.cancelResync(cmd.Context(), d, stream.Name)
				}
				request.Stream = stream.Name
				return a.resync(cmd.Context(), d, stream, request)
			})
		},
	}
	cmd.Flags().StringArrayVar(&ids, "ids", nil, "only these `IDS`: a list with commas, or @file")
	cmd.Flags().StringVar(&request.Filter, "filter", "", "only the rows that match this encoded `QUERY`")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "cancel the stream's resyncs, those that wait too")
	cmd.MarkFlagsMutuallyExclusive("cancel", "ids")
	cmd.MarkFlagsMutuallyExclusive("cancel", "filter")
	return a.requesting(cmd)
}

func (a *app) cancelResync(ctx context.Context, d *deployment, stream string) (err error) {
	shown := func() *status.Resync {
		for _, s := range d.statuses() {
			if s.Name == stream {
				return s.Resync
			}
		}
		return nil
	}
	r := receipt{Stream: stream, Action: cursor.Cancel, Done: true}
	if resync := shown(); resync == nil || !resync.Open() {
		return a.report(r, table{{stream + " has no resync that is under way or waits."}}.write)
	}
	r, err = a.submit(ctx, d, cursor.Request{Stream: stream, Action: cursor.Cancel})
	if err != nil {
		return err
	}
	r.Resync = shown()
	return a.report(r, table{{r.String()}}.write)
}

// resyncReceipt also says which of a request's ids the stream will not find.
type resyncReceipt struct {
	receipt
	NotFound      []string `json:"not_found,omitempty"`
	Hidden        []string `json:"hidden,omitempty"`
	OutsideFilter []string `json:"outside_filter,omitempty"`
}

// resync submits every id, found or not, since a row that the topic holds and the table has lost is due a delete.
func (a *app) resync(ctx context.Context, d *deployment, stream config.Stream, request cursor.Request) (err error) {
	const unchecked = "the ids were not looked up, so see `nowstream status` for any that the stream does not find"
	var r resyncReceipt
	switch {
	case len(request.IDs) == 0:
	case d.cfg.Require(config.NeedInstance) != nil:
		a.notef("note: with no login to the instance %s", unchecked)
	default:
		err := a.withInstance(d.cfg, func(instance *plan.Instance) error { return r.lookUp(ctx, instance, stream, request.IDs) })
		if problem.IsUsage(err) {
			return err
		}
		if err != nil {
			a.notef("warning: %s: %v", unchecked, err)
		}
	}
	r.receipt, err = a.submit(ctx, d, request)
	if err != nil {
		return err
	}
	if err := a.report(r, r.write); err != nil || r.Resync == nil || r.Resync.State != status.ResyncFailed {
		return err
	}
	return fmt.Errorf("the resync of %s failed: %s", stream.Name, r.Resync.Error)
}

// lookUp is bounded, since a request can wait in Kafka for an instance that is down.
func (r *resyncReceipt) lookUp(ctx context.Context, instance *plan.Instance, stream config.Stream, ids []string) error {
	ctx, cancel := context.WithTimeout(ctx, lookUpWait+time.Duration(len(ids))*lookUpWaitPerID)
	defer cancel()
	p, err := instance.Planner.Plan(ctx, stream)
	if err != nil {
		return err
	}
	pager := instance.Client.Pager(stream.PageSize)
	where, err := pager.Locate(ctx, p.Rows, ids, false)
	if err != nil {
		return err
	}
	r.NotFound, r.Hidden = where.Gone, where.Hidden
	if p.Filter.IsZero() {
		return nil
	}
	var matching []string
	err = pager.EachByID(ctx, servicenow.Scan{Select: p.Rows.Versions(), Where: p.Filter}, where.Visible, func(page *servicenow.Page) error {
		matching = append(matching, page.IDs()...)
		return nil
	})
	if err == nil {
		r.OutsideFilter = servicenow.Missing(where.Visible, matching)
	}
	return err
}

func (r resyncReceipt) write(w io.Writer) error {
	t := table{{r.String()}}
	add := func(ids []string, format string) {
		if len(ids) > 0 {
			t.add(fmt.Sprintf(format, someOf(ids)))
		}
	}
	add(r.NotFound, "Ids not found in the table: %s. Give each row's sys_id, not its number. Only a row that the topic holds gets a delete.")
	add(r.Hidden, "Ids that ACLs hide: %s. Those rows are neither published nor deleted; grant the user read access to them.")
	add(r.OutsideFilter, "Ids outside the stream's filter: %s. Those rows are not published.")
	return t.write(w)
}

// checkFilter has the dictionary confirm a filter's fields, since the instance ignores a misspelt one.
func (a *app) checkFilter(ctx context.Context, cfg *config.Config, stream config.Stream, filter string) error {
	return a.withInstance(cfg, func(instance *plan.Instance) error {
		stream.Filter = filter
		p, err := instance.Planner.Plan(ctx, stream)
		if err == nil && p.Filter.IsZero() {
			err = problem.Usagef("--filter has no condition").Remedyf("give one, or leave it out to resync every row")
		}
		return err
	})
}
