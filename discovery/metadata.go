package discovery

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// metadata is what is known of the instance as a whole. It is replaced, never changed.
type metadata struct {
	objects  map[string]object
	children map[string][]string
	// objectsHidden says that ACLs hid some tables, any of which may extend one that is known.
	objectsHidden bool
	types         scalarTypes
	rotated       map[string]bool
	deleteAudit   deleteAudit
	// secrets holds every secret column by the table that declares it, which spares reading descendants.
	secrets        map[string][]entry
	secretNames    map[string]bool
	secretsPartial bool
	// typesPartial says that sys_glide_object may have types that it does not show.
	typesPartial bool
	// listings holds the encrypted columns and the overridden display columns, by the table that lists them.
	listings map[string]listed
}

// object is one row of sys_db_object.
type object struct {
	label, parent string
	webServices   bool
	parentHidden  bool
}

func (c *Catalog) readMetadata(ctx context.Context) (*metadata, error) {
	meta := &metadata{types: scalarTypes{}, rotated: map[string]bool{}, secretNames: map[string]bool{}}
	if err := c.readObjects(ctx, meta); err != nil {
		return nil, err
	}
	if err := c.readTypes(ctx, meta); err != nil {
		return nil, err
	}
	if err := c.readListings(ctx, meta); err != nil {
		return nil, err
	}
	err := c.scanOptional(ctx, fieldsOf("sys_table_rotation", "name type"), query.Query{}, func(row servicenow.Row) {
		// A table that is extended in shards is listed too, and drops no rows.
		if kind := strings.ToLower(row.Get("type")); kind == "" || strings.HasPrefix(kind, "rotat") {
			meta.rotated[row.Get("name")] = true
		}
	})
	if err != nil {
		return nil, err
	}
	meta.deleteAudit, err = c.readDeleteAudit(ctx)
	if err != nil {
		return nil, err
	}
	secrets, hidden, err := c.readEntries(ctx, meta, meta.secretTyped())
	if err != nil {
		return nil, err
	}
	meta.secrets, meta.secretsPartial = secrets, hidden > 0
	for _, entries := range meta.secrets {
		for _, e := range entries {
			meta.secretNames[e.element] = true
		}
	}
	return meta, nil
}

func (c *Catalog) readTypes(ctx context.Context, meta *metadata) error {
	hidden, err := c.scan(ctx, fieldsOf("sys_glide_object", "name scalar_type"), query.Query{}, func(row servicenow.Row) {
		meta.types[row.Get("name")] = row.Get("scalar_type")
	})
	_, unnamed := meta.types[""]
	meta.typesPartial = err != nil || hidden > 0 || unnamed || len(meta.types) == 0
	if statusOf(err) == http.StatusForbidden || statusOf(err) == http.StatusBadRequest {
		return nil
	}
	return err
}

// secretTyped matches the rows of sys_dictionary whose type is secret, or cannot be resolved.
func (meta *metadata) secretTyped() query.Query {
	if meta.typesPartial {
		return query.Where("internal_type", "NOT IN", strings.Join(meta.types.openSpellings(), ","))
	}
	return query.In("internal_type", meta.types.secretSpellings()...)
}

func (c *Catalog) readObjects(ctx context.Context, meta *metadata) error {
	meta.objects, meta.children = map[string]object{}, map[string][]string{}
	selection := fieldsOf("sys_db_object", "name label super_class ws_access")
	names, parents, parentAbsent := map[string]string{}, map[string]string{}, false
	hidden, err := c.scan(ctx, selection, query.Query{}, func(row servicenow.Row) {
		name := row.Get("name")
		if name == "" {
			meta.objectsHidden = true
			return
		}
		parentAbsent = parentAbsent || !row.Has(selection.Index("super_class"))
		names[row.ID()], parents[name] = name, row.Get("super_class")
		meta.objects[name] = object{label: row.Get("label"), webServices: row.Get("ws_access") == "true"}
	})
	if err != nil {
		return err
	}
	if len(meta.objects) == 0 {
		return grant(problem.Stopf("sys_db_object shows no table"), "sys_db_object")
	}
	meta.objectsHidden = meta.objectsHidden || hidden > 0
	if parentAbsent { // which means either that the table extends none, or that an ACL hides which
		_, err := c.scan(ctx, selection, query.Where("super_class", "ISNOTEMPTY", ""), func(row servicenow.Row) {
			if name := row.Get("name"); name != "" && parents[name] == "" {
				parents[name] = "hidden"
			}
		})
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(parents)) {
		table := meta.objects[name]
		table.parent = names[parents[name]]
		table.parentHidden = table.parent == "" && parents[name] != ""
		meta.objects[name] = table
		if table.parent != "" {
			meta.children[table.parent] = append(meta.children[table.parent], name)
		}
	}
	return nil
}

// lineage lists a table and then its ancestors.
func (meta *metadata) lineage(name string) []string {
	var line []string
	for ; name != "" && !slices.Contains(line, name); name = meta.objects[name].parent {
		line = append(line, name)
	}
	return line
}

func (meta *metadata) descendants(name string) []string {
	var all []string
	for queue := meta.children[name]; len(queue) > 0; {
		child := queue[0]
		queue = queue[1:]
		if child != name { // a table has one parent, so only the root can come round again
			all, queue = append(all, child), slices.Concat(queue, meta.children[child])
		}
	}
	slices.Sort(all)
	return all
}

// hierarchy lists the classes that have a say in a table's columns: its lineage and its descendants.
func (meta *metadata) hierarchy(name string) []string {
	return append(meta.lineage(name), meta.descendants(name)...)
}

// secretsOf lists the secret columns that are declared anywhere in a table's hierarchy,
// or in that of the table whose archive it is.
func (meta *metadata) secretsOf(name string) []entry {
	classes := meta.hierarchy(name)
	if live, ok := strings.CutPrefix(name, archivePrefix); ok {
		classes = append(classes, meta.hierarchy(live)...)
	}
	var secrets []entry
	for _, class := range classes {
		secrets = append(secrets, meta.secrets[class]...)
	}
	return secrets
}

// classesFor lists the classes to read in order to describe a table.
func (meta *metadata) classesFor(name string) []string {
	if _, ok := meta.objects[name]; !ok {
		return nil
	}
	if meta.secretsPartial {
		return append(meta.hierarchy(name), meta.liveLineage(name)...)
	}
	return append(meta.lineage(name), meta.liveLineage(name)...)
}

func (meta *metadata) rotatedAmong(names []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return meta.rotated[name] }); i >= 0 {
		return names[i]
	}
	return ""
}
