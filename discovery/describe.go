package discovery

import (
	"fmt"
	"slices"
)

// DescribeHidden lists, sorted, the secret and encrypted columns of all tables, and the privacy rules.
// Together they decide what an audit, history or journal row may show.
func (c *Catalog) DescribeHidden() []string {
	var lines []string
	if o := c.metadata.Load(); o != nil {
		for table, entries := range o.secrets {
			for _, e := range entries {
				lines = append(lines, "secret "+table+"."+e.element)
			}
		}
		for listing, found := range o.listings {
			for table, columns := range found.columns {
				lines = append(lines, fmt.Sprint(listing, " ", table, " ", columns))
			}
		}
	}
	for _, r := range c.Privacy().rules {
		lines = append(lines, fmt.Sprintf("privacy %s.%s %s", r.table, r.column, r.Action))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
