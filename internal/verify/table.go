package verify

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// sighting is what one read of the instance showed of a row. Two are equal if the row stood still.
type sighting struct {
	state            state
	fingerprint      uint64
	key              string
	updated, created time.Time
	modCount         int
	failure          string
}

type state uint8

const (
	gone          state = iota // an unfiltered read by id misses it
	outsideFilter              // only an unfiltered read finds it
	skipped                    // by skip_if, or because it is about a secret column
	failed                     // it cannot be rendered or encoded
	present
)

// table reads rows and encodes them as the stream does.
type table struct {
	Options
	pager  *servicenow.Pager
	prints *fingerprinter
	buffer producer.Buffer
	hidden int
}

func newTable(o Options, prints *fingerprinter) *table {
	return &table{Options: o, pager: o.Client.Pager(o.Plan.Stream.PageSize), prints: prints}
}

func (t *table) selected() servicenow.Scan {
	return servicenow.Scan{Select: t.Plan.Rows, Where: t.Plan.Filter, Bulk: true}
}

// scan visits every row that the stream selects.
func (t *table) scan(ctx context.Context, visit func(id string, row sighting)) error {
	progress := Progress{Phase: ReadingTable}
	// The count only sizes a progress bar, and the Aggregate API may be closed to this user.
	progress.Total, _ = t.Client.Count(ctx, t.Plan.Table.Name, t.Plan.Filter)
	t.Progress(progress)
	return t.pager.Each(ctx, t.selected(), func(page *servicenow.Page) error {
		t.hidden += page.Hidden
		progress.Done += int64(len(page.Rows) + len(page.Unreadable) + page.Hidden)
		t.Progress(progress)
		return t.visitPage(ctx, page, visit)
	})
}

// lookUp visits each of the ids once, whether or not its row exists.
func (t *table) lookUp(ctx context.Context, ids []string, visit func(id string, row sighting)) error {
	unseen := make(map[string]state, len(ids))
	for _, id := range ids {
		unseen[id] = gone
	}
	// A record from some other producer may hold anything as its id.
	ids = slices.DeleteFunc(ids, func(id string) bool { return !couldBeID(t.Plan.Rows.Source, id) })
	err := t.pager.EachByID(ctx, t.selected(), ids, func(page *servicenow.Page) error {
		return t.visitPage(ctx, page, func(id string, row sighting) {
			delete(unseen, id)
			visit(id, row)
		})
	})
	if err == nil && !t.Plan.Filter.IsZero() {
		ids = slices.DeleteFunc(ids, func(id string) bool { _, ok := unseen[id]; return !ok })
		err = t.pager.EachByID(ctx, servicenow.Scan{Select: t.Plan.Rows.Versions(), Bulk: true}, ids, func(page *servicenow.Page) error {
			for _, row := range page.Rows {
				unseen[row.ID()] = outsideFilter
			}
			for _, row := range page.Unreadable {
				unseen[row.ID] = outsideFilter
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(unseen)) {
		visit(id, sighting{state: unseen[id]})
	}
	return nil
}

func couldBeID(source servicenow.Source, id string) bool {
	const maxIDLength = 500
	return len(id) <= maxIDLength && query.Literal(id) && (len(source.IDFields) < 2 || strings.Count(id, ":") == len(source.IDFields)-1)
}

func (t *table) visitPage(ctx context.Context, page *servicenow.Page, visit func(id string, row sighting)) error {
	if len(page.Rows) > 0 {
		if err := t.Plan.CheckCurrent(ctx); err != nil {
			return err
		}
	}
	for _, row := range page.Rows {
		seen, err := t.sight(ctx, row)
		if err != nil {
			return err
		}
		visit(row.ID(), seen)
	}
	for _, row := range page.Unreadable {
		visit(row.ID, sighting{state: failed, failure: row.Reason})
	}
	return nil
}

func (t *table) sight(ctx context.Context, row servicenow.Row) (sighting, error) {
	format, err := t.Plan.FormatFor(ctx, row)
	if format == nil {
		return sighting{state: skipped}, err
	}
	t.buffer.Reset()
	message, err := format.Message(&t.buffer, row, producer.Change{})
	if err != nil {
		return sighting{state: failed, failure: err.Error()}, nil
	} else if message == nil {
		return sighting{state: skipped}, nil
	}
	fingerprint, err := t.prints.ofOwn(message)
	return sighting{
		state: present, fingerprint: fingerprint, key: string(message.Key),
		updated: row.Time(), created: row.Created(), modCount: row.ModCount(),
	}, err
}
