package share

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

const (
	// keptBaselines is for how many different selections a share remembers its last complete run.
	keptBaselines = 8
	markBytes     = 8
)

// baseline is a complete run, from which since_last goes on.
//
// A change can become visible up to lookback after its timestamp, so the run is known to be whole only up to
// Settled, lookback before it began. The next one reads from there, and leaves out the versions that the notes mark.
type baseline struct {
	Scope   string    `json:"scope"`
	Settled time.Time `json:"settled"`
	Run     int       `json:"run"`
	Notes   int       `json:"notes,omitzero"`
}

func (r *run) settled() time.Time {
	// A lookback that was raised must not reach behind the marks that this run has.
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

func (t *tables) chooseSince() {
	last, found := t.lastBaseline()
	if t.at.Run.Since = last.Settled; !found {
		t.Logger.Info("no complete run has had this selection, so since_last exports all of it")
	}
}

func (t *tables) loadBorder() error {
	if t.at.Run.Since.IsZero() {
		return nil
	}
	last, _ := t.lastBaseline()
	noted, err := readNotes(t.OffsetStore, t.settings.Name, last.Run, last.Notes)
	t.border = make(map[uint64]bool, len(noted.Border)/markBytes)
	for marks := noted.Border; len(marks) >= markBytes; marks = marks[markBytes:] {
		t.border[binary.BigEndian.Uint64(marks)] = true
	}
	return err
}

// noteBorder marks a version that is on the topic, if the next since_last run will meet it again.
func (t *tables) noteBorder(row servicenow.Row, version string) {
	if t.isBaseline() && !row.Time().Before(t.settled()) {
		t.note.Border = binary.BigEndian.AppendUint64(t.note.Border, mark(row.ID(), version))
	}
}

func mark(id, version string) uint64 { return xxhash.Sum64String(id + "\x00" + version) }

// onBorder reports whether an earlier run has published this version of the row.
func (t *tables) onBorder(p *plan.Plan, row servicenow.Row, version string) bool {
	return len(t.border) > 0 && (t.border[mark(row.ID(), version)] || t.border[mark(row.ID(), formerVersion(p, row))])
}

// formerVersion is a row's version as the first release marked it, so that its runs go on without repeats.
// It hashes unmasked values, so it is only ever compared.
func formerVersion(p *plan.Plan, row servicenow.Row) string {
	var fingerprint uint64
	if p.Hashed {
		values := xxhash.New()
		for _, field := range p.Tracked {
			if value := row.Get(field); value != "" {
				_, _ = values.WriteString(field + "\x00" + value + "\x00") // a hash never fails
			}
		}
		fingerprint = values.Sum64()
	}
	return producer.Version(row.Time(), row.ModCount(), fingerprint)
}
