package transport

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

func TestASecondLoginSharesTheLimitsAndNoSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inFlight atomic.Int32
		var arrivals record[time.Time]
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			arrivals.add(time.Now())
			if n := inFlight.Add(1); n > 2 {
				t.Errorf("%d requests at once", n)
			}
			user, _, _ := req.BasicAuth()
			if session, err := req.Cookie("session"); err == nil && session.Value != user {
				t.Errorf("%s sent the cookie of %s", user, session.Value)
			}
			time.Sleep(time.Second)
			inFlight.Add(-1)
			http.SetCookie(w, &http.Cookie{Name: "session", Value: user, Path: "/"})
			answer(w, http.StatusOK, emptyPage)
		}), connections(2), func(cfg *config.ServiceNow, _ *Options) { cfg.MaxRequestsPerHour = 600 })
		cfg, opts := settings("http://acme.test"), r.opts
		cfg.Username, opts.Beside = "guest", r.Client
		guest := open(t, cfg, opts)

		together(700, func(i int) { mustFetch(t, []*Client{r.Client, guest}[i%2], incidents) })
		if sent := arrivals.all(); sent[600].Sub(sent[0]) < time.Hour {
			t.Errorf("601 requests in %s", sent[600].Sub(sent[0]))
		}
		if guest.Collector() != r.Collector() {
			t.Error("the second login's requests are counted apart")
		}
		time.AfterFunc(time.Second, guest.Close)
		together(5, func(int) { mustFetch(t, r.Client, incidents) })
	})
}
