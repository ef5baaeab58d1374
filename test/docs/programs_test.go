package docs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/e2e"
)

const anyPort = "127.0.0.1:0"

func host(url string) string { return strings.TrimPrefix(url, "http://") }

// readdress puts the sandbox's addresses in the place of the documented ones.
func (s *shell) readdress(args []string) (out []string) {
	pairs := []string{"https://acme.service-now.com", s.InstanceURL}
	for port, address := range map[string]string{
		"8090": host(s.InstanceURL), "9092": s.Broker.Addr(), "19092": s.Broker.Addr(),
		"8081": host(s.Registry.URL()), "18081": host(s.Registry.URL()), "8083": s.api,
	} {
		pairs = append(pairs, "localhost:"+port, address, "127.0.0.1:"+port, address)
	}
	for _, arg := range args {
		out = append(out, strings.NewReplacer(pairs...).Replace(arg))
	}
	return out
}

var isSetting = regexp.MustCompile(`^(NOWSTREAM|SERVICENOW|KAFKA|SCHEMA_REGISTRY)_`)

// settings returns the shell's exported settings under the sandbox's own, which override a file's too.
func (s *shell) settings(variables expand.Environ, file string) (environ []string, err error) {
	env := map[string]string{}
	var text []byte
	if file == "" {
		env["NOWSTREAM_TABLES"] = "incident"
	} else if text, err = os.ReadFile(filepath.Join(s.dir, file)); err != nil {
		return nil, err
	}
	for name, variable := range variables.Each {
		if variable.Exported && isSetting.MatchString(name) {
			env[name] = variable.String()
		}
	}
	maps.Copy(env, s.Env)
	env["NOWSTREAM_LISTEN"], env["NOWSTREAM_SWEEP_INTERVAL"] = anyPort, "2s"
	cfg, err := config.Parse(text, env)
	if err != nil {
		return nil, err
	}
	for name, value := range env {
		environ = append(environ, name+"="+value)
	}
	return environ, confined(cfg)
}

// confined refuses the settings that lead somewhere other than the instance, the brokers and the registry.
func confined(cfg *config.Config) error {
	others := cfg.ServiceNow.TokenURL + cfg.Kafka.SASL.Mechanism
	for _, login := range cfg.Profiles {
		others += login.TokenURL
	}
	for _, share := range cfg.Shares {
		if share.Endpoint != nil {
			origin, _ := share.Endpoint.Split()
			others += origin + share.Endpoint.Login.TokenURL
		}
	}
	if others != "" {
		return fmt.Errorf("its settings could reach outside the sandbox: %s", others)
	}
	return nil
}

func (s *shell) nowstream(ctx context.Context, call interp.HandlerContext, args []string) error {
	flags := pflag.NewFlagSet("nowstream", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	file, once, help := flags.StringP("config", "c", "", ""), flags.Bool("once", false, ""), flags.BoolP("help", "h", false, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	environ, err := s.settings(call.Env, *file)
	if err != nil {
		return err
	}
	within := func(ctx context.Context) *exec.Cmd {
		cmd := s.command(ctx, call, e2e.Binary(), args)
		cmd.Env = append(cmd.Env, environ...)
		return cmd
	}
	switch command := flags.Arg(0); {
	case *help:
	case command == "run" && !*once:
		if err := s.startWorker(ctx, within(context.WithoutCancel(ctx))); err != nil {
			return err
		}
		args = []string{"status", "--json"}
		if *file != "" {
			args = append(args, "--config", *file)
		}
		// Commands read the status records in Kafka, which follow the worker's own view by up to a second.
		return s.worker.until(ctx, "had reported its streams", func() bool { return pastTheStart(within(ctx)) })
	case command == "demo":
		return glimpse(ctx, within(ctx), `\b(update|delete)\b`)
	case command == "simulate":
		args = append(args, "--listen", anyPort)
		return glimpse(ctx, within(ctx), "is serving")
	}
	return finish(within(ctx))
}

func (s *shell) provideWorker(ctx context.Context) error {
	var exported []string
	for name, variable := range s.runner.Vars {
		if variable.Exported {
			exported = append(exported, name+"="+variable.String())
		}
	}
	return s.nowstream(ctx, interp.HandlerContext{Env: expand.ListEnviron(exported...)}, []string{"run"})
}

var servesAPI = regexp.MustCompile(`"url":"http://([^"]+)/ui"`)

// startWorker replaces the page's worker, and waits until each of its streams is past its backfill.
func (s *shell) startWorker(ctx context.Context, cmd *exec.Cmd) error {
	if err := s.stopWorker(); err != nil {
		return err
	}
	p, err := start(cmd)
	if err != nil {
		return err
	}
	var overview struct{ Streams []status.Stream }
	var api string
	if err := p.until(ctx, "was healthy", func() bool {
		match := servesAPI.FindStringSubmatch(p.stderr.String())
		if match == nil {
			return false
		}
		api = match[1]
		return get(ctx, api+"/health", new(struct{})) && get(ctx, api+"/status", &overview) && !slices.ContainsFunc(overview.Streams, starting)
	}); err != nil {
		return err
	}
	s.worker, s.api = p, api
	for _, stream := range overview.Streams {
		if stream.State == status.Failed {
			err = errors.Join(err, fmt.Errorf("%s failed: %s", stream.Name, stream.Error))
		}
	}
	return err
}

func pastTheStart(statusCommand *exec.Cmd) bool {
	statusCommand.Stdin, statusCommand.Stdout, statusCommand.Stderr = nil, nil, nil
	output, err := statusCommand.Output()
	var streams []status.Stream
	return err == nil && json.Unmarshal(output, &streams) == nil && !slices.ContainsFunc(streams, starting)
}

func starting(s status.Stream) bool {
	return s.State == status.Unassigned || s.State == status.Running && s.Phase != status.PhaseTail && s.Phase != status.PhaseDone
}

func get[T any](ctx context.Context, address string, body *T) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(body) == nil
}

func (s *shell) stopWorker() error {
	if s.worker == nil {
		return nil
	}
	defer func() { s.worker, s.api = nil, "" }()
	return s.worker.stop()
}

// known parses a tool's arguments. A flag that is not listed is refused, since it might name a host.
func known(args []string, switches, valued string) (*pflag.FlagSet, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Usage = func() {}
	for _, letter := range strings.Split(switches, "") {
		flags.BoolP(letter, letter, false, "")
	}
	for _, letter := range strings.Split(valued, "") {
		flags.StringArrayP(letter, letter, nil, "")
	}
	return flags, flags.Parse(args)
}

func confineCurl(args []string, hosts ...string) error {
	flags, err := known(args, "fGisS", "dHouX")
	for _, address := range flags.Args() {
		if authority, _, _ := strings.Cut(host(address), "/"); authority == "" || !slices.Contains(hosts, authority) {
			err = errors.Join(err, fmt.Errorf("%s is outside the sandbox", address))
		}
	}
	return err
}

func (s *shell) curl(ctx context.Context, call interp.HandlerContext, args []string) error {
	if err := confineCurl(args, host(s.InstanceURL), host(s.Registry.URL()), s.api); err != nil {
		return err
	}
	return finish(s.command(ctx, call, "curl", append([]string{"--disable", "--fail-with-body", "--show-error"}, args...)))
}

// confineKcat also reports whether the command ends by itself.
func confineKcat(args []string, broker string) (ends bool, err error) {
	flags, err := known(args, "CeJLqu", "bcfopXt")
	brokers, _ := flags.GetStringArray("b")
	properties, _ := flags.GetStringArray("X")
	if !slices.Equal(brokers, []string{broker}) || slices.ContainsFunc(properties, func(p string) bool { return !strings.HasPrefix(p, "isolation.level=") }) {
		err = errors.Join(err, fmt.Errorf("-b %s -X %s may be outside the sandbox", brokers, properties))
	}
	return slices.ContainsFunc([]string{"c", "e", "L"}, flags.Changed), err
}

func (s *shell) kcat(ctx context.Context, call interp.HandlerContext, args []string) error {
	ends, err := confineKcat(args, s.Broker.Addr())
	if err != nil {
		return err
	}
	if ends {
		return finish(s.command(ctx, call, "kcat", args))
	}
	return glimpse(ctx, s.command(ctx, call, "kcat", append(args, "-u")), `\S`)
}

// The guards are only asked for their verdict here: nothing is run.
func TestOtherAddressesAreRefused(t *testing.T) {
	for _, line := range []string{"other/x", "http://box:1@other/", "box:1/x other", "-x other box:1", "-L box:1", "https://box:1"} {
		if confineCurl(strings.Fields(line), "box:1") == nil {
			t.Errorf("curl %s passes", line)
		}
	}
	for _, line := range []string{"-C", "-b other", "-b box:1,other", "-b box:1 -X bootstrap.servers=other", "-b box:1 -r other"} {
		if _, err := confineKcat(strings.Fields(line), "box:1"); err == nil {
			t.Errorf("kcat %s passes", line)
		}
	}
	if confined(&config.Config{Shares: []config.Share{{Endpoint: &config.Endpoint{URL: "https://other.invalid/x"}}}}) == nil {
		t.Error("an absolute endpoint passes")
	}
}
