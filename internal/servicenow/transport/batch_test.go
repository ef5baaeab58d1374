package transport

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

// batchServer answers each request with the last part of its path.
type batchServer struct {
	sizes   record[int]
	singles atomic.Int32
	// whole may give a status for the nth batch, item for one item in it; zero serves as usual.
	whole func(n int) int
	item  func(n, position int) int
}

const unserviced = -1

func (s *batchServer) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/api/now/v1/batch" {
		s.singles.Add(1)
		w.Header().Set("X-Total-Count", path.Base(r.URL.Path))
		answer(w, 200, path.Base(r.URL.Path))
		return
	}
	var asked struct {
		Items []itemRequest `json:"rest_requests"`
	}
	_ = json.NewDecoder(r.Body).Decode(&asked)
	n := s.sizes.add(len(asked.Items))
	if s.whole != nil && s.whole(n) != 0 {
		answer(w, s.whole(n), "{}")
		return
	}
	var served []servedItem
	for position, item := range asked.Items {
		name, status := path.Base(item.URL), 200
		if s.item != nil && s.item(n, position) != 0 {
			status = s.item(n, position)
		}
		if status != unserviced {
			served = append(served, servedItem{item.ID, status, []batchHeader{{"x-total-count", name}, {"Retry-After", "30"}}, []byte(name)})
		}
	}
	slices.Reverse(served)
	_ = json.NewEncoder(w).Encode(map[string][]servedItem{"serviced_requests": served})
}

func askAll(t *testing.T, c *Client, n int) {
	together(n, func(i int) {
		name := strconv.Itoa(i)
		err := c.Do(t.Context(), Request{Path: "/v2/table/" + name, Batchable: true}, func(reply *Reply) error {
			if body, _ := io.ReadAll(reply.Body); string(body) != name || reply.Header.Get("X-Total-Count") != name {
				return fmt.Errorf("got %q with %v", body, reply.Header)
			}
			return nil
		})
		if err != nil {
			t.Errorf("request %d: %v", i, err)
		}
	})
}

func when(holds bool, status int) int {
	if holds {
		return status
	}
	return 0
}

func TestBatches(t *testing.T) {
	for name, tc := range map[string]struct {
		requests int
		whole    func(n int) int
		item     func(n, position int) int
		sizes    []int
		singles  int32
		atLeast  time.Duration
	}{
		"a lone request": {requests: 1, singles: 1},
		"many":           {requests: 450, sizes: []int{50, 200, 200}},
		"out of time":    {requests: 30, item: func(_, i int) int { return when(i >= 10, unserviced) }, sizes: []int{10, 20, 30}},
		"never serviced": {requests: 5, item: func(int, int) int { return unserviced }, sizes: []int{5, 5}, singles: 5},
		"failed items":   {requests: 9, item: func(_, i int) int { return when(i < 2, 500) }, sizes: []int{9}, singles: 2},
		"limited items":  {requests: 9, item: func(n, _ int) int { return when(n == 1, 429) }, sizes: []int{9, 9}, atLeast: 30 * time.Second},
		"one failure":    {requests: 9, whole: func(n int) int { return when(n == 1, 500) }, sizes: []int{9, 9}},
		"a stray 401":    {requests: 9, whole: func(n int) int { return when(n == 1, 401) }, sizes: []int{9, 9}},
		"always failing": {requests: 9, whole: func(int) int { return 500 }, sizes: []int{9, 9}, singles: 9},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &batchServer{whole: tc.whole, item: tc.item}
				start := time.Now()
				askAll(t, newRig(t, loggedIn(server.serve)).Client, tc.requests)
				sizes := slices.Sorted(slices.Values(server.sizes.all()))
				if !slices.Equal(sizes, tc.sizes) || server.singles.Load() != tc.singles || time.Since(start) < tc.atLeast {
					t.Errorf("batches of %v and %d singles in %s, want %v and %d", sizes, server.singles.Load(), time.Since(start), tc.sizes, tc.singles)
				}
			})
		})
	}
}

func TestARefusedBatchAPIWarnsOnceAndIsTriedAgainLater(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404} {
		synctest.Test(t, func(t *testing.T) {
			server := &batchServer{whole: func(int) int { return status }}
			r := newRig(t, loggedIn(server.serve))
			askAll(t, r.Client, 5)
			tries := len(server.sizes.all())
			askAll(t, r.Client, 5)
			if len(server.sizes.all()) != tries {
				t.Errorf("%d: asked again at once", status)
			}
			time.Sleep(batchRefusedPause)
			askAll(t, r.Client, 5)
			if len(server.sizes.all()) != 2*tries || server.singles.Load() != 15 || r.logs.count("Batch API is refused") != 1 {
				t.Errorf("%d: batches %v, %d singles, log %q", status, server.sizes.all(), server.singles.Load(), r.logs.all())
			}
		})
	}
}

func TestBatchAPIOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &batchServer{}
		askAll(t, newRig(t, loggedIn(server.serve), func(cfg *config.ServiceNow, _ *Options) { cfg.BatchAPI = false }).Client, 5)
		if server.singles.Load() != 5 {
			t.Errorf("%d singles, want 5", server.singles.Load())
		}
	})
}

func TestAnOutageFailsABatchWithoutAFloodOfSingles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &batchServer{whole: func(int) int { return 503 }}
		r := newRig(t, loggedIn(server.serve))
		together(20, func(int) {
			told := false
			ctx := WithWaiter(t.Context(), func(string, time.Time) { told = true })
			if _, err := fetch(ctx, r.Client, Request{Path: "/x", Batchable: true}); err == nil || errors.Is(err, ErrBadReply) || !told {
				t.Errorf("got %v; said why: %v", err, told)
			}
		})
		if server.singles.Load() != 0 {
			t.Errorf("%d singles", server.singles.Load())
		}
	})
}

func TestAnItemThatTheReaderRejectsIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &batchServer{}
		r := newRig(t, loggedIn(server.serve))
		together(2, func(i int) {
			calls := 0
			err := r.Do(t.Context(), Request{Path: "/x", Batchable: true, Shrinkable: i == 0}, func(*Reply) error {
				if calls++; calls == 1 {
					return ErrBadReply
				}
				return nil
			})
			if errors.Is(err, ErrBadReply) != (i == 0) || calls != i+1 {
				t.Errorf("request %d: %v after %d calls", i, err, calls)
			}
		})
	})
}
