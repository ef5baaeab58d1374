package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/check"
	"github.com/nowstream/nowstream/internal/config"
)

func (a *app) checkCommand() *cobra.Command {
	var privacy, offline bool
	command := a.reporting(&cobra.Command{
		Use:   "check",
		Short: "List every problem with the instance, Kafka and the registry",
		Long: `Check the login, the tables, Kafka and the registry, and list every problem with its remedy.
It changes nothing. The exit status is 1 if there is a problem; warnings and notes do not count.

With --offline it checks only the settings, and needs no server and no secret: for CI.`,
		Example: "  nowstream check -c nowstream.yaml\n  nowstream check -c nowstream.yaml --offline",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if privacy {
				return a.checkPrivacy(cmd.Context())
			}
			report, err := a.check(cmd.Context(), offline)
			if err != nil {
				return err
			}
			if err := a.report(report, report.Write); err != nil || report.OK {
				return err
			}
			return errors.New("the check found problems")
		},
	})
	command.Flags().BoolVar(&privacy, "privacy", false, "list instead what each stream leaves out or masks, and what looks personal")
	command.Flags().BoolVar(&offline, "offline", false, "check only the settings, with no server and no secret")
	command.MarkFlagsMutuallyExclusive("privacy", "offline")
	return command
}

func (a *app) check(ctx context.Context, offline bool) (*check.Report, error) {
	if offline {
		cfg, err := config.LoadWithoutSecrets(a.configPath)
		if err != nil {
			return nil, err
		}
		return check.Offline(cfg, os.Environ()), nil
	}
	// What the settings lack is listed with the other problems.
	cfg, err := a.load()
	if err != nil {
		return nil, err
	}
	return check.Run(ctx, cfg, check.Options{Logger: a.log, Environ: os.Environ()})
}

func (a *app) checkPrivacy(ctx context.Context) error {
	cfg, err := a.load(config.NeedInstance)
	if err != nil {
		return err
	}
	instance, err := a.instance(cfg)
	if err != nil {
		return err
	}
	defer instance.Close()
	report, err := check.Privacy(ctx, cfg, instance)
	if report == nil {
		return err
	}
	return errors.Join(a.report(report, report.Write), err)
}
