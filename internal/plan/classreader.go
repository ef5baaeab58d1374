package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	// idsPerRead is about as many ids as a URL holds.
	idsPerRead = 200
	// classReads is how often a row is looked for in its class, which may change between two reads.
	classReads = 3
	// completedBytes of values end the reading, as they end a page.
	completedBytes = 8 << 20
)

// classReader reads rows again, each from the table of its class. That takes one request for each class that has some.
type classReader struct {
	plan  *Plan
	pager *servicenow.Pager
	// page keeps what is read, and takes the warnings.
	page *servicenow.Page
	// ids are in the order of the pages.
	ids []string
	// classShown says that the user has been found to have access to sys_class_name.
	classShown bool

	mu    sync.Mutex
	rows  map[string]*rowRead
	bytes int
	// refused holds the remedy for each class whose table cannot be read.
	refused map[string]string
}

// rowRead is the last that was seen of a row.
type rowRead struct {
	servicenow.Row
	state      readState
	unreadable servicenow.Unreadable
}

type readState uint8

const (
	inTable  readState = iota // it was read with the rows of the stream's table
	inClass                   // it was read with the plan of a class
	missing                   // the last read did not find it
	broken                    // it cannot be read
	deferred                  // it is left for later
)

// classJob is one request's worth of the rows of a class.
type classJob struct {
	class *Plan
	ids   []string
}

func (p *Plan) readClasses(ctx context.Context, pager *servicenow.Pager, pages []*servicenow.Page) (rest *servicenow.Page, err error) {
	r := &classReader{plan: p, pager: pager, page: pages[0], rows: map[string]*rowRead{}, refused: map[string]string{}}
	names := map[string]bool{}
	for _, page := range pages {
		for _, row := range page.Rows {
			if r.rows[row.ID()] == nil {
				r.ids = append(r.ids, row.ID())
			}
			r.rows[row.ID()], names[row.Get(classField)] = &rowRead{Row: row}, true
		}
	}
	children := slices.DeleteFunc(slices.Clone(p.Table.Descendants), func(class string) bool { return !names[class] })
	if err := p.LoadClasses(ctx, children); err != nil {
		return nil, err
	}
	for round := 0; ; round++ {
		jobs, err := r.divide(ctx)
		if err != nil {
			return nil, err
		}
		if len(jobs) == 0 || round == classReads {
			r.giveUp(jobs)
			return r.replaceRows(pages), nil
		}
		if err := r.readAgain(ctx, jobs); err != nil {
			return nil, err
		}
	}
}

// divide makes jobs of the rows that do not yet have the columns of their class, the first row's job first.
func (r *classReader) divide(ctx context.Context) (jobs []*classJob, err error) {
	p, filling := r.plan, map[*Plan]*classJob{}
	for _, id := range r.ids {
		row := r.rows[id]
		if row.state != inTable && row.state != inClass {
			continue
		}
		// Some instances leave out an empty value, as all do one that an ACL hides.
		if !row.Shows(classField) && !r.classShown {
			if err := requireReadable(ctx, r.pager.Client(), servicenow.Select(servicenow.Source{Table: row.Table()}, classField), query.Query{}); err != nil {
				return nil, err
			}
			r.classShown = true
		}
		name := row.Get(classField)
		class, err := p.Class(ctx, name)
		if err != nil {
			return nil, err
		}
		if name != class.Table.Name && p.Stream.Children {
			r.page.Warnings.Add(problem.Warnf("rows of the class %.80q have only the columns of %s, since that class is closed to web services or unknown", name, class.Table.Name))
		}
		if row.Table() == class.Table.Name && (row.state == inClass || !p.classes.listed) {
			continue
		}
		if filling[class] == nil || len(filling[class].ids) == idsPerRead {
			filling[class] = &classJob{class: class}
			jobs = append(jobs, filling[class])
		}
		filling[class].ids = append(filling[class].ids, id)
	}
	return jobs, nil
}

// readAgain reads rows from their classes. One that is not there is looked for in the stream's table, which shows its new class.
func (r *classReader) readAgain(ctx context.Context, jobs []*classJob) error {
	var asked []string
	for _, job := range jobs {
		asked = append(asked, job.ids...)
	}
	r.mark(asked, missing)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.plan.planner.cfg.ServiceNow.MaxConnections)
	for _, job := range jobs {
		group.Go(func() error { return r.noteRefusal(job.class, r.read(groupCtx, job.class, job.ids, inClass)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return r.read(ctx, r.plan, slices.DeleteFunc(asked, func(id string) bool { return r.rows[id].state != missing }), inTable)
}

func (r *classReader) read(ctx context.Context, from *Plan, ids []string, found readState) error {
	scan := servicenow.Scan{Select: from.Rows, Where: r.plan.Filter, Bulk: r.page.Bulk}
	for len(ids) > 0 {
		if found == inClass && ids[0] != r.ids[0] && r.isFull() {
			r.mark(ids, deferred)
			return nil
		}
		page, rest, err := r.pager.ByID(ctx, scan, ids)
		if err != nil {
			return err
		}
		r.keep(from, page, found)
		ids = rest
	}
	return nil
}

func (r *classReader) isFull() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bytes >= completedBytes
}

func (r *classReader) mark(ids []string, state readState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.rows[id].state = state
	}
}

func (r *classReader) keep(from *Plan, page *servicenow.Page, found readState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes += page.Bytes()
	r.page.Keep(page)
	for _, row := range page.Rows {
		r.rows[row.ID()] = &rowRead{Row: row, state: found}
	}
	for _, row := range page.Unreadable {
		r.rows[row.ID] = &rowRead{state: broken, unreadable: row}
	}
	for _, warning := range from.Warnings {
		r.page.Warnings.Add(warning)
	}
	for _, column := range page.Unlisted {
		if from != r.plan && !from.knows(column) && !r.plan.lookAgainFor(from.Table.Name, column) {
			r.page.Warnings.Add(unlistedWarning(from.Table.Name + "." + column))
		}
	}
}

// lookAgainFor has a class's dictionary read again, if this is the first row to hold a column that it lacks.
func (p *Plan) lookAgainFor(class, column string) bool {
	c, name := p.classes, class+"."+column
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unlisted[name] || len(c.unlisted) >= maxUnlisted {
		return false
	}
	c.unlisted[name] = true
	p.planner.catalog.Forget(class)
	return true
}

// noteRefusal keeps one class that the user may not read from stopping the others.
func (r *classReader) noteRefusal(class *Plan, err error) error {
	refusal, ok := errors.AsType[*problem.Problem](err)
	if !ok || refusal.Table != class.Table.Name || refusal.Table == r.plan.Table.Name {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, r.refused[refusal.Table] = problem.Split(err)
	return nil
}

// giveUp makes dead letters of the rows that only the stream's table shows. With its columns alone, they would erase the others downstream.
func (r *classReader) giveUp(jobs []*classJob) {
	for _, job := range jobs {
		remedy, refused := r.refused[job.class.Table.Name]
		if !refused {
			remedy = "grant the user read access to its rows, or leave the class out with a filter on " + classField
		}
		reason := fmt.Sprintf("%s shows this row, and %s, which has its columns, does not; %s", r.plan.Table.Name, job.class.Table.Name, remedy)
		for _, id := range job.ids {
			row := r.rows[id]
			row.state, row.unreadable = broken, servicenow.Unreadable{ID: id, Time: row.Time(), ModCount: row.ModCount(), Reason: reason}
		}
	}
}

// replaceRows puts the newest read of each row in its place, and returns the rows that were deferred.
func (r *classReader) replaceRows(pages []*servicenow.Page) *servicenow.Page {
	rest := &servicenow.Page{Bulk: r.page.Bulk}
	for _, page := range pages {
		kept := page.Rows[:0]
		for _, listed := range page.Rows {
			switch row := r.rows[listed.ID()]; row.state {
			case inTable, inClass:
				kept = append(kept, row.Row)
			case broken:
				page.Unreadable = append(page.Unreadable, row.unreadable)
			case deferred:
				rest.Rows = append(rest.Rows, listed)
			case missing:
			}
		}
		page.Rows = kept
	}
	if len(rest.Rows) == 0 {
		return nil
	}
	return rest
}
