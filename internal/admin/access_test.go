package admin_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/internal/status"
)

const (
	pause     = "PUT /connectors/incident/pause"
	token     = "s3cret-token"
	withToken = "admin_token: " + token
)

// refusesChanges tries every route that is not a read, so that a new one cannot be left unguarded.
func (w *worker) refusesChanges(code int, word string, headers ...string) {
	w.t.Helper()
	fill := strings.NewReplacer("{name}", "incident", "{task}", "0", "{class}", "nowstream", "{logger}", "root")
	for _, route := range admin.Routes() {
		if !strings.HasPrefix(route, "GET ") && !strings.HasSuffix(route, "/validate") {
			w.ask(fill.Replace(route), headers...).refuses(code, word)
		}
	}
	w.ask("GET /connectors/incident/status", headers...).is(200, statusOf("incident", "RUNNING"))
	equal(w.t, w.requests(), nil)
}

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func TestOffLoopbackChangesNeedAToken(t *testing.T) {
	w := start(t, setup{public: true})
	w.refusesChanges(403, "set admin_token")
	w.refusesChanges(403, "set admin_token", "Authorization: Bearer ", "Host: localhost:8083")
}

func TestATokenThatIsSetIsAlwaysNeeded(t *testing.T) {
	for _, public := range []bool{true, false} {
		w := start(t, setup{public: public, file: withToken})
		w.refusesChanges(401, "admin_token")
		for _, wrong := range []string{"Authorization: Bearer " + token[1:], "Authorization: " + token, basic(token, ""), basic("admin", token+"x")} {
			equal(t, w.ask(pause, wrong).refuses(401).header.Get("WWW-Authenticate"), `Bearer realm="nowstream"`)
		}
		w.refusesChanges(403, "another origin", basic("", token), "Sec-Fetch-Site: cross-site")
		for _, right := range []string{"Authorization: Bearer " + token, "Authorization: bearer " + token, basic("anyone", token)} {
			w.ask(pause, right, "Host: connect.example.com").isEmpty(202)
		}
	}
}

func TestValidationIsARead(t *testing.T) {
	for _, file := range []string{"", withToken} {
		w := start(t, setup{public: true, file: file})
		for _, path := range []string{"validate", "validate/"} {
			w.ask(`PUT /connector-plugins/nowstream/config/`+path+` {"table": "incidnet"}`).has(200).at("error_count", `1`)
		}
	}
}

func TestTokenFileIsReadEachTime(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(file, []byte(token+"\n"), 0o600))
	w := start(t, setup{public: true, file: "admin_token_file: " + strconv.Quote(file)})
	w.ask(pause, basic("", token)).has(202)
	check(t, os.WriteFile(file, []byte("s3cret-rotated"), 0o600))
	w.ask(pause, basic("", token)).refuses(401)
	w.ask(pause, basic("", "s3cret-rotated")).has(202)
	check(t, os.WriteFile(file, nil, 0o600))
	w.ask(pause).refuses(500, "cannot be read")
	check(t, os.Remove(file))
	w.ask(pause).refuses(500, "cannot be read")
}

func TestOnLoopbackOtherOriginsChangeNothing(t *testing.T) {
	w := start(t, setup{})
	w.refusesChanges(403, "another origin", "Sec-Fetch-Site: cross-site")
	w.refusesChanges(403, "another origin", "Sec-Fetch-Site: same-site")
	w.refusesChanges(403, "another origin", "Origin: http://localhost:3000")
	for _, rebound := range []string{"example.com:8083", "localhost.example.com", "127.0.0.1.example.com"} {
		w.refusesChanges(403, "addressed to localhost", "Host: "+rebound, "Origin: http://"+rebound, "Sec-Fetch-Site: same-origin")
	}
	for _, host := range []string{"localhost:8083", "LOCALHOST", "127.0.0.1:8083", "[::1]:8083"} {
		w.ask(pause, "Host: "+host).isEmpty(202)
		w.ask(pause, "Host: "+host, "Origin: http://"+host, "Sec-Fetch-Site: same-origin").isEmpty(202)
	}
	equal(t, w.store.Target("incident"), status.Paused)
}
