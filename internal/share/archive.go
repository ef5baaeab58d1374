package share

import (
	"context"
	"fmt"
	"slices"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/plan"
)

// archivePlans returns a live class's plans, with a dv_ field for each of the value's references that the archive holds as text.
func (rs *readers) archivePlans(ctx context.Context, archive *discovery.Table, live []*plan.Plan) ([]*plan.Plan, error) {
	key := planKey{class: live[0].Table.Name, kind: archive.Name}
	if plans := rs.plans[key]; plans != nil {
		return plans, nil
	}
	s := live[0].Stream
	shown := slices.Clone(s.DisplayValues)
	for _, i := range textReferences(archive, live[0].Rows.Fields) {
		name := live[0].Rows.Fields[i]
		inValue := (len(s.Fields) == 0 || slices.Contains(s.Fields, name)) && !slices.Contains(s.ExcludeFields, name) && s.Set[name] == ""
		if inValue && !slices.Contains(shown, name) {
			shown = append(shown, name)
		}
	}
	if len(shown) == len(s.DisplayValues) {
		return live, nil
	}
	var plans []*plan.Plan
	for _, of := range live {
		stream := of.Stream
		stream.DisplayValues = shown
		p, err := rs.plan(ctx, stream)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", archive.Name, err)
		}
		plans = append(plans, p)
	}
	rs.plans[key] = plans
	return plans, nil
}

func textReferences(archive *discovery.Table, fields []string) (indexes []int) {
	for i, name := range fields {
		if column, _ := archive.Column(name); column.TextReference {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
