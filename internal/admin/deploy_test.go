package admin_test

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/config"
)

// A misspelt variable is ignored, so only loading what the manifest sets shows that it works.
func TestKubernetesManifestConfiguresAWorker(t *testing.T) {
	manifest := string(must(os.ReadFile("../../examples/deploy/kubernetes.yaml")))
	var files map[string]string
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var object struct {
			Kind string
			Data map[string]string
		}
		check(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind == "ConfigMap" {
			files = object.Data
		}
	}
	env, secrets := map[string]string{}, t.TempDir()
	for _, found := range regexp.MustCompile(`name: ([A-Z_]+)(?:, value: (.*)\})?`).FindAllStringSubmatch(manifest, -1) {
		env[found[1]] = "nowstream-0"
		if name := path.Base(found[2]); found[2] != "" {
			env[found[1]] = filepath.Join(secrets, name)
			check(t, os.WriteFile(env[found[1]], []byte("the file "+name), 0o600))
		}
	}
	cfg := must(config.Parse([]byte(files["nowstream.yaml"]), env))
	check(t, cfg.Require(config.NeedInstance, config.NeedKafka))
	equal(t, strings.Contains(manifest, "{name: state, mountPath: "+path.Dir(cfg.StateDir)+"}"), true)
	equal(t, cfg.WorkerID, "nowstream-0")
	equal(t, must(cfg.ServiceNow.Password.Reveal()), "the file servicenow-password")
	equal(t, must(cfg.AdminToken.Reveal()), "the file admin-token")

	w := start(t, setup{public: true, file: withToken})
	probes := regexp.MustCompile(`httpGet: \{path: (\S+),`).FindAllStringSubmatch(manifest, -1)
	equal(t, len(probes), 3)
	for _, probe := range probes {
		w.ask("GET " + probe[1]).has(200)
	}
}
