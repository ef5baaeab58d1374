package discovery

import (
	"context"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// Rule says what becomes of one of the table's own columns, and why, be it by its type, its encryption or a privacy rule.
// Resolve does the same for a dot-walk, DisplayRule for a display value, and CopyRule for a value in an audit row.
func (t *Table) Rule(name string) Rule {
	if rule, ok := t.omitted[name]; ok {
		return rule
	}
	if t.isSecret(name) {
		return Rule{Omit, t.secretReason(name)}
	}
	column, _ := t.Column(name)
	return column.Rule
}

// RuleOn returns the privacy rule that names a column in a class's hierarchy. The dictionary must have been loaded.
func (c *Catalog) RuleOn(class, column string) Rule {
	return c.ruleOn(c.metadata.Load(), class, column)
}

// DisplayRule returns the rule of the value that a column's display value takes from another row.
func (c *Catalog) DisplayRule(ctx context.Context, column Column) (Rule, error) {
	if column.Reference != "" || column.Type == "document_id" {
		if secret, err := c.displaysSecret(ctx, column); secret || err != nil {
			return Rule{Omit, "the column that it shows is secret, or hidden from the dictionary"}, err
		}
	}
	return c.displayPrivacy(ctx, column)
}

// displayPrivacy is DisplayRule for the privacy rules alone.
func (c *Catalog) displayPrivacy(ctx context.Context, column Column) (Rule, error) {
	if !c.Privacy().hides() {
		return Rule{}, nil
	}
	targets := []string{column.Reference}
	switch {
	case column.Type == "document_id": // it can point to any table
		targets = nil
		for _, r := range c.Privacy().rules {
			targets = append(targets, r.table)
		}
	case strings.HasPrefix(column.Type, "journal"): // each entry is headed by its author's name
		targets = []string{"sys_user"}
	case column.Reference == "":
		return Rule{}, nil
	}
	c.watchDisplays()
	var rule Rule
	for seen, meta := map[string]bool{}, c.metadata.Load(); len(targets) > 0; targets = targets[1:] {
		if _, known := meta.objects[targets[0]]; !known || seen[targets[0]] {
			continue
		}
		// A row of a child class shows that class's display column.
		classes := append([]string{targets[0]}, meta.descendants(targets[0])...)
		if err := c.loadMissing(ctx, classes); err != nil {
			return Rule{}, err
		}
		for _, class := range classes {
			seen[class] = true
			table, err := c.Table(ctx, class)
			if problem.IsFatal(err) {
				return Rule{Omit, "the dictionary of " + class + " is hidden, so it cannot be told whether a privacy rule covers it"}, nil
			} else if err != nil {
				return Rule{}, err
			}
			// A display column that is itself a reference shows the display value of its own target.
			shown, _ := table.Column(table.display)
			rule, targets = rule.or(shown.Rule).or(table.omitted[table.display]), append(targets, shown.Reference)
		}
	}
	return rule, nil
}

// loadMissing is Load that does not wait for readLock if the tables are all built.
func (c *Catalog) loadMissing(ctx context.Context, tables []string) error {
	c.mu.Lock()
	missing := slices.ContainsFunc(tables, func(name string) bool { return c.tables[name] == nil })
	c.mu.Unlock()
	if !missing {
		return nil
	}
	return c.Load(ctx, tables...)
}

// CopyRule returns the privacy rule of the value that an audit, history or journal row copies into a field.
// Omit says that the whole row is about an omitted column.
func (c *Catalog) CopyRule(ctx context.Context, field Conditional, row servicenow.Row) (Rule, error) {
	if field.kind == answer || !c.Privacy().hides() {
		return Rule{}, nil
	}
	class := strings.ToLower(row.Get(field.Inputs[0]))
	if field.kind == deletedDisplay {
		return c.copiedDisplayRule(ctx, Column{Reference: class})
	}
	name := strings.ToLower(row.Get(field.Inputs[1]))
	rule := c.RuleOn(class, name)
	if _, known := c.metadata.Load().objects[class]; !known {
		return rule, nil
	}
	table, err := c.Table(ctx, class)
	if problem.IsFatal(err) {
		return rule.or(Rule{Blank, "the dictionary of " + class + " is hidden"}), nil
	} else if err != nil {
		return Rule{}, err
	}
	column, _ := table.Column(name)
	rule = rule.or(column.Rule).or(table.omitted[name])
	if !field.displayed || strings.HasPrefix(column.Type, "journal") { // a single entry has no heading
		return rule, nil
	}
	shown, err := c.copiedDisplayRule(ctx, column)
	return rule.or(shown), err
}

// copiedDisplayRule never omits the row, which is about the reference and not about the column that it shows.
func (c *Catalog) copiedDisplayRule(ctx context.Context, column Column) (Rule, error) {
	rule, err := c.displayPrivacy(ctx, column)
	rule.Action = min(rule.Action, Blank)
	return rule, err
}

// AnyTableHas reports whether the instance has a column of that name, or of the name of each step of a dot-walk.
// The dictionary must have been loaded.
func (c *Catalog) AnyTableHas(ctx context.Context, name string) (bool, error) {
	for step := range strings.SplitSeq(name, ".") {
		spellings, err := c.baseNames(ctx, step)
		if err != nil {
			return false, err
		}
		entries, hidden, err := c.readEntries(ctx, c.metadata.Load(), query.In("element", spellings...))
		if err != nil || len(entries)+hidden == 0 {
			return false, err
		}
	}
	return true, nil
}

// baseNames lists a name, and what it would be called in the dictionary if it were the column of a view that has been read.
func (c *Catalog) baseNames(ctx context.Context, name string) ([]string, error) {
	if err := c.lock(ctx); err != nil {
		return nil, err
	}
	defer c.unlock()
	names := []string{name}
	if c.views != nil {
		for _, v := range c.views.byName {
			for _, j := range v.joins {
				if base, ok := strings.CutPrefix(name, j.prefix+"_"); ok && base != "" {
					names = append(names, base)
				}
			}
		}
	}
	return sortedSet(names), nil
}
