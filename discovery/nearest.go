package discovery

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxNameLength is longer than any name of a table or column.
const maxNameLength = 100

// nearest returns the name that a misspelling most likely meant, or "" if none is close.
func nearest(typed string, names []string) string {
	typed = strings.ToLower(typed[:min(len(typed), maxNameLength)])
	best, least := "", len(typed)/2+2
	for _, name := range names {
		if edits := levenshtein.ComputeDistance(typed, name); edits < least {
			best, least = name, edits
		}
	}
	return best
}
