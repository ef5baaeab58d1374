package connector

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/control"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/stored"
)

// keptShapes is how many sets of columns are remembered for entries that have not been seen since.
const keptShapes = 4

// storedColumns is the value of a stream's columns record: its shapes, the present one first.
type storedColumns struct {
	Shapes []shape `json:"shapes"`
}

// followDictionary runs between reading rows and publishing them. A column may have turned secret
// a moment before the read, and only a look at the dictionary after it can rule that out.
func (s *stream) followDictionary(ctx context.Context, pages []*servicenow.Page, columnVanished bool) error {
	var strangers []string
	for _, page := range pages {
		for _, column := range page.Unlisted {
			if !s.unlisted[column] && !s.plan.Knows(column) && !slices.Contains(strangers, column) {
				strangers = append(strangers, column)
			}
		}
	}
	instance := s.worker.instance
	if len(strangers) > 0 || columnVanished {
		instance.Catalog.Forget(s.settings.Table)
	}
	if err := instance.Catalog.Refresh(ctx); err != nil {
		return err
	}
	fresh, err := instance.Planner.Replan(ctx, s.plan)
	if err != nil {
		return err
	}
	for _, column := range strangers {
		if s.unlisted[column] = true; !fresh.Knows(column) {
			s.status.Warn(fmt.Sprintf("column %.80q is not in the dictionary, so it is left out; if it is wanted, grant read access to its sys_dictionary row", column))
		}
	}
	if fresh == s.plan {
		return nil
	}
	return s.adopt(ctx, fresh)
}

// adopt switches to a plan, and stores its columns if they are new.
func (s *stream) adopt(ctx context.Context, p *plan.Plan) error {
	previous := s.plan
	s.plan = p
	if err := s.plan.CheckSource(s.cursor.Source, s.worker.config().ServiceNow); err != nil {
		return err
	}
	if err := s.storeShape(ctx); err != nil {
		s.plan = previous
		return err
	}
	s.fingerprints = newFingerprints(s.shapes, p)
	// Fingerprints that covered a lost column can no longer be compared, so new ones are taken at once.
	s.reconcile.owed = s.reconcile.owed || slices.ContainsFunc(previous.Tracked, func(name string) bool { return p.Rows.Index(name) < 0 })
	for _, warning := range p.Warnings {
		s.status.Warn(warning)
	}
	return nil
}

func (s *stream) storeShape(ctx context.Context) error {
	now := shape{Number: 1, Columns: s.plan.Tracked, Transformed: s.plan.Transformed()}
	for _, name := range now.Columns {
		column, _ := s.plan.Table.Column(name)
		now.Types = append(now.Types, column.Type)
	}
	if len(s.shapes) > 0 {
		changed := changedColumns(s.shapes[0], now)
		retake := now.Transformed != s.shapes[0].Transformed
		if len(changed) == 0 && !retake {
			return nil
		}
		// The ledger may hold hashes of values that are masked, which a reconcile replaces.
		s.reconcile.owed = s.reconcile.owed || retake
		now.Number = s.shapes[0].Number%255 + 1
		if s.cursor.Published && len(changed) > 0 {
			s.status.Warn(fmt.Sprintf("the columns have changed (%.200s); older rows stay as they were published until `nowstream resync %s`",
				strings.Join(changed, ", "), s.settings.Name))
		}
	}
	shapes := append([]shape{now}, s.shapes[:min(len(s.shapes), keptShapes-1)]...)
	r := s.newRead(passUpkeep)
	r.records = append(r.records, s.worker.board.Record(control.KindColumns, s.settings.Name, stored.Marshal(storedColumns{shapes})))
	r.then = func() { s.shapes = shapes }
	return s.publish(ctx, r)
}

// changedColumns names the columns that were added, retyped or dropped.
func changedColumns(was, now shape) []string {
	var changed []string
	for i, name := range now.Columns {
		if at := slices.Index(was.Columns, name); at < 0 || at >= len(was.Types) || was.Types[at] != now.Types[i] {
			changed = append(changed, name)
		}
	}
	for _, name := range was.Columns {
		if !slices.Contains(now.Columns, name) {
			changed = append(changed, name)
		}
	}
	return changed
}
