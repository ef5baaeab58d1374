package share

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	archivePrefix = "ar_"
	sysID         = "sys_id"
)

// reader reads one table: the share's own, or an archive.
type reader struct {
	// plans has one plan for each topic. An archive's are those of a live table.
	plans []*plan.Plan
	// rows begins with the fields of the plans, in their order. listing has only id, version and order.
	rows, listing *servicenow.Selection
}

// readers makes and keeps the share's plans and readers, and makes them again when the dictionary changes.
type readers struct {
	run *run
	// revision is that of the catalog, when the plans were last known to hold.
	revision uint64
	// plans holds one plan for each topic, under liveTable or an archive's name.
	plans   map[string][]*plan.Plan
	byTable map[string]*reader
}

const liveTable = ""

func newReaders(ctx context.Context, r *run) (*readers, error) {
	rs := &readers{run: r, revision: r.Instance.Catalog.Revision(), plans: map[string][]*plan.Plan{}, byTable: map[string]*reader{}}
	stream := r.settings.Stream
	for _, topic := range r.topics {
		stream.Topic = topic
		p, err := rs.plan(ctx, stream)
		if err != nil {
			return nil, err
		}
		rs.plans[liveTable] = append(rs.plans[liveTable], p)
	}
	return rs, nil
}

// base is the plan of the share's own table.
func (rs *readers) base() *plan.Plan { return rs.plans[liveTable][0] }

// where is the condition for the rows of this run.
func (rs *readers) where() query.Query {
	base := rs.base()
	where, start, last := base.Filter, rs.run.settings.Start.Time, rs.run.at.Run.Since
	if at := rs.run.at.Tables; at != nil && at.Answers.After != "" && !at.Answers.Done {
		// These are the rows that the scan has passed over.
		where, last = query.And(where, query.Where(base.Rows.TimeField, "<", query.Time(last))), time.Time{}
	}
	if since := slices.MaxFunc([]time.Time{start, last}, time.Time.Compare); !since.IsZero() {
		where = query.And(where, query.Where(base.Rows.TimeField, ">=", query.Time(since)))
	}
	return where
}

func (rs *readers) plan(ctx context.Context, stream config.Stream) (*plan.Plan, error) {
	p, err := rs.run.Instance.Planner.Plan(ctx, stream)
	if err == nil {
		rs.warnOf(p.Warnings)
	}
	return p, err
}

func (rs *readers) warnOf(warnings problem.Warnings) {
	for _, warning := range warnings {
		rs.run.Status.Warn(warning)
	}
}

// reader returns a table's reader. The rows of a child class are read through the share's own table.
func (rs *readers) reader(ctx context.Context, table string) (rd *reader, err error) {
	if rd := rs.byTable[table]; rd != nil {
		return rd, nil
	}
	order, _ := orderOf(rs.run.settings)
	if base := rs.base(); table == base.Table.Name || slices.Contains(base.Table.Descendants, table) {
		rd = &reader{plans: rs.plans[liveTable], rows: widened(base.Rows, base.Table.Name, order)}
	} else {
		rd, err = rs.archiveReader(ctx, table, order)
		if err != nil {
			return nil, err
		}
	}
	rd.listing = rd.rows.Versions(order)
	rs.byTable[table] = rd
	return rd, nil
}

// widened selects a plan's fields from a table under the same indexes, and some more after them.
func widened(rows *servicenow.Selection, table string, extra ...string) *servicenow.Selection {
	wide := rows.Plus(extra...)
	wide.Table = table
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
			rs.warnOf(p.Warnings)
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
