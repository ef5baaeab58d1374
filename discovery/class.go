package discovery

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// entry is one row of sys_dictionary. The one with no element describes the table itself.
type entry struct {
	element, label, internalType, reference, referenceKey string
	choice, display, inactive, noAuditDelete              bool
}

const entryFields = "name element column_label internal_type reference reference_key choice display active attributes"

// parseEntry returns the entry and the table that declares it.
func parseEntry(row servicenow.Row) (table string, e entry) {
	shared := func(field string) string { return unique.Make(row.Get(field)).Value() }
	e = entry{
		element: shared("element"), label: shared("column_label"), internalType: shared("internal_type"),
		reference: shared("reference"), referenceKey: row.Get("reference_key"),
		// A choice of 2 only suggests values for free text, as on short_description.
		choice:  row.Get("choice") == "1" || row.Get("choice") == "3" || row.Get("internal_type") == "choice",
		display: row.Get("display") == "true", inactive: row.Get("active") == "false",
	}
	for attribute := range strings.SplitSeq(row.Get("attributes"), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(attribute), "=")
		e.noAuditDelete = e.noAuditDelete || name == "no_audit_delete" && value != "false"
	}
	return shared("name"), e
}

// class is what the dictionary declares under one table's own name.
type class struct {
	entries []entry // sorted
	partial bool    // ACLs hid some rows
}

func (c class) equal(other class) bool {
	return c.partial == other.partial && slices.Equal(c.entries, other.entries)
}

func compareEntries(a, b entry) int {
	return cmp.Or(strings.Compare(a.element, b.element), strings.Compare(a.internalType, b.internalType), strings.Compare(a.label, b.label))
}

// variablesTable extends sys_dictionary with the variables of flows, workflows and tests, which are no table's columns.
const variablesTable = "var_dictionary"

// realColumns leaves variables out of a query of sys_dictionary. The instance must do it, since a hidden row
// does not say what it is. Every query has the term, so an instance that denies it shows no table at all.
func (meta *metadata) realColumns(where query.Query) query.Query {
	if _, ok := meta.objects[variablesTable]; !ok {
		return where
	}
	classes := slices.DeleteFunc(meta.descendants("sys_dictionary"), func(name string) bool {
		return slices.Contains(meta.lineage(name), variablesTable)
	})
	return query.And(where, query.In("sys_class_name", append(classes, "sys_dictionary")...))
}

// readEntries returns the matching entries by table, and how many ACLs hid in whole or in part.
func (c *Catalog) readEntries(ctx context.Context, meta *metadata, where query.Query) (entries map[string][]entry, hidden int, err error) {
	return c.scanEntries(ctx, servicenow.Scan{Select: fieldsOf("sys_dictionary", entryFields), Where: meta.realColumns(where)})
}

// readEntriesSince is readEntries for the rows stamped since a moment. It orders by the stamp, so that one index serves both.
func (c *Catalog) readEntriesSince(ctx context.Context, meta *metadata, since time.Time) (entries map[string][]entry, hidden int, err error) {
	return c.scanEntries(ctx, servicenow.Scan{
		Select: servicenow.Select(stampedDictionary, strings.Fields(entryFields)...), Where: meta.realColumns(query.Query{}),
		By: stampedDictionary.TimeField, From: query.Time(since),
	})
}

var stampedDictionary = servicenow.Source{Table: "sys_dictionary", TimeField: "sys_updated_on"}

func (c *Catalog) scanEntries(ctx context.Context, scan servicenow.Scan) (entries map[string][]entry, hidden int, err error) {
	entries = map[string][]entry{}
	selection, untold := scan.Select, 0
	hidden, err = c.walk(ctx, scan, func(row servicenow.Row) {
		table, e := parseEntry(row)
		if table == "" || !row.Has(selection.Index("internal_type")) || !row.Has(selection.Index("element")) && e.internalType != "collection" {
			untold++
			return
		}
		entries[table] = append(entries[table], e)
	})
	for table, list := range entries {
		slices.SortFunc(list, compareEntries)
		entries[table] = slices.Clone(list) // sheds the spare capacity
	}
	return entries, hidden + untold, err
}

// readClasses reads as many classes as fit a URL. Hidden rows do not say whose they are, so it halves the list until they do.
func (c *Catalog) readClasses(ctx context.Context, names []string, visit func(name string, read class)) error {
	entries, hidden, err := c.readEntries(ctx, c.metadata.Load(), query.In("name", names...))
	if err != nil {
		return err
	}
	if hidden > 0 && len(names) > 1 && len(entries) > 0 {
		if err := c.readClasses(ctx, names[:len(names)/2], visit); err != nil {
			return err
		}
		return c.readClasses(ctx, names[len(names)/2:], visit)
	}
	for _, name := range names {
		visit(name, class{entries: entries[name], partial: hidden > 0})
	}
	return nil
}
