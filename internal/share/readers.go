package share

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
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

// readers keeps all that rests on the dictionary.
type readers struct {
	owner    *run
	revision uint64
	// plans holds each live class's plans, those of the related tables under their kind, and an archive's under its name.
	plans   map[planKey][]*plan.Plan
	byTable map[string]*reader
	// childOnly holds the names in the settings that only some child classes have.
	childOnly map[string]bool
}

type planKey struct{ class, kind string }

func newReaders(ctx context.Context, r *run) (*readers, error) {
	rs := &readers{owner: r, revision: r.Instance.Catalog.Revision(), plans: map[planKey][]*plan.Plan{}, byTable: map[string]*reader{}}
	if r.settings.Children {
		if err := rs.findChildOnly(ctx); err != nil {
			return nil, err
		}
	}
	_, err := rs.plansOf(ctx, r.settings.Table)
	return rs, err
}

// base is the plan of the share's own table.
func (rs *readers) base() *plan.Plan { return rs.plans[planKey{class: rs.owner.settings.Table}][0] }

func (rs *readers) plansOf(ctx context.Context, class string) ([]*plan.Plan, error) {
	key := planKey{class: class}
	if plans := rs.plans[key]; plans != nil {
		return plans, nil
	}
	r := rs.owner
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
	p, err := rs.owner.Instance.Planner.Plan(ctx, stream)
	if err == nil {
		rs.warn(p)
	}
	return p, err
}

func (rs *readers) warn(p *plan.Plan) {
	for _, warning := range p.Warnings {
		rs.owner.Status.Warn(warning)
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
	s, catalog := rs.owner.settings, rs.owner.Instance.Catalog
	table, err := catalog.Table(ctx, s.Table)
	if err != nil {
		return err
	}
	names := slices.Concat(s.Fields, s.ExcludeFields, slices.Collect(maps.Keys(s.Mask)), slices.Collect(maps.Keys(s.Rename)))
	if names = slices.DeleteFunc(names, func(name string) bool { return has(table, name) || s.Set[name] != "" }); len(names) == 0 {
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
		if rs.owner.settings.Children && slices.Contains(rs.base().Table.Descendants, name) {
			return name
		}
	}
	return rs.owner.settings.Table
}

// reader returns a table's reader, with its schemas registered.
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
		if archive, err = rs.owner.Instance.Catalog.Table(ctx, table); err != nil {
			return nil, err
		}
		if err := rs.checkArchive(ctx, archive, live); err != nil {
			return nil, err
		}
		if plans, err = rs.archivePlans(ctx, archive, plans); err != nil {
			return nil, err
		}
	}
	for _, p := range plans {
		if err := p.Register(ctx); err != nil {
			return nil, err
		}
	}
	order, _ := orderOf(rs.owner.settings)
	rd := &reader{plans: plans, rows: widened(plans[0].Rows, table, order)}
	if archive != nil { // its text is a display value already, which the instance need not render
		rd.rows.TextReferences, rd.rows.Display = textReferences(archive, rd.rows.Fields), live.Rows.Display
	}
	if rd.listing = rd.rows.Versions(order); rs.owner.settings.Children && has(plans[0].Table, classField) {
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

// checkArchive holds a live table's plan against an archive's own dictionary, which need not have followed it.
func (rs *readers) checkArchive(ctx context.Context, archive *discovery.Table, p *plan.Plan) error {
	catalog, name := rs.owner.Instance.Catalog, archive.Name
	for _, field := range p.Rows.Fields {
		if _, err := catalog.Resolve(ctx, archive, field); errors.Is(err, discovery.ErrSecret) {
			return problem.Usagef("%s is secret in %s, though not in %s", field, name, p.Table.Name).Remedyf("add it to exclude_fields")
		} else if err != nil && !problem.IsUsage(err) {
			return err
		}
	}
	for _, field := range append(slices.Clone(p.Filter.Fields()), p.Rows.TimeField) {
		column, err := catalog.Resolve(ctx, archive, field)
		if column.TextReference {
			err = plan.RefuseTextReference(name, field)
		}
		if field != "" && err != nil {
			return fmt.Errorf("select the rows of %s: %w", name, err)
		}
	}
	return nil
}

// findArchives lists the archives of the table and its descendants.
func (rs *readers) findArchives(ctx context.Context) ([]string, error) {
	r, table := rs.owner, rs.base().Table
	var found []string
	scan := servicenow.Scan{Select: servicenow.Select(servicenow.Source{Table: "sys_db_object"}, "name"), Where: query.Where("name", "STARTSWITH", archivePrefix)}
	err := r.Instance.Client.Pager(r.settings.PageSize).EachRow(ctx, scan, func(row servicenow.Row) {
		if class, ok := strings.CutPrefix(row.Get("name"), archivePrefix); ok && (class == table.Name || slices.Contains(table.Descendants, class)) {
			found = append(found, row.Get("name"))
		}
	})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		r.Status.Warn(fmt.Sprintf("%s has no archive table, so only its live rows are shared", table.Name))
	}
	var archives []string
	for _, name := range slices.Sorted(slices.Values(found)) {
		archive, err := r.Instance.Catalog.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		// An archive that extends another is read with it.
		if slices.ContainsFunc(archive.Ancestors, func(parent string) bool { return slices.Contains(found, parent) }) {
			continue
		}
		rd, err := rs.reader(ctx, name)
		if err != nil {
			return nil, err
		}
		if err := r.client.Probe(ctx, rd.rows.Source); err != nil {
			return nil, err
		}
		archives = append(archives, name)
	}
	return archives, nil
}

// followDictionary looks for changes, and makes the plans and readers again if there are any.
func (rs *readers) followDictionary(ctx context.Context) (changed bool, err error) {
	instance := rs.owner.Instance
	if err := instance.Catalog.Refresh(ctx); err != nil {
		return false, err
	}
	revision := instance.Catalog.Revision()
	if revision == rs.revision {
		return false, nil
	}
	for _, plans := range rs.plans {
		for i, p := range plans {
			if plans[i], err = instance.Planner.Replan(ctx, p); err != nil {
				return true, err
			}
			rs.warn(plans[i])
		}
	}
	rs.revision = revision
	clear(rs.byTable)
	if order, _ := orderOf(rs.owner.settings); order != "" {
		column, err := instance.Catalog.Resolve(ctx, rs.base().Table, order)
		if err == nil {
			err = plan.RefuseRuled(column)
		}
		if err != nil {
			return true, fmt.Errorf("order_by: the dictionary changed: %w", err)
		}
	}
	return true, nil
}
