package transport

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

func TestBulkFillsEveryConnectionAndEachHasItsOwnSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sessions atomic.Int32
		var busy sync.Map
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			session, err := req.Cookie("JSESSIONID")
			if err != nil {
				session = &http.Cookie{Name: "JSESSIONID", Value: fmt.Sprint(sessions.Add(1)), Path: "/"}
				http.SetCookie(w, session)
			}
			if _, shared := busy.LoadOrStore(session.Value, true); shared {
				t.Errorf("two requests at once in session %s", session.Value)
			}
			time.Sleep(time.Second)
			busy.Delete(session.Value)
		}))
		start := time.Now()
		together(100, func(int) { mustFetch(t, r.Client, Request{Path: incidents.Path, Bulk: true}) })
		// One second for the login, then 25 rounds of four: fewer would break the cap, more would waste it.
		if took := time.Since(start); took != 26*time.Second || sessions.Load() != 4 {
			t.Errorf("took %s in %d sessions, want 26s in 4", took, sessions.Load())
		}
	})
}

func TestLiveGoesFirstWithoutStarvingBulk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order record[string]
		r := newRig(t, loggedIn(func(_ http.ResponseWriter, req *http.Request) {
			order.add(path.Base(req.URL.Path))
			time.Sleep(time.Second)
		}), connections(1))
		arrivals := strings.Fields("B0 B1 B2 B3 L1 L2 L3 L4 L5 L6 L7 L8 L9")
		together(len(arrivals), func(i int) {
			time.Sleep(time.Duration(i) * time.Millisecond)
			mustFetch(t, r.Client, Request{Path: "/" + arrivals[i], Bulk: arrivals[i][0] == 'B'})
		})
		if got, want := strings.Join(order.all(), " "), "B0 L1 L2 L3 L4 B1 L5 L6 L7 L8 B2 L9 B3"; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestNoHourExceedsTheBudget(t *testing.T) {
	for _, budget := range []int{1, 7, 300} {
		t.Run(strconv.Itoa(budget), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var times record[time.Time]
				r := newRig(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { times.add(time.Now()) }),
					func(cfg *config.ServiceNow, _ *Options) { cfg.MaxRequestsPerHour = budget })
				var paced atomic.Bool
				ctx := WithWaiter(t.Context(), func(reason string, _ time.Time) {
					if strings.Contains(reason, "max_requests_per_hour") {
						paced.Store(true)
					}
				})
				together(3, func(int) {
					for range budget {
						if _, err := fetch(ctx, r.Client, incidents); err != nil {
							t.Error(err)
						}
					}
				})
				at := times.all()
				for i := budget; i < len(at); i++ {
					if span := at[i].Sub(at[i-budget]); span < time.Hour || span > 62*time.Minute {
						t.Fatalf("request %d came %s after request %d", i, span, i-budget)
					}
				}
				if len(at) != 3*budget+1 || !paced.Load() {
					t.Errorf("%d requests; said why: %v", len(at), paced.Load())
				}
			})
		})
	}
}

func TestClockIsNeverAheadTightensAndStepsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var skew atomic.Int64
		instance := func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(10 * time.Millisecond)
			w.Header().Set("Date", instance().UTC().Format(http.TimeFormat))
			time.Sleep(10 * time.Millisecond)
		}))
		random := rand.New(rand.NewPCG(1, 2))
		for _, offset := range []time.Duration{90300 * time.Millisecond, -90700 * time.Millisecond, time.Hour} {
			skew.Store(int64(offset))
			var behind time.Duration
			for range 100 {
				mustFetch(t, r.Client, incidents)
				time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
				if behind = instance().Sub(r.Now()); behind < 0 || behind > 1020*time.Millisecond {
					t.Fatalf("skew %s: %s behind the instance", offset, behind)
				}
			}
			if behind > 100*time.Millisecond || r.Now().Location() != time.UTC {
				t.Errorf("skew %s: still %s behind, at %s", offset, behind, r.Now())
			}
		}
	})
}
