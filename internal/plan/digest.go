package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
)

// Digest changes when the plan's messages, or the set of rows that it publishes, may differ.
// Cursors store it, so a new setting must add nothing to it while at its default.
func (p *Plan) Digest() string {
	s := p.Stream
	lines := slices.Concat(p.Format.Describe(), p.describeClasses(), p.variables.describe())
	add := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	add(s.Format != config.JSON, "format %s", s.Format)
	add(!p.Filter.IsZero(), "filter %s", p.Filter.String())
	add(s.SkipIf != "", "skip_if %s", s.SkipIf)
	for _, name := range slices.Sorted(maps.Keys(s.Set)) {
		add(true, "set %s %s", name, s.Set[name])
	}
	for _, action := range []string{config.Insert, config.Update, config.Delete} {
		add(!s.Publishes(action), "without %s", action)
	}
	add(s.OnFilterExit == config.Delete && (!p.Filter.IsZero() || s.SkipIf != ""), "on_filter_exit delete")
	add(s.ChangedOnly, "changed_only")
	// These rows copy the values of other tables' columns.
	if len(p.subjects) > 0 || slices.ContainsFunc(p.conditionals, func(c discovery.Conditional) bool { return !c.IsAnswer() }) {
		lines = append(lines, p.planner.catalog.DescribeHidden()...)
	}
	if p.hashing != nil {
		lines = append(lines, p.hashing.Describe()...)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", lines))
	return hex.EncodeToString(sum[:8])
}
