package share

import (
	"slices"
	"sort"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
)

// rowWriter publishes the share's own rows, and leaves out the versions that the topic already has.
type rowWriter struct {
	run     *run
	readers *readers
	// spread holds the range of ids of each topic.
	spread []cursor.Range
	// overlap holds the versions that earlier runs published since Run.Since.
	overlap map[versionHash]bool
	// inTopic is what confirm's present check found. It is nil in the first pass.
	inTopic *readBack
}

func newRowWriter(r *run, readers *readers) *rowWriter {
	return &rowWriter{run: r, readers: readers, spread: ranges.OfIDs(len(r.topics))}
}

// planFor chooses a row's topic by its id, so that it goes to the same one in every run.
func (w *rowWriter) planFor(rd *reader, id string) *plan.Plan {
	if len(rd.plans) == 1 {
		return rd.plans[0]
	}
	id = strings.ToLower(id)
	return rd.plans[sort.Search(len(w.spread)-1, func(i int) bool { return id < w.spread[i].Until })]
}

// add adds a row's message, unless the limit is reached or its version is out already.
func (w *rowWriter) add(drafter plan.Drafter, rd *reader, row servicenow.Row) error {
	r := w.run
	if r.limitReached() {
		return nil
	}
	p := w.planFor(rd, row.ID()).Of(row)
	draft, err := drafter(&r.out.Buffer, p, row)
	if err != nil {
		return err
	}
	v := rowVersion{w.readers.base(), p, draft}
	switch unchanged := len(w.overlap) > 0 && v.isOut(func(h versionHash) bool { return w.overlap[h] }); {
	case unchanged && r.confirming():
	case unchanged:
		r.at.Run.Unchanged++
		r.noteOverlap(v)
	case r.confirming():
		w.addIfMissing(v)
	case r.addDraft(p, draft):
		r.at.Run.Rows++
		w.notePublished(v, true)
	case draft.Skipped:
		r.at.Run.Skipped++
	}
	return nil
}

// addIfMissing adds the message of a row that the topic lacks, or holds in another version.
func (w *rowWriter) addIfMissing(v rowVersion) {
	r, row := w.run, v.draft.Row
	c, limit := r.at.Tables.Confirmation, r.settings.Limit
	newest, known := w.inTopic.newest[idHash(row.ID())]
	switch {
	case known && v.isOut(func(h versionHash) bool { return h == newest }):
		r.at.Tables.Taken++
	case w.inTopic.deadLetters[row.ID()], !known && limit > 0 && len(w.inTopic.newest) >= limit:
	case r.addDraft(v.plan, v.draft):
		w.inTopic.newest[idHash(row.ID())] = v.hash()
		r.at.Run.Reshared++
		c.Reshared++
		// Without a timestamp, only a row that is wholly absent is known to be no recent edit.
		if edited := !row.Time().Before(c.Before) || known && (v.plan.Hashed || v.plan.HasVariables()); !edited {
			c.Missed++
		}
		w.notePublished(v, !known)
	}
}

// notePublished counts a row. After its first message, its related records and its class's definition are due.
func (w *rowWriter) notePublished(v rowVersion, first bool) {
	at, class := w.run.at.Tables, v.plan.Table.Name
	at.Taken++
	w.run.noteOverlap(v)
	if first && w.run.hasRelated() {
		at.Parents = append(at.Parents, ref{v.draft.Row.ID(), class})
	}
	if first && len(at.Undefined) > 0 && !slices.Contains(at.Undefined, class) {
		at.Undefined = append(at.Undefined, class)
	}
}

// addUnreadable gives a row that the instance cannot render one dead letter in a run.
func (w *rowWriter) addUnreadable(rd *reader, row servicenow.Unreadable) {
	if !w.run.limitReached() && (w.inTopic == nil || !w.inTopic.deadLetters[row.ID]) {
		w.run.out.DeadLetter(rd.plans[0].Stream, row.ID, config.Insert, row.Reason)
	}
}

// confirmedByListing reports whether a row's timestamp and count alone show that the topic has its version.
func (w *rowWriter) confirmedByListing(row servicenow.Row) bool {
	base := w.readers.base()
	return w.run.confirming() && !needsFingerprint(base, row.ModCount()) &&
		w.inTopic.newest[idHash(row.ID())] == hashVersion(base, row.ID(), row.Time(), row.ModCount(), 0)
}
