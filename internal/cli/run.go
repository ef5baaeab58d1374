package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/status"
)

const notReloaded = "the configuration was not reloaded, and nothing has changed"

func (a *app) runCommand() *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the streams",
		Long: `Run the streams, as one of the workers that share a name.

SIGTERM or Ctrl-C ends the worker cleanly. SIGHUP reads the file again; a bad file changes nothing.
If the password is refused at the start, it waits for a new one or for SIGHUP, so that restarts do not lock the account.
With --once, the worker catches up to the present, prints what it published and exits.`,
		Example: `  SERVICENOW_URL=https://acme.service-now.com SERVICENOW_USERNAME=kafka SERVICENOW_PASSWORD=... \
  KAFKA_BROKERS=localhost:9092 NOWSTREAM_TABLES=incident,sys_user nowstream run

  nowstream run --once --config nowstream.yaml`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd.Context(), once) },
	}
	cmd.Flags().BoolVar(&once, "once", false, "catch up to the present, then exit")
	return a.reporting(cmd)
}

func (a *app) run(ctx context.Context, once bool) error {
	sighup := make(chan os.Signal, 1)
	signal.Notify(sighup, syscall.SIGHUP)
	defer signal.Stop(sighup)

	cfg, err := a.load(config.NeedInstance, config.NeedKafka)
	if err != nil {
		return err
	}
	for cfg != nil {
		tried := readLoginSecrets(cfg.ServiceNow.Login)
		err = a.runWorker(ctx, cfg, once, sighup)
		if once || !transport.IsPasswordRefused(err) {
			break
		}
		cfg = a.awaitNewPassword(ctx, cfg, tried, err, sighup)
	}
	return err
}

func (a *app) runWorker(ctx context.Context, cfg *config.Config, once bool, sighup <-chan os.Signal) error {
	worker := connector.New(config.Seal(cfg), connector.WithLogger(a.log), connector.WithLogLevel(a.logLevel))
	defer background(ctx, func(ctx context.Context) { a.reloadOn(ctx, sighup, worker) })()
	stopBar := a.stderr.watchProgress("backfill", func() status.Progress { return backfillProgress(worker.Streams()) })
	defer stopBar()
	if !once {
		return worker.Run(ctx)
	}
	err := worker.RunOnce(ctx)
	stopBar()
	if streams := worker.Streams(); err == nil || len(streams) > 0 {
		err = errors.Join(err, a.summarize(streams))
	}
	return err
}

func (a *app) reloadOn(ctx context.Context, sighup <-chan os.Signal, worker *connector.Connector) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-sighup:
		}
		cfg, err := config.Load(a.configPath)
		if err == nil {
			err = worker.Reload(ctx, config.Seal(cfg))
		}
		if err != nil && ctx.Err() == nil {
			a.log.Error(notReloaded, "cause", err)
		}
	}
}

// backfillProgress adds up the streams' backfills, and is zero when none is under way.
func backfillProgress(streams []status.Stream) (sum status.Progress) {
	var finished int64
	for _, s := range streams {
		if s.Backfill == nil {
			finished += s.Counts.Inserts
		} else if s.State == status.Running {
			sum.Rows, sum.Total = sum.Rows+s.Backfill.Rows, sum.Total+s.Backfill.Total
		}
	}
	if sum == (status.Progress{}) {
		return sum
	}
	// Streams that are done stay in the sum, or the bar would fall back as each one ends.
	return status.Progress{Rows: sum.Rows + finished, Total: sum.Total + finished}
}

func (a *app) summarize(streams []status.Stream) error {
	return a.report(append([]status.Stream{}, streams...), func(w io.Writer) error {
		t := table{{"STREAM", "TOPIC", "INSERTS", "UPDATES", "DELETES", "DEAD LETTERS"}}
		for _, s := range streams {
			t.add(append([]string{s.Name, s.Topic}, countCells(s.Counts)...)...)
		}
		return t.write(w)
	})
}
