package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// ClockSlack lets a poll reach the instance's true present, which our reading of its clock may trail by a second.
const ClockSlack = 2 * time.Second

// nodeSkew is how far the clocks of an instance's nodes may differ before that counts as a step back.
const nodeSkew = time.Minute

// ErrClockWentBack passes by itself, and leaves a gap. So the stream must not restart by itself.
var ErrClockWentBack = errors.New("the instance's clock has gone back")

// tail is one poll. It follows (timestamp, id) up to the instance's present, with no safety delay: sweeps find what it passes.
type tail struct {
	// began is where the poll ends, so that it ends on a busy table too.
	began time.Time
	// active says that the table has just had changes, so a glance would only cost a request.
	active bool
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
	if err := checkClock(v); err != nil {
		return nil, err
	}
	b := v.newBatch(tailPolicy, page)
	t.active = len(page.Rows) > 0 || after != nil
	if page.End {
		if !t.active && page.Hidden > 0 && !v.cursor.Published {
			warnOfHiddenRows(v)
		}
		// The second in which the poll began was still open, so the next poll reads it again from its start.
		b.advance = func(c *cursor.Cursor) { c.Tail, c.TailAfter = latest(t.began, c.Settled), nil }
		b.last = true
		return b, nil
	}
	reached, err := time.Parse(query.TimeLayout, page.Next[0])
	if err != nil {
		return nil, fmt.Errorf("read %s: a row has the %s %.40q, which is not a time", v.settings.Table, field, page.Next[0])
	}
	b.advance = func(c *cursor.Cursor) { c.Tail, c.TailAfter = reached, page.Next }
	return b, nil
}

func (*tail) Committed(*batch) {}

// checkClock stops the stream if new changes get timestamps from before the settled time, where no pass looks.
func checkClock(v view) error {
	now, settled := v.now(), v.cursor.Settled
	// An operator may have chosen a time in the future.
	chosen := settled.Equal(v.cursor.Began) || !settled.After(v.settings.Start.Time)
	if chosen || settled.Sub(now) <= nodeSkew {
		return nil
	}
	return problem.Stopf("%w to %s, and the stream has settled up to %s", ErrClockWentBack, now.Format(time.RFC3339), settled.Format(time.RFC3339)).
		Remedyf("once the clock is right, read that stretch again with `nowstream offsets set %s --time %s`",
			v.settings.Name, v.lookBack(now.Add(-v.settings.PollInterval)).Format(time.RFC3339))
}

func warnOfHiddenRows(v view) {
	v.status.Warn(fmt.Sprintf("%[1]s has rows, but the user may read none; grant a role that passes the read ACLs of %[1]s and %[1]s.*, "+
		"then run `nowstream resync %[2]s`", v.settings.Table, v.settings.Name))
}
