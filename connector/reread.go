package connector

import (
	"context"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/servicenow"
)

// reread reads as many of the ids as fit one request, and returns the rest. Every pass that has only
// heard of a row comes through here, so that what is published is always the row's present state.
func (s *stream) reread(ctx context.Context, name passName, ids []string) (r *read, rest []string, err error) {
	page, rest, err := s.rows.ByID(ctx, servicenow.Scan{Select: s.plan.Rows, Where: s.plan.Filter}, ids)
	if err != nil {
		return nil, nil, err
	}
	r = s.newRead(name, page)
	r.gone = unanswered(ids[:len(ids)-len(rest)], idsOf(page))
	if !s.plan.Filter.IsZero() {
		// Only an unfiltered read can tell a deleted row from one that has left the filter.
		missing := r.gone
		if r.gone, err = s.absentOf(ctx, missing); err != nil {
			return nil, nil, err
		}
		r.left = without(missing, r.gone)
	}
	return r, rest, nil
}

// absentOf returns those of the ids that an unfiltered read does not find.
func (s *stream) absentOf(ctx context.Context, ids []string) ([]string, error) {
	var present []string
	err := s.lists.EachByID(ctx, servicenow.Scan{Select: s.plan.Rows.Versions()}, ids, func(page *servicenow.Page) error {
		present = append(present, idsOf(page)...)
		return nil
	})
	return unanswered(ids, present), err
}

func idsOf(page *servicenow.Page) []string {
	ids := make([]string, 0, len(page.Rows))
	for _, row := range page.Rows {
		ids = append(ids, row.ID())
	}
	for _, row := range page.Unreadable {
		ids = append(ids, row.ID)
	}
	return ids
}

// unanswered returns the ids that a read did not find. A row that nobody asked for answers to its id
// in another case, which most instances ignore.
func unanswered(asked, found []string) []string {
	respelt := without(found, asked)
	return slices.DeleteFunc(without(asked, found), func(id string) bool {
		return slices.ContainsFunc(respelt, func(other string) bool { return strings.EqualFold(id, other) })
	})
}

func without(ids, others []string) []string {
	drop := make(map[string]bool, len(others))
	for _, id := range others {
		drop[id] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return drop[id] })
}
