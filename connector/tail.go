package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// clockSlack lets a poll reach the instance's true present, which our reading of its clock may trail by a second.
const clockSlack = 2 * time.Second

// nodeSkew is how far the clocks of an instance's nodes may differ before that counts as a step back.
const nodeSkew = time.Minute

// errClockWentBack passes by itself, and leaves a gap. So the stream must not restart by itself.
var errClockWentBack = errors.New("the instance's clock has gone back")

// tail follows (timestamp, id) up to the instance's present, with no safety delay: sweeps find what it passes.
type tail struct {
	*stream
	due time.Time
	// began fixes the finish line of the poll under way, so that a busy table still finishes. It is zero between polls.
	began time.Time
	// atPresent is true between a finished poll and the next; active, if that poll found rows.
	atPresent, active bool
}

func (t *tail) step(ctx context.Context) (*read, error) {
	field := t.plan.Rows.TimeField
	if field == "" {
		t.atPresent = true
		return nil, nil
	}
	if t.began.IsZero() {
		if time.Now().Before(t.due) {
			return nil, nil
		}
		t.began, t.atPresent, t.due = t.now(), false, nextTick(time.Now(), t.settings.PollInterval)
	}
	// The upper bound keeps a timestamp in the future from dragging the cursor there.
	page, err := t.rows.Page(ctx, servicenow.Scan{
		Select: t.plan.Rows, Where: t.plan.Filter, By: field,
		From: query.Time(t.cursor.Tail), Until: query.Time(t.began.Add(clockSlack)),
		Quiet: t.quiet() && !t.active && t.cursor.TailAfter == nil,
	}, t.cursor.TailAfter)
	if err != nil {
		return nil, err
	}
	if err := t.checkClock(); err != nil {
		return nil, err
	}
	r := t.newRead(passTail, page)
	t.active = len(page.Rows) > 0 || t.cursor.TailAfter != nil
	if page.End {
		if !t.active && page.Hidden > 0 && !t.cursor.Published {
			t.warnOfHiddenRows()
		}
		// The second in which the poll began was still open, so the next poll reads it again from its start.
		r.next.Tail, r.next.TailAfter = latest(t.began, t.cursor.Settled), nil
		r.then = func() { t.began, t.atPresent = time.Time{}, true }
		return r, nil
	}
	r.next.TailAfter = page.Next
	if r.next.Tail, err = time.Parse(query.TimeLayout, page.Next[0]); err != nil {
		return nil, fmt.Errorf("read %s: a row has the %s %.40q, which is not a time", t.settings.Table, field, page.Next[0])
	}
	return r, nil
}

// checkClock stops the stream if new changes get timestamps from before the settled time, where no pass looks.
func (t *tail) checkClock() error {
	now, settled := t.now(), t.cursor.Settled
	// An operator may have chosen a time in the future.
	chosen := settled.Equal(t.cursor.Began) || !settled.After(t.settings.Start.Time)
	if chosen || settled.Sub(now) <= nodeSkew {
		return nil
	}
	return problem.Stopf("%w to %s, and the stream has settled up to %s",
		errClockWentBack, now.Format(time.RFC3339), settled.Format(time.RFC3339)).
		Remedyf("once the clock is right, read that stretch again with `nowstream offsets set %s --time %s`",
			t.settings.Name, t.lookBack(now.Add(-t.settings.PollInterval)).Format(time.RFC3339))
}

func (s *stream) warnOfHiddenRows() {
	s.status.Warn(fmt.Sprintf("%[1]s has rows, but the user may read none; grant a role that passes the read ACLs of %[1]s and %[1]s.*, "+
		"then run `nowstream resync %[2]s`", s.settings.Table, s.settings.Name))
}
