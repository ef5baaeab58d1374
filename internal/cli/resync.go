package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
)

func (a *app) resyncCommand() *cobra.Command {
	var ids []string
	request := cursor.Request{Action: cursor.Resync}
	cmd := &cobra.Command{
		Use:   "resync STREAM",
		Short: "Publish rows again, beside live changes",
		Long: `Have the stream's worker publish rows again, beside live changes: all of them, or those that
--ids and --filter select. If no worker runs, the request waits in Kafka.`,
		Example: "  nowstream resync incident --filter 'priority=1^active=true'\n  nowstream resync incident --ids @ids.txt",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.IDs, err = config.ReadIDs(ids); err != nil {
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
				request.Stream = stream.Name
				return a.request(cmd.Context(), d, request)
			})
		},
	}
	cmd.Flags().StringArrayVar(&ids, "ids", nil, "only these `IDS`: a list with commas, or @file")
	cmd.Flags().StringVar(&request.Filter, "filter", "", "only the rows that match this encoded `QUERY`")
	return a.requesting(cmd)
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
