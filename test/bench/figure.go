// Package bench holds the benchmarks behind `make bench`. Each runs the built program as its own process, against
// a simulated instance and a broker in the benchmark's, checks what was published, and fails if it misses a target.
package bench

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Figure is one result. It has at most one of the two targets.
type Figure struct {
	// Panel names the part of the chart that shows the figure, if any does.
	Panel   string  `json:"panel,omitempty"`
	Name    string  `json:"name"`
	Value   float64 `json:"value"`
	Unit    string  `json:"unit"`
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

// Missed reports whether the figure is on the wrong side of its target.
func (f Figure) Missed() bool {
	return math.IsNaN(f.Value) || f.AtLeast > 0 && f.Value < f.AtLeast || f.AtMost > 0 && f.Value > f.AtMost
}

// Rounded returns the value to three digits, or as a whole number.
func (f Figure) Rounded() string {
	if f.Value >= 100 {
		return humanize.Comma(int64(math.Round(f.Value)))
	}
	return strconv.FormatFloat(f.Value, 'g', 3, 64)
}

func (f Figure) String() string {
	line := fmt.Sprintf("%-58s %8s %-22s", f.Name, f.Rounded(), f.Unit)
	verdict := "met"
	if f.Missed() {
		verdict = "MISSED"
	}
	switch {
	case f.AtLeast > 0:
		line += fmt.Sprintf(" at least %g: %s", f.AtLeast, verdict)
	case f.AtMost > 0:
		line += fmt.Sprintf(" at most %g: %s", f.AtMost, verdict)
	}
	return line
}
