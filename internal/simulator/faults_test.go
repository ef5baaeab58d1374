package simulator_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/nowstream/nowstream/internal/simulator"
)

type fault = simulator.Fault

func TestFaultsFireOnceAndHeal(t *testing.T) {
	r := withItems(t, simulator.Options{})
	list := func() response { return r.get("table/item", "fields=name", "query=sys_id>a") }
	healthy := list().body
	for _, c := range []struct {
		fault  fault
		status int
		text   string
	}{
		{fault{Kind: simulator.Hibernating}, 200, "Your instance is hibernating"},
		{fault{Kind: simulator.NotRun}, 202, ""},
		{fault{Kind: simulator.RateLimited, Delay: time.Minute}, 429, "Rate limit exceeded"},
		{fault{Kind: simulator.ServerError}, 500, `"status":"failure"`},
		{fault{Kind: simulator.GatewayError, Status: 503}, 503, "<html>"},
		{fault{Kind: simulator.Unauthorized}, 401, "User Not Authenticated"},
		{fault{Kind: simulator.ErrorAfterHalf, AboveLimit: 100}, 200, `{"name":"x^y"},""],"error":{"message":"Transaction cancelled`},
		{fault{Kind: simulator.BrokenJSON}, 200, `{"name":""]}`},
		{fault{Kind: simulator.PoisonRow, IDs: []string{"c"}}, 200, `{"name":"banana"},""],"error"`},
		{fault{Kind: simulator.EmptyObject, IDs: []string{"c"}}, 200, `{"name":"banana"},{},`},
		{fault{Kind: simulator.InvalidUTF8}, 200, "\"\xff\xc3banana"},
		{fault{Kind: simulator.RangeIgnored, Columns: []string{"sys_id"}}, 200, "Apple"},
		{fault{Kind: simulator.RangeEmpty}, 200, `{"result":[]}`},
		{fault{Kind: simulator.RangeRefused}, 403, "Insufficient rights"},
	} {
		t.Run(string(c.fault.Kind), func(t *testing.T) {
			c.fault.Table, c.fault.Times = "item", 1
			injected := r.Inject(c.fault)
			equal(t, r.ids("owner", "query=sys_id>a"), "ann")
			got := list()
			equal(t, got.status, c.status)
			contains(t, got.body, c.text)
			equal(t, list().body, healthy)
			equal(t, injected.Fired(), 1)
		})
	}
	equal(t, r.Counters().FailedLogins, 0)
}

func TestFaultLimits(t *testing.T) {
	r := withItems(t, simulator.Options{})
	big := r.Inject(fault{Kind: simulator.ServerError, AboveLimit: 2, Skip: 1})
	equal(t, []int{r.get("table/item", "limit=3").status, r.get("table/item", "limit=2").status, r.get("table/item", "limit=3").status},
		[]int{200, 200, 500})
	big.Clear()

	sometimes := r.Inject(fault{Kind: simulator.RateLimited, Probability: 0.5})
	for range 100 {
		equal(t, r.get("table/item").header.Get("Retry-After"), "")
	}
	equal(t, sometimes.Fired(), r.Counters().ByStatus[429])
	equal(t, sometimes.Fired() > 30 && sometimes.Fired() < 70, true)
}

func TestPoisonRows(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.Inject(fault{Kind: simulator.PoisonRow, IDs: []string{"a"}})
	equal(t, r.ids("item"), "a b c d e")
	equal(t, r.get("table/item/a").status, 500)
	equal(t, r.get("table/item/b").status, 200)
	equal(t, json.Valid([]byte(r.get("table/item").body)), true)

	r.Inject(fault{Kind: simulator.PoisonID, IDs: []string{"a"}})
	contains(t, r.get("table/item", "fields=sys_id").body, `{"result":[""],"error"`)
}

func TestInvalidUTF8KeepsTheJSONWhole(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.Inject(fault{Kind: simulator.InvalidUTF8, Columns: []string{"owner"}})
	for _, mode := range []string{"false", "true", "all"} {
		body := r.get("table/item", "display_value="+mode).body
		equal(t, []bool{utf8.ValidString(body), json.Valid([]byte(body))}, []bool{false, true})
	}
}

func TestCutConnection(t *testing.T) {
	r := withItems(t, simulator.Options{})
	r.Inject(fault{Kind: simulator.CutConnection})
	equal(t, r.get("table/item").err, io.ErrUnexpectedEOF)

	server := httptest.NewServer(r.Instance)
	defer server.Close()
	request := r.request("GET", target("table/item"), "")
	request.URL.Scheme, request.URL.Host = "http", server.Listener.Addr().String()
	answer, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = answer.Body.Close() }()
	_, err = io.ReadAll(answer.Body)
	equal(t, errors.Is(err, io.ErrUnexpectedEOF), true)
}

func TestWaitsInVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{Behavior: behavior{PageLatency: time.Second, RowLatency: time.Millisecond}})
		took := func(params ...string) time.Duration {
			started := time.Now()
			r.rows("item", params...)
			return time.Since(started)
		}
		r.Inject(fault{Kind: simulator.MissingIndex, Delay: time.Minute})
		equal(t, took(), 1005*time.Millisecond)
		equal(t, took("query=ORDERBYsys_updated_on"), 61005*time.Millisecond)

		r.Inject(fault{Kind: simulator.StalledBody})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		stalled := r.send(r.request("GET", target("table/item"), "").WithContext(ctx))
		contains(t, stalled.body, `{"result":[`)
		equal(t, stalled.err != nil, true)

		go r.Close()
		equal(t, r.get("table/item").status == 200, false)
	})
}

func TestQueues(t *testing.T) {
	for name, c := range map[string]struct {
		cookie               bool
		semaphores, requests int
		want                 map[int]int
		took                 time.Duration
	}{
		"own sessions":   {false, 0, 15, map[int]int{200: 15}, time.Second},
		"shared session": {true, 0, 15, map[int]int{200: 11, 202: 4}, 11 * time.Second},
		"semaphores":     {false, 4, 60, map[int]int{200: 54, 429: 6}, 14 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := withItems(t, simulator.Options{Behavior: behavior{PageLatency: time.Second, Semaphores: c.semaphores}})
				cookie := r.get("table/item").header.Get("Set-Cookie")
				r.ResetCounters()
				started := time.Now()
				var clients sync.WaitGroup
				for range c.requests {
					request := r.request("GET", target("table/item"), "")
					if c.cookie {
						request.Header.Set("Cookie", cookie)
					}
					clients.Go(func() { r.send(request) })
				}
				clients.Wait()
				equal(t, r.Counters().ByStatus, c.want)
				equal(t, time.Since(started), c.took)
			})
		})
	}
}

func TestHourlyRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withItems(t, simulator.Options{Behavior: behavior{RequestsPerHour: 1}})
		equal(t, r.get("table/item").header.Get("X-RateLimit-Limit"), "1")
		time.Sleep(59 * time.Minute)
		refused := r.get("table/item")
		equal(t, refused.status, 429)
		equal(t, refused.header.Get("Retry-After"), "60")
		time.Sleep(time.Minute)
		equal(t, r.get("table/item").status, 200)
	})
}
