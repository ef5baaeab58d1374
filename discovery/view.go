package discovery

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// views holds the definitions of the instance's database views.
type views struct {
	byName map[string]view
	// partial says that ACLs hid some joins, any of which may belong to any view.
	partial bool
	// fieldsPartial says that the members' lists of fields could not all be read.
	fieldsPartial bool
}

type view struct {
	label string
	joins []join
}

// join is one row of sys_db_view_table.
type join struct {
	table, prefix string
	order         int
	left          bool
	fields        []string // the columns that the view takes, sorted; empty for all
}

func (c *Catalog) readViews(ctx context.Context) (*views, error) {
	all := &views{byName: map[string]view{}}
	names := map[string]string{}
	_, err := c.scan(ctx, fieldsOf("sys_db_view", "name label"), query.Query{}, func(row servicenow.Row) {
		names[row.ID()] = row.Get("name")
		all.byName[row.Get("name")] = view{label: row.Get("label")}
	})
	if err != nil || len(names) == 0 {
		return all, err
	}
	fields := map[string][]string{}
	hidden, err := c.scan(ctx, fieldsOf("sys_db_view_table_field", "view_table field"), query.Query{}, func(row servicenow.Row) {
		member, field := row.Get("view_table"), row.Get("field")
		fields[member] = append(fields[member], field)
		all.fieldsPartial = all.fieldsPartial || member == "" || field == ""
	})
	refused := statusOf(err) == http.StatusForbidden || statusOf(err) == http.StatusBadRequest
	if err != nil && !refused {
		return nil, err
	}
	all.fieldsPartial = all.fieldsPartial || refused || hidden > 0
	selection := fieldsOf("sys_db_view_table", "view table variable_prefix order left_join active")
	hidden, err = c.scan(ctx, selection, query.Query{}, func(row servicenow.Row) {
		for _, field := range []string{"view", "table", "variable_prefix"} {
			all.partial = all.partial || !row.Has(selection.Index(field))
		}
		name, ok := names[row.Get("view")]
		if !ok || row.Get("active") == "false" {
			return
		}
		order, _ := strconv.Atoi(row.Get("order")) // an empty order is 0
		v := all.byName[name]
		v.joins = append(v.joins, join{
			table: row.Get("table"), prefix: strings.ToLower(row.Get("variable_prefix")), order: order,
			left: row.Get("left_join") == "true", fields: sortedSet(fields[row.ID()]),
		})
		all.byName[name] = v
	})
	all.partial = all.partial || hidden > 0
	for _, v := range all.byName {
		slices.SortFunc(v.joins, compareJoins)
	}
	return all, err
}

// compareJoins puts first a member that every row has, since the view is paged by its id.
func compareJoins(a, b join) int {
	if a.left != b.left {
		if a.left {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(a.order, b.order), strings.Compare(a.prefix, b.prefix))
}

// buildView gives each column of a view the type of its base column. The caller holds readLock.
func (c *Catalog) buildView(meta *metadata, name string) (*Table, error) {
	v := c.views.byName[name]
	if c.views.partial || len(v.joins) == 0 {
		c.stale.views = true
		return nil, grant(problem.Stopf("sys_db_view_table does not show all the tables that the view %s joins", name), "sys_db_view_table")
	}
	table := &Table{Name: name, Label: v.label, Unaudited: "it is a view", why: map[string]string{}}
	columns := map[string]Column{}
	for _, j := range v.joins {
		if _, ok := meta.objects[j.table]; !ok || !isName(j.prefix) {
			return nil, problem.Stopf("the view %s joins %q with the prefix %q, which cannot be resolved", name, j.table, j.prefix).
				Remedyf("correct the view, or grant the user read access to that table's row in sys_db_object")
		}
		base, err := c.buildTable(meta, j.table)
		if err != nil {
			return nil, err
		}
		table.Members = append(table.Members, Member{Table: j.table, Prefix: j.prefix, Ancestors: base.Ancestors})
		for _, column := range base.Columns {
			taken := len(j.fields) == 0 || column.Name == "sys_id" || slices.Contains(j.fields, column.Name)
			column.Name = j.prefix + "_" + column.Name
			if _, twice := columns[column.Name]; taken && !twice {
				columns[column.Name] = column
			}
		}
		for _, secret := range base.Secrets {
			table.Secrets = append(table.Secrets, j.prefix+"_"+secret)
			table.why[j.prefix+"_"+secret] = base.why[secret]
		}
	}
	// Prefixes can overlap: u_user_password is both u + user_password and u_user + password.
	table.Secrets = sortedSet(table.Secrets)
	columns["sys_id"] = Column{Name: "sys_id", Label: "Sys ID", Type: "GUID"}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		if !table.isSecret(name) {
			table.Columns = append(table.Columns, columns[name])
		}
	}
	return table, nil
}
