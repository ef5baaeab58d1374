package connector

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/share"
)

const (
	// definedStreams is the name under which the settings of all streams made over the API are compared. Their
	// definitions are the same for every worker, so only defaults and privacy can differ.
	definedStreams = "(defaults)"
	// rollbackDelay is how long a worker with newer settings may take to restart before older ones replace them.
	rollbackDelay = time.Minute
)

// rollout keeps a worker from publishing under settings that another has replaced, since those may mask more.
//
// Each load makes the worker's digests the newest in the offset store, and a stream waits while another digest is.
// A digest that has been the newest before is a rollback, and waits until no worker runs the one that replaced it.
// It is safe for concurrent use.
type rollout struct {
	// writing lets one caller at a time write, so that an earlier load cannot overwrite a later one.
	writing sync.Mutex

	mu     sync.Mutex
	loaded time.Time
	// digests has those of the streams, the patterns, the scheduled shares and definedStreams, as loaded. It is replaced, never changed.
	digests map[string]string
	// pending holds the names whose digest has yet to be the newest.
	pending map[string]bool
	// replaced holds the records that were overwritten, since an open transaction can hide the new ones for a while.
	replaced map[string]cursor.Settings
}

func (r *rollout) load(cfg *config.Config, streams []config.Stream) {
	digests := map[string]string{definedStreams: cfg.Digest(cfg.Defaults)}
	for _, s := range slices.Concat(cfg.Streams, streams) {
		name := s.Name
		if s.IsPattern() {
			name = s.Table
		}
		digests[name] = cfg.Digest(s)
	}
	for _, s := range cfg.Shares {
		if s.Schedule != "" {
			digests[share.StatusPrefix+s.Name] = cfg.Digest(s.Stream)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loaded, r.digests, r.pending, r.replaced = time.Now(), digests, map[string]bool{}, map[string]cursor.Settings{}
	for name := range digests {
		r.pending[name] = true
	}
}

func (r *rollout) loadedDigests() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.digests
}

// advance stores the pending digests that may become the newest, and reports whether there were any.
func (r *rollout) advance(ctx context.Context, store *cursor.OffsetStore, worker string) (bool, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	due, old := r.due(store, worker)
	if len(due) == 0 {
		return false, nil
	}
	if err := store.Supersede(ctx, worker, due); err != nil {
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, digest := range due {
		if r.digests[name] == digest {
			r.replaced[name] = old[name]
			delete(r.pending, name)
		}
	}
	return true, nil
}

func (r *rollout) due(store *cursor.OffsetStore, worker string) (due map[string]string, old map[string]cursor.Settings) {
	r.mu.Lock()
	defer r.mu.Unlock()
	due, old = map[string]string{}, map[string]cursor.Settings{}
	others := sync.OnceValue(func() []cursor.Loaded { return r.blockers(store, worker) })
	for name := range r.pending {
		own, newest := r.digests[name], store.Settings(name)
		runsNewest := func(other cursor.Loaded) bool { return other.Digests[name] == newest.Digest }
		switch {
		case newest.Digest == own:
			delete(r.pending, name)
		case !slices.Contains(newest.Superseded, own) || !slices.ContainsFunc(others(), runsNewest):
			due[name], old[name] = own, newest
		}
	}
	return due, old
}

// blockers returns what the workers have loaded that a rollback must wait for: those that run, and those that have run
// since the load and then crashed, or stopped only a moment ago. A failover must never be taken for a rollback.
func (r *rollout) blockers(store *cursor.OffsetStore, worker string) []cursor.Loaded {
	var all []cursor.Loaded
	for _, other := range store.Heartbeats(worker) {
		if other.LiveSince(r.loaded) || other.At.After(r.loaded) && time.Since(other.At) < rollbackDelay {
			all = append(all, store.Loaded(other.Worker))
		}
	}
	return all
}

// hold says why a stream must wait, or returns "".
func (r *rollout) hold(cfg *config.Config, store *cursor.OffsetStore, s config.Stream, defined bool) string {
	names := []string{s.Name}
	if defined {
		names = []string{definedStreams}
	} else if s.FromPattern { // its table may be newer than any load
		if i := slices.IndexFunc(cfg.Streams, func(p config.Stream) bool { return p.IsPattern() && config.MatchTable(p.Table, s.Table) }); i >= 0 {
			names = append(names, cfg.Streams[i].Table)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		newest := store.Settings(name)
		own, loaded := r.digests[name]
		if !loaded && newest.At.After(r.loaded) {
			own, loaded = cfg.Digest(s), true
		}
		old := r.replaced[name]
		soonNewest := r.pending[name] && !slices.Contains(newest.Superseded, own) || old.Digest == newest.Digest && old.At.Equal(newest.At)
		if loaded && newest.Digest != own && !soonNewest {
			return fmt.Sprintf("worker %s has loaded newer settings for it, at %s", newest.Worker, newest.At.UTC().Format(time.RFC3339))
		}
	}
	return ""
}

const holdRemedy = "give this worker the same settings and send it SIGHUP; to go back to its settings, give them to every worker and send each SIGHUP"
