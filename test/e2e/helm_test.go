package e2e_test

import (
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/testtool"
)

const chart = "../../examples/deploy/helm"

// manifest holds what the tests read of any Kubernetes object.
type manifest struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		Selector struct {
			MatchLabels map[string]string `yaml:"matchLabels"`
		}
		Template struct {
			Metadata metadata
			Spec     struct {
				Containers []container
				Volumes    []struct{ Name string }
			}
		}
		Claims []struct{ Metadata metadata } `yaml:"volumeClaimTemplates"`
	}
}

type metadata struct {
	Name                string
	Labels, Annotations map[string]string
}

type container struct {
	Args   []string
	Env    []struct{ Name, Value string }
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

func helm(s *e2e.Site, args ...string) *e2e.Process {
	return e2e.StartProgram(s.T, nil, testtool.Path(s.T, "helm"), args...)
}

// render lints the chart with the settings, and returns its objects by kind.
func render(s *e2e.Site, settings string, flags ...string) map[string][]manifest {
	flags = append([]string{"--set", "image=nowstream:1", "--set-file", "config=" + s.File("nowstream.yaml", settings)}, flags...)
	helm(s, append([]string{"lint", "--strict", chart}, flags...)...).Exits(0)
	documents := yaml.NewDecoder(strings.NewReader(helm(s, append([]string{"template", "prod", chart}, flags...)...).Exits(0).Stdout()))
	objects := map[string][]manifest{}
	for {
		var m manifest
		err := documents.Decode(&m)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(s.T, err)
		objects[m.Kind] = append(objects[m.Kind], m)
	}
}

func selects(selector, labels map[string]string) bool {
	for name, value := range selector {
		if labels[name] != value {
			return false
		}
	}
	return len(selector) > 0
}

func TestTheChartConfiguresAWorker(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	// As a Windows editor saves it, and with words that Helm would change in YAML of its own.
	const settings = "\ufefflisten: off\r\nstreams:\r\n  - {table: incident, reconcile_interval: off, skip_if: 'number == \"{{ é }}\"'}\r\n"
	objects := render(s, settings)
	file, set := objects["ConfigMap"][0].Data["nowstream.yaml"], objects["StatefulSet"][0].Spec
	equal(t, "the file", file, settings)

	worker, mounts, env := set.Template.Spec.Containers[0], map[string]string{}, map[string]string{}
	for _, mount := range worker.Mounts {
		mounts[mount.Name] = mount.Path
	}
	var environ []string
	for _, v := range worker.Env {
		switch {
		case path.Dir(v.Value) == mounts["secrets"]:
			v.Value = s.File("secret", "the key "+path.Base(v.Value))
		case v.Value == "": // from the pod
			v.Value = "nowstream-prod-0"
		}
		env[v.Name], environ = v.Value, append(environ, v.Name+"="+v.Value)
	}
	e2e.Start(t, environ, "check", "--offline", "-c", s.File("nowstream.yaml", file)).Exits(0).Says("0 problems, 0 warnings")

	// A misspelt variable is ignored, so only loading them shows that they work.
	cfg, err := config.Parse([]byte(file), env)
	must(t, err)
	password, _ := cfg.ServiceNow.Password.Reveal()
	token, _ := cfg.AdminToken.Reveal()
	equal(t, "secrets", password+", "+token, "the key servicenow-password, the key admin-token")
	equal(t, "listen and worker_id", cfg.Listen+" "+cfg.WorkerID, ":8083 nowstream-prod-0")
	equal(t, "arguments", strings.Join(worker.Args, " "), "run --config "+mounts["config"]+"/nowstream.yaml")
	equal(t, "the volume of state_dir", path.Dir(cfg.StateDir), mounts[set.Claims[0].Metadata.Name])

	address := s.With("NOWSTREAM_TABLES=incident", listening).Start("run").API()
	for _, p := range []probe{worker.Startup, worker.Readiness, worker.Liveness} {
		equal(t, "a probe's path", p.Get.Path, "/") // /health fails while Kafka is down
		call(t, http.MethodGet, address+p.Get.Path, "", http.StatusOK)
	}
}

func TestTheChartFollowsItsValues(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	plain := render(s, "streams: [incident]")
	changed := render(s, "streams: [incident, problem]", "--values", s.File("values.yaml", `
serviceMonitor: {enabled: true, labels: {release: prometheus}}
persistence: {enabled: false}
secret: {files: {SERVICENOW_PASSWORD: null, SERVICENOW_CLIENT_SECRET: oauth}}
env: [{name: HTTPS_PROXY, value: "http://proxy:3128"}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/ca}]
tolerations: [{operator: Exists}]
podAnnotations: {team: data}`))
	before, after := plain["StatefulSet"][0].Spec, changed["StatefulSet"][0].Spec
	const checksum = "checksum/config"
	equal(t, "other settings restart the pods", before.Template.Metadata.Annotations[checksum] != after.Template.Metadata.Annotations[checksum], true)
	equal(t, "the set selects its pods", selects(after.Selector.MatchLabels, after.Template.Metadata.Labels), true)

	var variables, volumes []string
	for _, v := range after.Template.Spec.Containers[0].Env {
		variables = append(variables, v.Name)
	}
	for _, v := range after.Template.Spec.Volumes {
		volumes = append(volumes, v.Name)
	}
	matches(t, strings.Join(variables, " "), `STATE_DIR NOWSTREAM_ADMIN_TOKEN_FILE SERVICENOW_CLIENT_SECRET_FILE HTTPS_PROXY$`)
	equal(t, "volumes", strings.Join(volumes, " "), "config secrets state ca")
	equal(t, "claims", len(after.Claims), 0)

	equal(t, "monitors by default", len(plain["ServiceMonitor"]), 0)
	var jobs []string
	for _, service := range changed["Service"] {
		if selects(changed["ServiceMonitor"][0].Spec.Selector.MatchLabels, service.Metadata.Labels) {
			jobs = append(jobs, service.Metadata.Name)
		}
	}
	equal(t, "the scraped services", strings.Join(jobs, " "), "nowstream-prod")

	helm(s, "template", chart, "--set", "image=nowstream:1").Exits(1).Says("--set-file config=")
	helm(s, "template", chart, "--set", "image=nowstream:1,config=x,replicaCount=3").Exits(1).Says("replicaCount")
}
