package cli

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/cli/preview"
	"github.com/nowstream/nowstream/internal/plan"
)

func (a *app) discoverCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "List the tables worth replicating",
		Long:  "List the tables that the pattern % stands for. A table that is left out can still be streamed by naming it.",
		Args:  arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			return a.withInstance(cfg, func(instance *plan.Instance) error {
				tables, err := instance.Catalog.Discover(cmd.Context())
				if err != nil {
					return err
				}
				for i, t := range tables {
					if t.Included && cfg.Excludes(t.Name) {
						tables[i].Included, tables[i].Reason = false, "listed in exclude_tables"
					}
				}
				tables = slices.DeleteFunc(tables, func(t discovery.Candidate) bool { return !t.Included && !all })
				return a.report(append([]discovery.Candidate{}, tables...), func(w io.Writer) error { return writeCandidates(w, tables, all) })
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "add the other tables, each with its reason")
	return a.reporting(cmd)
}

func writeCandidates(w io.Writer, tables []discovery.Candidate, reasons bool) error {
	var t table
	if reasons {
		t.add("TABLE", "INCLUDED", "REASON")
	}
	for _, c := range tables {
		switch {
		case !reasons:
			t.add(c.Name)
		case c.Included:
			t.add(c.Name, "yes", c.Reason)
		default:
			t.add(c.Name, "no", c.Reason)
		}
	}
	return t.write(w)
}

func (a *app) previewCommand() *cobra.Command {
	var filter string
	cmd := &cobra.Command{
		Use:   "preview TABLE",
		Short: "Size up a table before reading it",
		Long: `Count a table's rows, those created in each of the last 12 months and those of its child tables,
and estimate their related records. The name of a stream stands for its table and its filter.`,
		Example: "  nowstream preview incident --filter active=true",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			stream, configured := cfg.Stream(args[0])
			if !configured {
				stream = cfg.DefaultStream(strings.ToLower(args[0]))
			}
			if cmd.Flags().Changed("filter") {
				stream.Filter = filter
			}
			return a.withInstance(cfg, func(instance *plan.Instance) error {
				p, err := instance.Planner.Plan(cmd.Context(), stream)
				if err != nil {
					return err
				}
				report, err := preview.Run(cmd.Context(), cfg.ServiceNow, instance.Client, p)
				if err != nil {
					return err
				}
				return a.report(report, report.Write)
			})
		},
	}
	cmd.Flags().StringVar(&filter, "filter", "", "count only the rows that match this encoded `QUERY`")
	return a.reporting(cmd)
}
