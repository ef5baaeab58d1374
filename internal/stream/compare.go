package stream

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// comparison walks a range of ids in the table and in the ledger side by side. Rows that differ go to the gate,
// and entries whose rows a page lacks are read by id.
//
// The ledger is in the order of bytes, and the instance may sort odd ids otherwise. That costs only a read by id,
// since nothing is deleted because a page lacks it.
type comparison struct {
	policy policy
	// scan has its Select and Where set at each step, since the plan may change.
	scan servicenow.Scan
	// wholeRows has the gate compare fingerprints. Otherwise only ids and versions are listed.
	wholeRows bool
	// expected says which entries the pages should hold.
	expected func(*cursor.Entry) bool

	at, next comparisonProgress
}

type comparisonProgress struct {
	after servicenow.Position
	// compared is the id at which the ledger goes on, and listedUntil where the last page ended in it.
	compared, listedUntil string
	// seen holds the last page's ids while the ledger has yet to reach listedUntil.
	seen      map[string]bool
	differing []string
	ended     bool
	// rows and hidden count what the pages showed, and what they only counted.
	rows, hidden int
}

func (c *comparison) Next(ctx context.Context, v view) (b *batch, err error) {
	c.next = c.at
	switch {
	case len(c.at.differing) > 0:
		b, c.next.differing, err = v.readByID(ctx, c.policy, c.at.differing)
	case c.at.seen != nil:
		b, err = c.readUnseen(ctx, v)
	default:
		b, err = c.readPage(ctx, v)
	}
	if err != nil {
		return nil, err
	}
	b.last = c.next.ended && c.next.seen == nil && len(c.next.differing) == 0
	return b, nil
}

func (c *comparison) Committed(*batch) { c.at = c.next }

func (c *comparison) readPage(ctx context.Context, v view) (*batch, error) {
	scan, pager, p := c.scan, v.rows, &c.next
	scan.Select, scan.Where = v.plan.Rows, v.scope()
	if !c.wholeRows {
		scan.Select, pager = v.plan.Rows.Versions(), v.lists
	}
	if c.policy.seed && v.plan.NeedsHistory {
		scan.Where = v.plan.Filter
	}
	page, err := pager.Page(ctx, scan, p.after)
	if err != nil {
		return nil, err
	}
	b, ids := v.newBatch(c.policy, page), page.IDs()
	p.after, p.ended, p.rows, p.hidden = page.Next, page.End, p.rows+len(ids), p.hidden+page.Hidden
	p.seen = make(map[string]bool, len(ids))
	for _, id := range ids {
		p.seen[id] = true
	}
	p.listedUntil = c.scan.Until
	if !page.End {
		p.listedUntil = cursor.After(p.compared)
		if len(page.Rows) > 0 {
			p.listedUntil = max(p.listedUntil, cursor.After(page.Rows[len(page.Rows)-1].ID()))
		}
	}
	if len(c.unseen(v, 1)) == 0 {
		p.compared, p.seen = p.listedUntil, nil
	}
	if !c.wholeRows {
		p.differing = differing(v, page, func(entry *cursor.Entry, listed bool) bool { return !listed || entry.State != cursor.Present })
		b.release()
		b.pages = nil
	}
	return b, nil
}

func (c *comparison) unseen(v view, limit int) []string {
	p := &c.next
	return v.ledger.IDs(p.compared, p.listedUntil, limit, func(id []byte, entry *cursor.Entry) bool {
		return !p.seen[string(id)] && v.cursor.InScope(entry.Time) && c.expected(entry)
	})
}

func (c *comparison) readUnseen(ctx context.Context, v view) (*batch, error) {
	ids := c.unseen(v, idsPerStep)
	if len(ids) == 0 {
		c.next.compared, c.next.seen = c.next.listedUntil, nil
		return v.newBatch(c.policy), nil
	}
	b, rest, err := v.readByID(ctx, c.policy, ids)
	if err == nil {
		c.next.compared = cursor.After(ids[len(ids)-len(rest)-1])
	}
	return b, err
}

// expectedInScope is true of the rows that were last found in the stream's scope, or have yet to be looked for.
func expectedInScope(entry *cursor.Entry) bool {
	return entry.State == cursor.Present || entry.State == cursor.Hidden || entry.State == cursor.Unverified
}

// entryScan reads the rows of some entries by id.
type entryScan struct {
	policy policy
	wanted func(*cursor.Entry) bool
	// from is where the ledger goes on, and next what that becomes with the batch in hand.
	from, next string
}

func (s *entryScan) Next(ctx context.Context, v view) (*batch, error) {
	ids := v.ledger.IDs(s.from, "", idsPerStep, func(_ []byte, entry *cursor.Entry) bool { return s.wanted(entry) })
	if len(ids) == 0 {
		b := v.newBatch(s.policy)
		b.last = true
		return b, nil
	}
	b, rest, err := v.readByID(ctx, s.policy, ids)
	if err == nil {
		s.next, b.last = cursor.After(ids[len(ids)-len(rest)-1]), len(ids) < idsPerStep && len(rest) == 0
	}
	return b, err
}

func (s *entryScan) Committed(*batch) { s.from = s.next }
