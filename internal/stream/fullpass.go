package stream

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// fullPass reads every row and compares its fingerprint, to find what no timestamp, audit row or count shows.
// Its position is in the cursor, so it survives restarts.
type fullPass struct {
	cursor.FullPass
	comparison comparison
}

// newFullPass goes on with the cursor's pass, unless a new one is owed: that must cover the rows already passed too.
func newFullPass(v view) *fullPass {
	f := &fullPass{FullPass: cursor.FullPass{Began: v.now(), Owed: v.cursor.PassOwed, RepairedBefore: v.cursor.Repaired}}
	if v.cursor.FullPass != nil && !v.cursor.PassOwed {
		f.FullPass = *v.cursor.FullPass
	}
	f.comparison = comparison{
		policy: fullPolicy, scan: servicenow.Scan{Bulk: true}, wholeRows: true, expected: expectedInScope,
		at: comparisonProgress{after: f.After, compared: f.Compared},
	}
	if f.Owed {
		// New settings may call for the delete of any row that the topic still holds.
		f.comparison.policy, f.comparison.expected = owedPolicy, func(e *cursor.Entry) bool { return e.State != cursor.Deleted }
	}
	f.comparison.policy.seed = v.cursor.Seeding
	return f
}

func (f *fullPass) Next(ctx context.Context, v view) (*batch, error) {
	b, err := f.comparison.Next(ctx, v)
	if err != nil {
		return nil, err
	}
	position, hidden := f.FullPass, f.comparison.next.hidden > 0
	position.After, position.Compared = f.comparison.next.after, f.comparison.next.compared
	b.storeCursor, b.advance = true, func(c *cursor.Cursor) {
		c.FullPass, c.PassOwed = &position, false
		// A count does not show which rows an owed pass missed, but it notices when they can be read.
		c.CountOwed = c.CountOwed || f.Owed && hidden && !v.plan.Hashed
		if b.last {
			c.FullPass, c.Reconciled, c.Seeding = nil, f.Began, false
			c.Repaired = c.Repaired.Plus(f.RepairedBefore, -1)
		}
	}
	return b, nil
}

func (f *fullPass) Committed(b *batch) { f.comparison.Committed(b) }

// oweSearch asks for a search for rows that were hidden when they should have been read.
func oweSearch(c *cursor.Cursor, p *plan.Plan) {
	// Where only values tell versions apart, a listing of ids cannot show an edit.
	c.PassOwed = c.PassOwed || p.Hashed
	c.CountOwed = c.CountOwed || p.Rows.TimeField != "" && !p.Table.IsView()
}
