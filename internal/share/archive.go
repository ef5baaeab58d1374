package share

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// archiveReader reads an archive's rows with the plans of the live class whose archive it is.
func (rs *readers) archiveReader(ctx context.Context, name, order string) (*reader, error) {
	class := strings.TrimPrefix(name, archivePrefix)
	archive, err := rs.run.Instance.Catalog.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	live, err := rs.base().Class(ctx, class)
	if err != nil {
		return nil, err
	}
	if err := rs.checkArchive(ctx, archive, live); err != nil {
		return nil, err
	}
	plans, err := rs.archivePlans(ctx, archive, live)
	if err != nil {
		return nil, err
	}
	rd := &reader{}
	for _, p := range plans {
		ofClass, err := p.Class(ctx, class)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		rd.plans = append(rd.plans, ofClass)
	}
	rd.rows = widened(rd.plans[0].Rows, name, order)
	// Its text is a display value already, which the instance need not render.
	rd.rows.TextReferences, rd.rows.Display = textReferences(archive, rd.rows.Fields), live.Rows.Display
	return rd, nil
}

// archivePlans returns the share's plans, with a dv_ field for each reference in a live class's value that the archive holds as text.
func (rs *readers) archivePlans(ctx context.Context, archive *discovery.Table, live *plan.Plan) ([]*plan.Plan, error) {
	if plans := rs.plans[archive.Name]; plans != nil {
		return plans, nil
	}
	s := rs.run.settings.Stream
	shown := slices.Clone(s.DisplayValues)
	for _, i := range textReferences(archive, live.Rows.Fields) {
		name := live.Rows.Fields[i]
		inValue := (len(s.Fields) == 0 || slices.Contains(s.Fields, name)) && !slices.Contains(s.ExcludeFields, name) && s.Set[name] == ""
		if inValue && !slices.Contains(shown, name) {
			shown = append(shown, name)
		}
	}
	if len(shown) == len(s.DisplayValues) {
		return rs.plans[liveTable], nil
	}
	var plans []*plan.Plan
	for _, of := range rs.plans[liveTable] {
		stream := of.Stream
		stream.DisplayValues = shown
		p, err := rs.plan(ctx, stream)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", archive.Name, err)
		}
		plans = append(plans, p)
	}
	rs.plans[archive.Name] = plans
	return plans, nil
}

func textReferences(archive *discovery.Table, fields []string) (indexes []int) {
	for i, name := range fields {
		if column, _ := archive.Column(name); column.TextReference {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// checkArchive checks a live table's plan against an archive's own dictionary, which need not have followed it.
func (rs *readers) checkArchive(ctx context.Context, archive *discovery.Table, p *plan.Plan) error {
	catalog, name := rs.run.Instance.Catalog, archive.Name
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
	r, table := rs.run, rs.base().Table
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
		r.Status.Warn(problem.Warnf("%s has no archive table, so only its live rows are shared", table.Name))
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
