package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/cli"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/testtool"
)

type service struct {
	Build       any
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
}

// composeServices returns the stack as docker-compose understands it, which needs no engine.
func composeServices(t *testing.T, envFile string) map[string]service {
	t.Helper()
	p := e2e.StartProgram(t, nil, testtool.Path(t, "docker-compose"), "-f", "../../docker-compose.yml", "--env-file", envFile, "config").Exits(0)
	var stack struct{ Services map[string]service }
	must(t, yaml.Unmarshal([]byte(p.Stdout()), &stack))
	return stack.Services
}

func TestTheComposeStack(t *testing.T) {
	t.Parallel()
	empty := filepath.Join(t.TempDir(), "empty.env")
	must(t, os.WriteFile(empty, nil, 0o600))
	example, err := filepath.Abs("../../.env.example")
	must(t, err)
	for envFile, instance := range map[string]string{empty: "http://simulator:8090", example: "https://acme.service-now.com"} {
		services := composeServices(t, envFile)
		equal(t, "services", len(services), 4)
		for name, s := range services {
			equal(t, name+" has a health check", len(s.Healthcheck.Test) > 1, true)
			if s.Build != nil {
				command, flags, err := cli.Root().Find(s.Command)
				must(t, err)
				must(t, command.ParseFlags(flags))
			}
		}

		cfg, err := config.Parse(nil, services["nowstream"].Environment)
		must(t, err)
		must(t, cfg.Require(config.NeedInstance, config.NeedKafka, config.NeedStreams))
		equal(t, "instance", cfg.ServiceNow.URL, instance)

		var console struct {
			Connect struct {
				Enabled  bool
				Clusters []struct{ URL, Token string }
			} `yaml:"kafkaConnect"`
		}
		must(t, yaml.Unmarshal([]byte(services["console"].Environment["CONSOLE_CONFIG"]), &console))
		token, err := cfg.AdminToken.Reveal()
		must(t, err)
		equal(t, "Console knows Connect", console.Connect.Enabled && token != "", true)
		equal(t, "Console's token", console.Connect.Clusters[0].Token, token)
		equal(t, "Console's address", console.Connect.Clusters[0].URL, "http://"+strings.Replace(cfg.Listen, "0.0.0.0", "nowstream", 1))
	}
}
