package check

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// checkSecretSources names the grants without which some secrets cannot be told.
func (in *instance) checkSecretSources() {
	for _, gap := range in.catalog.Gaps() {
		in.add(Warning, "dictionary", gap.Table+" cannot be read in full, so "+gap.Loss, "grant the user read access to "+gap.Table)
	}
}

// checkAnswerTypes looks whether masked catalog answers can be told from the others.
func (in *instance) checkAnswerTypes(ctx context.Context, s *stream) {
	for _, field := range s.plan.AnswerTypes() {
		page, err := in.client.Sample(ctx, servicenow.Select(s.plan.Rows.Source, field), query.Query{}, largeSample)
		if err != nil {
			return // checkTable reports it
		}
		if len(page.Rows) > 0 && !slices.ContainsFunc(page.Rows, func(row servicenow.Row) bool { return row.Get(field) != "" }) {
			in.add(Warning, s.subject(), "no row shows "+field+", so every answer is left out, as a masked one is",
				"grant the user read access to the rows of question and item_option_new, and to their field type")
		}
		page.Release()
	}
}
