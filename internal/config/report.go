package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	maxProblems  = 100 // more would scroll the first ones away
	maxKeyLength = 80  // longer than any key or variable
	// maxRecorded bounds the memory that a file full of mistakes takes. One mistake under defaults counts for each stream.
	maxRecorded = 50_000
	// maxShown is the most of one name or value that a problem shows.
	maxShown = 300
)

// SettingError is a problem with one setting.
type SettingError struct {
	Key string // as in the file, such as kafka.brokers; a stream's or share's key stands alone
	Err error

	origin origin
}

func (e *SettingError) Error() string {
	if e.origin.name == "" {
		return e.Err.Error()
	}
	return e.origin.name + ": " + e.Err.Error()
}

func (e *SettingError) Unwrap() error { return e.Err }

// origin is where a value was written: a line of the file, or a variable.
type origin struct {
	name string
	line int
}

// report gathers every problem, so that users mend them in one round.
type report struct {
	problems *[]*SettingError
	origins  map[string]origin // by key
	home     origin            // for the keys that nobody wrote
}

func newReport() report {
	return report{problems: new([]*SettingError), origins: map[string]origin{}}
}

// fork returns the report for one stream, which shares the problems and inherits the origins.
func (r report) fork(home origin) report {
	return report{problems: r.problems, origins: maps.Clone(r.origins), home: home}
}

// finding is a problem that is already in a report.
type finding struct{ problem *problem.Problem }

// Remedyf says what to do about it.
func (f finding) Remedyf(format string, args ...any) { _ = f.problem.Remedyf(format, clipped(args)...) }

// clipped cuts each text among args to the start of its first line.
func clipped(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			line, _, _ := strings.Cut(text, "\n")
			if start := fmt.Sprintf("%.*s", maxShown, line); start != text {
				args[i] = start + "…"
			}
		}
	}
	return args
}

func (r report) full() bool { return len(*r.problems) >= maxRecorded }

// failf records a problem with a key, and returns it to be given a remedy.
func (r report) failf(key, format string, args ...any) finding {
	return r.failAt(cmp.Or(r.origins[key], r.home), key, format, args...)
}

func (r report) failAt(at origin, key, format string, args ...any) finding {
	p := problem.Usagef(format, clipped(args)...)
	if !r.full() {
		*r.problems = append(*r.problems, &SettingError{Key: key, Err: p, origin: at})
	}
	return finding{p}
}

// reject records err, if any, as the reason why a key's value cannot be used.
func (r report) reject(key string, err error) {
	if err != nil {
		cause, remedy := problem.Split(err)
		r.failf(key, "%s: %s", key, cause).Remedyf("%s", cmp.Or(remedy, "correct it"))
	}
}

// err joins the problems in the order of the file. One that many streams inherit is told once.
func (r report) err() error {
	slices.SortStableFunc(*r.problems, func(a, b *SettingError) int { return a.origin.line - b.origin.line })
	var all []error
	told := map[string]bool{}
	for _, p := range *r.problems {
		if text := p.Error(); !told[text] {
			told[text] = true
			all = append(all, p)
		}
	}
	if len(all) > maxProblems {
		all = append(all[:maxProblems], problem.Usagef("at least %d more problems are not shown", len(all)-maxProblems).Remedyf("mend these first"))
	}
	return errors.Join(all...)
}

// nearestKey returns the known key that the fewest edits turn key into.
func nearestKey(key string, known []declaration) string {
	key = strings.ToLower(key[:min(len(key), maxKeyLength)])
	nearest, least := "", 0
	for _, d := range known {
		spellings := []string{d.key}
		if d.kind == kindSecret {
			spellings = append(spellings, d.key+fileSuffix)
		}
		for _, spelling := range spellings {
			edits := levenshtein.ComputeDistance(key, spelling)
			if strings.Contains(spelling, key) || strings.Contains(key, spelling) {
				edits = min(edits, 2) // "user" means username, however many letters it lacks
			}
			if nearest == "" || edits < least {
				nearest, least = spelling, edits
			}
		}
	}
	return nearest
}

// either joins words as "a, b or c".
func either(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
