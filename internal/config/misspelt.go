package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/nowstream/nowstream/internal/problem"
)

// maxTypos keeps the variables of other programs, such as the NOWSTREAM_PORT that Kubernetes sets, from being taken for ours.
const maxTypos = 2

// askedVariables is an empty environment that notes what it is asked for.
type askedVariables []string

func (a *askedVariables) Lookup(name string) (string, bool) {
	*a = append(*a, name)
	return "", false
}

// Misspelt warns of each variable, given as NAME=value, whose name is nearly a setting's.
func Misspelt(environ []string) (warnings problem.Warnings) {
	var known askedVariables
	_, _ = load("", nil, &known) // only its questions matter
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if len(name) > maxKeyLength || slices.Contains(known, name) {
			continue
		}
		typos := func(other string) int { return levenshtein.ComputeDistance(strings.ToUpper(name), other) }
		if nearest := slices.MinFunc(known, func(a, b string) int { return typos(a) - typos(b) }); typos(nearest) <= maxTypos {
			warnings.Add(problem.Warnf("the variable %s is ignored", problem.Quote(name)).Remedyf("did you mean %s?", nearest))
		}
	}
	return warnings
}
