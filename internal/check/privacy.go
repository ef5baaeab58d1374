package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
)

// PrivacyReport says what each stream and share of a table leaves out or masks.
type PrivacyReport struct {
	Streams []StreamPrivacy `json:"streams"`
}

// StreamPrivacy is one stream's or share's part of it.
type StreamPrivacy struct {
	Kind   string           `json:"kind"` // stream or share
	Name   string           `json:"name"`
	Table  string           `json:"table"`
	Fields []plan.Treatment `json:"fields"`
}

// Privacy reads only the dictionary. Its error lists what cannot be planned, and the report then has the rest, if any.
func Privacy(ctx context.Context, cfg *config.Config, instance *plan.Instance) (*PrivacyReport, error) {
	streams, err := instance.Expand(ctx, cfg)
	if err != nil {
		return nil, err
	}
	report := &PrivacyReport{Streams: []StreamPrivacy{}}
	var mistakes []error
	describe := func(kind string, s config.Stream) {
		if p, err := instance.Planner.Plan(ctx, s); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s %s: %w", kind, s.Name, err))
		} else {
			inClasses, err := p.ChildTreatments(ctx)
			mistakes = append(mistakes, err)
			report.Streams = append(report.Streams, StreamPrivacy{kind, s.Name, s.Table, append(p.Treatments(), inClasses...)})
		}
	}
	for _, s := range active(streams) {
		describe("stream", s.Stream)
	}
	for _, s := range cfg.Shares {
		if s.Endpoint == nil {
			describe("share", s.Stream)
		}
	}
	return report, errors.Join(mistakes...)
}

// Write prints the report for a terminal.
func (r *PrivacyReport) Write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	clean := func(text string) string { return strings.Map(printable, text) }
	personal := 0
	for _, s := range r.Streams {
		_, _ = fmt.Fprintf(table, "%s %s\n", s.Kind, clean(s.Name)) // Flush reports a failed write
		for _, f := range s.Fields {
			_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\n", clean(f.Field), f.Action, clean(f.Why))
			if f.Action == plan.Personal {
				personal++
			}
		}
		if len(s.Fields) == 0 {
			_, _ = fmt.Fprintln(table, "  nothing is left out or masked")
		}
		_, _ = fmt.Fprintln(table)
	}
	_, _ = fmt.Fprintf(table, "Personal by type and published in clear: %s. Free text is not examined.\n", english.Plural(personal, "field", ""))
	return table.Flush()
}
