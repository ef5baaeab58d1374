package preview

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const barWidth = 40

// Write prints the report for a terminal, with the months as a bar chart.
func (r *Report) Write(w io.Writer) error {
	var text strings.Builder
	linef := func(format string, args ...any) {
		escaped := strconv.QuoteToGraphic(fmt.Sprintf(format, args...)) // so that the instance cannot steer the terminal
		text.WriteString(escaped[1:len(escaped)-1] + "\n")
	}
	linef("%s (%s): %s rows of %d columns", r.Table, r.Label, humanize.Comma(r.Rows), r.Columns)
	if r.Filter != "" {
		linef("Filter: %s", r.Filter)
	}
	heading := func(title string, shown bool) {
		if shown {
			text.WriteString("\n" + title + "\n")
		}
	}

	heading("Rows created, by month (UTC)", len(r.Months) > 0)
	most := int64(1)
	for _, m := range r.Months {
		most = max(most, m.Created)
	}
	for _, m := range r.Months {
		length := int((m.Created*barWidth + most - 1) / most) // rounded up, so that only an empty month has no bar
		linef("  %s  %-*s  %s", m.Month, barWidth, strings.Repeat("█", max(length, 0)), humanize.Comma(m.Created))
	}

	heading("Child tables", len(r.Children) > 0)
	const childrenShown = 20
	for _, child := range r.Children[:min(len(r.Children), childrenShown)] {
		linef("  %-*s  %s", barWidth+9, child.Table, humanize.Comma(child.Rows))
	}
	if more := len(r.Children) - childrenShown; more > 0 {
		linef("  and %d smaller ones; --json lists them all", more)
	}

	title := fmt.Sprintf("Related records, estimated from %d rows", r.Sampled)
	if int64(r.Sampled) == r.Rows {
		title = "Related records"
	}
	heading(title, len(r.Related) > 0)
	for _, related := range r.Related {
		count := humanize.Comma(related.Estimate)
		if related.Estimate == 0 && int64(r.Sampled) < r.Rows {
			count = "none in the sample"
		}
		linef("  %-*s  %s", barWidth+9, related.Kind+" ("+related.Table+")", count)
	}

	heading("Notes", len(r.Notes) > 0)
	for _, note := range r.Notes {
		linef("  %s", note)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
