package stream

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// keptShapes is how many sets of columns are remembered for entries that have not been seen since.
const keptShapes = 4

// storedColumns is the value of a stream's columns record: its shapes, the present one first.
type storedColumns struct {
	Shapes []shape `json:"shapes"`
}

// followDictionary runs between reading rows and publishing them. A column may have turned secret
// a moment before the read, and only a look at the dictionary after it can rule that out.
func (l *loop) followDictionary(ctx context.Context, pages []*servicenow.Page, columnVanished bool) error {
	var unknown []string
	for _, page := range pages {
		for _, column := range page.Unlisted {
			if !l.unlisted[column] && !l.plan.Knows(column) && !slices.Contains(unknown, column) {
				unknown = append(unknown, column)
			}
		}
	}
	instance := l.Instance
	if len(unknown) > 0 || columnVanished {
		instance.Catalog.Forget(l.Settings.Table)
	}
	if err := instance.Catalog.Refresh(ctx); err != nil {
		return err
	}
	fresh, err := instance.Planner.Replan(ctx, l.plan)
	if err != nil {
		return err
	}
	for _, column := range unknown {
		l.unlisted[column] = true
		if !fresh.Knows(column) {
			l.Status.Warn(fmt.Sprintf("column %.80q is not in the dictionary, so it is left out; if it is wanted, grant read access to its sys_dictionary row", column))
		}
	}
	if fresh == l.plan {
		return nil
	}
	return l.adopt(ctx, fresh)
}

// adopt switches to a plan, and stores its columns if they are new.
func (l *loop) adopt(ctx context.Context, p *plan.Plan) error {
	previous := l.plan
	l.plan = p
	if err := l.plan.CheckSource(l.State.cursor.Source, l.ServiceNow); err != nil {
		return err
	}
	if err := l.storeShape(ctx); err != nil {
		l.plan = previous
		return err
	}
	l.fingerprints = newFingerprints(l.State.shapes, p)
	// Fingerprints that covered a lost column can no longer be compared, so new ones are taken at once.
	l.schedule.reconcileDue = l.schedule.reconcileDue || slices.ContainsFunc(previous.Tracked, func(name string) bool { return p.Rows.Index(name) < 0 })
	for _, warning := range p.Warnings {
		l.Status.Warn(warning)
	}
	return nil
}

func (l *loop) storeShape(ctx context.Context) error {
	now := shape{Number: 1, Columns: l.plan.Tracked, Transformed: l.plan.Transformed()}
	for _, name := range now.Columns {
		column, _ := l.plan.Table.Column(name)
		now.Types = append(now.Types, column.Type)
	}
	if len(l.State.shapes) > 0 {
		changed := changedColumns(l.State.shapes[0], now)
		retake := now.Transformed != l.State.shapes[0].Transformed
		if len(changed) == 0 && !retake {
			return nil
		}
		// The ledger may hold hashes of values that are masked, which a reconcile replaces.
		l.schedule.reconcileDue = l.schedule.reconcileDue || retake
		now.Number = l.State.shapes[0].Number%255 + 1
		if l.State.cursor.Published && len(changed) > 0 {
			l.Status.Warn(fmt.Sprintf("the columns have changed (%.200s); older rows stay as they were published until `nowstream resync %s`",
				strings.Join(changed, ", "), l.Settings.Name))
		}
	}
	shapes := append([]shape{now}, l.State.shapes[:min(len(l.State.shapes), keptShapes-1)]...)
	record := l.Offsets.Record(cursor.KindColumns, l.Settings.Name, cursor.Marshal(storedColumns{shapes}))
	if _, err := l.publish(ctx, &batch{plan: l.plan, records: []*kgo.Record{record}}); err != nil {
		return err
	}
	l.State.shapes = shapes
	return nil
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
