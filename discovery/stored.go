package discovery

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// Target is the row whose sys_id a field holds.
type Target struct {
	// Table is empty if the field holds another key of the row, or no id at all.
	Table string
	// NameField is the field by which a filter can name that row instead. It is empty if there is none.
	NameField string
}

// TargetOf describes what a reference, a list or sys_id itself points to. The field must resolve.
func (c *Catalog) TargetOf(ctx context.Context, table *Table, field string) (Target, error) {
	column, holder, err := c.follow(ctx, table, field)
	if err != nil {
		return Target{}, err
	}
	target, lead := holder, field+"."
	own := field[strings.LastIndex(field, ".")+1:]
	switch keyed, err := c.isKeyed(ctx, holder, own); {
	case err != nil || keyed || own != "sys_id" && column.Reference == "":
		return Target{}, err
	case own == "sys_id":
		lead = strings.TrimSuffix(field, own)
	default:
		target, err = c.Table(ctx, column.Reference)
		if err != nil {
			return Target{Table: column.Reference}, unlessFatal(err)
		}
	}
	if _, shown := target.Column(target.display); !shown || column.Type == "glide_list" {
		return Target{Table: target.Name}, nil
	}
	return Target{target.Name, lead + target.display}, nil
}

func unlessFatal(err error) error {
	if problem.IsFatal(err) {
		return nil
	}
	return err
}

// isKeyed reports whether a reference stores another column of its target in place of the sys_id.
func (c *Catalog) isKeyed(ctx context.Context, table *Table, column string) (bool, error) {
	if err := c.lock(ctx); err != nil {
		return false, err
	}
	defer c.unlock()
	for _, class := range c.classesFor(table.Name) {
		if slices.ContainsFunc(c.classes[class].entries, func(e entry) bool {
			return e.referenceKey != "" && e.referenceKey != "sys_id" && (e.element == column || table.IsView() && strings.HasSuffix(column, "_"+e.element))
		}) {
			return true, nil
		}
	}
	return false, nil
}

// ChoiceValue returns the value of the choice that has a label, in any language. It is empty if the text is itself
// a value or is no label, and if sys_choice cannot be read. The field must resolve.
func (c *Catalog) ChoiceValue(ctx context.Context, table *Table, field, text string) (string, error) {
	_, holder, err := c.follow(ctx, table, field)
	if err != nil {
		return "", err
	}
	lineage := append([]string{holder.Name}, holder.Ancestors...)
	where := query.And(query.In("name", lineage...), query.Equal("element", field[strings.LastIndex(field, ".")+1:]))
	isValue, byClass := false, map[string]string{}
	err = c.scanOptional(ctx, fieldsOf("sys_choice", "name value label"), where, func(row servicenow.Row) {
		isValue = isValue || strings.EqualFold(row.Get("value"), text)
		if strings.EqualFold(row.Get("label"), text) {
			byClass[row.Get("name")] = row.Get("value")
		}
	})
	for _, class := range lineage { // a child's own choices replace its parent's
		if value := byClass[class]; value != "" && !isValue && err == nil {
			return value, nil
		}
	}
	return "", unlessFatal(err)
}

// TableLabelled returns a table that has the text as its label, unless one has it as its name.
// The dictionary must have been loaded.
func (c *Catalog) TableLabelled(text string) string {
	objects := c.metadata.Load().objects
	if _, isName := objects[strings.ToLower(text)]; isName {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if strings.EqualFold(objects[name].label, text) {
			return name
		}
	}
	return ""
}
