package e2e_test

import (
	"io"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

const waitsForPassword = `login was refused; waiting`

func TestWorkersWithAWrongPasswordWaitForTheRightOne(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	s.Instance.Configure(func(b *simulator.Behavior) { b.LockOutAfter = 5 })
	file := s.File("password", simulator.SecretMarker+"wrong")
	s = s.With(listening, "SERVICENOW_PASSWORD=", "SERVICENOW_PASSWORD_FILE="+file)
	first, second := s.Start("run"), s.Start("run")
	second.Await(waitsForPassword)
	address := first.Await(`"url":"(http://[^"]+)/health"`)
	for path, want := range map[string]int{"/": 200, "/health": 503, "/connectors": 503} {
		reply, err := http.Get(address + path)
		must(t, err)
		body, err := io.ReadAll(reply.Body)
		must(t, err)
		must(t, reply.Body.Close())
		if equal(t, path, reply.StatusCode, want); want != 200 {
			matches(t, string(body), `check username and password`)
		}
	}
	second.Signal(syscall.SIGTERM)
	second.Exits(1)

	must(t, os.WriteFile(file, []byte(simulator.DefaultPassword+"\n"), 0o600))
	first.API()
	equal(t, "failed logins", s.Instance.Counters().FailedLogins, 4)
	first.Stop()
}

func TestAHangupTriesARefusedPasswordAgain(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	s.Instance.Configure(func(b *simulator.Behavior) { b.RestrictBasicLogin = true })
	worker := s.With(listening).Start("run")
	worker.Await(waitsForPassword + `.*snc_basic_auth_api_access`)
	s.Instance.SetUser(simulator.User{Name: simulator.DefaultUsername, Password: simulator.DefaultPassword, BasicAuthRole: true})
	worker.Signal(syscall.SIGHUP)
	worker.API()
	worker.Stop()
}

func TestCheckNamesAScopeOnce(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "problem")
	s.Instance.SetClient(simulator.Client{ID: "scoped", Secret: simulator.DefaultClientSecret, User: simulator.DefaultUsername, SecurelyScoped: true})
	s.With("SERVICENOW_CLIENT_ID=scoped", "SERVICENOW_CLIENT_SECRET="+simulator.DefaultClientSecret).
		Start("check").Exits(1).Says("Auth Scopes", "Not ready: 1 problem")
}
