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

// Absent returns those of the ids that an unfiltered read does not find.
func (p *Pager) Absent(ctx context.Context, selection *Selection, ids []string) ([]string, error) {
	var found []string
	err := p.EachByID(ctx, Scan{Select: selection.Versions()}, ids, func(page *Page) error {
		found = append(found, page.IDs()...)
		return nil
	})
	return Missing(ids, found), err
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
