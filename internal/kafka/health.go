package kafka

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

// slowOperation is how long an operation may take before the cluster is diagnosed, and the pause between diagnoses.
const slowOperation = 2 * time.Second

// health is the outcome of diagnosing the cluster, which happens only from a slow operation until all is well again.
type health struct {
	mu         sync.Mutex
	addresses  map[int32]string
	slow       int             // operations
	suspects   map[string]bool // their topics
	monitoring bool
	outage     *Outage
}

// Watch has the cluster diagnosed, and any outage logged, if an operation on these topics is slow to call done.
// The client retries in silence, so nothing else would tell why it waits.
func (c *Cluster) Watch(topics ...string) (done func()) {
	h := &c.health
	timer := time.AfterFunc(slowOperation, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.slow++
		for _, topic := range topics {
			h.suspects[topic] = true
		}
		if !h.monitoring {
			h.monitoring = true
			go c.monitor()
		}
	})
	return func() {
		if !timer.Stop() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.slow--
		}
	}
}

func (c *Cluster) monitor() {
	h := &c.health
	for {
		h.mu.Lock()
		topics := slices.Sorted(maps.Keys(h.suspects))
		h.mu.Unlock()
		outage := c.Diagnose(c.life, topics...)
		if c.life.Err() != nil || !c.noteDiagnosis(outage) || problem.Sleep(c.life, slowOperation) != nil {
			return
		}
	}
}

// noteDiagnosis logs what has changed, and reports whether to go on.
func (c *Cluster) noteDiagnosis(outage *Outage) bool {
	h := &c.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.slow <= 0 && outage.Affecting(slices.Collect(maps.Keys(h.suspects))...) == nil {
		outage, h.monitoring = nil, false // a silent broker that holds nothing up is no outage
		clear(h.suspects)
	}
	switch {
	case outage == nil && h.outage != nil:
		c.log.Info("Kafka has recovered")
	case outage != nil && (h.outage == nil || outage.Error() != h.outage.Error()):
		c.log.Warn("waiting for Kafka", "cause", outage.Error(), "remedy", outage.remedy)
	}
	h.outage = outage
	return h.monitoring
}

// Outage returns what holds up the watched operations, or nil.
func (c *Cluster) Outage() *Outage {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	return c.health.outage
}

// Blame adds the outage that explains a retriable failure on these topics, if one is known.
func (c *Cluster) Blame(err error, topics ...string) error {
	outage := c.Outage().Affecting(topics...)
	if _, blamed := errors.AsType[*Outage](err); err == nil || outage == nil || blamed || problem.IsFatal(err) {
		return err
	}
	explained := *outage
	explained.failure = err
	return &explained
}
