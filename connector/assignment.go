package connector

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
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
	// asTable has a missing topic created as a table.
	asTable bool
	// neighbours are the other streams on its topic.
	neighbours []config.Stream
}

// sameAs reports whether a task that runs one can go on as the other.
func (a assignedStream) sameAs(b assignedStream) bool {
	return reflect.DeepEqual(a.settings, b.settings) && (a.refusal == nil) == (b.refusal == nil) && a.asTable == b.asTable &&
		slices.EqualFunc(a.neighbours, b.neighbours, func(x, y config.Stream) bool { return x.Name == y.Name })
}

func (r *assignment) setConfigured(streams []config.Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.configured, r.definitions = streams, nil
}

// update merges in the streams that were made over the API. Where names clash, the file wins.
func (r *assignment) update(cfg *config.Config, instance *plan.Instance, store *cursor.OffsetStore) {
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
	placements := instance.Place(r.streams, cfg.ServiceNow.InstanceName)
	r.byPartition, r.definitions = map[int32][]assignedStream{}, definitions
	for _, s := range r.streams {
		partition, placed := store.Partition(s.Name), placements[s.Name]
		r.byPartition[partition] = append(r.byPartition[partition], assignedStream{s, cmp.Or(refusals[s.Name], placed.Refusal), placed.AsTable, placed.Neighbours})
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
