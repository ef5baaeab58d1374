package transport

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var heavyRead = Request{Path: incidents.Path, Bulk: true, Kind: "incidents"}

// loadedInstance answers after a second, and claims what a test tells it to.
type loadedInstance struct {
	queued, extra atomic.Int64 // durations
	refuse        atomic.Int32
	inFlight      atomic.Int32
	served        atomic.Int32
}

func (in *loadedInstance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == probePath {
		answer(w, http.StatusOK, emptyPage)
		return
	}
	if in.refuse.Add(-1) >= 0 {
		answer(w, http.StatusTooManyRequests, "")
		return
	}
	in.inFlight.Add(1)
	defer in.inFlight.Add(-1)
	queued := time.Duration(in.queued.Load())
	time.Sleep(time.Second + queued + time.Duration(in.extra.Load()))
	in.served.Add(1)
	w.Header().Set("Server-Timing", fmt.Sprintf("sem_wait;dur=%d, sesh_wait;dur=0", queued.Milliseconds()))
}

// fewest watches for a while, and returns the fewest requests that it saw in flight.
func (in *loadedInstance) fewest(period time.Duration) int32 {
	// Requests end on whole milliseconds, and no look falls on the moment between one and the next.
	const step = time.Second/2 + time.Nanosecond
	fewest := int32(math.MaxInt32)
	for end := time.Now().Add(period); time.Now().Before(end); {
		time.Sleep(step)
		fewest = min(fewest, in.inFlight.Load())
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Millisecond).Add(time.Millisecond)))
	return fewest
}

// underLoad runs a test while more heavy reads wait than the client has connections.
func underLoad(t *testing.T, test func(t *testing.T, r *rig, in *loadedInstance)) {
	synctest.Test(t, func(t *testing.T) {
		in := &loadedInstance{}
		r := newRig(t, in)
		ctx, cancel := context.WithCancel(t.Context())
		var readers sync.WaitGroup
		for range 8 {
			readers.Go(func() {
				for ctx.Err() == nil {
					_, _ = fetch(ctx, r.Client, heavyRead)
				}
			})
		}
		time.Sleep(time.Minute + 100*time.Millisecond)
		if fewest := in.fewest(10 * time.Second); fewest != 4 {
			t.Errorf("%d reads in flight on a calm instance, want 4", fewest)
		}
		test(t, r, in)

		in.queued.Store(0)
		in.extra.Store(0)
		time.Sleep(2 * time.Minute)
		if fewest := in.fewest(10 * time.Second); fewest != 4 {
			t.Errorf("%d reads in flight once the instance is calm again, want 4", fewest)
		}
		cancel()
		readers.Wait()
		time.Sleep(time.Minute)
	})
}

func TestHeavyReadsGiveWayToABurstAndNotForEver(t *testing.T) {
	underLoad(t, func(t *testing.T, r *rig, in *loadedInstance) {
		in.queued.Store(int64(time.Second))
		time.Sleep(20 * time.Second)
		before := in.served.Load()
		time.Sleep(time.Minute)
		if served := in.served.Load() - before; served > 4 {
			t.Errorf("%d heavy reads in a minute of queueing", served)
		}
		sent := time.Now()
		mustFetch(t, r.Client, incidents)
		if took := time.Since(sent); took != 2*time.Second {
			t.Errorf("a live read took %s, and the instance only 2s", took)
		}
		time.Sleep(longestBurst)
		if fewest := in.fewest(time.Minute); fewest != 1 {
			t.Errorf("%d reads in flight on an instance that stays full, want 1", fewest)
		}
	})
}

func TestHeavyReadsFallWhenTheInstanceSlowsDown(t *testing.T) {
	underLoad(t, func(t *testing.T, _ *rig, in *loadedInstance) {
		in.extra.Store(int64(4 * time.Second))
		if fewest := in.fewest(30 * time.Second); fewest < 1 || fewest > 2 {
			t.Errorf("%d reads in flight, want 1 or 2", fewest)
		}
	})
}

func TestHeavyReadsHalveAfterA429(t *testing.T) {
	underLoad(t, func(t *testing.T, r *rig, in *loadedInstance) {
		r.scheduler.mu.Lock()
		refusal := &permit{sent: sample{heavy: true, cuts: r.scheduler.heavy.cuts, heavyReads: 4, took: time.Second, refused: true}}
		r.scheduler.mu.Unlock()
		// Replies to requests that were in flight together count once.
		r.scheduler.observe(refusal, refusal.sent)
		r.scheduler.observe(refusal, refusal.sent)
		if fewest := in.fewest(3 * time.Second); fewest != 2 {
			t.Errorf("%d reads in flight, want 2", fewest)
		}
		time.Sleep(time.Minute)
		in.refuse.Store(1)
		time.Sleep(5 * time.Second)
		r.scheduler.mu.Lock()
		defer r.scheduler.mu.Unlock()
		if cuts := r.scheduler.heavy.cuts; cuts != 2 {
			t.Errorf("the limit fell %d times, want 2", cuts)
		}
	})
}

func TestSemaphoreWait(t *testing.T) {
	const untold = -1
	for header, want := range map[string]time.Duration{
		"sem_wait;dur=12, sesh_wait;dur=7":             12 * time.Millisecond,
		`t;desc="a", sesh_wait;dur=7, sem_wait; dur=0`: 0,
		`sem_wait;desc="queue";dur=1.5`:                1500 * time.Microsecond,
		"sem_wait;dur=1e300":                           time.Hour,
		"":                                             untold,
		"sesh_wait;dur=7":                              untold,
		"sem_wait;dur=NaN":                             untold,
		"sem_wait;dur=-3":                              untold,
	} {
		got, told := semaphoreWait(http.Header{"Server-Timing": {header}})
		if told != (want != untold) || got != max(want, 0) {
			t.Errorf("%q: got %s, %v", header, got, told)
		}
	}
}
