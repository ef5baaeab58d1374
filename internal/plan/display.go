package plan

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// displayValues returns the columns that get a dv_ field: those that are listed, and then those of the value that "*" stands for.
func (r *resolver) displayValues(ctx context.Context, value []string) []string {
	s := r.Stream
	listed := slices.DeleteFunc(slices.Clone(s.DisplayValues), func(name string) bool {
		return name == config.AllDisplayValues || (s.Inherited.DisplayValues || s.FromPattern) && r.lacks(ctx, name)
	})
	names := r.keep(ctx, "display_values", listed)
	if !slices.Contains(s.DisplayValues, config.AllDisplayValues) {
		return names
	}
	for _, name := range value {
		// The display value of a column that set replaces would show what was replaced.
		taken := slices.Contains(names, name) || slices.Contains(value, displayPrefix+name) || r.computed(displayPrefix+name)
		if hasLabel(r.known[name]) && !taken && !r.computed(name) {
			names = append(names, name)
		}
	}
	return names
}

func hasLabel(column discovery.Column) bool {
	return column.Choice || column.Type == "reference" || column.Type == "glide_list" && column.Reference != ""
}

// lacks reports whether this table is without a column that is named for many. A name that no table has is a mistake.
func (r *resolver) lacks(ctx context.Context, name string) bool {
	if _, err := r.resolve(ctx, name); !problem.IsUsage(err) {
		return false
	}
	if r.lenient {
		return true
	}
	found, err := r.planner.anyTableHas(ctx, name)
	if err != nil {
		r.fail("display_values", err)
	}
	return found || err != nil
}
