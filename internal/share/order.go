package share

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/schema"
)

// longestOrderedText is the longest string that the instance's database sorts in full and that fits a URL twice.
const longestOrderedText = 255

// orderedTexts are the text types that the instance sorts by the value that it returns.
var orderedTexts = []string{"string", "char", "choice", "email", "GUID", "sys_class_name", "table_name", "field_name", "ph_number"}

// part is one scan.
type part struct {
	table      string
	where      query.Query
	by         string
	descending bool
}

func orderOf(s config.Share) (column string, descending bool) {
	column, descending = strings.CutPrefix(s.OrderBy, "-")
	return column, descending
}

// orderedParts returns the scans that give the live table's rows in order. No range condition matches
// an empty value, so those rows come last, in a scan of their own.
func orderedParts(ctx context.Context, r *run, base *plan.Plan) ([]part, error) {
	table := base.Table
	name, descending := orderOf(r.settings)
	if name == "" || name == sysID && !table.IsView() {
		return []part{{table: table.Name, descending: descending}}, nil
	}
	column, err := r.Instance.Catalog.Resolve(ctx, table, name)
	if err == nil {
		err = plan.RefuseRuled(column)
	}
	if err == nil {
		err = checkOrderable(ctx, r, base, column)
	}
	if err != nil {
		return nil, fmt.Errorf("order_by: %w", err)
	}
	filled := query.Where(name, "ISNOTEMPTY", "")
	parts := []part{{table.Name, filled, name, descending}}
	if schema.KindOf(column.Type) == schema.Boolean { // which has no range conditions at all
		parts = []part{{table: table.Name, where: query.And(filled, query.Equal(name, "false"))}, {table: table.Name, where: query.Equal(name, "true")}}
		if descending {
			slices.Reverse(parts)
		}
	} else if err := probeOrder(ctx, r, base, name, filled); err != nil {
		return nil, err
	}
	return append(parts, part{table: table.Name, where: query.Equal(name, "")}), nil
}

func checkOrderable(ctx context.Context, r *run, base *plan.Plan, column discovery.Column) error {
	const remedy = "order by one of the table's own date, number, boolean or short string columns"
	kind := schema.KindOf(column.Type)
	switch {
	case strings.Contains(column.Name, "."), column.Name == sysID:
		return problem.Usagef("%s is not a stored column of %s", column.Name, r.settings.Table).Remedyf(remedy)
	case kind != schema.Text && kind != schema.Reference:
		return nil
	case !slices.Contains(orderedTexts, column.Type):
		return problem.Usagef("%s has the type %s, which the instance does not sort by its value", column.Name, column.Type).Remedyf(remedy)
	}
	details, err := columnDetails(ctx, r, base.Table)
	if length := details[column.Name].MaxLength; length > longestOrderedText {
		return problem.Usagef("%s holds up to %d characters, and the instance sorts only strings of up to %d reliably", column.Name, length, longestOrderedText).Remedyf(remedy)
	}
	return err
}

// probeOrder catches an instance that answers range conditions on the column with nothing, which would pass for the end.
func probeOrder(ctx context.Context, r *run, base *plan.Plan, column string, filled query.Query) error {
	const sampleSize = 20
	listing := base.Rows.Versions(column)
	sample, err := r.client.Sample(ctx, listing, filled, sampleSize)
	if err != nil {
		return err
	}
	defer sample.Release()
	at := slices.IndexFunc(sample.Rows, func(row servicenow.Row) bool { return row.Get(column) != "" && query.Literal(row.Get(column)) })
	if at < 0 {
		return nil
	}
	value := sample.Rows[at].Get(column)
	all, err := r.client.Sample(ctx, listing, query.Or(query.Where(column, ">=", value), query.Where(column, "<", value)), 1)
	if err != nil {
		return err
	}
	defer all.Release()
	if len(all.Rows)+all.Hidden == 0 {
		return problem.Stopf("order_by: the instance answers range conditions on %s with nothing", column).
			Remedyf("grant the user the query_range ACL on %s.%s", listing.Table, column)
	}
	return nil
}

// checkOrderedPage refuses to go on from a text that the instance does not sort in full.
func checkOrderedPage(by string, page *servicenow.Page) error {
	if by != "" && !page.End && utf8.RuneCountInString(page.Next[0]) > longestOrderedText {
		return problem.Stopf("order_by: a row has more than %d characters in %s, though the dictionary allows no more", longestOrderedText, by).
			Remedyf("order by another column, with --restart")
	}
	return nil
}
