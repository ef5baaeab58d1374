package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/testtool"
)

func TestTheDemosLinesWorkAsPasted(t *testing.T) {
	t.Parallel()
	shell := testtool.Path(t, "sh")
	testtool.Path(t, "kcat")
	testtool.Path(t, "curl")
	demo := e2e.Start(t, nil, "demo")
	demo.Await("Live changes")

	kcat := e2e.StartProgram(t, nil, shell, "-c", "exec "+demo.Await(`(?m)^  (kcat .*)$`))
	kcat.Await("table_name=incident")
	id := e2e.StartProgram(t, nil, shell, "-c", demo.Await(`(?m)^  (curl .*)$`)).Exits(0).Await(`"sys_id":"(\w+)"`)
	demo.Await(`insert +incident +INC\d+ +Hello from curl`)
	kcat.Await(id + ` .*action=insert.*\n.*Hello from curl`)
	e2e.StartProgram(t, nil, shell, "-c", strings.NewReplacer(
		"curl ", "curl -X PATCH ", `"short_description":"Hello from curl"`, `"state":"6","work_notes":"Turned it off and on"`, "/incident?", "/incident/"+id+"?",
	).Replace(demo.Await(`(?m)^  (curl .*Hello.*)$`))).Exits(0)
	demo.Await(`note +incident +\w+ +Turned it off and on`)
	demo.Await(`state +incident +\w+ +1 → 6 by admin`)

	e2e.StartProgram(t, nil, shell, "-c", demo.Await(`(?m)^  (export .*)$`)+`; "$0" status && "$0" payload incident`, e2e.Binary()).
		Exits(0).Says("RUNNING", "servicenow.incident")
	matches(t, call(t, "GET", demo.Await(`Status page +(\S+)`), "", http.StatusOK), `(?i)<html`)
	matches(t, call(t, "GET", demo.Await(`Registry +(\S+)`)+"/subjects", "", http.StatusOK), `servicenow\.sys_user-value`)
	demo.Signal(os.Interrupt)
	demo.Exits(0).Says("Received after the backfill")
}

func TestASecondDemoFindsOtherPortsAndIgnoresTheEnvironment(t *testing.T) {
	t.Parallel()
	first := e2e.Start(t, nil, "demo")
	first.Await("Status page")
	s := e2e.Seeded(t, "problem")
	second := e2e.Start(t, s.Settings, "demo", "--duration", "1s").Exits(0)
	for _, server := range []string{"Instance", "Broker", "Registry", "Status page"} {
		address := server + ` +(?:http://)?(127\.0\.0\.1:\d+)`
		if first.Await(address) == second.Await(address) {
			t.Errorf("both demos have the same %s", server)
		}
	}
	matches(t, second.Stdout(), `servicenow\.incident +5,000 rows as json`)
	equal(t, "standard error", second.Stderr(), "")
	equal(t, "requests to the environment's instance", s.Instance.Counters().Requests, 0)
	first.Await(`update +incident +INC\d+ +\w+ .* → `)
	first.Stop()
}

// simulate starts an instance, and returns the site with the settings that it printed.
func simulate(s *e2e.Site, flags ...string) (*e2e.Site, *e2e.Process) {
	p := e2e.Start(s.T, nil, append([]string{"simulate", "--listen", "127.0.0.1:0"}, flags...)...)
	printed := p.Await(`(?s)export (.*PASSWORD=\S+)`)
	return s.With(strings.Fields(strings.ReplaceAll(printed, "export", ""))...), p
}

func TestASimulatedInstanceIsStreamedThroughFaults(t *testing.T) {
	t.Parallel()
	s, instance := simulate(e2e.Seeded(t, "incident"), "--rows", "700", "--seed", "5", "--username", "kafka", "--password", "hunter2",
		"--fault", "cut-connection=0.1")
	equal(t, "the password is printed", strings.Contains(instance.Stdout(), "hunter2"), false)
	s.With("SERVICENOW_PASSWORD=hunter2", "NOWSTREAM_PAGE_SIZE=50", "SERVICENOW_RETRIES=10").Run("run", "--once")
	equal(t, "messages", len(s.Messages(s.Topic("incident"))), 700)
	instance.Stop()

	for seed, same := range map[string]bool{"5": true, "6": false} {
		other, _ := simulate(s, "--rows", "700", "--seed", seed)
		id := e2e.Decode[payload](other.Run("payload", "incident", "--json")).Key
		equal(t, "seed "+seed+" gives the same rows", lastAbout(s, "incident", id).Key == id, same)
	}
}

func TestASimulatedInstanceHasActivity(t *testing.T) {
	t.Parallel()
	s, _ := simulate(e2e.Seeded(t, "incident").With(brisk...), "--rows", "20", "--activity", "20")
	s.Start("run")
	e2e.Until(t, "live changes arrive", func() bool { return len(idsFrom(s, "incident", "live")) > 5 })
}

func TestCheckFindsTheSimulatedLockDowns(t *testing.T) {
	t.Parallel()
	s, _ := simulate(e2e.Seeded(t, "incident", "problem", "sys_user"),
		"--deny", "sys_audit_delete", "--hide-rows", "problem", "--hide-column", "incident.caller_id", "--time-zone", "Asia/Tokyo")
	s.Start("check").Exits(1).Says("sys_audit_delete", "stream problem", "caller_id", "GMT")
}
