package discovery

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// listing is a table beside the dictionary whose rows each name a column.
type listing struct {
	table                   string
	tableField, columnField string
	where                   query.Query
}

// encryptions are the products that encrypt columns of ordinary types, of which the dictionary shows no trace.
// An inactive configuration counts too, since its values stay encrypted until a job has decrypted them.
var encryptions = []struct {
	product string
	listing
}{
	{"Field Encryption", listing{"sys_platform_encryption_configuration", "table", "column", query.Where("column", "ISNOTEMPTY", "")}},
	{"Edge Encryption", listing{"sys_encryption_configuration", "table", "column", query.Where("column", "ISNOTEMPTY", "")}},
}

// listed is what a listing held.
type listed struct {
	columns map[string][]string // sorted, by table
	// incomplete says that the table is refused, or that ACLs hide some of it.
	incomplete bool
	// served says that the instance has answered at some time, so that it is worth asking at every check.
	served bool
}

// readListing keeps what was known before if it cannot see everything, since lost access must not expose an encrypted column.
func (c *Catalog) readListing(ctx context.Context, meta *metadata, l listing, before listed) (listed, error) {
	now := listed{columns: map[string][]string{}, served: before.served}
	if _, exists := meta.objects[l.table]; !exists && !meta.objectsHidden {
		return listed{columns: now.columns}, nil
	}
	hidden, err := c.scan(ctx, fieldsOf(l.table, l.tableField+" "+l.columnField), l.where, func(row servicenow.Row) {
		table, column := strings.ToLower(row.Get(l.tableField)), strings.ToLower(row.Get(l.columnField))
		if table == "" || column == "" {
			now.incomplete = true
			return
		}
		now.columns[table] = append(now.columns[table], column)
	})
	switch _, exists := meta.objects[l.table]; {
	case err == nil:
		now.served, now.incomplete = true, now.incomplete || hidden > 0
	case statusOf(err) == http.StatusForbidden:
		now.incomplete = true
	case statusOf(err) == http.StatusBadRequest:
		now.incomplete = exists
	default:
		return listed{}, err
	}
	if now.incomplete {
		for table, columns := range before.columns {
			now.columns[table] = append(now.columns[table], columns...)
		}
	}
	for table, columns := range now.columns {
		now.columns[table] = sortedSet(columns)
	}
	return now, nil
}

func (l listed) equal(other listed) bool {
	return l.incomplete == other.incomplete && maps.EqualFunc(l.columns, other.columns, slices.Equal)
}

func (l listed) names(column string) bool {
	for _, columns := range l.columns {
		if slices.Contains(columns, column) {
			return true
		}
	}
	return false
}

// readListings completes the metadata with the encrypted columns and the overridden display columns.
func (c *Catalog) readListings(ctx context.Context, meta *metadata) error {
	var before map[string]listed
	if old := c.metadata.Load(); old != nil {
		before = old.listings
	}
	meta.listings = map[string]listed{}
	for _, l := range append(encryptionListings(), displayOverrides) {
		read, err := c.readListing(ctx, meta, l, before[l.table])
		if err != nil {
			return err
		}
		meta.listings[l.table] = read
	}
	for _, e := range encryptions {
		if meta.listings[e.table].incomplete && !before[e.table].incomplete {
			c.log.Warn("columns under "+e.product+" cannot be told, and are published if the user can read them",
				"remedy", "grant the user read access to "+e.table)
		}
	}
	return nil
}

func encryptionListings() []listing {
	var all []listing
	for _, e := range encryptions {
		all = append(all, e.listing)
	}
	return all
}

// changedListings reads the listings again, and names those that differ. One that was always refused waits for the review.
func (c *Catalog) changedListings(ctx context.Context, meta *metadata) (changed []string, err error) {
	all := encryptionListings()
	if c.displaysWatched.Load() {
		all = append(all, displayOverrides)
	}
	for _, l := range all {
		before := meta.listings[l.table]
		if !before.served {
			continue
		}
		now, err := c.readListing(ctx, meta, l, before)
		if err != nil {
			return nil, err
		}
		if !now.equal(before) {
			changed = append(changed, l.table)
		}
	}
	return changed, nil
}

// encryptedBy names the product that encrypts a column anywhere in a table's hierarchy, unless a rule publishes
// the column. If the table is unknown, any column of that name counts.
func (c *Catalog) encryptedBy(meta *metadata, table, column string) string {
	_, known := meta.objects[table]
	for _, e := range encryptions {
		for owner, columns := range meta.listings[e.table].columns {
			if slices.Contains(columns, column) && (!known || meta.extends(table, owner) || meta.extends(owner, table)) && !c.publishes(meta, table, column) {
				return e.product
			}
		}
	}
	return ""
}

// encryptedColumns yields each table that has a configuration, with each of its columns.
func (meta *metadata) encryptedColumns(yield func(table, column string) bool) {
	for _, e := range encryptions {
		for table, columns := range meta.listings[e.table].columns {
			for _, column := range columns {
				if !yield(table, column) {
					return
				}
			}
		}
	}
}

// Gap is a table without which some secrets cannot be told.
type Gap struct {
	Table string
	Loss  string // completes "TABLE cannot be read in full, so"
}

// Gaps lists what the user may not read of the tables that tell secrets. The catalog must have been loaded.
func (c *Catalog) Gaps() []Gap {
	meta := c.metadata.Load()
	var gaps []Gap
	for _, e := range encryptions {
		if meta.listings[e.table].incomplete {
			gaps = append(gaps, Gap{e.table, "columns under " + e.product + " are published if the user can read them"})
		}
	}
	if meta.listings[displayOverrides.table].incomplete {
		gaps = append(gaps, Gap{displayOverrides.table, "a reference to a table that inherits a secret column has no display value, " +
			"and a secret that only a child class displays cannot be told"})
	}
	return gaps
}
