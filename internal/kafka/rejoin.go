package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// duplicateTimeout is how long another member must hold this worker's instance id to count as a live process.
	// A new coordinator starts every session afresh, so one session is too short.
	duplicateTimeout = 2*sessionTimeout + 5*time.Second
	// auditInterval is how often a member looks for partitions that have no owner.
	auditInterval = 5 * time.Second
)

type groupHook struct{ *Group }

// OnGroupManageError is called after the partitions are lost. The client joins again when it returns.
func (g groupHook) OnGroupManageError(err error) {
	g.abandonEarly(g.handlers.Lost)
	err = Explain(err, "take part in group "+g.name)
	g.mu.Lock()
	g.outside = err
	g.mu.Unlock()
	if IsAny(err, kerr.FencedInstanceID) {
		g.cluster.log.Warn("another member has this worker's place in the group; waiting to see whether it is alive", "worker_id", g.workerID)
		if g.awaitDuplicateGone() {
			return
		}
	} else if !problem.IsFatal(err) {
		g.cluster.log.Warn("lost touch with the group of workers; joining again", "error", err)
		return
	}
	// Joining again would take the worker id back from its new holder. A context that is done does not wait.
	done, cancel := context.WithCancel(context.Background())
	cancel()
	_ = g.client.LeaveGroupContext(done)
	select {
	case g.failed <- err:
	default:
	}
}

// awaitDuplicateGone waits until no other member holds this worker's instance id. A coordinator that has moved can
// remember an earlier member id, which sends no heartbeats and so expires; a second process does not.
func (g *Group) awaitDuplicateGone() bool {
	for seen := time.Duration(0); seen < duplicateTimeout; {
		if group, err := g.describe(g.life); err == nil {
			own, _ := g.client.GroupMetadata()
			if !slices.ContainsFunc(group.Members, func(m kmsg.DescribeGroupsResponseGroupMember) bool {
				return m.InstanceID != nil && *m.InstanceID == g.instance && m.MemberID != own
			}) {
				return true
			}
			seen += heartbeatInterval
		}
		if problem.Sleep(g.life, heartbeatInterval) != nil {
			break
		}
	}
	return false
}

func (g *Group) describe(ctx context.Context) (*kmsg.DescribeGroupsResponseGroup, error) {
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.name}
	resp, err := req.RequestWith(ctx, g.cluster.client)
	if err != nil {
		return nil, err
	}
	if len(resp.Groups) != 1 {
		return nil, errors.New("the answer lacks the group")
	}
	if err := kerr.ErrorForCode(resp.Groups[0].ErrorCode); err != nil && !IsAny(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	return &resp.Groups[0], nil
}

// audit starts a rebalance when a partition has no owner. A partition moves in two rounds, and its old owner asks
// for the second. If that worker is killed in between and restarts as the same static member, nobody does.
func (g *Group) audit() {
	var before []int32
	for problem.Sleep(g.life, auditInterval) == nil {
		orphans := g.orphans()
		// Seen only once, they may be between the two rounds.
		if len(orphans) > 0 && slices.Equal(orphans, before) {
			g.cluster.log.Warn("partitions have no owner; rebalancing the group", "partitions", orphans)
			g.client.ForceRebalance()
			orphans = nil
		}
		before = orphans
	}
}

// orphans returns the partitions that a stable group has assigned to nobody.
func (g *Group) orphans() []int32 {
	group, err := g.describe(g.life)
	if err != nil || group.State != "Stable" {
		return nil
	}
	owned := map[int32]bool{}
	for _, member := range group.Members {
		var assignment kmsg.ConsumerMemberAssignment
		_ = assignment.ReadFrom(member.MemberAssignment) // an empty one cannot be read, and owns nothing
		for _, topic := range assignment.Topics {
			for _, partition := range topic.Partitions {
				owned[partition] = true
			}
		}
	}
	count, err := g.cluster.Partitions(g.life, g.topic)
	if err != nil {
		return nil
	}
	var orphans []int32
	for partition := range count {
		if !owned[partition] {
			orphans = append(orphans, partition)
		}
	}
	return orphans
}
