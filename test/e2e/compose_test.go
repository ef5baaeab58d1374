package e2e_test

import (
	"encoding/json"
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
	Volumes     []string
}

// composeServices returns the stack as docker-compose understands it, which needs no engine.
func composeServices(t *testing.T, envFile string) map[string]service {
	t.Helper()
	p := e2e.StartProgram(t, nil, testtool.Path(t, "docker-compose"), "-f", "../../docker-compose.yml", "--env-file", envFile, "--profile", "postgres", "config").Exits(0)
	var stack struct{ Services map[string]service }
	must(t, yaml.Unmarshal([]byte(p.Stdout()), &stack))
	return stack.Services
}

func exampleEnv(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs("../../.env.example")
	must(t, err)
	return path
}

func TestTheComposeStack(t *testing.T) {
	t.Parallel()
	empty := filepath.Join(t.TempDir(), "empty.env")
	must(t, os.WriteFile(empty, nil, 0o600))
	for envFile, instance := range map[string]string{empty: "http://simulator:8090", exampleEnv(t): "https://acme.service-now.com"} {
		services := composeServices(t, envFile)
		equal(t, "services", len(services), 8)
		for name, s := range services {
			equal(t, name+" has a health check", len(s.Healthcheck.Test) > 1, name != "create-sink")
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

// make interop tries the sink's converters on the stream of the recipes, so the mirror must have that stream.
func TestTheComposeStackMirrorsIntoPostgreSQL(t *testing.T) {
	t.Parallel()
	services := composeServices(t, exampleEnv(t))
	path, _, _ := strings.Cut(services["create-sink"].Volumes[0], ":")
	text, err := os.ReadFile(path)
	must(t, err)
	var sink struct {
		Name   string
		Config map[string]string
	}
	must(t, json.Unmarshal(text, &sink))
	equal(t, "the sink is looked up by its name", strings.Contains(services["create-sink"].Command[0], "/connectors/"+sink.Name+"/"), true)
	database := services["postgres"].Environment
	equal(t, "database", sink.Config["connection.url"], "jdbc:postgresql://postgres:5432/"+database["POSTGRES_DB"])
	equal(t, "password", sink.Config["connection.password"], database["POSTGRES_PASSWORD"])

	mirror, err := config.Parse(nil, services["mirror"].Environment)
	must(t, err)
	must(t, mirror.Require(config.NeedInstance, config.NeedKafka, config.NeedStreams))
	text, err = os.ReadFile("../../examples/consumers/nowstream.yaml")
	must(t, err)
	recipes, err := config.Parse(text, map[string]string{"NOWSTREAM_TABLES": "incident.connect"})
	must(t, err)
	shape := func(s config.Stream) [5]string {
		return [5]string{s.Table, s.TopicName(""), s.Format, s.KeyFormat, s.Values}
	}
	equal(t, "stream", shape(mirror.Streams[0]), shape(recipes.Streams[0]))
	equal(t, "topic", mirror.Streams[0].TopicName(""), sink.Config["topics"])
}
