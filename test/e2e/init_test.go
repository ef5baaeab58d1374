package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/config/starter"
	"github.com/nowstream/nowstream/test/e2e"
)

func TestInitWritesSettingsThatPassTheChecks(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t).With("NOWSTREAM_TABLES=")
	for _, consumer := range starter.Consumers {
		path := filepath.Join(t.TempDir(), "nowstream.yaml")
		e2e.Start(t, nil, "init", "incident,sys_user", "Problem", "--consumer", consumer.Name, "-c", path).Exits(0)
		e2e.Start(t, nil, "check", "--offline", "-c", path).Exits(0).Says("0 problems, 0 warnings")

		text, err := os.ReadFile(path)
		must(t, err)
		if example := regexp.MustCompile(`examples/consumers/[\w.-]+`).Find(text); example != nil {
			_, err := os.Stat("../../" + string(example))
			must(t, err)
		}
		// What it suggests in comments holds too, against the instance.
		uncommented := regexp.MustCompile(`# (\w+: )`).ReplaceAllString(string(text), "$1")
		matches(t, uncommented, `(?m)^    filter: `)
		matches(t, s.Run("payload", "incident", "-c", s.File("nowstream.yaml", uncommented), "--json").Stdout(), `sys_id`)
	}
}

func TestInitKeepsWhatItIsGivenAsText(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "nowstream.yaml")
	e2e.Start(t, nil, "init", "%", "--instance", "acme", "--username", "*kafka: #1\nname: x", "--brokers", "a:1,b:2", "-c", path).Exits(0)
	before, err := os.ReadFile(path)
	must(t, err)
	matches(t, string(before), `(?s)url: acme\n  username: "\*kafka: #1\\nname: x"\n.*brokers: a:1,b:2\n.*table: '%'`)

	refused(t, e2e.Start(t, nil, "init", "incident", "-c", path), 2, `exists already`)
	after, err := os.ReadFile(path)
	must(t, err)
	equal(t, "the file", string(after), string(before))

	refused(t, e2e.Start(t, nil, "init", "-c", "-"), 2, `no table`)
	refused(t, e2e.Start(t, nil, "init", "Change Request", "-c", "-"), 2, `not the label`)
	refused(t, e2e.Start(t, nil, "init", "incident", "--consumer", "postgres", "-c", "-"), 2, `postgres.*jdbc`)
}

func TestCheckOfflineNeedsNoServerAndNoSecret(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	offline := func(yaml string) *e2e.Process {
		addresses := []string{"SERVICENOW_URL=" + s.Config.ServiceNow.URL, "KAFKA_BROKERS=" + s.Brokers}
		return e2e.Start(t, addresses, "check", "--offline", "-c", s.File("nowstream.yaml", yaml))
	}
	offline(`
servicenow: {username: kafka, password_file: /absent/password}
privacy: {sys_user.email: hash}
streams: [{table: incident, mask: {description: hash}, mask_key_file: /absent/key}]
shares: [{name: feed, mask: {id: hash}, mask_key_file: /absent/key, endpoint: {url: /api/x_acme/feed, items: $.result}}]`).Exits(0).Says("0 problems")

	offline("streams: [{table: incident, filter: priorityNOTIN1}]").Exits(2).Says("line 1", "priorityNOT IN1")
	offline("streams: [{table: incident, skip_if: 'priority >'}]").Exits(1).Says("stream incident", "skip_if")
	offline("shares: [{name: feed, endpoint: {url: '/api/x_acme/{{ 1 + }}', items: $.result}}]").Exits(1).Says("share feed")
	offline(`
defaults: {on_filter_exit: delete}
streams: [{table: incident, filter: a=1}, {table: incident, name: other, filter: a=2}]`).Exits(1).Says("could delete the other's rows")
	offline("").Exits(1).Says("no stream")
	equal(t, "requests to the instance", len(s.Instance.Requests()), 0)
}

func TestCheckNamesTheProxy(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) }))
	defer proxy.Close()
	s := e2e.Seeded(t, "incident").With("NO_PROXY=", "no_proxy=", "HTTPS_PROXY="+strings.Replace(proxy.URL, "//", "//squid:tentacles@", 1))
	if out := s.Start("check"); strings.Contains(out.Exits(0).Stdout(), "proxy") {
		t.Errorf("no proxy serves a loopback address:\n%s", out.Stdout())
	}
	p := s.With("SERVICENOW_URL=https://acme.invalid", "SERVICENOW_RETRIES=0").Start("check").Exits(1).Says("acme.invalid go through the proxy "+proxy.URL, "HTTPS_PROXY")
	equal(t, "the proxy's password is shown", strings.Contains(p.Stdout()+p.Stderr(), "tentacles"), false)
}
