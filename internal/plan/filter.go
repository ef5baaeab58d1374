package plan

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/schema"
)

var (
	// joinedAsInSQL finds a second condition inside the value of the first.
	joinedAsInSQL = regexp.MustCompile(`(?i)( and | or |&|\|\||\^)\s*[a-z_][a-z0-9_.]*\s*(!?=|<|>)`)
	quoted        = regexp.MustCompile(`^('.*'|".*")$`)
	bareCall      = regexp.MustCompile(`\bgs\.\w+\(`)

	number   = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	amount   = regexp.MustCompile(`^([A-Za-z]{3};)?[+-]?(\d+\.?\d*|\.\d+)$`)
	duration = regexp.MustCompile(`^(\d+ )?\d+:\d+:\d+$`)
)

// filter checks every term, since the instance drops one that it cannot read and returns more rows.
func (r *resolver) filter(ctx context.Context) query.Query {
	filter, err := query.Parse(r.Stream.Filter)
	if err != nil {
		r.fail("filter", err)
	}
	columns := map[string]discovery.Column{}
	for _, name := range filter.Fields() {
		column, err := r.filterColumn(ctx, name)
		if err != nil {
			r.fail("filter", err)
			continue
		}
		columns[name] = column
		if strings.Contains(discovery.WithoutCasts(name), ".") && r.Stream.ReconcileInterval == 0 && r.Stream.Mode != config.Initial {
			r.Warnings.Add(problem.Warnf("filter: %s lies in another row, whose changes do not stamp this one", name).
				Remedyf("turn reconcile_interval on to follow them"))
		}
	}
	for _, term := range filter.Terms() {
		if column, ok := columns[term.Field]; ok && r.passing == nil {
			if err := r.checkTerm(ctx, term, column, columns[term.Other]); err != nil {
				r.fail("filter", err)
			}
		}
	}
	return filter
}

// filterColumn finds a column by which rows may be selected.
func (r *resolver) filterColumn(ctx context.Context, name string) (discovery.Column, error) {
	column, err := r.resolve(ctx, name)
	switch {
	case err != nil:
		if rest, ok := strings.CutPrefix(name, "or"); ok && problem.IsUsage(err) {
			if _, isColumn := r.Table.Column(rest); isColumn {
				return column, problem.Usagef("%s has no column %q", r.Table.Name, name).Remedyf("did you mean ^OR%s?", rest)
			}
		}
		return column, err
	case column.TextReference:
		return column, RefuseTextReference(r.Table.Name, name)
	case name == sysID && r.Table.IsView():
		return column, problem.Usagef("the sys_id of a view cannot be queried").Remedyf("use %s_sys_id", r.Table.Members[0].Prefix)
	}
	return column, RefuseRuled(column)
}

// checkTerm returns the first mistake in a term whose column is known.
func (r *resolver) checkTerm(ctx context.Context, term query.Term, column, other discovery.Column) error {
	for _, c := range []discovery.Column{column, other} {
		if term.NeedsDate() && holdsNoDate(c) {
			return problem.Usagef("%s is for dates, and %s has the type %s", term.Operator, c.Name, c.Type).
				Remedyf("use a date column, or compare with =, < or >; GT_FIELD and LT_FIELD compare two numbers")
		}
	}
	if term.Operator == "INSTANCEOF" && schema.KindOf(column.Type) != schema.Text {
		return problem.Usagef("INSTANCEOF is for a row's class, and %s has the type %s", column.Name, column.Type).
			Remedyf("use sys_class_name; for the class of a referenced row, as in cmdb_ci.sys_class_name")
	}
	if term.Operator == "DYNAMIC" || slices.ContainsFunc(term.Values, func(v string) bool { return !query.Literal(v) && query.IsAboutUser(v) }) {
		r.Warnings.Add(problem.Warnf("filter: the condition on %s is evaluated for the user that nowstream logs in as, and not for whoever saw the list", term.Field).
			Remedyf("if it means a person or their groups, name those"))
	}
	for _, value := range term.Values {
		if err := r.checkValue(ctx, term, column, value); err != nil {
			return err
		}
	}
	return nil
}

// holdsNoDate is false for the types that are not known well, some of which lists treat as dates.
func holdsNoDate(column discovery.Column) bool {
	return column.Type == "string" ||
		!slices.Contains([]schema.Kind{schema.Text, schema.Date, schema.DateTime, schema.Time}, schema.KindOf(column.Type))
}

func (r *resolver) checkValue(ctx context.Context, term query.Term, column discovery.Column, value string) error {
	if !query.Literal(value) {
		return r.checkScript(ctx, value)
	}
	value = strings.TrimSpace(value)
	if value == "" || value == "NULL" || term.Operator == "DATEPART" {
		return nil
	}
	const join = "join conditions with ^ for and, and ^OR for or"
	joined, remedy := joinedAsInSQL.MatchString(value), howToWrite(column, value)
	if remedy != "" && !term.Searches() {
		switch {
		case joined:
			remedy = join
		case bareCall.MatchString(value):
			remedy = "begin a script with javascript:, as in javascript:gs.daysAgoStart(7)"
		case column.Choice:
			stored, err := r.planner.catalog.ChoiceValue(ctx, r.Table, column.Name, value)
			if err != nil {
				return err
			}
			if stored != "" {
				remedy = writeChoice(stored)
			}
		}
		return problem.Usagef("%s cannot hold %s", term.Field, problem.Quote(value)).Remedyf("%s", remedy)
	}
	switch {
	case joined:
		r.Warnings.Add(problem.Warnf("filter: %s is compared with all of %s", term.Field, problem.Quote(value)).
			Remedyf("%s", join))
	case quoted.MatchString(value), term.Operator == "=" && strings.ContainsAny(value[:1], "=<>"):
		r.Warnings.Add(problem.Warnf("filter: %s is compared with all of %s", term.Field, problem.Quote(value)).
			Remedyf("write a value without quotes, straight after one operator"))
	}
	return r.checkName(ctx, term, column, value)
}

// howToWrite says how a value of the column's type is written. It is empty if this one fits.
func howToWrite(column discovery.Column, value string) string {
	_, notADay := time.Parse(time.DateOnly, value)
	_, notAMoment := time.Parse(query.TimeLayout, value)
	isDate := notADay == nil || notAMoment == nil
	fits, remedy := true, ""
	switch kind := schema.KindOf(column.Type); {
	case kind == schema.Boolean:
		fits, remedy = slices.Contains([]string{"true", "false", "1", "0"}, strings.ToLower(value)), "write true or false"
	case kind == schema.Integer, kind == schema.Float, kind == schema.Decimal:
		fits, remedy = number.MatchString(value), "write a number; for a choice, its value and not its label"
	case kind == schema.Date, kind == schema.DateTime:
		fits, remedy = isDate, "write it as 2026-07-01 or 2026-07-01 17:00:00, in UTC"
	case kind == schema.Time:
		fits, remedy = isDate || duration.MatchString(value), "write it as 1970-01-01 17:00:00, in UTC"
	case column.Type == "glide_duration", column.Type == "timer":
		fits, remedy = isDate || duration.MatchString(value), "write it as a time since 1970-01-01 00:00:00, so that four hours are 1970-01-01 04:00:00"
	case column.Type == "currency", column.Type == "price":
		fits, remedy = amount.MatchString(value), "write the amount as a plain number, as in 1200.50"
	}
	if fits {
		return ""
	}
	return remedy
}
