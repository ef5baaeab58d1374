package plan

import (
	"context"

	"github.com/nowstream/nowstream/internal/problem"
)

// CheckCurrent is for a command that keeps one plan throughout. It runs between reading rows and using them,
// and fails if the dictionary has changed under the plan, since a column may have turned secret.
func (p *Plan) CheckCurrent(ctx context.Context) error {
	if err := p.planner.catalog.Refresh(ctx); err != nil {
		return err
	}
	fresh, err := p.planner.Replan(ctx, p)
	if err == nil && fresh != p {
		return problem.Stopf("the columns of %s changed while its rows were read", p.Table.Name).Remedyf("run the command again")
	}
	return err
}
