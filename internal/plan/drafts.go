package plan

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// maxUnlisted ends the search for unlisted columns, so that an instance which keeps inventing them cannot stall a stream.
const maxUnlisted = 100

// Drafts is the one way from rows to messages. The pages must have been read with p.Rows.
//
// It completes the rows that the caller has not, and then checks the dictionary: a column may have turned secret just before the read, and only a check after the read
// can rule that out. If the plan no longer holds, it visits nothing and returns the new one, under which the rows must be
// read again. Otherwise it withholds and transforms each row, and visit may encode the draft.
//
// When publishing, which is when buf belongs to an outbox, it also registers the schema. Deletes need that even with no rows.
func (p *Plan) Drafts(ctx context.Context, buf *producer.Buffer, pages []*servicenow.Page, visit func(*producer.Draft)) (current *Plan, err error) {
	if slices.ContainsFunc(pages, func(page *servicenow.Page) bool { return len(page.Rows) > 0 }) {
		if err := p.CompleteAll(ctx, p.pager, pages); err != nil {
			return nil, err
		}
		current, err = p.refresh(ctx, p.newlyUnlisted(pages))
		if current != p {
			return current, err
		}
	}
	if err := p.registerFor(ctx, buf); err != nil {
		return nil, err
	}
	for _, page := range pages {
		for _, row := range page.Rows {
			draft, err := p.Of(row).draft(ctx, buf, row)
			if err != nil {
				return nil, err
			}
			visit(draft)
		}
	}
	return p, nil
}

// Drafter makes the draft of a completed row, under the plan that Of gives for it. When publishing, it also registers the schema.
type Drafter func(buf *producer.Buffer, p *Plan, row servicenow.Row) (*producer.Draft, error)

// Drafts is Plan.Drafts for rows of several plans, which one check of the dictionary then serves. It calls use only if
// the catalog still has the revision under which the plans were made, and reports whether it did.
func (p *Planner) Drafts(ctx context.Context, revision uint64, use func(Drafter) error) (bool, error) {
	if err := p.catalog.Refresh(ctx); err != nil || p.catalog.Revision() != revision {
		return false, err
	}
	return true, use(func(buf *producer.Buffer, plan *Plan, row servicenow.Row) (*producer.Draft, error) {
		return plan.draft(ctx, buf, row)
	})
}

func (p *Plan) registerFor(ctx context.Context, buf *producer.Buffer) error {
	if !buf.InOutbox() {
		return nil
	}
	return p.Register(ctx)
}

// draft withholds a row, or the values in it that must not leave, before any transform sees them.
func (p *Plan) draft(ctx context.Context, buf *producer.Buffer, row servicenow.Row) (*producer.Draft, error) {
	if err := p.registerFor(ctx, buf); err != nil {
		return nil, err
	}
	if withheld, err := p.withholds(ctx, row); withheld || err != nil {
		return producer.Withheld(buf, row), err
	}
	if err := p.blankConditionals(ctx, row); err != nil {
		return nil, err
	}
	// An audit row may quote a private column: it then needs a format that hashes the quote, or gets none and is withheld.
	format, err := p.followRules(ctx, row)
	if format == nil {
		return producer.Withheld(buf, row), err
	}
	return format.Draft(buf, row), nil
}

// Current checks the dictionary, and returns the plan that holds now: p itself if nothing that it rests on has changed.
func (p *Plan) Current(ctx context.Context) (*Plan, error) { return p.refresh(ctx, nil) }

// refresh reads the table's dictionary in full if rows held columns that it lacks.
func (p *Plan) refresh(ctx context.Context, unlisted []string) (*Plan, error) {
	if len(unlisted) > 0 {
		p.planner.catalog.Forget(p.Stream.Table)
	}
	if err := p.planner.catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	return p.planner.replan(ctx, p, unlisted)
}

func (p *Plan) newlyUnlisted(pages []*servicenow.Page) []string {
	var columns []string
	for _, page := range pages {
		for _, column := range page.Unlisted {
			if len(p.unlisted)+len(columns) < maxUnlisted && !p.knows(column) && !slices.Contains(p.unlisted, column) && !slices.Contains(columns, column) {
				columns = append(columns, column)
			}
		}
	}
	return columns
}

// noteUnlisted remembers the columns that the dictionary still lacks, so that each is looked for once.
func (p *Plan) noteUnlisted(columns []string) {
	p.unlisted = slices.DeleteFunc(columns, p.knows)
	for _, column := range p.unlisted {
		p.Warnings.Add(unlistedWarning(column))
	}
}

func unlistedWarning(column string) problem.Warning {
	return problem.Warnf("column %.80q is not in the dictionary, so it is left out", column).Remedyf("if it is wanted, grant read access to its sys_dictionary row")
}
