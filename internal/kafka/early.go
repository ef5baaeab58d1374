package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Kafka holds back the first assignment of an empty group for three seconds, in case more members come. A worker that
// finds itself the only member meanwhile takes every partition at once. No other can do the same, since it would see
// two members, and whoever is then assigned a partition fences this worker as it would any former owner.
const (
	earlyInterval = 50 * time.Millisecond
	earlyLooks    = 40

	preparingRebalance = "PreparingRebalance"
)

func (g *Group) startEarly() {
	// Without transactions nobody is fenced, so only the group keeps two workers apart.
	if g.cluster.cfg.Delivery == config.AtLeastOnce {
		return
	}
	for range earlyLooks {
		if problem.Sleep(g.life, earlyInterval) != nil || g.hasHeard() {
			return
		}
		group, err := g.describe(g.life)
		if err != nil || len(group.Members) > 1 {
			return
		}
		if len(group.Members) == 1 && group.State == preparingRebalance {
			if only := group.Members[0]; only.InstanceID != nil && *only.InstanceID == g.instance {
				g.takeAll(only.MemberID)
			}
			return
		}
	}
}

func (g *Group) hasHeard() bool {
	g.handling.Lock()
	defer g.handling.Unlock()
	return g.heard
}

func (g *Group) takeAll(member string) {
	count, err := g.cluster.Partitions(g.life, g.topic)
	g.handling.Lock()
	defer g.handling.Unlock()
	if err != nil || g.heard {
		return
	}
	var all []int32
	for partition := range count {
		all = append(all, partition)
	}
	g.members.Store(1)
	g.mu.Lock()
	g.member, g.owned, g.outside, g.early = member, slices.Clone(all), nil, true
	g.mu.Unlock()
	g.handlers.Assigned(all)
}

// endEarly gives up the partitions that were taken early, except those to keep, and returns the ones that remain.
// The caller holds g.handling.
func (g *Group) endEarly(keep []int32, handler func([]int32)) (kept []int32) {
	g.heard = true
	g.mu.Lock()
	early, owned := g.early, slices.Clone(g.owned)
	g.mu.Unlock()
	if !early {
		return nil
	}
	g.revoke(slices.DeleteFunc(owned, func(p int32) bool { return slices.Contains(keep, p) }), handler)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.early = false
	return slices.Clone(g.owned)
}

// abandonEarly is endEarly for a worker that will get no assignment.
func (g *Group) abandonEarly(handler func([]int32)) {
	g.handling.Lock()
	defer g.handling.Unlock()
	g.endEarly(nil, handler)
}

// confirmEarly is Confirm for a partition that was taken early. It reports false once the group has assigned them.
func (g *Group) confirmEarly(ctx context.Context, partition int32) (early bool, err error) {
	g.mu.Lock()
	early, member := g.early, g.member
	g.mu.Unlock()
	if !early {
		return false, nil
	}
	group, err := g.describe(ctx)
	switch {
	case err != nil:
		return true, err
	case !g.owns(member, partition) || !slices.ContainsFunc(group.Members, func(m kmsg.DescribeGroupsResponseGroupMember) bool { return m.MemberID == member }):
		return true, kerr.UnknownMemberID
	case group.State != preparingRebalance:
		return true, errors.New("the group is assigning its partitions")
	}
	return true, nil
}
