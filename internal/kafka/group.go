package kafka

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sessionTimeout = 10 * time.Second
	// heartbeatInterval is also how soon a member hears of a rebalance.
	heartbeatInterval = time.Second
	// bestEffortTimeout bounds requests that the group can do without.
	bestEffortTimeout = 3 * time.Second
)

// errNotOwner means that a partition is no longer this member's.
var errNotOwner = errors.New("this worker no longer owns the partition")

// Handlers are told of changes of ownership, one call at a time. They must not call Leave.
type Handlers struct {
	// Assigned gets the partitions gained. It is called after every rebalance, even with none.
	// Revoked gets those given up, and returns once their work has stopped.
	// Lost is Revoked for a member that has dropped out of the group, so that they may have other owners already.
	Assigned, Revoked, Lost func(partitions []int32)
}

// Group is a worker's membership of the consumer group that shares out partitions. It reads and commits nothing.
type Group struct {
	cluster               *Cluster
	client                *kgo.Client
	name, topic, instance string
	workerID              string
	handlers              Handlers
	life                  context.Context // ends at Leave
	end                   context.CancelFunc
	failed                chan error
	members               atomic.Int32
	left                  atomic.Bool

	// handling keeps the handlers of an early start (early.go) apart from the others, and guards heard,
	// which is set once it is too late for one.
	handling sync.Mutex
	heard    bool

	mu      sync.Mutex
	early   bool   // owned was taken, and not assigned
	member  string // the member id under which owned was assigned
	owned   []int32
	outside error // why this worker is no member, or nil
}

// Join enters the group as a static member, so that a restart under the same workerID resumes at once.
// It returns without waiting for the first assignment.
func (c *Cluster) Join(name, topic, workerID string, h Handlers) (*Group, error) {
	g := &Group{cluster: c, name: name, topic: topic, instance: instanceID(workerID), handlers: h, failed: make(chan error, 1)}
	g.workerID, g.outside = workerID, fmt.Errorf("group %s has not admitted this worker yet", name)
	g.life, g.end = context.WithCancel(c.life)
	tell := func(handler func([]int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
			g.handling.Lock()
			defer g.handling.Unlock()
			g.revoke(gone[topic], handler)
		}
	}
	client, err := c.NewClient(
		kgo.ConsumerGroup(name),
		kgo.InstanceID(g.instance),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(g.assign),
		kgo.OnPartitionsRevoked(tell(h.Revoked)),
		kgo.OnPartitionsLost(tell(h.Lost)),
		// With no offsets to start from, nothing is fetched.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil
		}),
		kgo.WithHooks(groupHook{g}),
	)
	if err != nil {
		g.end()
		return nil, fmt.Errorf("join group %s: %w", name, err)
	}
	g.client = client
	client.AddConsumeTopics(topic) // starts the join, now that the callbacks can use g.client
	go g.audit()
	go g.startEarly()
	return g, nil
}

var forbiddenInInstanceID = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// instanceID fits a worker id to the rules of a topic name. The hash keeps ids apart that differ only in what was replaced.
func instanceID(workerID string) string {
	id := forbiddenInInstanceID.ReplaceAllString(workerID, "_")
	hash := sha256.Sum256([]byte(workerID))
	return fmt.Sprintf("%.200s-%x", id, hash[:4])
}

func (g *Group) assign(ctx context.Context, client *kgo.Client, added map[string][]int32) {
	g.handling.Lock()
	defer g.handling.Unlock()
	// Closing the client does not end a join that is under way.
	if g.left.Load() {
		return
	}
	gained := slices.Clone(added[g.topic])
	member, _ := client.GroupMetadata()
	running := g.endEarly(gained, g.handlers.Lost)
	g.mu.Lock()
	kept, rejoined := slices.Clone(g.owned), member != g.member
	if len(running) > 0 {
		g.member = member
	}
	g.mu.Unlock()
	if len(running) > 0 {
		gained = slices.DeleteFunc(gained, func(p int32) bool { return slices.Contains(running, p) })
	} else if rejoined {
		// The session lapsed, so what seems to have stayed may have had another owner meanwhile.
		g.revoke(kept, g.handlers.Lost)
		gained = append(gained, kept...)
	}
	slices.Sort(gained)
	if group, err := g.describe(ctx); err == nil {
		g.members.Store(int32(len(group.Members)))
	}

	g.mu.Lock()
	g.member, g.owned, g.outside = member, append(g.owned, gained...), nil
	g.mu.Unlock()
	g.handlers.Assigned(gained)
}

func (g *Group) revoke(partitions []int32, handler func([]int32)) {
	var lost []int32
	g.mu.Lock()
	g.owned = slices.DeleteFunc(g.owned, func(p int32) bool {
		if slices.Contains(partitions, p) {
			lost = append(lost, p)
		}
		return slices.Contains(partitions, p)
	})
	g.mu.Unlock()
	if len(lost) > 0 {
		slices.Sort(lost)
		handler(lost)
	}
}

// Outside says why this worker is not in the group, and is nil while it is.
func (g *Group) Outside() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.outside
}

// Members returns the number of workers in the group at its last rebalance.
func (g *Group) Members() int { return int(g.members.Load()) }

// Failed delivers a Problem if the membership ends for good, after the partitions have been revoked.
func (g *Group) Failed() <-chan error { return g.failed }

// Confirm asks the coordinator whether this member still owns a partition, and returns errNotOwner if it does not.
// A cooperative rebalance moves nothing that a live member has not revoked, so one in progress is no obstacle.
func (g *Group) Confirm(ctx context.Context, partition int32) error {
	defer g.cluster.Watch(g.topic)()
	err := Retry(ctx, func(ctx context.Context) error {
		if early, err := g.confirmEarly(ctx, partition); early {
			return err
		}
		req := kmsg.NewPtrHeartbeatRequest()
		req.Group, req.InstanceID = g.name, &g.instance
		req.MemberID, req.Generation = g.client.GroupMetadata()
		if !g.owns(req.MemberID, partition) {
			return kerr.UnknownMemberID
		}
		// The member's own connection to the coordinator may be busy with a join.
		resp, err := req.RequestWith(ctx, g.cluster.client)
		if err != nil {
			return err
		}
		switch err := kerr.ErrorForCode(resp.ErrorCode); {
		case IsAny(err, kerr.IllegalGeneration):
			return errors.New("the group has moved to a generation that this worker has not heard of")
		case err != nil && !IsAny(err, kerr.RebalanceInProgress):
			return err
		case !g.owns(req.MemberID, partition):
			return kerr.UnknownMemberID
		}
		return nil
	})
	if IsAny(err, kerr.UnknownMemberID, kerr.FencedInstanceID) {
		err = errNotOwner
	}
	return Explain(err, fmt.Sprintf("confirm partition %d of group %s", partition, g.name))
}

func (g *Group) owns(member string, partition int32) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return member == g.member && slices.Contains(g.owned, partition)
}

// Leave revokes the partitions and leaves the group, so that the other workers take them over at once.
func (g *Group) Leave() {
	if g.left.Swap(true) {
		return
	}
	g.end()
	g.abandonEarly(g.handlers.Revoked)
	g.client.Close() // revokes; but a static member stays in the group until it is removed
	member, _ := g.client.GroupMetadata()
	if member == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), bestEffortTimeout)
	defer cancel()
	// By member id alone: the instance id may belong to a successor by now.
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = g.name, member
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: member}}
	if _, err := req.RequestWith(ctx, g.cluster.client); err != nil {
		g.cluster.log.Warn("could not leave the group of workers; its streams move when the session ends", "error", err)
	}
}
