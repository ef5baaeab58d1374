package plan

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/servicenow"
)

// completedRows is as many rows as are worth completing at once. More would hold up live changes.
const completedRows = 2000

// Completes reports whether rows that were read with p.Rows may lack something.
func (p *Plan) Completes() bool { return p.classes != nil || p.variables != nil }

// BatchRows is how many rows fill a transaction. It is zero if the size of their pages tells.
func (p *Plan) BatchRows() int {
	if p.Completes() {
		return completedRows
	}
	return 0
}

// Complete reads what rows that were read with p.Rows still lack: the columns of their class, and their variables.
// A row may come back in a newer version, and leaves its page if it has gone meanwhile.
//
// Where rows are too wide to hold at once, it moves some to rest, which is valid until the pages are released.
// The first row is never among those.
func (p *Plan) Complete(ctx context.Context, pager *servicenow.Pager, pages []*servicenow.Page) (rest *servicenow.Page, err error) {
	pages = slices.DeleteFunc(slices.Clone(pages), func(page *servicenow.Page) bool { return len(page.Rows) == 0 || page.CompletedFor == p.Rows })
	if len(pages) == 0 {
		return nil, nil
	}
	if p.classes != nil {
		rest, err = p.readClasses(ctx, pager, pages)
	}
	if p.variables != nil && err == nil {
		err = p.variables.supply(ctx, pager, pages)
	}
	if err != nil {
		return nil, err
	}
	for _, page := range pages {
		page.CompletedFor = p.Rows
	}
	return rest, nil
}

// CompleteAll is Complete for a caller that can hold every row. It adds the rest to the first page.
func (p *Plan) CompleteAll(ctx context.Context, pager *servicenow.Pager, pages []*servicenow.Page) error {
	rest, err := p.Complete(ctx, pager, pages)
	for rest != nil {
		part := rest
		rest, err = p.Complete(ctx, pager, []*servicenow.Page{part})
		pages[0].Keep(part)
		pages[0].Rows, pages[0].Unreadable = append(pages[0].Rows, part.Rows...), append(pages[0].Unreadable, part.Unreadable...)
	}
	return err
}
