package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/check"
)

func (a *app) checkCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "check",
		Short: "List every problem with the instance, Kafka and the registry",
		Long: `Check the login, the tables, Kafka and the registry, and list every problem with its remedy.
It changes nothing. The exit status is 1 if there is a problem; warnings and notes do not count.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// What the settings lack is listed with the other problems.
			cfg, err := a.load()
			if err != nil {
				return err
			}
			report, err := check.Run(cmd.Context(), cfg, check.Options{Logger: a.log, Environ: os.Environ()})
			if err != nil {
				return err
			}
			if err := a.report(report, report.Write); err != nil || report.OK {
				return err
			}
			return errors.New("the check found problems")
		},
	})
}
