package kafka

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// withHeldAssignment has the broker hold back the first assignment as Kafka does, which kfake does not.
// Until then it describes a group of so many members, the first of which is the worker a:8083.
func withHeldAssignment(t *testing.T, members int, test func(t *testing.T, w *world, a *worker)) {
	virtually(t, func(t *testing.T, w *world) {
		check(t, w.CreateTopic("n.offsets", 4, compacted))
		held := time.Now().Add(3 * time.Second)
		w.ControlKey(int16(kmsg.JoinGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
			w.KeepControl()
			w.SleepControl(func() { time.Sleep(time.Until(held)) })
			return nil, nil, false
		})
		w.ControlKey(int16(kmsg.DescribeGroups), func(request kmsg.Request) (kmsg.Response, error, bool) {
			w.KeepControl()
			if !time.Now().Before(held) {
				return nil, nil, false
			}
			described := []kmsg.DescribeGroupsResponseGroupMember{
				{MemberID: "a", InstanceID: new(instanceID("a:8083"))}, {MemberID: "b", InstanceID: new(instanceID("b:8083"))},
			}
			response := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
			response.Groups = []kmsg.DescribeGroupsResponseGroup{{Group: "n", State: preparingRebalance, Members: described[:members]}}
			return response, nil, true
		})
		test(t, w, w.join("n", "a:8083"))
	})
}

func TestALoneWorkerStartsBeforeItsAssignment(t *testing.T) {
	withHeldAssignment(t, 1, func(t *testing.T, _ *world, a *worker) {
		wantShares(t, time.Second, a)
		wantShares(t, 5*time.Second, a)
		if _, revoked, balances := a.state(); revoked != 0 || balances != 2 {
			t.Errorf("%d partitions were disturbed in %d assignments", revoked, balances)
		}
	})
}

func TestAnEarlyWorkerGivesUpWhatAnotherIsAssigned(t *testing.T) {
	withHeldAssignment(t, 1, func(t *testing.T, w *world, a *worker) {
		wantShares(t, time.Second, a)
		b := w.join("n", "b:8083")
		time.Sleep(time.Second)
		if err := b.Confirm(t.Context(), 0); !errors.Is(err, errNotOwner) {
			t.Errorf("the second worker's claim gave %v", err)
		}
		wantShares(t, 10*time.Second, a, b)
	})
}

func TestAnEarlyWorkerStopsWhenItLeaves(t *testing.T) {
	withHeldAssignment(t, 1, func(t *testing.T, _ *world, a *worker) {
		wantShares(t, time.Second, a)
		a.Leave()
		if running, revoked, balances := a.state(); len(running) > 0 || revoked != 4 || balances != 1 {
			t.Errorf("left while running %v, after %d revocations and %d assignments", running, revoked, balances)
		}
	})
}

func TestNoWorkerStartsEarlyBesideAnother(t *testing.T) {
	withHeldAssignment(t, 2, func(t *testing.T, _ *world, a *worker) {
		time.Sleep(2 * time.Second)
		if running, _, _ := a.state(); len(running) > 0 {
			t.Errorf("runs %v with no assignment", running)
		}
		wantShares(t, 3*time.Second, a)
	})
}
