package kafka

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

// worker is a member of the group that shares out n.offsets.
type worker struct {
	*Group
	link *sandbox.Link

	mu                sync.Mutex
	running           []int32
	revoked, balances int
}

func (w *world) join(group, id string) *worker {
	m := &worker{link: w.network.NewLink()}
	gone := func(partitions []int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running = slices.DeleteFunc(m.running, func(p int32) bool { return slices.Contains(partitions, p) })
		m.revoked += len(partitions)
	}
	m.Group = must(must(w.tryConnect(m.link)).Join(group, "n.offsets", id, Handlers{
		Assigned: func(partitions []int32) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.running, m.balances = append(m.running, partitions...), m.balances+1
		},
		Revoked: gone, Lost: gone,
	}))
	w.t.Cleanup(m.Leave)
	return m
}

func (m *worker) state() (running []int32, revoked, balances int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.running), m.revoked, m.balances
}

// wantShares waits, then checks that the workers, and they alone, run each of the four partitions once.
func wantShares(t *testing.T, wait time.Duration, workers ...*worker) {
	t.Helper()
	time.Sleep(wait)
	var all []int32
	for _, m := range workers {
		running, _, _ := m.state()
		if len(running) != 4/len(workers) || m.Members() != len(workers) {
			t.Fatalf("%s runs %v and counts %d members", m.instance, running, m.Members())
		}
		for partition := range int32(4) {
			err := m.Confirm(t.Context(), partition)
			if owned := slices.Contains(running, partition); owned && err != nil || !owned && !errors.Is(err, errNotOwner) {
				t.Errorf("%s runs %v; confirming %d gave %v", m.instance, running, partition, err)
			}
		}
		all = append(all, running...)
	}
	if slices.Sort(all); !slices.Equal(all, []int32{0, 1, 2, 3}) {
		t.Errorf("running %v", all)
	}
}

func withTwoWorkers(t *testing.T, test func(t *testing.T, w *world, a, b *worker)) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, w.CreateTopic("n.offsets", 4, compacted))
		a := w.join("n", "a:8083")
		wantShares(t, 100*time.Millisecond, a)
		b := w.join("n", "b:8083")
		wantShares(t, 3*time.Second, a, b)
		test(t, w, a, b)
	})
}

func TestLeavingMovesPartitionsAtOnce(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		reads := w.observe(kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetCommit)
		b.Leave()
		if running, _, _ := b.state(); len(running) > 0 {
			t.Errorf("left while running %v", running)
		}
		wantShares(t, 2*time.Second, a)
		wantShares(t, time.Minute, a)
		if _, revoked, _ := a.state(); revoked != 2 || reads.Hits() != 0 {
			t.Errorf("%d partitions were disturbed, and %d reads or commits sent", revoked, reads.Hits())
		}
		wantShares(t, 3*time.Second, a, w.join("n", "b:8083"))
	})
}

func TestRestartResumesAtOnce(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		b.link.Sever()
		wantShares(t, 2*time.Second, a, w.join("n", "b:8083"))
		if _, revoked, _ := a.state(); revoked != 2 {
			t.Errorf("the other worker gave up %d partitions in all", revoked)
		}
	})
}

func TestFrozenWorkerIsReplaced(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, _ *world, a, b *worker) {
		had, _, _ := b.state()
		b.link.Freeze()
		wantShares(t, sessionTimeout+2*time.Second, a)
		b.link.Thaw()
		if err := b.Confirm(t.Context(), had[0]); !errors.Is(err, errNotOwner) {
			t.Errorf("on waking: %v", err)
		}
		wantShares(t, 5*time.Second, a, b)
		if _, revoked, _ := b.state(); revoked != 2 {
			t.Errorf("was told of %d lost partitions", revoked)
		}
	})
}

func TestConfirmDuringARebalance(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		b.link.Freeze() // holds the rebalance open
		defer b.link.Thaw()
		w.join("n", "c")
		time.Sleep(3 * time.Second)
		running, _, _ := a.state()
		began := time.Now()
		check(t, a.Confirm(t.Context(), running[0]))
		if state := w.GroupInfo("n").State; state != "PreparingRebalance" || time.Since(began) > 0 {
			t.Errorf("the group is %s, after %s", state, time.Since(began))
		}
	})
}

func TestSecondProcessTakesTheWorkerID(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		successor := w.join("n", "b:8083")
		wantProblem(t, <-b.Failed(), "worker_id")
		if running, _, _ := b.state(); len(running) > 0 {
			t.Errorf("failed while running %v", running)
		}
		wantShares(t, time.Minute, a, successor)
		b.Leave()
		wantShares(t, time.Minute, a, successor)
		if _, revoked, _ := successor.state(); revoked > 0 || len(successor.Failed()) > 0 {
			t.Error("the first process disturbed its successor")
		}
	})
}

func TestAFenceWithNoRivalIsSurvived(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		fence := w.fail(kmsg.Heartbeat, kerr.FencedInstanceID, 1)
		time.Sleep(2 * time.Second)
		if wantShares(t, 5*time.Second, a, b); fence.Hits() != 1 || len(a.Failed())+len(b.Failed()) > 0 {
			t.Errorf("%d fences, or a worker gave up", fence.Hits())
		}
	})
}

// A coordinator that remembers an earlier member id looks like this: the id's holder sends no heartbeats.
func TestAFenceByADeadMemberIsSurvived(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		ghost := w.join("n", "b:8083")
		time.Sleep(3 * heartbeatInterval)
		ghost.link.Sever()
		wantShares(t, 2*sessionTimeout, a, b)
		if _, revoked, _ := b.state(); revoked == 0 || len(b.Failed()) > 0 || b.Outside() != nil {
			t.Errorf("lost %d partitions, and is outside for %v", revoked, b.Outside())
		}
	})
}

// A kill between two cooperative rounds leaves a stable group with partitions that nobody was given. Here the
// assignment is cut short instead, since kfake, unlike Kafka, rebalances when the killed member comes back.
func TestPartitionsWithoutAnOwnerGetOne(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, w.CreateTopic("n.offsets", 4, compacted))
		w.ControlKey(int16(kmsg.SyncGroup), func(req kmsg.Request) (kmsg.Response, error, bool) {
			w.DropControl()
			half := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "n.offsets", Partitions: []int32{0, 1}}}}
			req.(*kmsg.SyncGroupRequest).GroupAssignment[0].MemberAssignment = half.AppendTo(nil)
			return nil, nil, false
		})
		a := w.join("n", "a")
		time.Sleep(3 * time.Second)
		if running, _, _ := a.state(); len(running) != 2 {
			t.Fatalf("runs %v", running)
		}
		wantShares(t, 2*auditInterval, a)
		_, _, before := a.state()
		time.Sleep(time.Minute)
		if _, _, after := a.state(); after != before {
			t.Errorf("%d more rebalances", after-before)
		}
	})
}

func TestGroupOutlastsAnOutage(t *testing.T) {
	withTwoWorkers(t, func(t *testing.T, w *world, a, b *worker) {
		w.Stop()
		time.Sleep(time.Minute)
		if running, _, _ := a.state(); len(running) > 0 || a.Outside() == nil {
			t.Errorf("still runs %v, and is outside for %v", running, a.Outside())
		}
		check(t, w.Start())
		wantShares(t, 20*time.Second, a, b)
	})
}

func TestSpareWorkerIsToldOfRebalances(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, w.CreateTopic("n.offsets", 1, compacted))
		w.join("n", "a")
		time.Sleep(time.Second)
		spare := w.join("n", "b")
		time.Sleep(3 * time.Second)
		if running, _, balances := spare.state(); len(running) > 0 || balances == 0 {
			t.Errorf("runs %v after %d rebalances", running, balances)
		}
	})
}

func TestInstanceIDs(t *testing.T) {
	legal, seen := regexp.MustCompile(`^[a-zA-Z0-9._-]{3,249}$`), make(map[string]bool)
	for _, worker := range []string{"host:8083", "host_8083", "[::1]:8083", "..", "wörker", strings.Repeat("a", 300), strings.Repeat("a", 301)} {
		id := instanceID(worker)
		if !legal.MatchString(id) || seen[id] {
			t.Errorf("%q became %q", worker, id)
		}
		seen[id] = true
	}
}
