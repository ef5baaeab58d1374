package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	engine "github.com/nowstream/nowstream/internal/stream"
)

const (
	// smallSample rides in a batch; largeSample lists only ids.
	smallSample = 20
	largeSample = 1000
)

// sample is what some rows say about ACLs.
type sample struct {
	shown, hidden int
	whole         bool     // there are no other rows
	absent        []string // the fields that none of the rows shown holds
	synthetic     bool     // the ids are a view's
}

func (in *instance) sample(ctx context.Context, selection *servicenow.Selection, where query.Query, limit int) (sample, error) {
	page, err := in.client.Sample(ctx, selection, where, limit)
	if err != nil {
		return sample{}, err
	}
	defer page.Release()
	seen := sample{shown: len(page.Rows), hidden: page.Hidden, whole: page.End}
	if seen.shown == 0 {
		return seen, nil
	}
	seen.synthetic = strings.HasPrefix(page.Rows[0].ID(), "__ENC__")
	for i, field := range selection.Fields {
		// A dot-walk is absent wherever its reference is empty.
		if !strings.Contains(field, ".") && field != selection.Supplied && !slices.ContainsFunc(page.Rows, func(row servicenow.Row) bool { return row.Has(i) }) {
			seen.absent = append(seen.absent, field)
		}
	}
	return seen, nil
}

// checkTable reads a few rows as the stream will, and probes the conditions that its cursor needs.
func (in *instance) checkTable(ctx context.Context, s *stream) {
	if s.plan == nil {
		in.checkUnplanned(ctx, s)
		return
	}
	rows := s.plan.OwnRows()
	seen, err := in.sample(ctx, rows, query.Query{}, smallSample)
	if in.fail(s.subject(), err) {
		return
	}
	in.checkColumns(s, seen.absent)
	if !seen.whole {
		seen, err = in.sample(ctx, rows.Versions(), query.Query{}, largeSample)
		if in.fail(s.subject(), err) {
			return
		}
	}
	in.checkRows(s, seen)
	if slices.Contains(seen.absent, rows.TimeField) {
		return
	}
	err = engine.Probe(ctx, in.client, in.audit, s.plan)
	if errors.Is(err, servicenow.ErrAuditUnusable) {
		s.auditErr, err = err, nil
	}
	s.readable = !in.fail(s.subject(), err)
	if !s.plan.Filter.IsZero() {
		s.readable = !in.fail(s.subject(), in.checkFilter(ctx, s)) && s.readable
	}
	s.readable = s.readable && !in.fail(s.subject(), in.tryBackfill(ctx, s))
	if s.readable && s.Mode != config.Initial {
		// Reconcile's own count, which shares a batch only for a small table.
		s.ledgerRows, _, err = in.client.CountEdits(ctx, rows.Source, s.plan.Filter, seen.whole)
		in.reportCount(s, err)
	}
}

// checkUnplanned finds what can be found without the dictionary, so that the grants can be asked for together.
func (in *instance) checkUnplanned(ctx context.Context, s *stream) {
	source := servicenow.Source{Table: s.Table}
	seen, err := in.sample(ctx, servicenow.Select(source, "sys_updated_on"), query.Query{}, largeSample)
	if in.fail(s.subject(), err) {
		return
	}
	if in.checkRows(s, seen); seen.shown == 0 || seen.synthetic {
		return
	}
	if len(seen.absent) == 0 {
		source.TimeField = "sys_updated_on"
	}
	in.fail(s.subject(), in.client.Probe(ctx, source))
}

func (in *instance) checkRows(s *stream, seen sample) {
	remedy := "grant the user read access to the rows of " + s.Table + ", and to their sys_id"
	if seen.shown == 0 && seen.hidden > 0 && seen.whole {
		in.add(Problem, s.subject(), fmt.Sprintf("ACLs hide all %d rows of %s", seen.hidden, s.Table), remedy)
	} else if seen.hidden > 0 {
		in.add(Warning, s.subject(), fmt.Sprintf("ACLs hide %d of %d sampled rows of %s, which will not be published", seen.hidden, seen.hidden+seen.shown, s.Table), remedy)
	}
}

func (in *instance) checkColumns(s *stream, absent []string) {
	var vital, others []string
	for _, name := range absent {
		if rows := s.plan.Rows; name == rows.TimeField || name == rows.CountField || name == s.KeyField || name == "sys_class_name" && s.plan.ShowsChildren() {
			vital = append(vital, name)
		} else if !s.plan.Table.NeverServes(name) {
			others = append(others, name)
		}
	}
	if len(vital) > 0 {
		in.add(Problem, s.subject(), "ACLs hide "+some(vital)+", by which rows are keyed or their versions told apart",
			"grant the user read access to "+qualified(s.Table, vital))
	}
	if len(others) > 0 {
		in.add(Warning, s.subject(), "ACLs hide "+some(others)+" in every sampled row, which would be published as null",
			"grant the user read access to "+qualified(s.Table, others)+", or list them in exclude_fields")
	}
}

func qualified(table string, columns []string) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = table + "." + column
	}
	return some(names)
}

// checkFilter looks for the traces of a condition that the instance drops or denies in silence.
func (in *instance) checkFilter(ctx context.Context, s *stream) error {
	if _, err := in.sample(ctx, s.plan.Rows.Versions(), s.plan.Filter, 1); err != nil {
		return fmt.Errorf("filter: %w", err)
	}
	all, counted := in.count(ctx, s, query.Query{})
	if !counted || all == 0 {
		return nil
	}
	remedy := "if that is not expected, correct the filter, or grant the user the query_range and query_match ACLs on " + qualified(s.Table, s.plan.Filter.Fields())
	switch matching, counted := in.count(ctx, s, s.plan.Filter); {
	case !counted:
	case matching == 0:
		in.add(Warning, s.subject(), fmt.Sprintf("the filter matches none of the %s rows", humanize.Comma(all)), remedy)
	case matching == all:
		in.add(Warning, s.subject(), fmt.Sprintf("the filter matches all %s rows, as it would if the instance ignored it", humanize.Comma(all)), remedy)
	}
	return nil
}

func (in *instance) count(ctx context.Context, s *stream, where query.Query) (int64, bool) {
	n, err := in.client.Count(ctx, s.Table, where)
	in.reportCount(s, err)
	return n, err == nil
}

func (in *instance) reportCount(s *stream, err error) {
	if !problem.IsFatal(err) {
		in.report(Warning, s.subject(), err)
		return
	}
	loss := "estimates and progress bars lack them"
	if s.plan.Counted {
		loss = "reconcile lists their ids instead, and finds unaudited deletes later"
	}
	in.add(Warning, s.subject(), "the rows of "+s.Table+" cannot be counted, so "+loss,
		"allow the user GET /api/now/stats (the Aggregate API), which needs a role that reads the table")
}

// trySweep makes the sweep's query, which has the tail's conditions.
func (in *instance) trySweep(ctx context.Context, s *stream) error {
	rows := s.plan.Rows.Versions()
	if s.Mode == config.Initial || rows.TimeField == "" {
		return nil
	}
	scan := servicenow.Scan{Select: rows, Where: s.plan.Filter, By: rows.TimeField, From: query.Time(in.client.Now().Add(-s.Lookback))}
	page, err := in.client.Pager(largeSample).Page(ctx, scan, nil)
	if err == nil {
		page.Release()
	}
	return err
}

// tryBackfill makes the query by which a backfill or a reconcile begins.
func (in *instance) tryBackfill(ctx context.Context, s *stream) error {
	scan := servicenow.Scan{Select: s.plan.Rows.Versions(), Where: s.plan.Filter, Quiet: true}
	page, err := in.client.Pager(smallSample).Page(ctx, scan, nil)
	if err == nil {
		page.Release()
	}
	return err
}
