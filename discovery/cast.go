package discovery

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// castPrefix begins a step of a dot-walk that stays on the same row and takes it as one of a child class,
// as in cmdb_ci.ref_cmdb_ci_server.os. For a row of another class, what follows is empty.
const castPrefix = "ref_"

var casts = regexp.MustCompile(`\b` + castPrefix + `[\w$]+\.`)

// WithoutCasts returns a dot-walk without its ref_<class> steps.
func WithoutCasts(name string) string { return casts.ReplaceAllString(name, "") }

// isCast reports whether a step names a class. A column of that name comes first.
func (t *Table) isCast(step string) bool {
	_, isColumn := t.Column(step)
	return strings.HasPrefix(step, castPrefix) && !isColumn && !t.isSecret(step)
}

// cast returns the class that step i names.
func (c *Catalog) cast(ctx context.Context, table *Table, steps []string, i int) (*Table, error) {
	class := strings.TrimPrefix(steps[i], castPrefix)
	known := class == table.Name || slices.Contains(table.Descendants, class)
	switch {
	case known && i < len(steps)-1:
		child, err := c.Table(ctx, class)
		if err != nil {
			return nil, err
		}
		// What is hidden for the table's other classes stays so, in case the instance does not look at the row's class.
		return child.Under(table), nil
	case known:
		return nil, problem.Usagef("%s ends in a class", problem.Quote(strings.Join(steps, "."))).Remedyf("add a dot and a column of %s", class)
	case i == len(steps)-1:
		return nil, unknownColumn(table, steps, i)
	}
	unknown := problem.Usagef("%s has no child class %s", table.Name, problem.Quote(class))
	if meant := nearest(class, table.Descendants); meant != "" {
		return nil, unknown.Remedyf("did you mean %s?", strings.Join(slices.Concat(steps[:i], []string{castPrefix + meant}, steps[i+1:]), "."))
	}
	return nil, unknown.Remedyf("after %s, name a table that extends %s", castPrefix, table.Name)
}
