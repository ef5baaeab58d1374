package servicenow

import (
	"context"
	"slices"
	"strings"
)

// IDs returns the ids of the page's rows, the unreadable ones too.
func (p *Page) IDs() []string {
	ids := make([]string, 0, len(p.Rows))
	for _, row := range p.Rows {
		ids = append(ids, row.ID())
	}
	for _, row := range p.Unreadable {
		ids = append(ids, row.ID)
	}
	return ids
}

// Whereabouts sorts ids by what an unfiltered read finds.
type Whereabouts struct {
	// Hidden rows are counted by the instance and not shown. Gone ones are not even counted.
	Visible, Hidden, Gone []string
}

// Locate finds out which of the rows still exist. With batch, a small request may share a batch with other tables'.
func (p *Pager) Locate(ctx context.Context, selection *Selection, ids []string, batch bool) (w Whereabouts, err error) {
	err = p.locate(ctx, Scan{Select: selection.Versions(), Quiet: batch}, ids, &w)
	return w, err
}

// locate halves a list in which only some of the missing rows are hidden, since a reply does not say which.
func (p *Pager) locate(ctx context.Context, scan Scan, ids []string, w *Whereabouts) error {
	for len(ids) > 0 {
		page, rest, err := p.ByID(ctx, scan, ids)
		if err != nil {
			return err
		}
		asked, hidden := ids[:len(ids)-len(rest)], page.Hidden
		missing := Missing(asked, page.IDs())
		page.Release()
		w.Visible = append(w.Visible, Missing(asked, missing)...)
		switch {
		case hidden == 0:
			w.Gone = append(w.Gone, missing...)
		case hidden >= len(missing):
			w.Hidden = append(w.Hidden, missing...)
		default:
			for half := range slices.Chunk(missing, (len(missing)+1)/2) {
				if err := p.locate(ctx, scan, half, w); err != nil {
					return err
				}
			}
		}
		ids = rest
	}
	return nil
}

// Missing returns the ids that were asked for and not found. Most instances ignore an id's letter case,
// so a row that nobody asked for answers to its id in another case.
func Missing(asked, found []string) []string {
	unasked := make(map[string]bool, len(found))
	for _, id := range found {
		unasked[id] = true
	}
	missing := slices.DeleteFunc(slices.Clone(asked), func(id string) bool { return unasked[id] })
	for _, id := range asked {
		delete(unasked, id)
	}
	for other := range unasked {
		missing = slices.DeleteFunc(missing, func(id string) bool { return strings.EqualFold(id, other) })
	}
	return missing
}
