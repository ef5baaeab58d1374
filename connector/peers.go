package connector

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nowstream/nowstream/cursor"
)

// peers is what a worker has told the others of itself, and how their streams differ from its own.
type peers struct {
	// These belong to the goroutine that syncs the offset store.
	announced cursor.Loaded
	beatAt    time.Time
	beatDue   bool
	compared  string

	mu       sync.Mutex
	warnings []string
	// lackedBy names, by stream, a worker that does not have it.
	lackedBy map[string]string
}

// announce writes what the worker has loaded if that has changed, its heartbeat if that is due, and its newer settings.
func (w *worker) announce(ctx context.Context) error {
	p := &w.peers
	loaded := cursor.Loaded{Streams: w.assignment.configuredNames(), Digests: w.rollout.loadedDigests()}
	// After a long silence, others may have removed its records.
	if !slices.Equal(loaded.Streams, p.announced.Streams) || !maps.Equal(loaded.Digests, p.announced.Digests) || time.Since(p.beatAt) > rollbackDelay {
		if err := w.store.Announce(ctx, w.id, loaded); err != nil {
			return err
		}
		p.announced, p.compared = loaded, ""
	}
	if p.beatDue || time.Since(p.beatAt) >= cursor.ReportInterval-syncInterval {
		if err := w.store.Beat(ctx, w.id, false); err != nil {
			return err
		}
		p.beatAt, p.beatDue = time.Now(), false
	}
	w.compareStreams()
	return w.advanceRollout(ctx)
}

func (w *worker) advanceRollout(ctx context.Context) error {
	advanced, err := w.rollout.advance(ctx, w.store, w.id)
	if advanced {
		w.assignment.invalidate()
		w.notifyPartitions()
	}
	return err
}

// announceStop lets a rollback, or a move to another instance, go ahead without waiting for the heartbeat to expire.
func (w *worker) announceStop() {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if err := w.store.Beat(ctx, w.id, true); err != nil {
		w.log.Debug("the last heartbeat was not written", "cause", err)
	}
}

// compareStreams warns of each live worker whose streams are others: a stream stands still while its owner lacks it.
func (w *worker) compareStreams() {
	p := &w.peers
	var live []string
	for _, other := range w.store.Heartbeats(w.id) {
		if other.Live() {
			live = append(live, other.Worker)
		}
	}
	compared := fmt.Sprint(live, w.store.Revision(cursor.KindWorker))
	if compared == p.compared {
		return
	}
	// A worker that has just loaded older settings needs to see that this one is still running.
	p.compared, p.beatDue = compared, len(live) > 0
	const remedy = "; a stream stands still while its owner lacks it, so give every worker the same streams, then send each SIGHUP"
	var warnings []string
	lackedBy := map[string]string{}
	for _, other := range live {
		own, theirs := p.announced.Streams, w.store.Loaded(other).Streams
		if lacked := without(own, theirs); len(lacked) > 0 {
			warnings = append(warnings, fmt.Sprintf("worker %s lacks streams that this one has (%.200s)%s", other, strings.Join(lacked, ", "), remedy))
			for _, name := range lacked {
				lackedBy[name] = other
			}
		}
		if lacked := without(theirs, own); len(lacked) > 0 {
			warnings = append(warnings, fmt.Sprintf("this worker lacks streams that %s has (%.200s)%s", other, strings.Join(lacked, ", "), remedy))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, warning := range warnings {
		if !slices.Contains(p.warnings, warning) {
			w.log.Warn(warning)
		}
	}
	p.warnings, p.lackedBy = warnings, lackedBy
}

// without returns the names that a sorted list lacks.
func without(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

func (p *peers) differences() (warnings []string, lackedBy map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.warnings, p.lackedBy
}
