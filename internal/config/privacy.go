package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// versionColumns are in every message's headers and in the state topics, so no rule could hide them.
var versionColumns = []string{sysID, "sys_updated_on", "sys_mod_count"}

// checkPrivacy puts the rules' names in lower case. Whether the columns exist is for the catalog to say.
func (c *Config) checkPrivacy(r report) {
	for _, typed := range slices.Sorted(maps.Keys(c.Privacy)) {
		key, name, action := "privacy."+typed, strings.ToLower(strings.TrimSpace(typed)), c.Privacy[typed]
		delete(c.Privacy, typed)
		table, column, _ := strings.Cut(name, ".")
		switch _, twice := c.Privacy[name]; {
		case twice:
			r.failf(key, "privacy names %s twice", problem.Quote(name)).Remedyf("keep one of them")
		case !streamName.MatchString(table) || !fieldName.MatchString(column) || strings.Contains(column, "."):
			r.failf(key, "privacy: %s is not TABLE.COLUMN", problem.Quote(typed)).
				Remedyf("name the column in the table that holds it, as in sys_user.email; the rule follows it into dot-walks")
		case slices.Contains(versionColumns, column):
			r.failf(key, "privacy: %s identifies a row or its version, which every message and cursor holds", name).Remedyf("remove the rule")
		case action == MaskHash && !c.Defaults.MaskKey.IsSet():
			r.failf(key, "the hash of %s needs a key, or anyone could test guesses against it", name).
				Remedyf("set mask_key or mask_key_file under defaults, or NOWSTREAM_MASK_KEY")
		}
		c.Privacy[name] = action
	}
}
