package transport

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestWhoWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(func(http.ResponseWriter, *http.Request) {}))
		// read begins a request that keeps so many bytes, and returns whether it has been served.
		read := func(account *Account, bytes int, bulk bool) func() bool {
			var served atomic.Bool
			go func() {
				_ = r.Do(t.Context(), Request{Path: incidents.Path, Account: account, Bulk: bulk}, func(*Reply) error {
					account.Charge(bytes)
					served.Store(true)
					return nil
				})
			}()
			synctest.Wait()
			return func() bool {
				synctest.Wait()
				return served.Load()
			}
		}
		expect := func(what string, served func() bool, want bool) {
			t.Helper()
			if served() != want {
				t.Fatalf("%s: served is %v", what, !want)
			}
		}

		slow, other, third := r.OpenPrefetchAccount(), r.OpenPrefetchAccount(), r.OpenPrefetchAccount()
		begun := slow.Prefetch()
		expect("a first prefetch", read(begun, 3*minMemoryBudget, true), true)
		more := read(slow.Prefetch(), 1, true)
		expect("a prefetch past the budget", more, false)
		expect("the rest of a read that has begun", read(begun, 1, true), true)
		expect("a prefetch by a reader that has nothing", read(other.Prefetch(), memoryReserve, true), true)
		pastReserve := read(third.Prefetch(), 1, true)
		expect("the same past the reserve", pastReserve, false)

		first, second := r.OpenAccount(), r.OpenAccount()
		expect("a small live read", read(second, 1, false), true)
		expect("a live read beside all those", read(first, minMemoryBudget, false), true)
		live := read(r.OpenAccount(), 1, false)
		expect("a live read while others wait for their commit", live, false)
		expect("a read that keeps nothing", read(nil, 0, false), true)

		expect("the rest of a live read", read(first, 1, false), true)
		rest := read(second, 1, false)
		expect("the rest of another", rest, false)

		first.Close()
		expect("the rest of the other, after that commit", rest, true)
		second.Close()
		expect("the live read after that commit", live, true)
		other.Close()
		expect("the prefetch once the reserve is free", pastReserve, true)
		expect("the slow reader's prefetch", more, false)
		begun.Charge(-3 * minMemoryBudget)
		expect("the same once its page is committed", more, true)

		slow.Close()
		begun.Charge(-1)
		if used := r.scheduler.memory.used(); used != 2 {
			t.Errorf("%d bytes are charged, want the 2 of the open accounts", used)
		}
	})
}
