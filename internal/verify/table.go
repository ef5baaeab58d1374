package verify

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// sighting is what one read of the instance showed of a row. Two are equal if the row stood still.
type sighting struct {
	state            state
	fingerprint, key uint64
	// partition is where the stream would write the row.
	partition        int32
	updated, created time.Time
	modCount         int
	failure          string
}

type state uint8

const (
	gone          state = iota // the instance does not even count it
	unseen                     // the instance counts it, and ACLs hide it
	outsideFilter              // only an unfiltered read finds it
	skipped                    // by skip_if, or because it is about a secret column
	eventsOnly                 // skip_if selects changes, so the row as it stands does not say what the topic should hold
	failed                     // it cannot be rendered or encoded
	present
)

// found reports whether a read with the stream's filter returned the row.
func (s state) found() bool { return s >= skipped }

// table reads rows and encodes them as the stream does.
type table struct {
	Options
	pager  *servicenow.Pager
	prints *fingerprinter
	buffer producer.Buffer
	// hidden counts the rows of the scan that ACLs hid.
	hidden int
}

func newTable(o Options, prints *fingerprinter) *table {
	return &table{Options: o, pager: o.Client.Pager(o.Plan.Stream.PageSize), prints: prints}
}

func (t *table) selected() servicenow.Scan {
	return servicenow.Scan{Select: t.Plan.Rows, Where: t.Plan.Filter, Bulk: true}
}

// scan visits every row that the stream selects.
func (t *table) scan(ctx context.Context, visit func(id string, row sighting), afterPage func() error) error {
	progress := Progress{Phase: ReadingTable}
	// The count only sizes a progress bar, and the Aggregate API may be closed to this user.
	progress.Total, _ = t.Client.Count(ctx, t.Plan.Table.Name, t.Plan.Filter)
	t.Progress(progress)
	return t.pager.Each(ctx, t.selected(), func(page *servicenow.Page) error {
		t.hidden += page.Hidden
		progress.Done += int64(len(page.Rows) + len(page.Unreadable) + page.Hidden)
		t.Progress(progress)
		if err := t.visitPage(ctx, page, visit); err != nil {
			return err
		}
		return afterPage()
	})
}

// lookUp visits each of the ids once, whether or not its row exists.
func (t *table) lookUp(ctx context.Context, ids []string, visit func(id string, row sighting)) error {
	notFound := make(map[string]state, len(ids))
	for _, id := range ids {
		notFound[id] = gone
	}
	// A record from some other producer may hold anything as its id.
	asked := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !couldBeID(t.Plan.Rows.Source, id) })
	filtered, hidden := !t.Plan.Filter.IsZero(), 0
	err := t.pager.EachByID(ctx, t.selected(), asked, func(page *servicenow.Page) error {
		hidden += page.Hidden
		return t.visitPage(ctx, page, func(id string, row sighting) {
			// The instance also answers to an id in another letter case, which is another key.
			if _, wanted := notFound[id]; wanted {
				delete(notFound, id)
				visit(id, row)
			}
		})
	})
	if err != nil {
		return err
	}
	if filtered || hidden > 0 {
		asked = slices.DeleteFunc(asked, func(id string) bool { _, ok := notFound[id]; return !ok })
		where, err := t.pager.Locate(ctx, t.Plan.Rows, asked, false)
		if err != nil {
			return err
		}
		for _, id := range where.Hidden {
			notFound[id] = unseen
		}
		for _, id := range where.Visible {
			// If fewer rows are hidden now, access has just come back, and the row may well match the filter.
			notFound[id] = unseen
			if filtered && len(where.Hidden) >= hidden {
				notFound[id] = outsideFilter
			}
		}
	}
	for _, id := range ids {
		if state, ok := notFound[id]; ok {
			visit(id, sighting{state: state})
		}
	}
	return nil
}

func couldBeID(source servicenow.Source, id string) bool {
	const maxIDLength = 500
	return len(id) <= maxIDLength && query.Literal(id) && (len(source.IDFields) < 2 || strings.Count(id, ":") == len(source.IDFields)-1)
}

func (t *table) visitPage(ctx context.Context, page *servicenow.Page, visit func(id string, row sighting)) error {
	for {
		current, err := t.Plan.Drafts(ctx, &t.buffer, []*servicenow.Page{page}, func(draft *producer.Draft) {
			visit(draft.Row.ID(), t.sight(ctx, draft))
		})
		if err != nil {
			return err
		}
		if current == t.Plan {
			break
		}
		// A plan that only has a new warning makes the same messages of the same page.
		if !slices.Equal(current.Rows.Fields, t.Plan.Rows.Fields) || !slices.Equal(current.Format.Fields(), t.Plan.Format.Fields()) {
			return problem.Stopf("the columns of %s changed while its rows were read", t.Plan.Table.Name).Remedyf("run the command again")
		}
		t.Plan = current
	}
	t.buffer.Reset()
	for _, row := range page.Unreadable {
		visit(row.ID, sighting{state: failed, failure: row.Reason})
	}
	return nil
}

func (t *table) sight(ctx context.Context, draft *producer.Draft) sighting {
	row := draft.Row
	seen := sighting{state: skipped, updated: row.Time(), created: row.Created(), modCount: row.ModCount()}
	draft.RecallWatched("")
	if t.Plan.Format.SelectsChanges() && !draft.IsWithheld() {
		seen.state = eventsOnly
		return seen
	}
	if draft.Skipped {
		return seen
	}
	message, err := draft.Encode(producer.Change{})
	if err == nil {
		// Of all the plans that rows are drafted under, only the first has looked up the id of its keys' schema.
		message.Key = t.prints.format.Key(&t.buffer, row.ID(), draft.Key)
		seen.fingerprint, err = t.prints.ofMade(ctx, t.Plan.Of(row).Format, message)
	}
	if err != nil {
		seen.state, seen.failure = failed, err.Error()
		return seen
	}
	seen.state, seen.key, seen.partition = present, t.prints.hash(string(message.Key)), partitionOf(message.Key, t.Topic.Partitions)
	return seen
}
