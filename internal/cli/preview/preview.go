// Package preview sizes up a table before anything is exported, by counts alone.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	months = 12
	// sampleSize is as many ids as leave room in one URL. Ids are random, so the first are a fair sample.
	sampleSize    = 150
	maxReplyBytes = 4 << 20
)

// Report describes the rows that a stream or share would read. Counts include rows that ACLs hide.
type Report struct {
	Table   string `json:"table"`
	Label   string `json:"label"`
	Filter  string `json:"filter,omitempty"`
	Rows    int64  `json:"rows"`
	Columns int    `json:"columns"`
	// Months are the last twelve in UTC, oldest first and ending with the present one.
	Months   []Month   `json:"months"`
	Children []Child   `json:"children"`
	Related  []Related `json:"related"`
	// Sampled is the number of rows on which the estimates of related records rest.
	Sampled int `json:"sampled"`
	// Notes say what is left out, and why.
	Notes []string `json:"notes"`
}

// Month counts the rows created in one calendar month.
type Month struct {
	Month   string `json:"month"` // 2025-03
	Created int64  `json:"created"`
}

// Child counts the rows whose own class is one of the table's descendants.
type Child struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
}

// Related estimates the records of one kind that belong to the rows.
type Related struct {
	Kind     string `json:"kind"` // as --with names it
	Table    string `json:"table"`
	Estimate int64  `json:"estimate"`
}

var relatedKinds = []struct{ kind, table, parentField string }{
	{"journal", "sys_journal_field", "element_id"},
	{"audit", "sys_audit", "documentkey"},
	{"attachments", "sys_attachment", "table_sys_id"},
}

type previewer struct {
	*Report
	client *servicenow.Client
	plan   *plan.Plan
	where  query.Query
}

// Run counts the rows that the plan selects. A part that the user may not read becomes a note.
func Run(ctx context.Context, settings config.ServiceNow, client *servicenow.Client, p *plan.Plan) (*Report, error) {
	where := p.Filter
	if start := p.Stream.Start; !start.IsZero() {
		where = query.And(where, query.Where(p.Rows.TimeField, ">=", query.Time(start.Time)))
	}
	v := previewer{client: client, plan: p, where: where, Report: &Report{
		Table: p.Table.Name, Label: p.Table.Label, Filter: where.String(), Columns: len(p.Format.Fields()),
		Months: []Month{}, Children: []Child{}, Related: []Related{}, Notes: []string{},
	}}
	var err error
	v.Rows, err = client.Count(ctx, v.Table, where)
	if err != nil {
		return nil, err
	}
	if err := v.orNote("no chart", v.countMonths(ctx)); err != nil {
		return nil, err
	}
	if err := v.orNote("no child tables", v.countChildren(ctx, settings.QueryNoDomain)); err != nil {
		return nil, err
	}
	if err := v.orNote("no related records", v.estimateRelated(ctx)); err != nil {
		return nil, err
	}
	return v.Report, nil
}

// orNote turns a refusal into a note, and returns any other error.
func (v previewer) orNote(loss string, err error) error {
	if problem.IsFatal(err) {
		v.Notes = append(v.Notes, loss+": "+err.Error())
		return nil
	}
	return err
}

func (v previewer) countMonths(ctx context.Context) error {
	source := servicenow.Source{Table: v.Table, IDFields: v.plan.Rows.IDFields, TimeField: "sys_created_on"}
	if v.plan.Table.IsView() {
		source.TimeField = v.plan.Table.Members[0].Prefix + "_" + source.TimeField
	}
	if _, ok := v.plan.Table.Column(source.TimeField); !ok {
		return problem.Stopf("%s has no %s", v.Table, source.TimeField)
	}
	// A condition that the instance dropped would give every month the whole table.
	if err := v.client.Probe(ctx, source); err != nil {
		return err
	}
	now := v.client.Now()
	counts := make([]Month, months)
	group, ctx := errgroup.WithContext(ctx)
	for i := range counts {
		from := time.Date(now.Year(), now.Month()-time.Month(months-1-i), 1, 0, 0, 0, 0, time.UTC)
		within := query.And(v.where, query.Where(source.TimeField, ">=", query.Time(from)), query.Where(source.TimeField, "<", query.Time(from.AddDate(0, 1, 0))))
		counts[i].Month = from.Format("2006-01")
		group.Go(func() (err error) {
			counts[i].Created, err = v.client.Count(ctx, v.Table, within)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	v.Months = counts
	return nil
}

// countChildren takes one grouped count, since a table such as cmdb_ci has a thousand descendants.
func (v previewer) countChildren(ctx context.Context, noDomain bool) error {
	if len(v.plan.Table.Descendants) == 0 {
		return nil
	}
	var reply struct {
		Result []struct {
			Stats struct {
				Count int64 `json:"count,string"`
			} `json:"stats"`
			Groups []struct {
				Value string `json:"value"`
			} `json:"groupby_fields"`
		} `json:"result"`
	}
	request := transport.Request{Path: "/stats/" + url.PathEscape(v.Table), Query: url.Values{
		"sysparm_count": {"true"}, "sysparm_group_by": {"sys_class_name"},
		"sysparm_query": {v.where.String()}, "sysparm_query_no_domain": {strconv.FormatBool(noDomain)},
	}}
	err := v.client.Do(ctx, request, func(r *transport.Reply) error {
		if err := json.UnmarshalRead(io.LimitReader(r.Body, maxReplyBytes), &reply); err != nil || reply.Result == nil {
			return fmt.Errorf("%w: the Aggregate API's reply holds no groups", transport.ErrBadReply)
		}
		return nil
	})
	if _, refused := errors.AsType[*transport.StatusError](err); refused {
		return problem.Stopf("count %s by class: %w", v.Table, err).Remedyf("grant the user read access to %s.sys_class_name", v.Table)
	} else if err != nil {
		return fmt.Errorf("count %s by class: %w", v.Table, err)
	}
	rows := map[string]int64{}
	for _, group := range reply.Result {
		if len(group.Groups) == 1 {
			rows[group.Groups[0].Value] = group.Stats.Count
		}
	}
	for _, name := range v.plan.Table.Descendants {
		v.Children = append(v.Children, Child{Table: name, Rows: rows[name]})
	}
	slices.SortFunc(v.Children, func(a, b Child) int { return cmp.Or(cmp.Compare(b.Rows, a.Rows), strings.Compare(a.Table, b.Table)) })
	return nil
}

// estimateRelated counts the records of a sample of rows and scales up. Counting by table name instead
// would ignore the filter, and scan the instance's largest tables.
func (v previewer) estimateRelated(ctx context.Context) error {
	if v.plan.Table.IsView() || v.Rows == 0 {
		return nil
	}
	page, err := v.client.Pager(sampleSize).Page(ctx, servicenow.Scan{Select: v.plan.Rows.Versions(), Where: v.where}, nil)
	if err != nil {
		return err
	}
	defer page.Release()
	var ids []string
	for _, row := range page.Rows[:min(len(page.Rows), sampleSize)] {
		if query.Literal(row.ID()) {
			ids = append(ids, row.ID())
		}
	}
	v.Sampled = len(ids)
	if v.Sampled == 0 {
		return problem.Stopf("ACLs hide every row of %s", v.Table).Remedyf("grant the user read access to them")
	}
	if page.Hidden > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("ACLs hide %d of %d sampled rows, so fewer rows will be read than are counted", page.Hidden, page.Hidden+len(page.Rows)))
	}
	for _, related := range relatedKinds {
		count, err := v.client.Count(ctx, related.table, query.In(related.parentField, ids...))
		if err == nil {
			estimate := math.Round(float64(count) * float64(v.Rows) / float64(v.Sampled))
			v.Related = append(v.Related, Related{Kind: related.kind, Table: related.table, Estimate: int64(estimate)})
		} else if err := v.orNote("no estimate of "+related.kind, err); err != nil {
			return err
		}
	}
	return nil
}
