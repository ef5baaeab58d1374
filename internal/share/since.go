package share

import (
	"encoding/binary"
	"slices"
	"time"
)

const (
	// keptBaselines is for how many different selections a share remembers its last complete run.
	keptBaselines = 8
	hashBytes     = 8
)

// baseline is a complete run, from which since_last goes on.
//
// A change can become visible up to lookback after its timestamp, so the run is known to be whole only up to
// Settled, lookback before it began. The next one reads from there, and leaves out the overlap: the versions that its notes list.
type baseline struct {
	Scope   string    `json:"scope"`
	Settled time.Time `json:"settled"`
	Run     int       `json:"run"`
	Notes   int       `json:"notes,omitzero"`
}

func (r *run) settled() time.Time {
	// A lookback that was raised must not reach back past the overlap that this run knows.
	if settled := r.at.Run.Began.Add(-r.settings.Lookback).Truncate(time.Second); settled.After(r.at.Run.Since) {
		return settled
	}
	return r.at.Run.Since
}

func (r *run) isBaseline() bool {
	return r.settings.Endpoint == nil && r.settings.Limit == 0 && (len(r.settings.IDs) == 0 || r.settings.SinceLast)
}

func (r *run) lastBaseline() (baseline, bool) {
	scope := r.at.Settings.scope()
	at := slices.IndexFunc(r.at.Baselines, func(b baseline) bool { return b.Scope == scope })
	if at < 0 {
		return baseline{}, false
	}
	return r.at.Baselines[at], true
}

// keepBaseline makes the finished run the baseline of its selection.
func (r *run) keepBaseline() {
	kept := []baseline{{r.at.Settings.scope(), r.settled(), r.at.Run.Number, r.at.Notes}}
	for _, old := range r.at.Baselines {
		if old.Scope != kept[0].Scope && len(kept) < keptBaselines {
			kept = append(kept, old)
		} else {
			r.forgetNotes(old.Run, old.Notes)
		}
	}
	r.at.Baselines = kept
}

func (r *run) chooseSince() {
	last, found := r.lastBaseline()
	r.at.Run.Since = last.Settled
	if !found {
		r.Logger.Info("no complete run has had this selection, so since_last exports all of it")
	}
}

// loadOverlap reads what the last run noted.
func (t *tables) loadOverlap() error {
	r, w := t.run, t.rows
	if r.at.Run.Since.IsZero() {
		return nil
	}
	last, _ := r.lastBaseline()
	noted, err := readNotes(r.OffsetStore, r.settings.Name, last.Run, last.Notes)
	w.overlap = make(map[versionHash]bool, len(noted.Overlap)/hashBytes)
	for hashes := noted.Overlap; len(hashes) >= hashBytes; hashes = hashes[hashBytes:] {
		w.overlap[versionHash(binary.BigEndian.Uint64(hashes))] = true
	}
	t.related.files = fileHistory{w.overlap, slices.Compact(slices.Sorted(slices.Values(noted.PendingFiles)))}
	return err
}

// noteOverlap records a version that is on the topic, if the next since_last run will read it again.
func (r *run) noteOverlap(v rowVersion) {
	_, answered := slices.BinarySearch(r.recentlyAnswered, v.draft.Row.ID())
	if r.isBaseline() && (answered || !v.draft.Row.Time().Before(r.settled())) {
		r.note.Overlap = binary.BigEndian.AppendUint64(r.note.Overlap, uint64(v.hash()))
	}
}
