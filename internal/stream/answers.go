package stream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// maxSeenAnswers bounds the memory of a bulk update. Past it, sweeps read some rows again for nothing.
const maxSeenAnswers = 200_000

var answersPolicy = policy{name: "variables", origin: producer.Live}

// answerWatch is the part of the schedule that follows catalog answers, whose changes do not stamp their row.
// Nothing of it is stored: after a restart, the first sweep goes over all answers since the settled time.
type answerWatch struct {
	answers job
	// answersFrom is where the next poll goes on.
	answersFrom time.Time
	// answersSwept is when a poll began that went back to the settled time, until a sweep builds on it.
	answersSwept time.Time
	// seenAnswers holds the stamp of each version of a record whose rows have been read since.
	seenAnswers map[uint64]int64
	// refusedAnswers holds the optional tables that could not be read. Each sweep tries them again.
	refusedAnswers map[string]bool
	// answersUntraced says that an answer was deleted whose row is unknown. That brings a full pass forward, if it keeps to the budget.
	answersUntraced bool
}

func newAnswerWatch() answerWatch {
	return answerWatch{seenAnswers: map[uint64]int64{}, refusedAnswers: map[string]bool{}}
}

// startAnswers polls the tables of answers. If a sweep is due, the poll does its part of that too, in the same batch.
func (s *schedule) startAnswers() *run {
	l := s.loop
	if !l.plan.HasVariables() || !s.poll(&s.answers) {
		return nil
	}
	v := l.view()
	pass := &answerPoll{began: v.now(), from: latest(earliest(s.answersFrom, v.now()), v.cursor.Settled), seen: s.seenAnswers}
	if s.answersFrom.IsZero() {
		pass.from = v.cursor.Tail
	}
	pass.sweeping = s.answersSwept.IsZero() && s.sweep.running == nil && s.sweepIsDue()
	if pass.sweeping {
		pass.from = v.cursor.Settled
		maps.DeleteFunc(s.seenAnswers, func(_ uint64, stamp int64) bool { return stamp < pass.from.Unix() })
		clear(s.refusedAnswers)
	}
	for _, changes := range l.plan.AnswerChanges() {
		if !s.refusedAnswers[changes.Scan.Select.Table] {
			pass.listings = append(pass.listings, answerListing{AnswerChanges: changes})
		}
	}
	return &run{pass: pass, done: func() {
		s.answersFrom, s.answersUntraced = pass.began, s.answersUntraced || pass.untraced
		if pass.sweeping {
			s.answersSwept = pass.began
		}
		for _, table := range pass.refused {
			s.refusedAnswers[table] = true
		}
	}}
}

// sweepAnswers returns the time at which a sweep may count as begun. It reports false if the answers must be swept first.
func (s *schedule) sweepAnswers(now time.Time) (began time.Time, ok bool) {
	if !s.loop.plan.HasVariables() {
		return now, true
	}
	began, s.answersSwept = s.answersSwept, time.Time{}
	if began.IsZero() && s.answers.running == nil && s.answers.failures == 0 {
		s.answers.next = time.Time{}
		s.loop.Wake.Send()
	}
	return earliest(began, now), !began.IsZero()
}

// answerPoll lists the records that were stamped since a moment in each table of answers, and reads their rows again.
// The gate then publishes those whose message differs.
type answerPoll struct {
	began, from time.Time
	sweeping    bool
	seen        map[uint64]int64
	// listings are those that have more to give, and refused the optional tables that gave a refusal.
	listings []answerListing
	refused  []string
	untraced bool

	glance *glance[[]answerListing]
	// ids wait for their read, and rest is what remains of them after the batch in hand.
	ids, rest []string
	// unseen holds the versions that the ids stand for.
	unseen map[uint64]int64
}

// answerListing is how far one table has been listed, and what its last page showed.
type answerListing struct {
	plan.AnswerChanges
	after   servicenow.Position
	ended   bool
	refusal error
	parents []string
	unseen  map[uint64]int64
}

func (a *answerPoll) Next(ctx context.Context, v view) (*batch, error) {
	if len(a.ids) == 0 && len(a.listings) > 0 {
		if a.glance == nil {
			a.glance = startGlance(ctx, v, func(ctx context.Context) ([]answerListing, error) { return a.list(ctx, v) })
		}
		if !a.glance.ended() {
			return nil, nil
		}
		listed, err := a.glance.result, a.glance.err
		a.glance = nil
		if err != nil {
			return nil, err
		}
		a.take(v, listed)
	}
	b := v.newBatch(answersPolicy)
	if len(a.ids) > 0 {
		// A row that is not found is another table's, or is for the other passes to delete.
		page, rest, err := v.rows.ByID(ctx, servicenow.Scan{Select: v.plan.Rows, Where: v.plan.Filter}, a.ids)
		if err != nil {
			return nil, err
		}
		b, a.rest = v.newBatch(answersPolicy, page), rest
		if page.Hidden > 0 {
			// Their entries are marked, so that the rows are read again when they can be.
			found, err := v.lists.Locate(ctx, v.plan.Rows, servicenow.Missing(a.ids[:len(a.ids)-len(rest)], page.IDs()), false)
			if err != nil {
				b.release()
				return nil, err
			}
			b.hidden = found.Hidden
		}
	}
	b.last = len(a.rest)+len(a.listings) == 0
	return b, nil
}

func (a *answerPoll) Committed(*batch) {
	a.ids = a.rest
	if len(a.ids) == 0 && len(a.seen) < maxSeenAnswers {
		maps.Copy(a.seen, a.unseen)
	}
}

// list reads the next page of each table, side by side.
func (a *answerPoll) list(ctx context.Context, v view) ([]answerListing, error) {
	listings := slices.Clone(a.listings)
	group, ctx := errgroup.WithContext(ctx)
	for i := range listings {
		listing := &listings[i]
		if source := listing.Scan.Select.Source; a.sweeping && listing.after == nil && !listing.Optional() {
			// An instance that has begun to answer range conditions with nothing looks just like a quiet one.
			group.Go(func() error { return v.client.ProbeAgain(ctx, source) })
		}
		group.Go(func() error {
			err := a.listPage(ctx, v, listing)
			if listing.MayFail(err) {
				listing.refusal, listing.ended = err, true
				return nil
			}
			return err
		})
	}
	return listings, group.Wait()
}

func (a *answerPoll) listPage(ctx context.Context, v view, listing *answerListing) error {
	scan, open := listing.Scan, a.began.Add(ClockSlack)
	scan.From, scan.Quiet = query.Time(a.from), listing.after == nil
	if !a.sweeping {
		scan.Until = query.Time(open)
	}
	listing.parents, listing.unseen = nil, map[uint64]int64{}
	page, err := v.lists.Page(ctx, scan, listing.after)
	if err != nil {
		return err
	}
	defer page.Release()
	var records []string
	consider := func(id string, stamp time.Time, count int) {
		version := xxhash.Sum64String(fmt.Sprint(scan.Select.Table, " ", id, " ", stamp.Unix(), " ", count))
		if _, seen := a.seen[version]; seen {
			return
		}
		records = append(records, id)
		// In a second that is still open, another write may leave the same count.
		if stamp.Before(a.began) || stamp.After(open) {
			listing.unseen[version] = stamp.Unix()
		}
	}
	for _, row := range page.Rows {
		consider(row.ID(), row.Time(), row.ModCount())
	}
	for _, row := range page.Unreadable {
		consider(row.ID, row.Time, row.ModCount)
	}
	listing.after, listing.ended = page.Next, page.End
	listing.parents, err = listing.ParentsOf(ctx, v.lists, page, records)
	return err
}

// take moves on to the rows that some pages point to.
func (a *answerPoll) take(v view, listed []answerListing) {
	a.listings, a.ids, a.rest, a.unseen = nil, nil, nil, map[uint64]int64{}
	for _, listing := range listed {
		if listing.refusal != nil {
			v.status.Warn(listing.Loss(listing.refusal))
			a.refused, a.untraced = append(a.refused, listing.Scan.Select.Table), a.untraced || len(listing.unseen) > 0
		}
		maps.Copy(a.unseen, listing.unseen)
		for _, id := range listing.parents {
			if !listing.OfVariables || v.ledger.Get(id).InTopic() {
				a.ids = append(a.ids, id)
			}
		}
		if !listing.ended {
			a.listings = append(a.listings, listing)
		}
	}
	slices.Sort(a.ids)
	a.ids = slices.Compact(a.ids)
}
