package simulator

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/simulator/encoded"
)

type statsResult struct {
	Stats   stats        `json:"stats"`
	GroupBy []groupValue `json:"groupby_fields,omitempty"`
}

type stats struct {
	Count string `json:"count,omitempty"`
	Min   Row    `json:"min,omitempty"`
	Max   Row    `json:"max,omitempty"`
	Sum   Row    `json:"sum,omitempty"`
	Avg   Row    `json:"avg,omitempty"`
}

type groupValue struct {
	Field   string `json:"field"`
	Value   string `json:"value"`
	Display string `json:"display_value,omitempty"`
}

type result[T any] struct {
	Result T `json:"result"`
}

// aggregate applies no row ACL, so its counts can exceed what the caller may read.
func (c *call) aggregate(t *table) *reply {
	if c.request.Method != http.MethodGet {
		return badMethod(c.request.Method)
	}
	if f := c.strike(CountRefused); f.Kind != "" {
		refusal := notAuthorized()
		refusal.status = cmp.Or(f.Status, refusal.status)
		return refusal
	}
	s, refusal := c.selectFrom(t)
	if refusal != nil {
		return refusal
	}
	if c.strike(FalseZero).Kind != "" {
		s.branches = nil
	}
	if refusal := c.chargeCount(s); refusal != nil {
		return refusal
	}
	defer func() { c.log.Examined = s.examined }()
	fields := map[string][]namedPath{}
	for _, name := range []string{"min_fields", "max_fields", "sum_fields", "avg_fields", "group_by"} {
		for field := range strings.FieldsFuncSeq(c.params.Get("sysparm_"+name), func(r rune) bool { return r == ',' }) {
			p, ok := c.in.resolve(t, field)
			if !ok {
				return failure(400, "Invalid sysparm_"+name+" parameter", "No such field: "+field)
			}
			fields[name] = append(fields[name], namedPath{field, p})
		}
	}
	switch {
	case len(fields) == 0 && !c.flag("sysparm_count"):
		return failure(400, "No aggregate was asked for", "Set sysparm_count, or name fields to aggregate")
	case len(fields) == 0:
		return jsonReply(200, result[statsResult]{statsResult{Stats: stats{Count: strconv.Itoa(s.count())}}})
	case fields["group_by"] == nil:
		return jsonReply(200, result[statsResult]{c.summarise(s.first(math.MaxInt), fields)})
	}
	results := []statsResult{}
	for _, rows := range c.groups(s, fields["group_by"]) {
		results = append(results, c.summarise(rows, fields))
	}
	return jsonReply(200, result[[]statsResult]{results})
}

type namedPath struct {
	name string
	path
}

func (c *call) groups(s *selection, by []namedPath) [][]*record {
	s.order = nil
	for _, f := range by {
		s.order = append(s.order, sortKey{path: f.path})
	}
	var groups [][]*record
	for _, r := range s.first(math.MaxInt) {
		if len(groups) == 0 || slices.ContainsFunc(by, func(f namedPath) bool {
			return f.compare(f.value(r), f.value(groups[len(groups)-1][0])) != 0
		}) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	for having := range strings.SplitSeq(c.params.Get("sysparm_having"), ",") {
		parts := strings.Split(having, "^")
		if len(parts) != 4 || encoded.Operator(parts[2]) == encoded.Between {
			continue
		}
		if p, ok := c.in.resolve(s.table, parts[1]); ok {
			passes := valueTest(countColumn, encoded.Operator(parts[2]), parts[3:])
			groups = slices.DeleteFunc(groups, func(rows []*record) bool { return !passes(fold(parts[0], p, rows)) })
		}
	}
	c.sortGroups(s.table, groups)
	return groups
}

// sortGroups reads sysparm_order_by: a field, COUNT or an aggregate such as AVG^field, and optionally ^DESC.
func (c *call) sortGroups(t *table, groups [][]*record) {
	order, descending := strings.CutSuffix(c.params.Get("sysparm_order_by"), "^DESC")
	function, name, aggregated := strings.Cut(order, "^")
	if !aggregated && !strings.EqualFold(order, "count") {
		function, name = "min", order
	}
	p, ok := c.in.resolve(t, cmp.Or(name, "sys_id"))
	if order == "" || !ok {
		return
	}
	compare := countColumn.compare
	if !aggregated && function == "min" {
		compare = p.compare
	}
	slices.SortStableFunc(groups, func(a, b []*record) int { return compare(fold(function, p, a), fold(function, p, b)) })
	if descending {
		slices.Reverse(groups)
	}
}

func (c *call) summarise(rows []*record, fields map[string][]namedPath) statsResult {
	each := func(function string) Row {
		values := Row{}
		for _, f := range fields[function+"_fields"] {
			values[f.name] = fold(function, f.path, rows)
		}
		return values
	}
	summary := statsResult{Stats: stats{Min: each("min"), Max: each("max"), Sum: each("sum"), Avg: each("avg")}}
	if c.flag("sysparm_count") {
		summary.Stats.Count = strconv.Itoa(len(rows))
	}
	for _, f := range fields["group_by"] {
		group := groupValue{Field: f.name, Value: f.value(rows[0])}
		switch shown := c.displayValue(f.column, f.holder(rows[0]), group.Value); c.params.Get("sysparm_display_value") {
		case "true":
			group.Value = shown
		case "all":
			group.Display = shown
		}
		summary.GroupBy = append(summary.GroupBy, group)
	}
	return summary
}

// fold computes count, min, max, sum or avg. All but count skip empty values, and are empty if there is no other.
func fold(function string, p path, rows []*record) string {
	if function = strings.ToLower(function); function == "count" {
		return strconv.Itoa(len(rows))
	}
	values := make([]string, 0, len(rows))
	for _, r := range rows {
		if value := p.value(r); value != "" {
			values = append(values, value)
		}
	}
	switch {
	case len(values) == 0:
		return ""
	case function == "min":
		return slices.MinFunc(values, p.compare)
	case function == "max":
		return slices.MaxFunc(values, p.compare)
	}
	sum := 0.0
	for _, value := range values {
		n, _ := strconv.ParseFloat(value, 64) // text adds nothing
		sum += n
	}
	if function == "avg" {
		return strconv.FormatFloat(sum/float64(len(values)), 'f', 4, 64)
	}
	return strconv.FormatFloat(sum, 'f', -1, 64)
}
