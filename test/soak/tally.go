package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// What is tallied besides faults and events.
const (
	crash          = "crash"
	deadLetter     = "dead letter"
	releasedByHand = "held deletes released"
	sameCount      = "same-count write"
	unstamped      = "unstamped write"
)

// Tally counts how often each fault and event struck, over any number of seeds.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *Tally) add(name string, strikes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name] += strikes
}

// expect lists all that can strike, so that Idle knows of what never did.
func (t *Tally) expect(own []Fault) {
	for _, name := range []string{crash, deadLetter, releasedByHand, sameCount, unstamped} {
		t.add(name, 0)
	}
	for _, fault := range replyFaults {
		t.add(string(fault.Kind), 0)
	}
	for _, e := range slices.Concat(disturbances, events) {
		t.add(e.name, 0)
	}
	for _, fault := range own {
		t.add(fault.Name, 0)
	}
}

// Idle returns what never struck. Call it when the seeds have ended.
func (t *Tally) Idle() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.counts)), func(name string) bool { return t.counts[name] > 0 })
}

// IdleEvents is Idle without the faults, which strike by chance.
func (t *Tally) IdleEvents() []string {
	return slices.DeleteFunc(t.Idle(), func(name string) bool {
		return !slices.ContainsFunc(events, func(e event) bool { return e.name == name })
	})
}

func (t *Tally) String() string { return strings.TrimPrefix(fmt.Sprint(t.counts), "map") }
