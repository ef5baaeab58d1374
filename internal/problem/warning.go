package problem

import (
	"fmt"
	"slices"
	"strings"
)

// Warning is something that a person should know, and that stops nothing. Its remedy may be empty.
type Warning struct{ Cause, Remedy string }

// Warnf words a warning's cause.
func Warnf(format string, args ...any) Warning { return Warning{Cause: fmt.Sprintf(format, args...)} }

// Remedyf says what to do, as an instruction.
func (w Warning) Remedyf(format string, args ...any) Warning {
	w.Remedy = fmt.Sprintf(format, args...)
	return w
}

func (w Warning) String() string { return (&Problem{Cause: w.Cause, Remedy: w.Remedy}).Error() }

// Warnings holds each warning once.
type Warnings []Warning

// Add adds a warning, and reports whether it is new.
func (all *Warnings) Add(w Warning) bool {
	if slices.Contains(*all, w) {
		return false
	}
	*all = append(*all, w)
	return true
}

// String gives one warning to a line.
func (all Warnings) String() string {
	lines := make([]string, len(all))
	for i, w := range all {
		lines[i] = w.String()
	}
	return strings.Join(lines, "\n")
}
