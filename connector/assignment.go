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
	names      []string
	// definitions is what the offset store's definitions were at the last update, or nil if another is due.
	definitions map[string]string
	// newestSettings is the revision of the offset store's settings at the last update.
	newestSettings int64

	streams []config.Stream
	// byPartition is replaced, never changed, and revision counts the replacements.
	byPartition map[int32][]assignedStream
	revision    int
}

// assignedStream is a stream, and the reason why it cannot run if there is one.
type assignedStream struct {
	settings config.Stream
	refusal  error
	// hold says why it waits for this worker to get newer settings, or is empty.
	hold string
	// asTable has a missing topic created as a table.
	asTable bool
	// neighbours are the other streams on its topic.
	neighbours []config.Stream
}

// sameAs reports whether a task that runs one can go on as the other.
func (a assignedStream) sameAs(b assignedStream) bool {
	return reflect.DeepEqual(a.settings, b.settings) && (a.refusal == nil) == (b.refusal == nil) && a.hold == b.hold && a.asTable == b.asTable &&
		slices.EqualFunc(a.neighbours, b.neighbours, func(x, y config.Stream) bool { return x.Name == y.Name })
}

func (r *assignment) setConfigured(streams []config.Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.configured, r.names, r.definitions = streams, nil, nil
	for _, s := range streams {
		if s.Active {
			r.names = append(r.names, s.Name)
		}
	}
	slices.Sort(r.names)
}

// invalidate has the next update work everything out again.
func (r *assignment) invalidate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.definitions = nil
}

// update merges in the streams that were made over the API, and decides which streams cannot run.
func (r *assignment) update(w *worker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cfg, store := w.config(), w.store
	definitions, newest := map[string]string{}, store.Revision(cursor.KindSettings)
	for _, name := range store.Names(cursor.KindDefinition) {
		definitions[name] = string(store.Value(cursor.KindDefinition, name))
	}
	if r.definitions != nil && maps.Equal(definitions, r.definitions) && newest == r.newestSettings {
		return
	}
	streams, broken := withDefined(r.configured, cfg, store)
	placements := w.instance.Place(streams, cfg.ServiceNow.InstanceName, w.knownTable)
	r.byPartition, r.definitions, r.newestSettings = map[int32][]assignedStream{}, definitions, newest
	for i, s := range streams {
		partition, placed := store.Partition(s.Name), placements[s.Name]
		r.byPartition[partition] = append(r.byPartition[partition], assignedStream{
			settings: s, refusal: cmp.Or(broken[s.Name], placed.Refusal), asTable: placed.AsTable, neighbours: placed.Neighbours,
			hold: w.rollout.hold(cfg, store, s, i >= len(r.configured)),
		})
	}
	r.streams = slices.SortedFunc(slices.Values(streams), func(a, b config.Stream) int { return cmp.Compare(a.Name, b.Name) })
	r.revision++
}

// withDefined appends the streams that were made over the API, and says what is wrong with any. Where names clash, the file wins.
func withDefined(configured []config.Stream, cfg *config.Config, store *cursor.OffsetStore) ([]config.Stream, map[string]error) {
	defined, broken := plan.Defined(cfg, store)
	inFile := map[string]bool{}
	for _, s := range configured {
		inFile[s.Name] = true
		delete(broken, s.Name)
	}
	return slices.Concat(configured, slices.DeleteFunc(defined, func(s config.Stream) bool { return inFile[s.Name] })), broken
}

// configuredNames lists the file's active streams, sorted.
func (r *assignment) configuredNames() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.names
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
