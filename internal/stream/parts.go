package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
)

// publishCompleted is publish, after the reads that give the rows the columns of their class and their variables.
// Rows that turn out too wide for one transaction go in several, of which only the last moves the cursor.
func (l *loop) publishCompleted(ctx context.Context, b *batch, complete func([]*servicenow.Page) (*servicenow.Page, error)) (bool, error) {
	// Related records are judged by all of their parents together.
	if b.plan != l.plan || !b.plan.Completes() || b.related != nil {
		return l.publish(ctx, b)
	}
	rest, err := complete(b.pages)
	last, added := *b, new(servicenow.Page)
	defer func() { added.Release() }()
	for rest != nil && err == nil {
		if committed, err := l.publishPart(ctx, &last); !committed || err != nil {
			return false, err
		}
		added.Release()
		added, last.pages = rest, []*servicenow.Page{rest}
		rest, err = complete(last.pages)
	}
	if err != nil {
		return false, err
	}
	return l.publish(ctx, &last)
}

// publishPart commits a batch's pages, and nothing else of it.
func (l *loop) publishPart(ctx context.Context, b *batch) (bool, error) {
	part := &batch{policy: b.policy, plan: b.plan, pages: b.pages, audited: b.audited}
	if b.resync == nil {
		return l.publish(ctx, part)
	}
	part.resync = new(*b.resync)
	part.resync.State, part.resync.Ended = status.ResyncRunning, time.Time{}
	committed, err := l.publish(ctx, part)
	b.resync.Published, b.resync.DeadLetters = part.resync.Published, part.resync.DeadLetters
	return committed, err
}
