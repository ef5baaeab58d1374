package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/nowstream/nowstream/internal/status"
)

// Level says how much a finding matters.
type Level string

// The levels, gravest first.
const (
	Problem Level = "problem" // a stream would not start, would stop, or would publish nothing
	Warning Level = "warning" // streams would run, and miss something or cost more than they need
	Note    Level = "note"
)

var levels = []Level{Problem, Warning, Note}

// Finding is one thing that a person should know, with what to do about it.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"` // login, dictionary, instance, deletes, kafka, registry, "stream <name>" or "share <name>"
	Cause   string `json:"cause"`
	Remedy  string `json:"remedy,omitempty"`
}

// Stream is what was learnt about one stream.
type Stream struct {
	Name       string `json:"name"`
	Table      string `json:"table"`
	Topic      string `json:"topic"`
	TopicKind  string `json:"topic_kind,omitempty"` // table or feed; empty if Kafka could not be asked
	LedgerRows int64  `json:"ledger_rows"`
}

// Report is the outcome of a check.
type Report struct {
	OK       bool      `json:"ok"`                // no finding is a Problem
	Offline  bool      `json:"offline,omitempty"` // no server was asked, so there is no Estimate
	Findings []Finding `json:"findings"`
	Streams  []Stream  `json:"streams"`
	Estimate Estimate  `json:"estimate"`
}

// maxCausesShown keeps one missing grant from filling the screen with a line per table.
const maxCausesShown = 5

// Write prints the report for a terminal. Findings that share a remedy are shown together.
func (r *Report) Write(w io.Writer) error {
	var text strings.Builder
	linef := func(format string, args ...any) {
		text.WriteString(strings.Map(printable, fmt.Sprintf(format, args...)) + "\n")
	}
	for _, group := range r.byRemedy() {
		for _, f := range group[:min(len(group), maxCausesShown)] {
			linef("%-8s %s: %s", strings.ToUpper(string(f.Level)), f.Subject, f.Cause)
		}
		if more := len(group) - maxCausesShown; more > 0 {
			linef("%-8s and %d more like these; --json lists them all", "", more)
		}
		if remedy := group[0].Remedy; remedy != "" {
			linef("%-8s remedy: %s", "", remedy)
		}
		linef("")
	}
	if e := r.Estimate; len(r.Streams) > 0 && !r.Offline {
		linef("Streams:        %s", humanize.Comma(int64(len(r.Streams))))
		for _, kind := range []struct{ name, label string }{{status.TopicTable, "Table topics:"}, {status.TopicFeed, "Feed topics:"}} {
			if topics := r.topicsOf(kind.name); len(topics) > 0 {
				linef("%-15s %s", kind.label, some(topics))
			}
		}
		linef("When idle:      about %s requests per hour, which carry %s queries", humanize.Comma(e.RequestsPerHour), humanize.Comma(e.QueriesPerHour))
		linef("Ledger on disk: about %s for %s rows", humanize.Bytes(uint64(e.LedgerBytes)), humanize.Comma(e.LedgerRows))
		linef("")
	}
	verdict := "Ready to run"
	switch {
	case !r.OK:
		verdict = "Not ready"
	case r.Offline:
		verdict = "Valid, as far as an offline check can tell"
	}
	linef("%s: %s, %s.", verdict, r.count(Problem), r.count(Warning))
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) topicsOf(kind string) []string {
	var topics []string
	for _, s := range r.Streams {
		if s.TopicKind == kind {
			topics = append(topics, s.Topic)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

// printable keeps text from the instance from steering the terminal.
func printable(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return unicode.ReplacementChar
}

func (r *Report) count(level Level) string {
	n := 0
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return english.Plural(n, string(level), "")
}

func (r *Report) byRemedy() [][]Finding {
	var groups [][]Finding
	index := map[Finding]int{}
	for _, f := range r.Findings {
		key := Finding{Level: f.Level, Remedy: f.Remedy}
		if _, ok := index[key]; !ok || f.Remedy == "" {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], f)
	}
	return groups
}

// settle orders the findings, which arrive as the instance answers, and drops repeats.
func (r *Report) settle() {
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(levels, a.Level), slices.Index(levels, b.Level)),
			strings.Compare(a.Subject, b.Subject), strings.Compare(a.Cause, b.Cause))
	})
	r.Findings = slices.Compact(r.Findings)
	r.OK = len(r.Findings) == 0 || r.Findings[0].Level != Problem
}
