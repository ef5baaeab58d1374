package share

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
)

// tables exports a table or a view, with all that belongs to its rows.
type tables struct {
	*run
	*tablePosition
	*readers
	scanner

	relations []*relation
	// ordered are the scans of the live table: one, or with order_by one after the other.
	ordered []part
	// spread holds the ids of each topic.
	spread []cursor.Range
	jobs   int
	// byID remembers how many rows the instance copes with in one read by id.
	byID *servicenow.Pager

	// border marks the versions that earlier runs published since Run.Since.
	border map[uint64]bool
	// readBack is the topic as the present check found it; nil in the first pass.
	readBack *readBack
}

// openTables checks the share against the dictionary, and reports its mistakes together.
func openTables(ctx context.Context, r *run) (source, error) {
	s := r.settings
	t := &tables{run: r, spread: ranges.OfIDs(len(r.topics)), jobs: cmp.Or(s.Jobs, r.cfg.ServiceNow.MaxConnections), byID: r.client.Pager(s.PageSize)}
	var err error
	if t.readers, err = newReaders(ctx, r); err != nil {
		return nil, err
	}
	base := t.base()
	if base.Table.IsView() && (s.Children || s.Archive || len(s.Related) > 0 || slices.ContainsFunc(s.With, func(kind string) bool { return kind != withSchema })) {
		return nil, problem.Usagef("%s is a view, whose rows have no child classes, archive or related records", s.Table).
			Remedyf("share its table %s instead", base.Table.Members[0].Table)
	}
	var errs []error
	if s.SinceLast && base.Rows.TimeField == "" {
		errs = append(errs, problem.Usagef("%s has no timestamp by which since_last could tell what changed", s.Table).Remedyf("set timestamp_field"))
	}
	t.ordered, err = t.orderedParts(ctx)
	errs = append(errs, err, t.openRelations(ctx))
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return t, r.client.Probe(ctx, base.Rows.Source)
}

func (t *tables) close() { t.stopWalking() }

func (t *tables) begin(ctx context.Context) (err error) {
	t.tablePosition = &tablePosition{}
	t.at.Tables = t.tablePosition
	if t.settings.Archive {
		if t.Archives, err = t.findArchives(ctx); err != nil {
			return err
		}
	}
	if t.settings.SinceLast {
		t.chooseSince()
	}
	if slices.Contains(t.settings.With, withSchema) {
		t.Undefined = []string{t.settings.Table}
	}
	if t.settings.Confirm {
		if t.Confirmation, err = t.beginConfirmation(ctx); err != nil {
			return err
		}
	}
	t.at.Run.Estimate = t.estimate(ctx)
	return ctx.Err()
}

// estimate is 0 for a user who may not count.
func (t *tables) estimate(ctx context.Context) int64 {
	total := int64(len(t.settings.IDs))
	if total == 0 {
		for _, table := range t.sources() {
			count, err := t.client.Count(ctx, table, t.where())
			if err != nil {
				t.Logger.Info("the rows cannot be counted, so the share will show no total", "cause", err)
				return 0
			}
			total += count
		}
	}
	if t.settings.Limit > 0 {
		return min(total, int64(t.settings.Limit))
	}
	return total
}

// sources lists the live table and its archives.
func (t *tables) sources() []string { return append([]string{t.settings.Table}, t.Archives...) }

// where is the condition for the rows of this run.
func (t *tables) where() query.Query {
	base := t.base()
	since := slices.MaxFunc([]time.Time{t.settings.Start.Time, t.at.Run.Since}, time.Time.Compare)
	if since.IsZero() {
		return base.Filter
	}
	return query.And(base.Filter, query.Where(base.Rows.TimeField, ">=", query.Time(since)))
}

// export takes one step at a time. A step reads, moves the cursor and commits, or leaves all as it was.
func (t *tables) export(ctx context.Context) error {
	t.tablePosition = t.at.Tables
	if err := t.loadBorder(); err != nil {
		return err
	}
	for {
		err := t.awaitWindow(ctx)
		switch {
		case err != nil:
		case len(t.Files) > 0:
			err = t.download(ctx)
		case len(t.Leads) > 0:
			err = t.followLeads(ctx)
		case t.checking() && t.readBack == nil:
			t.readBack, err = t.readTopicsBack(ctx)
		case len(t.Pending) > 0 && !t.full():
			err = t.fetchPending(ctx)
		case t.IDs < len(t.settings.IDs) && !t.full():
			err = t.takeIDs(ctx)
		case len(t.settings.IDs) == 0 && t.Part < len(t.parts()) && !t.full():
			err = t.scan(ctx)
		case t.Confirmation != nil:
			t.nextCheck()
		case len(t.Undefined) > 0:
			err = t.define(ctx)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (t *tables) full() bool { return t.settings.Limit > 0 && t.Taken >= t.settings.Limit }

// planFor chooses a row's topic by its id, so that it goes to the same one in every run.
func (t *tables) planFor(rd *reader, id string) *plan.Plan {
	if len(rd.plans) == 1 {
		return rd.plans[0]
	}
	id = strings.ToLower(id)
	return rd.plans[sort.Search(len(t.spread)-1, func(i int) bool { return id < t.spread[i].Until })]
}

// publish adds a row's message, unless the limit is reached or its version is out already.
func (t *tables) publish(ctx context.Context, rd *reader, row servicenow.Row) error {
	if t.full() {
		return nil
	}
	id := row.ID()
	p := t.planFor(rd, id)
	version, err := p.Version(ctx, &t.out.Buffer, row)
	if err != nil {
		return err
	}
	if t.onBorder(p, row, version) {
		if !t.checking() {
			t.at.Run.Unchanged++
			t.noteBorder(row, version)
		}
		return nil
	}
	if t.checking() {
		return t.publishAgain(ctx, p, row, version)
	}
	failures := t.out.Tally.DeadLetters
	sent, err := p.AddRow(ctx, t.out, row, t.change(version))
	if sent {
		t.at.Run.Rows++
		t.Taken++
		t.noteBorder(row, version)
		t.owe(p, id)
	} else if t.out.Tally.DeadLetters == failures {
		t.at.Run.Skipped++
	}
	return err
}

// owe notes what must follow a published row.
func (t *tables) owe(p *plan.Plan, id string) {
	class := p.Table.Name
	if len(t.relations) > 0 {
		t.Parents = append(t.Parents, ref{id, class})
	}
	if len(t.Undefined) > 0 && !slices.Contains(t.Undefined, class) {
		t.Undefined = append(t.Undefined, class)
	}
}

func (t *tables) giveUp(rd *reader, row servicenow.Unreadable) {
	if !t.full() && (t.readBack == nil || !t.readBack.dead[row.ID]) {
		t.out.DeadLetter(rd.plans[0].Stream, row.ID, config.Insert, row.Reason)
	}
}

// commitRows commits published rows together with the reads of related records that they call for.
func (t *tables) commitRows(ctx context.Context) error {
	t.layLeads()
	return t.commit(ctx)
}

// stillValid runs between reading rows and publishing them. A column may have turned secret a moment before
// the read, and only a look at the dictionary after it can rule that out. If anything changed, read again.
func (t *tables) stillValid(ctx context.Context) (bool, error) {
	changed, err := t.followDictionary(ctx)
	if changed {
		t.stopWalking()
	}
	return !changed && err == nil, err
}

func (t *tables) notePage(pass string, page *servicenow.Page) {
	t.Status.Page(pass, page.Query, len(page.Rows), page.Took)
}

func release(pages []*servicenow.Page) {
	for _, page := range pages {
		if page != nil {
			page.Release()
		}
	}
}
