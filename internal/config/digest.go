package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// pacing lists the stream settings that decide when rows are read, and never what leaves the instance.
var pacing = []string{
	"active", "page_size", "poll_interval", "lookback", "sweep_interval", reconcileInterval, "reconcile_max_delete_percent", "backfill_window",
}

var plainStream = sync.OnceValue(func() map[string]string { return Default().Defaults.Flat() })

// Digest is the same on two workers whose settings have a stream publish the same. It leaves out what is
// at its default, so that a release with one more setting agrees with the last.
func (c *Config) Digest(s Stream) string {
	flat := s.Flat()
	maps.DeleteFunc(flat, func(key, value string) bool {
		plain, ok := plainStream()[key]
		return ok && value == plain || slices.Contains(pacing, key)
	})
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", flat, c.Privacy))
	return hex.EncodeToString(sum[:8])
}
