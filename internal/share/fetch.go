package share

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	// idsPerJob is about as many ids as a URL holds.
	idsPerJob = 200
	// mostFetchedBytes of messages is generous, since the rows past it are read again.
	mostFetchedBytes = 4 * transactionBytes
)

// refSet finds rows by id, in any letter case, as the instance does.
type refSet map[string]ref

func byID(refs []ref) refSet {
	set := make(refSet, len(refs))
	for _, r := range refs {
		set[strings.ToLower(r.ID)] = r
	}
	return set
}

func (s refSet) has(id string) bool { return s[strings.ToLower(id)] != ref{} }

func idsOf(refs []ref) []string {
	ids := make([]string, len(refs))
	for i, r := range refs {
		ids[i] = r.ID
	}
	return ids
}

func (t *tables) idsAtOnce() int { return min(t.jobs, t.cfg.ServiceNow.MaxConnections) * idsPerJob }

// takeIDs moves the next ids of the list to Pending, each with the table that has it.
func (t *tables) takeIDs(ctx context.Context) error {
	ids := t.settings.IDs[t.IDs:]
	ids = ids[:min(len(ids), t.idsAtOnce())]
	t.IDs += len(ids)
	if !t.settings.Children && len(t.Archives) == 0 {
		for _, id := range ids {
			t.Pending = append(t.Pending, ref{id, t.settings.Table})
		}
		return nil
	}
	for _, table := range t.sources() {
		found, absent, err := t.locate(ctx, table, ids)
		if err != nil {
			return err
		}
		t.Pending, ids = append(t.Pending, found...), absent
	}
	t.noteAbsent(ids...)
	return nil
}

// noteAbsent lists ids that were asked for in vain. Under since_last they may only be unchanged.
func (t *tables) noteAbsent(ids ...string) {
	if len(t.settings.IDs) > 0 && !t.checking() && t.at.Run.Since.IsZero() {
		t.note.NotFound = append(t.note.NotFound, ids...)
	}
}

// locate finds out which of the ids a table has.
func (t *tables) locate(ctx context.Context, table string, ids []string) (found []ref, absent []string, err error) {
	rd, err := t.reader(ctx, table)
	if err != nil {
		return nil, nil, err
	}
	scan := servicenow.Scan{Select: rd.listing, Bulk: true}
	err = t.client.Pager(mostQueued).EachByID(ctx, scan, ids, func(page *servicenow.Page) error {
		t.notePage("locate", page)
		for _, row := range page.Rows {
			found = append(found, t.refTo(table, row))
		}
		for _, row := range page.Unreadable {
			found = append(found, ref{row.ID, table})
		}
		return nil
	})
	present := byID(found)
	return found, slices.DeleteFunc(slices.Clone(ids), present.has), err
}

// fetch is one job's share of Pending: some rows of one table.
type fetch struct {
	reader *reader
	// rest are the ids that have not been asked for.
	rest  []string
	pages []*servicenow.Page
}

// read stops early once the rows fill a transaction.
func (f *fetch) read(ctx context.Context, pager *servicenow.Pager, where query.Query) error {
	scan := servicenow.Scan{Select: f.reader.rows, Where: where, Bulk: true}
	for size := 0; len(f.rest) > 0 && size < transactionBytes; {
		page, rest, err := pager.ByID(ctx, scan, f.rest)
		if err != nil {
			return err
		}
		f.pages, f.rest, size = append(f.pages, page), rest, size+page.Bytes()
	}
	return nil
}

// fetchPending reads the first of the pending rows by id, and publishes them in their order.
func (t *tables) fetchPending(ctx context.Context) error {
	count := min(len(t.Pending), t.idsAtOnce())
	if t.settings.Limit > 0 && t.settings.SkipIf == "" && !t.checking() {
		count = min(count, t.settings.Limit-t.Taken)
	}
	fetches, err := t.divide(ctx, t.Pending[:count])
	if err != nil {
		return err
	}
	where := t.where()
	jobs, jobCtx := errgroup.WithContext(ctx)
	jobs.SetLimit(t.jobs)
	for _, f := range fetches {
		defer func() { release(f.pages) }()
		jobs.Go(func() error { return f.read(jobCtx, t.byID, where) })
	}
	if err := jobs.Wait(); err != nil {
		return err
	}
	if valid, err := t.stillValid(ctx); !valid {
		return err
	}
	if err := t.publishFetched(ctx, fetches, count); err != nil {
		return err
	}
	return t.commitRows(ctx)
}

func (t *tables) divide(ctx context.Context, refs []ref) ([]*fetch, error) {
	var fetches []*fetch
	filling := map[string]*fetch{}
	for _, r := range refs {
		f := filling[r.Table]
		if f == nil || len(f.rest) == idsPerJob {
			rd, err := t.reader(ctx, r.Table)
			if err != nil {
				return nil, err
			}
			f = &fetch{reader: rd}
			fetches, filling[r.Table] = append(fetches, f), f
		}
		f.rest = append(f.rest, r.ID)
	}
	return fetches, nil
}

// publishFetched goes through up to count pending rows, as far as the first that was not asked for.
// It also leaves pending what would make the transaction too large.
func (t *tables) publishFetched(ctx context.Context, fetches []*fetch, count int) error {
	rows, unreadable, unasked := map[string]servicenow.Row{}, map[string]servicenow.Unreadable{}, map[string]bool{}
	for _, f := range fetches {
		for _, page := range f.pages {
			t.notePage("fetch", page)
			for _, row := range page.Rows {
				rows[strings.ToLower(row.ID())] = row
			}
			for _, row := range page.Unreadable {
				unreadable[row.ID] = row
			}
		}
		for _, id := range f.rest {
			unasked[id] = true
		}
	}
	for ; count > 0 && !unasked[t.Pending[0].ID] && !t.full() && t.out.Tally.Bytes < mostFetchedBytes; count-- {
		next := t.Pending[0]
		t.Pending = t.Pending[1:]
		rd := t.byTable[next.Table]
		if row, ok := rows[strings.ToLower(next.ID)]; ok {
			if err := t.publish(ctx, rd, row); err != nil {
				return err
			}
		} else if row, ok := unreadable[next.ID]; ok {
			t.giveUp(rd, row)
		} else if slices.Contains(t.base().Table.Descendants, next.Table) {
			// It may have changed its class since it was listed.
			t.Pending = append(t.Pending, ref{next.ID, t.settings.Table})
		} else {
			t.noteAbsent(next.ID)
		}
	}
	return nil
}
