package discovery

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// displayOverrides make an inherited column the display value of a child class.
var displayOverrides = listing{"sys_dictionary_override", "name", "element", query.Equal("display_override", "true")}

func (meta *metadata) overrides() listed { return meta.listings[displayOverrides.table] }

// watchDisplays has every later check also look for what changes the column that a reference shows.
func (c *Catalog) watchDisplays() { c.displaysWatched.Store(true) }

// displayCandidates matches the rows of sys_dictionary that a reference may show.
func (meta *metadata) displayCandidates() query.Query {
	elements := slices.Clone(displayFallbacks)
	for _, columns := range meta.overrides().columns {
		elements = append(elements, columns...)
	}
	return query.Or(query.Equal("display", "true"), query.In("element", sortedSet(elements)...))
}

// displaysSecret reports whether a column's display value may be a secret of the table that it points to.
func (c *Catalog) displaysSecret(ctx context.Context, column Column) (bool, error) {
	c.watchDisplays()
	meta := c.metadata.Load()
	if column.Type == "document_id" { // it can point to any table
		return c.anyShowsSecret(ctx, meta, func(string) bool { return true })
	}
	// A display column that is itself a reference shows the display value of its own target.
	for seen := map[string]bool{}; column.Reference != "" && !seen[column.Reference]; {
		seen[column.Reference] = true
		_, known := meta.objects[column.Reference]
		switch {
		case meta.overrides().incomplete && c.inheritsSecret(meta, column.Reference):
			return true, nil
		case !meta.mayDisplaySecret() && !meta.holdsCopies(column.Reference):
			return false, nil
		case !known:
			return meta.objectsHidden, nil
		}
		target, err := c.Table(ctx, column.Reference)
		if problem.IsFatal(err) {
			return true, nil // its dictionary is hidden
		} else if err != nil {
			return false, err
		}
		if target.showsSecret() {
			return true, nil
		}
		if shows, err := c.anyShowsSecret(ctx, meta, func(class string) bool { return slices.Contains(target.Descendants, class) }); shows || err != nil {
			return shows, err
		}
		column, _ = target.Column(target.display)
	}
	return false, nil
}

func (t *Table) showsSecret() bool {
	return t.isSecret(t.display) || len(conditionalsOf(t, "", t.display)) > 0
}

// anyShowsSecret reports whether one of the chosen classes has a secret as its display column.
func (c *Catalog) anyShowsSecret(ctx context.Context, meta *metadata, chosen func(class string) bool) (bool, error) {
	for class, columns := range meta.overrides().columns {
		if chosen(class) && slices.ContainsFunc(columns, func(column string) bool { return c.whySecret(meta, class, column) != "" }) {
			return true, nil
		}
	}
	// Only its own dictionary tells whether a class shows an encrypted column, or falls back on a secret one.
	var suspects []string
	for class, secrets := range meta.secrets {
		if !chosen(class) {
			continue
		}
		if slices.ContainsFunc(secrets, func(e entry) bool { return e.display }) {
			return true, nil
		}
		if slices.ContainsFunc(secrets, func(e entry) bool { return slices.Contains(displayFallbacks, e.element) }) {
			suspects = append(suspects, class)
		}
	}
	for class := range meta.encryptedColumns {
		suspects = append(suspects, class)
	}
	for _, class := range sortedSet(suspects) {
		if _, known := meta.objects[class]; !known || !chosen(class) {
			continue
		}
		table, err := c.Table(ctx, class)
		if err != nil && !problem.IsFatal(err) {
			return false, err
		}
		if err != nil || table.showsSecret() {
			return true, nil
		}
	}
	return false, nil
}

// inheritsSecret reports whether an override could make a secret the display column of a table.
func (c *Catalog) inheritsSecret(meta *metadata, table string) bool {
	lineage := meta.lineage(table)
	for class, column := range meta.encryptedColumns {
		if len(lineage) > 1 && slices.Contains(lineage, class) && c.encryptedBy(meta, table, column) != "" {
			return true
		}
	}
	return slices.ContainsFunc(lineage[1:], func(ancestor string) bool { return len(meta.secrets[ancestor]) > 0 })
}

// mayDisplaySecret is false on most instances, which spares reading the targets of references.
func (meta *metadata) mayDisplaySecret() bool {
	for range meta.encryptedColumns {
		return true
	}
	for _, secrets := range meta.secrets {
		if slices.ContainsFunc(secrets, func(e entry) bool {
			return e.display || slices.Contains(displayFallbacks, e.element) || meta.overrides().names(e.element)
		}) {
			return true
		}
	}
	return meta.secretsPartial
}
