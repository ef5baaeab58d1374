package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// The system's columns.
const (
	sysID     = "sys_id"
	createdOn = "sys_created_on"
	updatedOn = "sys_updated_on"
	updatedBy = "sys_updated_by"
	modCount  = "sys_mod_count"
)

// resolver looks up the names in a stream's settings, and collects the mistakes.
type resolver struct {
	*Plan
	lenient bool
	// ofClass says that the rows must show their class.
	ofClass bool
	// effective is the stream without the names that were dropped.
	effective config.Stream
	// known holds the columns that were found, and read lists those that messages depend on.
	known map[string]discovery.Column
	read  []string
	errs  []error
	// passing is a failure to read the dictionary, which ends the look-ups.
	passing error
}

func newResolver(plan *Plan, lenient bool) *resolver {
	return &resolver{Plan: plan, lenient: lenient, effective: plan.Stream, known: map[string]discovery.Column{}}
}

func (r *resolver) err() error {
	if r.passing != nil {
		return r.passing
	}
	return errors.Join(r.errs...)
}

func (r *resolver) fail(setting string, err error) {
	if !problem.IsFatal(err) {
		r.passing = err
		return
	}
	for _, part := range problem.List(err) {
		r.errs = append(r.errs, problem.InSetting(setting, part))
	}
}

func (r *resolver) resolve(ctx context.Context, name string) (discovery.Column, error) {
	if r.passing != nil {
		return discovery.Column{}, r.passing
	}
	if isVariable(r.Stream, name) {
		return discovery.Column{}, problem.Usagef("%s cannot be used here, since a row's answers are read after the row", name).
			Remedyf("fields, exclude_fields, mask and rename take variables, and exclude_fields and mask also variables.<name>")
	}
	return r.planner.catalog.Resolve(ctx, r.Table, name)
}

// require finds a column without which the stream cannot be right.
func (r *resolver) require(ctx context.Context, setting, name string) (discovery.Column, bool) {
	column, err := r.resolve(ctx, name)
	if err != nil {
		r.fail(setting, err)
	}
	return column, err == nil
}

// prefer finds a column that the stream can go on without: always if it is secret, and if mayLack even if it is unknown.
func (r *resolver) prefer(ctx context.Context, setting, name string, mayLack bool) (discovery.Column, bool) {
	column, err := r.resolve(ctx, name)
	if errors.Is(err, discovery.ErrSecret) || mayLack && problem.IsUsage(err) {
		cause, _ := problem.Split(err)
		r.Warnings.Add(problem.Warnf("%s: %s, so it is left out", setting, cause))
	} else if err != nil {
		r.fail(setting, err)
	}
	return column, err == nil
}

// source picks the columns that identify and date rows.
func (r *resolver) source(ctx context.Context) servicenow.Source {
	present := func(name string) string {
		column, _ := r.Table.Column(name)
		return column.Name
	}
	source := servicenow.Source{Table: r.Table.Name, CountField: present(modCount), CreatedField: present(createdOn)}
	for _, member := range r.Table.Members {
		source.IDFields = append(source.IDFields, member.Prefix+"_"+sysID)
		// A view's rows are as old as those of the member that it is tailed by.
		if strings.HasPrefix(r.Stream.TimestampField, member.Prefix+"_") {
			source.CreatedField = cmp.Or(present(member.Prefix+"_"+createdOn), source.CreatedField)
		}
	}
	switch name := r.Stream.TimestampField; {
	case name != "":
		source.TimeField = name
		if column, ok := r.require(ctx, "timestamp_field", name); ok && (schema.KindOf(column.Type) != schema.DateTime || strings.Contains(name, ".")) {
			r.fail("timestamp_field", problem.Usagef("%s is not one of the date-time columns of %s itself", name, r.Table.Name).
				Remedyf("name a column that is set whenever a row changes, such as %s", r.exampleTimestamp()))
		}
	case present(updatedOn) != "":
		source.TimeField = updatedOn
	default:
		source.TimeField = source.CreatedField
	}
	if source.TimeField == "" && !r.Stream.Start.IsZero() {
		r.fail("start", problem.Usagef("%s has no timestamp by which to tell the rows since then", r.Table.Name).
			Remedyf("set timestamp_field, or remove start"))
	}
	r.refuseMasked(slices.Concat(source.IDFields, []string{source.TimeField, source.CountField}))
	return source
}

// refuseMasked refuses a mask on a column that headers and cursors hold as it is.
func (r *resolver) refuseMasked(names []string) {
	for _, name := range names {
		column, _ := r.Table.Column(name)
		if err := RefuseRuled(column); err != nil {
			r.fail("timestamp_field", err)
		} else if transform.MaskOf(r.Stream.Transforms, name) != transform.Clear {
			r.fail("mask", problem.Usagef("%s is part of a row's id or version, which headers and state topics hold in clear", name).
				Remedyf("remove the mask; exclude_fields leaves it out of the value alone, and timestamp_field can name another column"))
		}
	}
}

func (p *Plan) exampleTimestamp() string {
	if p.Table.IsView() {
		return p.Table.Members[0].Prefix + "_" + updatedOn
	}
	return updatedOn
}
