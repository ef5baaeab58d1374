package discovery

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// viewSample is how many rows must lack a member's id before the view is said to leave it out.
const viewSample = 20

// requireMemberIDs refuses a view that leaves out a member's sys_id, since its rows are identified and paged by them.
// The caller holds readLock.
func (c *Catalog) requireMemberIDs(ctx context.Context, name string) error {
	joins := c.views.byName[name].joins
	lacks := func(j join) bool { return len(j.fields) > 0 && !slices.Contains(j.fields, "sys_id") }
	otherwise := ""
	if c.views.fieldsPartial {
		shown, err := c.sampleMemberIDs(ctx, name, joins)
		if problem.IsFatal(err) {
			return nil // reading the view meets the same refusal, and explains it
		} else if err != nil || shown == nil {
			return err
		}
		lacks, otherwise = func(j join) bool { return !shown[j.prefix] }, "; if it is there, grant the user read access to that field"
	}
	i := slices.IndexFunc(joins, lacks)
	if i < 0 {
		return nil
	}
	c.stale.views = true // so that the next try sees the corrected view
	return problem.Stopf("the view %s leaves out %s_sys_id, and its rows are told apart by their members' ids", name, joins[i].prefix).
		Remedyf("add sys_id to the View Fields of %s in that view%s", joins[i].table, otherwise)
}

// sampleMemberIDs tells by prefix which members' ids some rows show. It is nil if the view shows no row.
func (c *Catalog) sampleMemberIDs(ctx context.Context, name string, joins []join) (map[string]bool, error) {
	var ids []string
	for _, j := range joins {
		ids = append(ids, j.prefix+"_sys_id")
	}
	selection := servicenow.Select(servicenow.Source{Table: name}, ids...)
	page, err := c.client.Sample(ctx, selection, query.Query{}, viewSample)
	if err != nil {
		return nil, err
	}
	defer page.Release()
	if len(page.Rows) == 0 {
		return nil, nil
	}
	shown := map[string]bool{}
	for i, j := range joins {
		shown[j.prefix] = slices.ContainsFunc(page.Rows, func(row servicenow.Row) bool { return row.Has(selection.Index(ids[i])) })
	}
	return shown, nil
}
