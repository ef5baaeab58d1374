package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

const (
	demoIncidents = 5000
	// demoRowLatency slows the instance enough for the backfill to be seen.
	demoRowLatency = time.Millisecond

	brokerPort, registryPort, pagePort = 9092, 8081, 8083

	demoSettings = `
worker_id: demo
defaults: {poll_interval: 1s, sweep_interval: 10s, page_size: 250}
streams:
  - {table: incident, with: [journal, changes]}
  - problem
  - change_request
  - {table: sys_user, format: avro}
`
)

func (a *app) demoCommand() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch it work, with no set-up",
		Long: `Run a simulated instance, a Kafka broker, a schema registry and the connector in this process,
and show what a consumer receives: first the backfill, then live changes.

It listens on loopback only, keeps nothing, and reads neither --config nor the environment's settings.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context(), duration) },
	}
	cmd.Flags().DurationVar(&duration, "duration", 0, "end after showing live changes for this long, and not only on Ctrl-C")
	return cmd
}

func (a *app) demo(ctx context.Context, duration time.Duration) error {
	if a.configPath != "" {
		a.notef("note: the demo has its own settings, and does not read %s", a.configPath)
	}
	a.logLevel.Set(slog.LevelWarn)
	box, err := startDemoSandbox()
	if err != nil {
		return err
	}
	defer box.Close()
	populate(box.Instance, demoIncidents)
	cfg, err := config.Parse([]byte(demoSettings), box.Env)
	if err != nil {
		return err
	}
	page, err := net.Listen("tcp", loopback(pagePort))
	if err != nil {
		page, err = net.Listen("tcp", loopback(0))
		if err != nil {
			return err
		}
	}
	if err := a.print(demoGreeting(box, page.Addr().String())); err != nil {
		return err
	}

	worker := connector.New(config.Seal(cfg), connector.WithLogger(a.log), connector.WithLogLevel(a.logLevel), connector.WithListener(page))
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	var workerErr error
	stopWorker := background(ctx, func(ctx context.Context) {
		workerErr = worker.Run(ctx)
		stopWatching()
	})
	err = a.watchDemo(watching, box, cfg, worker, duration)
	stopWorker()
	return errors.Join(workerErr, err)
}

func (a *app) watchDemo(ctx context.Context, box *sandbox.Sandbox, cfg *config.Config, worker *connector.Connector, duration time.Duration) error {
	f, err := newFeed(a, cfg)
	if err != nil {
		return err
	}
	defer f.consumer.Close()
	var rows int64
	for _, s := range cfg.Streams {
		rows += int64(box.Instance.Count(s.Table))
	}
	if err := f.showBackfill(ctx, worker, rows); err != nil || ctx.Err() != nil {
		return err
	}
	box.Instance.Configure(func(b *simulator.Behavior) { b.RowLatency = 0 })
	box.Instance.StartActivity(simulator.Activity{PerSecond: 1.5})
	if duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	return f.showChanges(ctx)
}

// startDemoSandbox takes each usual port that is free, and any other in place of the rest.
func startDemoSandbox() (*sandbox.Sandbox, error) {
	anyPorts := sandbox.Options{Instance: simulator.Options{Behavior: simulator.Behavior{RowLatency: demoRowLatency}}}
	usual := anyPorts
	usual.InstancePort, usual.Broker.Port, usual.Registry.Port = ifFree(instancePort), ifFree(brokerPort), ifFree(registryPort)
	if box, err := sandbox.Start(usual); err == nil {
		return box, nil
	}
	return sandbox.Start(anyPorts) // another program was quicker
}

func ifFree(port int) int {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil || listener.Close() != nil {
		return 0
	}
	return port
}

func demoGreeting(box *sandbox.Sandbox, page string) string {
	login := simulator.DefaultUsername + ":" + simulator.DefaultPassword
	return fmt.Sprintf(`nowstream demo: everything runs in this process, and Ctrl-C ends it.

  Instance     %[1]s (simulated)
  Broker       %[2]s
  Registry     %[3]s
  Status page  http://%[4]s/ui

In another terminal, read the newest messages:

  kcat -C -b %[2]s -t servicenow.incident -X isolation.level=read_committed -o -3 -f '%%k %%h\n%%s\n\n'

open an incident, and see it arrive:

  curl -u %[5]s -H 'Content-Type: application/json' -d '{"short_description":"Hello from curl"}' '%[1]s/api/now/table/incident?sysparm_fields=number,sys_id'

or try status, payload incident and verify incident after:

  export %[6]s NOWSTREAM_TABLES=incident

`, box.InstanceURL, box.Broker.Addr(), box.Registry.URL(), page, login, strings.Join(box.Environ(), " "))
}
