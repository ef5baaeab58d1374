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

// outline is what is known of the instance as a whole. It is replaced, never changed.
type outline struct {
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

func (c *Catalog) readOutline(ctx context.Context) (*outline, error) {
	o := &outline{types: scalarTypes{}, rotated: map[string]bool{}, secretNames: map[string]bool{}}
	if err := c.readObjects(ctx, o); err != nil {
		return nil, err
	}
	if err := c.readTypes(ctx, o); err != nil {
		return nil, err
	}
	if err := c.readListings(ctx, o); err != nil {
		return nil, err
	}
	err := c.scanOptional(ctx, fieldsOf("sys_table_rotation", "name type"), query.Query{}, func(row servicenow.Row) {
		// A table that is extended in shards is listed too, and drops no rows.
		if kind := strings.ToLower(row.Get("type")); kind == "" || strings.HasPrefix(kind, "rotat") {
			o.rotated[row.Get("name")] = true
		}
	})
	if err != nil {
		return nil, err
	}
	o.deleteAudit, err = c.readDeleteAudit(ctx)
	if err != nil {
		return nil, err
	}
	secrets, hidden, err := c.readEntries(ctx, o, o.secretTyped())
	if err != nil {
		return nil, err
	}
	o.secrets, o.secretsPartial = secrets, hidden > 0
	for _, entries := range o.secrets {
		for _, e := range entries {
			o.secretNames[e.element] = true
		}
	}
	return o, nil
}

func (c *Catalog) readTypes(ctx context.Context, o *outline) error {
	hidden, err := c.scan(ctx, fieldsOf("sys_glide_object", "name scalar_type"), query.Query{}, func(row servicenow.Row) {
		o.types[row.Get("name")] = row.Get("scalar_type")
	})
	_, unnamed := o.types[""]
	o.typesPartial = err != nil || hidden > 0 || unnamed || len(o.types) == 0
	if statusOf(err) == http.StatusForbidden || statusOf(err) == http.StatusBadRequest {
		return nil
	}
	return err
}

// secretTyped matches the rows of sys_dictionary whose type is secret, or cannot be resolved.
func (o *outline) secretTyped() query.Query {
	if o.typesPartial {
		return query.Where("internal_type", "NOT IN", strings.Join(o.types.openSpellings(), ","))
	}
	return query.In("internal_type", o.types.secretSpellings()...)
}

func (c *Catalog) readObjects(ctx context.Context, o *outline) error {
	o.objects, o.children = map[string]object{}, map[string][]string{}
	selection := fieldsOf("sys_db_object", "name label super_class ws_access")
	names, parents, parentAbsent := map[string]string{}, map[string]string{}, false
	hidden, err := c.scan(ctx, selection, query.Query{}, func(row servicenow.Row) {
		name := row.Get("name")
		if name == "" {
			o.objectsHidden = true
			return
		}
		parentAbsent = parentAbsent || !row.Has(selection.Index("super_class"))
		names[row.ID()], parents[name] = name, row.Get("super_class")
		o.objects[name] = object{label: row.Get("label"), webServices: row.Get("ws_access") == "true"}
	})
	if err != nil {
		return err
	}
	if len(o.objects) == 0 {
		return grant(problem.Stopf("sys_db_object shows no table"), "sys_db_object")
	}
	o.objectsHidden = o.objectsHidden || hidden > 0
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
		table := o.objects[name]
		table.parent = names[parents[name]]
		table.parentHidden = table.parent == "" && parents[name] != ""
		o.objects[name] = table
		if table.parent != "" {
			o.children[table.parent] = append(o.children[table.parent], name)
		}
	}
	return nil
}

// lineage lists a table and then its ancestors.
func (o *outline) lineage(name string) []string {
	var line []string
	for ; name != "" && !slices.Contains(line, name); name = o.objects[name].parent {
		line = append(line, name)
	}
	return line
}

func (o *outline) descendants(name string) []string {
	var all []string
	for queue := o.children[name]; len(queue) > 0; {
		child := queue[0]
		if queue = queue[1:]; child != name { // a table has one parent, so only the root can come round again
			all, queue = append(all, child), slices.Concat(queue, o.children[child])
		}
	}
	slices.Sort(all)
	return all
}

// hierarchy lists the classes that have a say in a table's columns: its lineage and its descendants.
func (o *outline) hierarchy(name string) []string {
	return append(o.lineage(name), o.descendants(name)...)
}

// secretsOf lists the secret columns that are declared anywhere in a table's hierarchy,
// or in that of the table whose archive it is.
func (o *outline) secretsOf(name string) []entry {
	classes := o.hierarchy(name)
	if live, ok := strings.CutPrefix(name, archivePrefix); ok {
		classes = append(classes, o.hierarchy(live)...)
	}
	var secrets []entry
	for _, class := range classes {
		secrets = append(secrets, o.secrets[class]...)
	}
	return secrets
}

// classesFor lists the classes to read in order to describe a table.
func (o *outline) classesFor(name string) []string {
	if _, ok := o.objects[name]; !ok {
		return nil
	}
	if o.secretsPartial {
		return append(o.hierarchy(name), o.liveLineage(name)...)
	}
	return append(o.lineage(name), o.liveLineage(name)...)
}

func (o *outline) rotatedAmong(names []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return o.rotated[name] }); i >= 0 {
		return names[i]
	}
	return ""
}
