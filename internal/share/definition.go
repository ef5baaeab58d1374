package share

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// definition is the value of a message in the schema topic.
type definition struct {
	Name      string             `json:"name"`
	Label     string             `json:"label"`
	Parent    string             `json:"parent,omitempty"`
	Members   []string           `json:"members,omitempty"`
	Columns   []columnDefinition `json:"columns"`
	Numbering *numbering         `json:"numbering,omitempty"`
	ACLs      []acl              `json:"acls"`
	// Unreadable names the tables that the login may not read, and whose part is therefore missing.
	Unreadable []string `json:"unreadable,omitempty"`
}

type columnDefinition struct {
	Name      string `json:"name"`
	Label     string `json:"label"`
	Type      string `json:"type"`
	Reference string `json:"reference,omitempty"`
	columnDetail
	Choices []choice `json:"choices,omitempty"`
}

// columnDetail is what the dictionary says beyond what the catalog keeps.
type columnDetail struct {
	MaxLength int    `json:"max_length,omitzero"`
	Mandatory bool   `json:"mandatory"`
	ReadOnly  bool   `json:"read_only"`
	Default   string `json:"default,omitempty"`
}

type choice struct {
	Value    string `json:"value"`
	Label    string `json:"label"`
	Language string `json:"language,omitempty"`
	Sequence int    `json:"sequence"`
}

type numbering struct {
	Prefix string `json:"prefix"`
	Start  int    `json:"start"`
	Digits int    `json:"digits"`
}

type acl struct {
	Name           string `json:"name"`
	Operation      string `json:"operation"`
	Active         bool   `json:"active"`
	AdminOverrides bool   `json:"admin_overrides"`
	Description    string `json:"description,omitempty"`
}

// definer reads the definition of one class.
type definer struct {
	run   *run
	table *discovery.Table
	definition
}

// readDefinition reads the definition of the first class that lacks one.
func readDefinition(ctx context.Context, r *run) (*batch, error) {
	at := r.at.Tables
	table, err := r.Instance.Catalog.Table(ctx, at.Undefined[0])
	if err != nil {
		return nil, err
	}
	d := &definer{r, table, definition{Name: table.Name, Label: table.Label}}
	if len(table.Ancestors) > 0 {
		d.Parent = table.Ancestors[0]
	}
	for _, member := range table.Members {
		d.Members = append(d.Members, member.Table)
	}
	for _, read := range []func(context.Context) error{d.readColumns, d.readChoices, d.readNumbering, d.readACLs} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return &batch{write: func(plan.Drafter) error {
		object, err := json.Marshal(d.definition)
		if err != nil {
			return err
		}
		stream := related.StreamOf(r.settings.Stream, r.topics[0], config.WithSchema, table.Name)
		stream.KeyField = ""
		format, err := producer.NewObjectFormat(stream, r.cfg.ServiceNow, stream.Topic)
		if err != nil {
			return err
		}
		if r.addObject(format, stream, table.Name, object) {
			r.at.Run.countRelated(config.WithSchema)
		}
		at.Undefined = at.Undefined[1:]
		return nil
	}}, nil
}

// lineage lists a table and its ancestors, the nearest first.
func lineage(name string, ancestors []string) []string { return append([]string{name}, ancestors...) }

func eachRow(ctx context.Context, r *run, client *servicenow.Client, table, fields string, where query.Query, visit func(servicenow.Row)) error {
	scan := servicenow.Scan{Select: servicenow.Select(servicenow.Source{Table: table}, strings.Fields(fields)...), Where: where, Bulk: true}
	return client.Pager(r.settings.PageSize).EachRow(ctx, scan, visit)
}

// eachReadable is eachRow for a part that the definition can do without.
func (d *definer) eachReadable(ctx context.Context, table, fields string, where query.Query, visit func(servicenow.Row)) error {
	err := eachRow(ctx, d.run, d.run.client, table, fields, where, visit)
	if problem.IsFatal(err) {
		d.Unreadable = append(d.Unreadable, table)
		d.run.Status.Warn(problem.Warnf("the schema lacks a part: %v", err))
		return nil
	}
	return err
}

func number(row servicenow.Row, field string) int {
	n, _ := strconv.Atoi(row.Get(field)) // an empty one is 0
	return n
}

// columnDetails reads the dictionary of a table, or of a view's members, by the names that its columns have.
func columnDetails(ctx context.Context, r *run, table *discovery.Table) (map[string]columnDetail, error) {
	lineages := map[string][]string{}
	for _, member := range table.Members {
		lineages[member.Prefix+"_"] = lineage(member.Table, member.Ancestors)
	}
	if !table.IsView() {
		lineages[""] = lineage(table.Name, table.Ancestors)
	}
	details := map[string]columnDetail{}
	for prefix, classes := range lineages {
		for _, class := range slices.Backward(classes) {
			err := eachRow(ctx, r, r.Instance.Client, "sys_dictionary", "element max_length mandatory read_only default_value", query.Equal("name", class), func(row servicenow.Row) {
				details[prefix+row.Get("element")] = columnDetail{
					number(row, "max_length"), row.Get("mandatory") == "true", row.Get("read_only") == "true", row.Get("default_value"),
				}
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return details, nil
}

// readColumns describes no secret column, and gives no default of one whose values the share hides.
func (d *definer) readColumns(ctx context.Context) error {
	details, err := columnDetails(ctx, d.run, d.table)
	for _, column := range d.table.Columns {
		detail := details[column.Name]
		if related.Hides(d.run.settings.Stream, column.Name, false) || column.Rule.Action != discovery.Publish {
			detail.Default = ""
		}
		d.Columns = append(d.Columns, columnDefinition{Name: column.Name, Label: column.Label, Type: column.Type, Reference: column.Reference, columnDetail: detail})
	}
	return err
}

// readChoices gives each column the list of the nearest class that has one.
func (d *definer) readChoices(ctx context.Context) error {
	classes, lists := lineage(d.table.Name, d.table.Ancestors), map[string][]choice{}
	err := d.eachReadable(ctx, "sys_choice", "name element value label language sequence inactive", query.In("name", classes...), func(row servicenow.Row) {
		if key := row.Get("name") + "." + row.Get("element"); row.Get("inactive") != "true" {
			lists[key] = append(lists[key], choice{row.Get("value"), row.Get("label"), row.Get("language"), number(row, "sequence")})
		}
	})
	for i := range d.Columns {
		column := &d.Columns[i]
		for _, class := range slices.Backward(classes) {
			if list := lists[class+"."+column.Name]; list != nil {
				column.Choices = list
			}
		}
		slices.SortFunc(column.Choices, func(a, b choice) int {
			return cmp.Or(cmp.Compare(a.Language, b.Language), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Value, b.Value))
		})
	}
	return err
}

func (d *definer) readNumbering(ctx context.Context) error {
	classes := lineage(d.table.Name, d.table.Ancestors)
	nearest := len(classes)
	return d.eachReadable(ctx, "sys_number", "category prefix number maximum_digits", query.In("category", classes...), func(row servicenow.Row) {
		if at := slices.Index(classes, row.Get("category")); at >= 0 && at < nearest {
			nearest, d.Numbering = at, &numbering{row.Get("prefix"), number(row, "number"), number(row, "maximum_digits")}
		}
	})
}

// readACLs lists the rules on the table, its ancestors and their columns. Scripts and conditions, which may quote anything, stay behind.
func (d *definer) readACLs(ctx context.Context) error {
	classes := lineage(d.table.Name, d.table.Ancestors)
	where := query.In("name", classes...)
	for _, class := range classes {
		where = query.Or(where, query.Where("name", "STARTSWITH", class+"."))
	}
	err := d.eachReadable(ctx, "sys_security_acl", "name operation active admin_overrides description", where, func(row servicenow.Row) {
		if class, column, _ := strings.Cut(row.Get("name"), "."); slices.Contains(classes, class) && !slices.Contains(d.table.Secrets, column) {
			d.ACLs = append(d.ACLs, acl{row.Get("name"), row.Get("operation"), row.Get("active") == "true", row.Get("admin_overrides") == "true", row.Get("description")})
		}
	})
	slices.SortFunc(d.ACLs, func(a, b acl) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Operation, b.Operation)) })
	return err
}
