package discovery

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// ErrSecret marks the refusal of a column that exists and must never be published.
var ErrSecret = errors.New("secret")

// Resolve describes a column of the table, or a dot-walk from it such as caller_id.manager.email
// or cmdb_ci.ref_cmdb_ci_server.os.
// A name that is unknown or secret is a usage problem; the latter wraps ErrSecret.
func (c *Catalog) Resolve(ctx context.Context, table *Table, name string) (Column, error) {
	column, _, err := c.follow(ctx, table, name)
	return column, err
}

// maxWalkLength is longer than any dot-walk. It keeps a stray page of text out of the errors below.
const maxWalkLength = 300

// follow is Resolve, and also returns the table that has the last column.
func (c *Catalog) follow(ctx context.Context, table *Table, name string) (Column, *Table, error) {
	if len(name) > maxWalkLength {
		return Column{}, nil, problem.Usagef("%s is too long for a field's name", problem.Quote(name)).Remedyf("put commas between names")
	}
	var labels []string
	var rule Rule // a dot-walk would give away the reference that it passes through
	steps := strings.Split(name, ".")
	for i := 0; ; i++ {
		step := steps[i]
		if table.isCast(step) {
			child, err := c.cast(ctx, table, steps, i)
			if err != nil {
				return Column{}, nil, err
			}
			table = child
			continue
		}
		column, ok := table.Column(step)
		switch {
		case step == "variables" && i < len(steps)-1:
			return Column{}, nil, problem.Usagef("%q is a catalog variable, which no dictionary describes", name).
				Remedyf("set variables: true, which adds all of a row's answers as a map")
		case table.isSecret(step):
			return Column{}, nil, problem.Usagef("%s is %w: %s", name, ErrSecret, table.secretReason(step)).
				Remedyf("leave it out")
		case table.omitted[step].Action == Omit:
			return Column{}, nil, problem.Usagef("%s is %w: %s", name, ErrSecret, table.omitted[step].Why).Remedyf("leave it out")
		// What a dot-walk finds in an audit row cannot be checked against the column that the row is about.
		case i > 0 && holdsAuditValue(table, step):
			return Column{}, nil, problem.Usagef("%s is %w: %s.%s may hold a password or encrypted text", name, ErrSecret, table.Name, step).
				Remedyf("leave it out")
		case !ok && step == query.TagsField:
			return Column{}, nil, query.RefuseTags()
		case !ok:
			return Column{}, nil, unknownColumn(table, steps, i)
		}
		rule = rule.or(column.Rule)
		labels = append(labels, column.Label)
		if i == len(steps)-1 {
			column.Name, column.Label, column.Rule = name, strings.Join(labels, " "), rule
			return column, table, nil
		}
		if column.TextReference {
			return Column{}, nil, problem.Usagef("%q walks through %s.%s, which the archive holds as text", name, table.Name, step).
				Remedyf("leave it out, or have the archive rule retain references")
		}
		if column.Reference == "" || column.Type == "glide_list" {
			return Column{}, nil, problem.Usagef("%q walks through %s.%s, which is not a reference", name, table.Name, step).
				Remedyf("use %s itself", strings.Join(steps[:i+1], "."))
		}
		var err error
		table, err = c.Table(ctx, column.Reference)
		if err != nil {
			return Column{}, nil, err
		}
	}
}

func unknownColumn(table *Table, steps []string, i int) error {
	names := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		names[i] = column.Name
	}
	unknown := problem.Usagef("%s has no column %q", table.Name, steps[i])
	if meant := nearest(steps[i], names); meant != "" {
		return unknown.Remedyf("did you mean %s?", strings.Join(slices.Concat(steps[:i], []string{meant}, steps[i+1:]), "."))
	}
	return unknown.Remedyf("list its columns with `nowstream schema %s`; a child class's own column is reached as ref_<class>.<column>", table.Name)
}
