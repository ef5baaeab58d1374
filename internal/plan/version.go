package plan

import (
	"context"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// FormatFor returns the format that makes a row's message, or nil if the row is withheld.
func (p *Plan) FormatFor(ctx context.Context, row servicenow.Row) (*producer.Format, error) {
	if withheld, err := p.withholds(ctx, row); withheld || err != nil {
		return nil, err
	}
	if err := p.blankConditionals(ctx, row); err != nil {
		return nil, err
	}
	return p.followRules(ctx, row)
}
