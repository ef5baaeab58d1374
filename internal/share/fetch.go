package share

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	// idsPerJob is about as many ids as a URL holds.
	idsPerJob = 200
	// maxBatchBytes is generous, since what was read past it is read again.
	maxBatchBytes = 4 * transactionBytes
)

// fetcher keeps the cursor's queue of rows to read by id, and reads them.
type fetcher struct {
	run     *run
	readers *readers
	rows    *rowWriter
	// pager remembers how many rows the instance copes with in one request.
	pager *servicenow.Pager
}

func idsOf(refs []ref) []string {
	ids := make([]string, len(refs))
	for i, r := range refs {
		ids[i] = r.ID
	}
	return ids
}

func (f *fetcher) idsAtOnce() int {
	return min(f.run.jobs(), f.run.cfg.ServiceNow.MaxConnections) * idsPerJob
}

// queue queues the rows that a scan has listed.
func (f *fetcher) queue(ctx context.Context, table string, rows []servicenow.Row) error {
	at, live := f.run.at.Tables, f.run.settings.Table
	var refs []ref
	for _, row := range rows {
		if f.rows.confirmedByListing(row) {
			at.Taken++
		} else {
			refs = append(refs, ref{row.ID(), table})
		}
	}
	if table == live {
		at.Pending = append(at.Pending, refs...)
		return nil
	}
	// A restored row stays in its archive too. The live one counts, whether or not the filter matches it.
	_, archivedOnly, err := f.locate(ctx, live, idsOf(refs))
	for _, id := range archivedOnly {
		at.Pending = append(at.Pending, ref{id, table})
	}
	return err
}

// queueListedIDs queues the next ids of the setting ids, each with the table that has it.
func (f *fetcher) queueListedIDs(ctx context.Context) error {
	s, at := f.run.settings, f.run.at.Tables
	ids := s.IDs[at.IDs:]
	ids = ids[:min(len(ids), f.idsAtOnce())]
	at.IDs += len(ids)
	if len(at.Archives) == 0 {
		for _, id := range ids {
			at.Pending = append(at.Pending, ref{id, s.Table})
		}
		return nil
	}
	for _, table := range f.run.sourceTables() {
		found, missing, err := f.locate(ctx, table, ids)
		if err != nil {
			return err
		}
		at.Pending, ids = append(at.Pending, found...), missing
	}
	f.noteMissing(ids...)
	return nil
}

// noteMissing lists ids that were asked for in vain. Under since_last they may only be unchanged.
func (f *fetcher) noteMissing(ids ...string) {
	if r := f.run; len(r.settings.IDs) > 0 && !r.confirming() && r.at.Run.Since.IsZero() {
		r.note.NotFound = append(r.note.NotFound, ids...)
	}
}

// locate finds out which of the ids a table has.
func (f *fetcher) locate(ctx context.Context, table string, ids []string) (found []ref, missing []string, err error) {
	rd, err := f.readers.reader(ctx, table)
	if err != nil {
		return nil, nil, err
	}
	err = f.run.client.Pager(maxQueued).EachByID(ctx, servicenow.Scan{Select: rd.listing, Bulk: true}, ids, func(page *servicenow.Page) error {
		f.run.notePage("locate", page)
		for _, row := range page.Rows {
			found = append(found, ref{row.ID(), table})
		}
		for _, row := range page.Unreadable {
			found = append(found, ref{row.ID, table})
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return found, servicenow.Missing(ids, idsOf(found)), nil
}

// fetchJob reads some of the pending rows of one table.
type fetchJob struct {
	reader *reader
	// unasked are the ids that have not been asked for.
	unasked []string
	pages   []*servicenow.Page
}

// read stops early once the rows fill a transaction.
func (j *fetchJob) read(ctx context.Context, pager *servicenow.Pager, where query.Query) error {
	scan := servicenow.Scan{Select: j.reader.rows, Where: where, Bulk: true}
	for size := 0; len(j.unasked) > 0 && size < transactionBytes; {
		page, rest, err := pager.ByID(ctx, scan, j.unasked)
		if err != nil {
			return err
		}
		j.pages, j.unasked, size = append(j.pages, page), rest, size+page.Bytes()
	}
	return j.complete(ctx, pager)
}

// complete adds the columns of their classes, and their variables, to the rows. Those that there is no room for count as unasked.
func (j *fetchJob) complete(ctx context.Context, pager *servicenow.Pager) error {
	rest, err := j.reader.plans[0].Complete(ctx, pager, j.pages)
	if err != nil {
		return err
	}
	if rest != nil {
		j.unasked = append(rest.IDs(), j.unasked...)
	}
	// Each topic's plans must be made before the dictionary is checked, which then vouches for all of them.
	for _, p := range j.reader.plans[1:] {
		for _, page := range j.pages {
			for _, row := range page.Rows {
				if _, err := p.Class(ctx, row.Table()); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// read reads the first of the pending rows, side by side.
func (f *fetcher) read(ctx context.Context) (*batch, error) {
	r, s, at := f.run, f.run.settings, f.run.at.Tables
	count := min(len(at.Pending), f.idsAtOnce())
	if s.Limit > 0 && s.SkipIf == "" && !r.confirming() {
		count = min(count, s.Limit-at.Taken)
	}
	jobs, err := f.divide(ctx, at.Pending[:count])
	if err != nil {
		return nil, err
	}
	where := f.readers.where()
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.jobs())
	for _, job := range jobs {
		group.Go(func() error { return job.read(groupCtx, f.pager, where) })
	}
	err = group.Wait()
	b := &batch{write: func(drafter plan.Drafter) error { return f.write(drafter, jobs, count) }}
	for _, job := range jobs {
		b.pages = append(b.pages, job.pages...)
	}
	return b, err
}

func (f *fetcher) divide(ctx context.Context, refs []ref) ([]*fetchJob, error) {
	var jobs []*fetchJob
	filling := map[string]*fetchJob{}
	for _, r := range refs {
		job := filling[r.Table]
		if job == nil || len(job.unasked) == idsPerJob {
			rd, err := f.readers.reader(ctx, r.Table)
			if err != nil {
				return nil, err
			}
			job = &fetchJob{reader: rd}
			jobs, filling[r.Table] = append(jobs, job), job
		}
		job.unasked = append(job.unasked, r.ID)
	}
	return jobs, nil
}

// write publishes up to count pending rows in their order. It stops at the first that was not asked for,
// or that would make the transaction too large.
func (f *fetcher) write(drafter plan.Drafter, jobs []*fetchJob, count int) error {
	r, at := f.run, f.run.at.Tables
	rows, unreadable, unasked := map[string]servicenow.Row{}, map[string]servicenow.Unreadable{}, map[string]bool{}
	for _, job := range jobs {
		for _, page := range job.pages {
			r.notePage("fetch", page)
			f.readers.warnOf(page.Warnings)
			for _, row := range page.Rows {
				rows[strings.ToLower(row.ID())] = row
			}
			for _, row := range page.Unreadable {
				unreadable[row.ID] = row
			}
		}
		for _, id := range job.unasked {
			unasked[id] = true
		}
	}
	for ; count > 0 && !unasked[at.Pending[0].ID] && !r.limitReached() && r.out.Tally.Bytes < maxBatchBytes; count-- {
		next := at.Pending[0]
		at.Pending = at.Pending[1:]
		rd := f.readers.byTable[next.Table]
		if row, ok := rows[strings.ToLower(next.ID)]; ok {
			if err := f.rows.add(drafter, rd, row); err != nil {
				return err
			}
		} else if row, ok := unreadable[next.ID]; ok {
			f.rows.addUnreadable(rd, row)
		} else {
			f.noteMissing(next.ID)
		}
	}
	return nil
}
