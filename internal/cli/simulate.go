package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
)

const (
	instancePort = 8090
	// sampleIncidents is how many incidents come with work notes, audit rows and attachments. The rest are made in bulk.
	sampleIncidents = 200
	maxIncidents    = 10_000_000
	maxActivity     = 10_000
)

// simulation is what the flags of simulate ask for.
type simulation struct {
	listen     string
	rows       int
	options    simulator.Options
	user       simulator.User
	client     simulator.Client
	activity   simulator.Activity
	faultFlags faultFlags
}

func (a *app) simulateCommand() *cobra.Command {
	var s simulation
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Serve a simulated ServiceNow instance",
		Long: `Serve a simulated ServiceNow instance with a small company's service desk, held in memory.
It reads no settings. The flags for lock-downs and faults give "nowstream check" something to find.`,
		Example: `  nowstream simulate --rows 100000 --activity 5
  nowstream simulate --deny sys_audit_delete --hide-column incident.caller_id --time-zone Europe/Berlin
  nowstream simulate --fault rate-limited=0.1 --fault cut-connection=0.05`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.simulate(cmd.Context(), s) },
	}
	flags, behavior := cmd.Flags(), &s.options.Behavior
	flags.SortFlags = false
	flags.StringVar(&s.listen, "listen", loopback(instancePort), "the `ADDRESS` to serve on; port 0 takes a free one")
	flags.Uint64Var(&s.options.Seed, "seed", 0, "the same seed gives the same rows")
	flags.IntVar(&s.rows, "rows", sampleIncidents, "how many incidents there are at the start")
	flags.Float64Var(&s.activity.PerSecond, "activity", 0, "changes a second, made in the background")
	flags.DurationVar(&s.activity.LateBy, "late-commits", 0, "a tenth of those changes commit up to this late")
	flags.StringVar(&s.user.Name, "username", simulator.DefaultUsername, "the user's name")
	flags.StringVar(&s.user.Password, "password", simulator.DefaultPassword, "the user's password")
	flags.StringVar(&s.user.APIKey, "api-key", "", "an API key that logs in as the user")
	flags.StringVar(&s.client.ID, "client-id", simulator.DefaultClientID, "the OAuth client's id")
	flags.StringVar(&s.client.Secret, "client-secret", simulator.DefaultClientSecret, "the OAuth client's secret")
	flags.IntVar(&behavior.LockOutAfter, "lock-out-after", 0, "lock the account after this many failed logins in a row")
	flags.IntVar(&behavior.RequestsPerHour, "requests-per-hour", 0, "answer 429 beyond this many requests")
	flags.DurationVar(&behavior.PageLatency, "latency", 0, "added to each request")
	flags.DurationVar(&behavior.ClockSkew, "clock-skew", 0, "how far the instance's clock is ahead")
	s.faultFlags.declare(cmd)
	return cmd
}

func (a *app) simulate(ctx context.Context, s simulation) error {
	switch {
	case s.rows < 1 || s.rows > maxIncidents:
		return problem.Usagef("--rows is %d", s.rows).Remedyf("use 1 to %d", maxIncidents)
	case !(s.activity.PerSecond >= 0 && s.activity.PerSecond <= maxActivity):
		return problem.Usagef("--activity is %v", s.activity.PerSecond).Remedyf("use 0 to %d", maxActivity)
	}
	s.client.User = s.user.Name
	s.options.Users, s.options.Clients = []simulator.User{s.user}, []simulator.Client{s.client}
	instance := simulator.New(s.options)
	defer instance.Close()
	populate(instance, s.rows)
	if err := s.faultFlags.apply(instance); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return problem.Stopf("cannot serve the instance: %w", err).Remedyf("give --listen a free address, such as %s", loopback(0))
	}
	server := &http.Server{Handler: instance, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	if s.activity.LateBy > 0 {
		s.activity.LateShare = 0.1
	}
	if s.activity.PerSecond > 0 {
		instance.StartActivity(s.activity)
	}
	if err := a.print(s.greeting("http://" + listener.Addr().String())); err != nil {
		return err
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s simulation) greeting(url string) string {
	password := s.user.Password
	if password != simulator.DefaultPassword {
		password = "... # as given to --password"
	}
	return fmt.Sprintf("A simulated instance with %d incidents is serving. Point nowstream at it with:\n\n"+
		"  export SERVICENOW_URL=%s SERVICENOW_INSTANCE_NAME=simulated\n  export SERVICENOW_USERNAME=%s SERVICENOW_PASSWORD=%s\n",
		s.rows, url, s.user.Name, password)
}

// populate fills an instance with the sample data and so many incidents.
func populate(instance *simulator.Instance, incidents int) {
	instance.Seed(simulator.Sample{Incidents: min(incidents, sampleIncidents)})
	instance.SeedCatalog()
	if incidents > sampleIncidents {
		instance.Generate(simulator.Bulk{Table: "incident", Rows: incidents - sampleIncidents})
	}
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
