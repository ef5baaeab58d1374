package share

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	archivePrefix = "ar_"
	classField    = "sys_class_name"
	sysID         = "sys_id"
)

// reader reads one table: the share's own, a child class or an archive.
type reader struct {
	// plans has one plan for each topic. An archive's are those of a live table.
	plans []*plan.Plan
	// rows begins with the fields of the plans, in their order. listing has only id, version, class and order.
	rows, listing *servicenow.Selection
}

// readers makes and keeps the share's plans and readers, and makes them again when the dictionary changes.
type readers struct {
	run *run
	// revision is that of the catalog, when the plans were last known to hold.
	revision uint64
	// plans holds each live class's plans, those of the related tables under their kind, and an archive's under its name.
	plans   map[planKey][]*plan.Plan
	byTable map[string]*reader
	// childOnly holds the names in the settings that only some child classes have.
	childOnly map[string]bool
}

type planKey struct{ class, kind string }

func newReaders(ctx context.Context, r *run) (*readers, error) {
	rs := &readers{run: r, revision: r.Instance.Catalog.Revision(), plans: map[planKey][]*plan.Plan{}, byTable: map[string]*reader{}}
	if r.settings.Children {
		if err := rs.findChildOnly(ctx); err != nil {
			return nil, err
		}
	}
	_, err := rs.plansOf(ctx, r.settings.Table)
	return rs, err
}

// base is the plan of the share's own table.
func (rs *readers) base() *plan.Plan { return rs.plans[planKey{class: rs.run.settings.Table}][0] }

// where is the condition for the rows of this run.
func (rs *readers) where() query.Query {
	base := rs.base()
	since := slices.MaxFunc([]time.Time{rs.run.settings.Start.Time, rs.run.at.Run.Since}, time.Time.Compare)
	if since.IsZero() {
		return base.Filter
	}
	return query.And(base.Filter, query.Where(base.Rows.TimeField, ">=", query.Time(since)))
}

func (rs *readers) plansOf(ctx context.Context, class string) ([]*plan.Plan, error) {
	key := planKey{class: class}
	if plans := rs.plans[key]; plans != nil {
		return plans, nil
	}
	r := rs.run
	table, err := r.Instance.Catalog.Table(ctx, class)
	if err != nil {
		return nil, err
	}
	stream := narrowed(r.settings.Stream, func(name string) bool { return rs.childOnly[name] && !has(table, name) })
	if class != r.settings.Table {
		// One subject cannot hold the schemas of records that have different names.
		stream.Table, stream.Subject = class, config.SubjectTable
	}
	var plans []*plan.Plan
	for _, topic := range r.topics {
		stream.Topic = topic
		p, err := rs.plan(ctx, stream)
		if err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	rs.plans[key] = plans
	return plans, nil
}

func (rs *readers) plan(ctx context.Context, stream config.Stream) (*plan.Plan, error) {
	p, err := rs.run.Instance.Planner.Plan(ctx, stream)
	if err == nil {
		rs.warn(p)
	}
	return p, err
}

func (rs *readers) warn(p *plan.Plan) {
	for _, warning := range p.Warnings {
		rs.run.Status.Warn(warning)
	}
}

// has reports whether a table has a column, or the first step of a dot-walk.
func has(table *discovery.Table, name string) bool {
	first, _, _ := strings.Cut(name, ".")
	_, ok := table.Column(first)
	return ok || slices.Contains(table.Secrets, first)
}

// narrowed returns the stream without the chosen, excluded, masked and renamed fields that a table lacks.
func narrowed(s config.Stream, lacks func(name string) bool) config.Stream {
	if len(s.Fields) > 0 {
		s.Fields = append(slices.DeleteFunc(slices.Clone(s.Fields), lacks), sysID)
	}
	s.ExcludeFields = slices.DeleteFunc(slices.Clone(s.ExcludeFields), lacks)
	s.Mask, s.Rename = maps.Clone(s.Mask), maps.Clone(s.Rename)
	for _, names := range []map[string]string{s.Mask, s.Rename} {
		maps.DeleteFunc(names, func(name, _ string) bool { return lacks(name) })
	}
	return s
}

// findChildOnly reads the descendants' dictionaries only if the settings name a column that the table lacks.
func (rs *readers) findChildOnly(ctx context.Context) error {
	s, catalog := rs.run.settings, rs.run.Instance.Catalog
	table, err := catalog.Table(ctx, s.Table)
	if err != nil {
		return err
	}
	names := slices.Concat(s.Fields, s.ExcludeFields, slices.Collect(maps.Keys(s.Mask)), slices.Collect(maps.Keys(s.Rename)))
	names = slices.DeleteFunc(names, func(name string) bool { return has(table, name) || s.Set[name] != "" })
	if len(names) == 0 {
		return nil
	}
	if err := catalog.Load(ctx, table.Descendants...); err != nil {
		return err
	}
	rs.childOnly = map[string]bool{}
	for _, class := range table.Descendants {
		child, err := catalog.Table(ctx, class)
		if err != nil {
			return err
		}
		for _, name := range names {
			rs.childOnly[name] = rs.childOnly[name] || has(child, name)
		}
	}
	return nil
}

// classOf returns the class whose columns the rows of a table are published with.
func (rs *readers) classOf(table string) string {
	class := strings.TrimPrefix(table, archivePrefix)
	for _, name := range []string{table, class} {
		if rs.run.settings.Children && slices.Contains(rs.base().Table.Descendants, name) {
			return name
		}
	}
	return rs.run.settings.Table
}

// reader returns a table's reader.
func (rs *readers) reader(ctx context.Context, table string) (*reader, error) {
	if rd := rs.byTable[table]; rd != nil {
		return rd, nil
	}
	class := rs.classOf(table)
	plans, err := rs.plansOf(ctx, class)
	if err != nil {
		return nil, err
	}
	live := plans[0]
	var archive *discovery.Table
	if table != class {
		archive, err = rs.run.Instance.Catalog.Table(ctx, table)
		if err != nil {
			return nil, err
		}
		if err := rs.checkArchive(ctx, archive, live); err != nil {
			return nil, err
		}
		plans, err = rs.archivePlans(ctx, archive, plans)
		if err != nil {
			return nil, err
		}
	}
	order, _ := orderOf(rs.run.settings)
	rd := &reader{plans: plans, rows: widened(plans[0].Rows, table, order)}
	if archive != nil { // its text is a display value already, which the instance need not render
		rd.rows.TextReferences, rd.rows.Display = textReferences(archive, rd.rows.Fields), live.Rows.Display
	}
	rd.listing = rd.rows.Versions(order)
	if rs.run.settings.Children && has(plans[0].Table, classField) {
		rd.listing = rd.rows.Versions(order, classField)
	}
	rs.byTable[table] = rd
	return rd, nil
}

// widened selects a plan's fields from a table under the same indexes, and some more after them.
func widened(rows *servicenow.Selection, table string, extra ...string) *servicenow.Selection {
	source := rows.Source
	source.Table = table
	wide := servicenow.Select(source, slices.Concat(rows.Fields, extra)...)
	wide.Display, wide.TextReferences = rows.Display, rows.TextReferences
	return wide
}

// replan makes the plans and readers again, after the dictionary has changed.
func (rs *readers) replan(ctx context.Context) error {
	instance := rs.run.Instance
	revision := instance.Catalog.Revision()
	for _, plans := range rs.plans {
		for i, old := range plans {
			p, err := instance.Planner.Replan(ctx, old)
			if err != nil {
				return err
			}
			plans[i] = p
			rs.warn(p)
		}
	}
	rs.revision = revision
	clear(rs.byTable)
	if order, _ := orderOf(rs.run.settings); order != "" {
		column, err := instance.Catalog.Resolve(ctx, rs.base().Table, order)
		if err == nil {
			err = plan.RefuseRuled(column)
		}
		if err != nil {
			return fmt.Errorf("order_by: the dictionary changed: %w", err)
		}
	}
	return nil
}
