package connector

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
)

// assignment is every stream that a worker knows, whoever owns it. It is safe for concurrent use.
type assignment struct {
	mu sync.Mutex
	// configured holds the file's streams, with patterns expanded.
	configured []config.Stream
	// definitions is what the offset store's definitions were at the last update, or nil if another is due.
	definitions map[string]string

	streams []config.Stream
	// byPartition is replaced, never changed, and revision counts the replacements.
	byPartition map[int32][]assignedStream
	revision    int
}

// assignedStream is a stream, and the reason why it cannot run if there is one.
type assignedStream struct {
	settings config.Stream
	refusal  error
}

func (r *assignment) setConfigured(streams []config.Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.configured, r.definitions = streams, nil
}

// update merges in the streams that were made over the API. Where names clash, the file wins.
func (r *assignment) update(cfg *config.Config, store *cursor.OffsetStore) {
	r.mu.Lock()
	defer r.mu.Unlock()
	definitions := map[string]string{}
	for _, name := range store.Names(cursor.KindDefinition) {
		definitions[name] = string(store.Value(cursor.KindDefinition, name))
	}
	if r.definitions != nil && maps.Equal(definitions, r.definitions) {
		return
	}
	defined, refusals := plan.Defined(cfg, store)
	byName := map[string]config.Stream{}
	for _, s := range defined {
		byName[s.Name] = s
	}
	for _, s := range r.configured {
		byName[s.Name] = s
		delete(refusals, s.Name)
	}
	r.streams = slices.SortedFunc(maps.Values(byName), func(a, b config.Stream) int { return cmp.Compare(a.Name, b.Name) })
	maps.Copy(refusals, topicCollisions(r.streams, cfg.ServiceNow.InstanceName))
	r.byPartition, r.definitions = map[int32][]assignedStream{}, definitions
	for _, s := range r.streams {
		partition := store.Partition(s.Name)
		r.byPartition[partition] = append(r.byPartition[partition], assignedStream{s, refusals[s.Name]})
	}
	r.revision++
}

func (r *assignment) all() []config.Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.streams
}

func (r *assignment) in(partition int32) (streams []assignedStream, revision int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byPartition[partition], r.revision
}

// topicCollisions finds the streams that would share a topic only because Kafka forbids a character in its name.
func topicCollisions(streams []config.Stream, instance string) map[string]error {
	spelt := func(s config.Stream) string {
		return strings.NewReplacer("{table}", s.Table, "{stream}", s.Name, "{instance}", instance).Replace(s.Topic)
	}
	first, collisions := map[string]config.Stream{}, map[string]error{}
	for _, s := range streams {
		topic := s.TopicName(instance)
		if other, taken := first[topic]; !taken {
			first[topic] = s
		} else if spelt(other) != spelt(s) {
			collisions[s.Name] = problem.Usagef("the topics of %s and %s both become %s in Kafka", other.Name, s.Name, topic).
				Remedyf("give one of them another topic")
		}
	}
	return collisions
}
