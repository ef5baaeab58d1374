package share

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/producer"
)

// versionHash stands for one version of one row. since_last stores them, so how they are made must not change.
type versionHash uint64

// hashVersion covers the fingerprint only where timestamp and count do not tell versions apart. So confirm can check
// most tables by a listing, and a display value that changes meanwhile does not count as a lost message.
func hashVersion(base *plan.Plan, id string, stamp time.Time, count int, fingerprint uint64) versionHash {
	if !needsFingerprint(base, count) {
		fingerprint = 0
	}
	return versionHash(xxhash.Sum64String(id + "\x00" + producer.Version(stamp, count, fingerprint)))
}

func needsFingerprint(base *plan.Plan, count int) bool {
	return base.Hashed || base.HasVariables() || base.Rows.CountField != "" && count < 0
}

// rowVersion is a row as it was just read. base is the plan of the share's table, and plan the row's own.
type rowVersion struct {
	base, plan *plan.Plan
	draft      *producer.Draft
}

func (v rowVersion) hash() versionHash { return v.hashWith(v.draft.Fingerprint) }

func (v rowVersion) hashWith(fingerprint uint64) versionHash {
	row := v.draft.Row
	return hashVersion(v.base, row.ID(), row.Time(), row.ModCount(), fingerprint)
}

// isOut reports whether the version is among those that have been published, by this release or in format 1.
func (v rowVersion) isOut(published func(versionHash) bool) bool {
	return published(v.hash()) || needsFingerprint(v.base, v.draft.Row.ModCount()) && published(v.hashWith(v.format1Fingerprint()))
}

// format1Fingerprint hashes unmasked values, so it is only ever compared.
func (v rowVersion) format1Fingerprint() uint64 {
	if !v.plan.Hashed {
		return 0
	}
	values := xxhash.New()
	for _, field := range v.plan.Tracked {
		if value := v.draft.Row.Get(field); value != "" {
			_, _ = values.WriteString(field + "\x00" + value + "\x00") // a hash never fails
		}
	}
	return values.Sum64()
}
