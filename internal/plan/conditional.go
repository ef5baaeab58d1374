package plan

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/servicenow"
)

// findConditionals notes which of the fields that messages depend on may leave only in some rows.
func (r *resolver) findConditionals(ctx context.Context) (err error) {
	r.conditionals, err = r.planner.catalog.Conditionals(ctx, r.Table, slices.Compact(slices.Sorted(slices.Values(r.read))))
	return err
}

// AnswerTypes lists the fields that tell masked catalog answers from the others. Where one cannot be read, no answer leaves.
func (p *Plan) AnswerTypes() []string {
	var fields []string
	for _, c := range p.conditionals {
		if c.IsAnswer() {
			fields = append(fields, c.Inputs...)
		}
	}
	return fields
}

// blankConditionals empties the values that must not leave in the row itself, so that no key, header,
// expression or fingerprint can see them.
func (p *Plan) blankConditionals(ctx context.Context, row servicenow.Row) error {
	for _, c := range p.conditionals {
		hidden, err := p.planner.catalog.Hides(ctx, c, row)
		if err != nil {
			return err
		}
		if hidden {
			row.Blank(p.Rows.Index(c.Field))
		}
	}
	return nil
}
