package stream

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	maxWitnesses = 20
	// fewestReverted keeps one or two rows that went back in time from being called a clone.
	fewestReverted = 3
)

// noteWitness keeps the newest versions in the cursor, oldest first.
func noteWitness(c *cursor.Cursor, id string, entry cursor.Entry, now time.Time) {
	dropWitness(c, id)
	if entry.Time.IsZero() || entry.Time.After(now.Add(ClockSlack)) || !query.Literal(id) {
		return
	}
	if len(c.Witnesses) >= maxWitnesses {
		if entry.Time.Before(c.Witnesses[0].Time) {
			return
		}
		c.Witnesses = slices.Delete(c.Witnesses, 0, 1)
	}
	at := len(c.Witnesses)
	for at > 0 && c.Witnesses[at-1].Time.After(entry.Time) {
		at--
	}
	c.Witnesses = slices.Insert(c.Witnesses, at, cursor.Witness{ID: id, Time: entry.Time, Count: entry.Count})
}

func dropWitness(c *cursor.Cursor, id string) {
	c.Witnesses = slices.DeleteFunc(c.Witnesses, func(w cursor.Witness) bool { return w.ID == id })
}

// cloneCheck stops the stream if the instance has been overwritten by a clone or a restore,
// after which neither the cursor nor the topic describes it.
type cloneCheck struct{}

func (cloneCheck) Next(ctx context.Context, v view) (*batch, error) {
	b, witnesses := v.newBatch(policy{}), v.cursor.Witnesses
	b.last = true
	if len(witnesses) < fewestReverted || v.settings.Mode == config.Initial && v.cursor.Backfill == nil {
		return b, nil
	}
	older, gone, err := readWitnesses(ctx, v)
	if err != nil {
		return nil, err
	}
	most := func(reverted int) bool { return reverted >= fewestReverted && 2*reverted > len(witnesses) }
	if most(len(older) + len(gone)) {
		gone, err = unaudited(ctx, v, gone)
		if err != nil {
			return nil, err
		}
	}
	if reverted := len(older) + len(gone); most(reverted) {
		return nil, problem.Stopf("the instance looks cloned or restored: of the %d newest rows published from %s, %d are now older or gone with no audit row",
			len(witnesses), v.settings.Table, reverted).
			Remedyf("start afresh with `nowstream offsets reset %[1]s`, or if it was not, go on with `nowstream offsets set %[1]s --time %[2]s`",
				v.settings.Name, v.cursor.Settled.Format(time.RFC3339))
	}
	// Those that went back for reasons of their own must not add up to a majority over time.
	b.advance = func(c *cursor.Cursor) {
		for _, id := range slices.Concat(older, gone) {
			dropWitness(c, id)
		}
	}
	return b, nil
}

func (cloneCheck) Committed(*batch) {}

func readWitnesses(ctx context.Context, v view) (older, gone []string, err error) {
	published := map[string]cursor.Witness{}
	var ids, present []string
	for _, witness := range v.cursor.Witnesses {
		ids, published[witness.ID] = append(ids, witness.ID), witness
	}
	hidden := 0
	err = v.lists.EachByID(ctx, servicenow.Scan{Select: v.plan.Rows.Versions(), Quiet: v.batchReads}, ids, func(page *servicenow.Page) error {
		present, hidden = append(present, page.IDs()...), hidden+page.Hidden
		for _, row := range page.Rows {
			was := published[row.ID()]
			if !row.TimeHidden() && row.Time().Before(was.Time) || row.Time().Equal(was.Time) && row.ModCount() < was.Count {
				older = append(older, row.ID())
			}
		}
		return nil
	})
	// Rows that are counted and hidden are not gone, though which they are cannot be told.
	gone = without(ids, present)
	return older, gone[min(hidden, len(gone)):], err
}

// unaudited returns those of the gone rows that should have an audit row and have none.
func unaudited(ctx context.Context, v view, gone []string) ([]string, error) {
	if len(gone) == 0 || len(v.auditClasses) == 0 || v.plan.Table.Unaudited != "" {
		return nil, nil
	}
	audited, err := v.audit.Audited(ctx, gone, v.lookBack(v.cursor.Witnesses[0].Time))
	return without(gone, audited), err
}
