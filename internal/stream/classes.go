package stream

import (
	"context"
	"maps"
	"slices"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// The cursor keeps a digest for each child class that has had a row, as it does for the table. So a change to a class's
// columns owes a pass, and a change to one of the many classes without rows costs nothing.

// classDigest is short, since each commit stores all of them.
func classDigest(class *plan.Plan) string { return class.Digest()[:8] }

// noteClass adds a row's class to the cursor.
func (t *transaction) noteClass(row servicenow.Row) {
	p := t.view.plan
	if name, isChild := p.ChildClass(row); isChild && t.cursor.Classes[name] == "" {
		classes := map[string]string{name: classDigest(p.Of(row))}
		maps.Copy(classes, t.cursor.Classes)
		t.cursor.Classes, t.batch.storeCursor = classes, true
	}
}

// planClasses returns the digests of the cursor's classes under a plan, and whether the messages of any have changed.
// It leaves out those that have been dropped.
func planClasses(ctx context.Context, p *plan.Plan, c cursor.Cursor) (digests map[string]string, changed bool, err error) {
	if !p.ShowsChildren() || len(c.Classes) == 0 {
		return nil, false, nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Classes)), func(name string) bool { return !slices.Contains(p.Table.Descendants, name) })
	if err := p.LoadClasses(ctx, names); err != nil {
		return nil, false, err
	}
	digests = make(map[string]string, len(names))
	for _, name := range names {
		class, err := p.Class(ctx, name)
		if err != nil {
			return nil, false, err
		}
		digests[name] = classDigest(class)
		changed = changed || digests[name] != c.Classes[name]
	}
	return digests, changed, nil
}
