package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// ClockSlack lets a poll reach the instance's true present, which our reading of its clock may trail by a second.
const ClockSlack = 2 * time.Second

// tail is one poll. It follows (timestamp, id) up to the instance's present, with no safety delay: sweeps find what it passes.
type tail struct {
	// began is where the poll ends, so that it ends on a busy table too.
	began time.Time
	// active says that the table has just had changes, so a glance would only cost a request.
	active bool
	// reread lists the rows that the last poll read in a second that was still open, and open those that this one does.
	reread, open []string
}

func (t *tail) Next(ctx context.Context, v view) (*batch, error) {
	field, after := v.plan.Rows.TimeField, v.cursor.TailAfter
	// The upper bound keeps a timestamp in the future from dragging the cursor there.
	page, err := v.rows.Page(ctx, servicenow.Scan{
		Select: v.plan.Rows, Where: v.plan.Filter, By: field,
		From: query.Time(v.cursor.Tail), Until: query.Time(t.began.Add(ClockSlack)),
		Quiet: v.batchReads && !t.active && after == nil,
	}, after)
	if err != nil {
		return nil, err
	}
	b := v.newBatch(tailPolicy, page)
	// A second write in that second may have left the same sys_mod_count, and then only this read would show it.
	// A row that is hidden from it is marked, and so is read again when it can be.
	if page.Hidden > 0 && after == nil {
		found, err := v.lists.Locate(ctx, v.plan.Rows, servicenow.Missing(t.reread, page.IDs()), false)
		if err != nil {
			b.release()
			return nil, err
		}
		b.hidden = found.Hidden
	}
	t.active = len(page.Rows) > 0 || after != nil
	switch {
	case clockWentBack(v):
		// New changes get timestamps from before the settled time. The ledger keeps a second read of that stretch from repeating any.
		from := v.lookBack(v.now().Add(-v.settings.PollInterval))
		v.log.Warn("the instance's clock has gone back; reading changes again", "from", from, "settled", v.cursor.Settled)
		b.advance = func(c *cursor.Cursor) { c.Settled, c.Tail, c.TailAfter = from, from, nil }
		b.storeCursor, b.last = true, true
	case page.End:
		// The second in which the poll began was still open, so the next poll reads it again from its start.
		b.advance = func(c *cursor.Cursor) { c.Tail, c.TailAfter = latest(t.began, c.Settled), nil }
		b.last = true
	default:
		reached, err := time.Parse(query.TimeLayout, page.Next[0])
		if err != nil {
			return nil, fmt.Errorf("read %s: a row has the %s %.40q, which is not a time", v.settings.Table, field, page.Next[0])
		}
		b.advance = func(c *cursor.Cursor) { c.Tail, c.TailAfter = reached, page.Next }
	}
	return b, nil
}

func (t *tail) Committed(b *batch) {
	for _, row := range b.pages[0].Rows {
		if !row.Time().Before(t.began) {
			t.open = append(t.open, row.ID())
		}
	}
}

func clockWentBack(v view) bool {
	settled := v.cursor.Settled
	// An operator may have chosen a time in the future.
	chosen := settled.Equal(v.cursor.Began) || !settled.After(v.settings.Start.Time)
	return !chosen && settled.Sub(v.now()) > ClockSlack
}
