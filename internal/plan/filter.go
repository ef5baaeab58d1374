package plan

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/schema"
)

// joinedAsInSQL finds a second condition inside the value of the first.
var joinedAsInSQL = regexp.MustCompile(`(?i)( and | or |&)\s*[a-z_][a-z0-9_.]*\s*(!?=|<|>)`)

// filter checks every field, since the instance drops a condition on an unknown one and returns the whole table.
func (r *resolver) filter(ctx context.Context) query.Query {
	filter, err := query.Parse(r.Stream.Filter)
	if err != nil {
		r.fail("filter", problem.Usagef("%w", err).Remedyf("copy the query from a list's breadcrumb"))
	}
	for _, name := range filter.Fields() {
		column, ok := r.require(ctx, "filter", name)
		if !ok {
			continue
		}
		if err := RefuseRuled(column); err != nil {
			r.fail("filter", err)
		}
		if column.TextReference {
			r.fail("filter", RefuseTextReference(r.Table.Name, name))
		}
		for _, operand := range filter.Operands() {
			if operand.Field == name {
				r.checkOperand(operand, schema.KindOf(column.Type))
			}
		}
		if name == sysID && r.Table.IsView() {
			r.fail("filter", problem.Usagef("the sys_id of a view cannot be queried").Remedyf("use %s_sys_id", r.Table.Members[0].Prefix))
		}
		if strings.Contains(name, ".") && r.Stream.ReconcileInterval == 0 && r.Stream.Mode != config.Initial {
			r.warnf("filter: %s lies in another row, whose changes do not stamp this one; turn reconcile_interval on to follow them", name)
		}
	}
	return filter
}

// checkOperand refuses a value that its column cannot hold.
func (r *resolver) checkOperand(o query.Operand, kind schema.Kind) {
	var remedy string
	switch kind {
	case schema.Boolean:
		if !slices.Contains([]string{"true", "false", "1", "0"}, strings.ToLower(o.Value)) {
			remedy = "write true or false"
		}
	case schema.Integer, schema.Float, schema.Decimal:
		if _, err := strconv.ParseFloat(o.Value, 64); err != nil {
			remedy = "write a number; for a choice, its value and not its label"
		}
	case schema.Date, schema.DateTime:
		_, notADay := time.Parse(time.DateOnly, o.Value)
		if _, err := time.Parse(query.TimeLayout, o.Value); err != nil && notADay != nil {
			remedy = "write it as 2026-07-01 or 2026-07-01 17:00:00, in UTC"
		}
	default:
	}
	if joinedAsInSQL.MatchString(o.Value) {
		const join = "join conditions with ^ for and, and ^OR for or"
		if remedy == "" {
			r.warnf("filter: %s is compared with all of %.80q; %s", o.Field, o.Value, join)
			return
		}
		remedy = join
	}
	if remedy != "" {
		r.fail("filter", problem.Usagef("%s cannot hold %.80q", o.Field, o.Value).Remedyf("%s", remedy))
	}
}
