package connector

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/status"
)

const (
	maxWitnesses = 20
	// fewestTurned keeps one or two rows that went back in time from being called a clone.
	fewestTurned = 3
)

// noteWitness keeps the newest versions in the cursor, oldest first. With again, the row may be among them already.
func noteWitness(c *cursor.Cursor, id string, entry cursor.Entry, now time.Time, again bool) {
	if again {
		dropWitness(c, id)
	}
	if entry.Time.IsZero() || entry.Time.After(now.Add(clockSlack)) || !query.Literal(id) {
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

// checkForClone stops the stream if the instance has been overwritten by a clone or a restore,
// after which neither the cursor nor the topic describes it.
func (s *stream) checkForClone(ctx context.Context) error {
	witnesses := s.cursor.Witnesses
	if !s.suspectClone || len(witnesses) < fewestTurned || s.phase() == status.PhaseDone {
		return nil
	}
	older, gone, err := s.hearWitnesses(ctx)
	if err != nil {
		return err
	}
	most := func(turned int) bool { return turned >= fewestTurned && 2*turned > len(witnesses) }
	if most(len(older) + len(gone)) {
		if gone, err = s.unaudited(ctx, gone); err != nil {
			return err
		}
	}
	if turned := len(older) + len(gone); most(turned) {
		return problem.Stopf("the instance looks cloned or restored: of the %d newest rows published from %s, %d are now older or gone with no audit row",
			len(witnesses), s.settings.Table, turned).
			Remedyf("start afresh with `nowstream offsets reset %[1]s`, or if it was not, go on with `nowstream offsets set %[1]s --time %[2]s`",
				s.settings.Name, s.cursor.Settled.Format(time.RFC3339))
	}
	// Those that turned for reasons of their own must not add up to a majority over time.
	s.cursor = s.cursor.Clone()
	for _, id := range slices.Concat(older, gone) {
		dropWitness(&s.cursor, id)
	}
	s.suspectClone = false
	return nil
}

func (s *stream) hearWitnesses(ctx context.Context) (older, gone []string, err error) {
	published := map[string]cursor.Witness{}
	var ids, present []string
	for _, witness := range s.cursor.Witnesses {
		ids, published[witness.ID] = append(ids, witness.ID), witness
	}
	hidden := 0
	err = s.lists.EachByID(ctx, servicenow.Scan{Select: s.plan.Rows.Versions(), Quiet: s.quiet()}, ids, func(page *servicenow.Page) error {
		present, hidden = append(present, idsOf(page)...), hidden+page.Hidden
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
func (s *stream) unaudited(ctx context.Context, gone []string) ([]string, error) {
	if len(gone) == 0 || !s.deletes.followed() || s.plan.Table.Unaudited != "" {
		return nil, nil
	}
	audited, err := s.worker.audit.Audited(ctx, gone, s.lookBack(s.cursor.Witnesses[0].Time))
	return without(gone, audited), err
}
