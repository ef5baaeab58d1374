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
)

const (
	// idsPerRead is about as many ids as a URL holds.
	idsPerRead = 200
	// classReads is how often a row is looked for in its class, which may change between two reads.
	classReads = 3
	// completedRows bounds the rows that are completed at once, since their size is not known before.
	completedRows = 2000
)

// BatchRows is the most rows that Drafts should be given at a time, or zero if their size says all.
func (p *Plan) BatchRows() int {
	if p.classes != nil && p.classes.listed || p.variables != nil {
		return completedRows
	}
	return 0
}

// Complete reads what rows that were read with p.Rows still lack: the columns of their class, and their variables.
// A row may come back in a newer version, and leaves its page if it has gone meanwhile. Drafts calls it.
func (p *Plan) Complete(ctx context.Context, pager *servicenow.Pager, pages []*servicenow.Page) error {
	pages = slices.DeleteFunc(slices.Clone(pages), func(page *servicenow.Page) bool { return len(page.Rows) == 0 })
	if len(pages) == 0 {
		return nil
	}
	if p.classes != nil {
		if err := p.readClasses(ctx, pager, pages); err != nil {
			return err
		}
	}
	if p.variables != nil {
		return p.variables.supply(ctx, pager, pages)
	}
	return nil
}

// classReader reads some pages' rows again, each from the table of its class.
type classReader struct {
	plan  *Plan
	pager *servicenow.Pager
	// page keeps what is read, and takes the warnings.
	page *servicenow.Page

	// newest has the last read of each row that is still there, and refused why a class's table cannot be read.
	mu      sync.Mutex
	newest  map[string]servicenow.Row
	broken  map[string]servicenow.Unreadable
	refused map[string]string
}

func (p *Plan) readClasses(ctx context.Context, pager *servicenow.Pager, pages []*servicenow.Page) error {
	r := &classReader{
		plan: p, pager: pager, page: pages[0],
		newest: map[string]servicenow.Row{}, broken: map[string]servicenow.Unreadable{}, refused: map[string]string{},
	}
	names := map[string]bool{}
	for _, page := range pages {
		for _, row := range page.Rows {
			r.newest[row.ID()], names[row.Get(classField)] = row, true
		}
	}
	children := slices.DeleteFunc(slices.Clone(p.Table.Descendants), func(class string) bool { return !names[class] })
	if err := p.LoadClasses(ctx, children); err != nil {
		return err
	}
	// whole holds the rows that have the columns of the table that they were read from.
	whole := map[string]bool{}
	for round := 0; ; round++ {
		lacking, err := r.lacking(ctx, whole)
		if err != nil {
			return err
		}
		if len(lacking) == 0 || round == classReads {
			r.giveUp(lacking)
			break
		}
		if err := r.readAgain(ctx, lacking, whole); err != nil {
			return err
		}
	}
	for _, page := range pages {
		r.replaceRows(page)
	}
	return nil
}

// lacking returns, by class, the ids of the rows that do not yet have its columns.
func (r *classReader) lacking(ctx context.Context, whole map[string]bool) (map[*Plan][]string, error) {
	p, lacking := r.plan, map[*Plan][]string{}
	for id, row := range r.newest {
		name := row.Get(classField)
		if !row.Shows(classField) {
			return nil, problem.Stopf("rows of %s do not show %s, so their classes cannot be told", row.Table(), classField).
				Remedyf("grant the user read access to %s.%s", row.Table(), classField)
		}
		class, err := p.Class(ctx, name)
		if err != nil {
			return nil, err
		}
		if name != class.Table.Name && name != "" && p.Stream.Children {
			r.page.Warn(fmt.Sprintf("rows of the class %.80q have only the columns of %s, since that class is closed to web services or unknown", name, class.Table.Name))
		}
		if row.Table() != class.Table.Name || p.classes.listed && !whole[id] {
			lacking[class] = append(lacking[class], id)
		}
	}
	return lacking, nil
}

// readAgain reads rows from their classes. Those that are not there are looked for in the stream's table.
func (r *classReader) readAgain(ctx context.Context, lacking map[*Plan][]string, whole map[string]bool) error {
	var asked []string
	for _, ids := range lacking {
		slices.Sort(ids)
		asked = append(asked, ids...)
	}
	for _, id := range asked {
		delete(r.newest, id)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.plan.planner.cfg.ServiceNow.MaxConnections)
	for class, ids := range lacking {
		for chunk := range slices.Chunk(ids, idsPerRead) {
			group.Go(func() error { return r.noteRefusal(class, r.read(groupCtx, class, chunk)) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var missing []string
	for _, id := range asked {
		_, found := r.newest[id]
		_, broken := r.broken[id]
		whole[id] = found
		if !found && !broken {
			missing = append(missing, id)
		}
	}
	return r.read(ctx, r.plan, missing)
}

func (r *classReader) read(ctx context.Context, from *Plan, ids []string) error {
	scan := servicenow.Scan{Select: from.Rows, Where: r.plan.Filter, Bulk: r.page.Bulk}
	for len(ids) > 0 {
		page, rest, err := r.pager.ByID(ctx, scan, ids)
		if err != nil {
			return err
		}
		r.keep(from, page)
		ids = rest
	}
	return nil
}

func (r *classReader) keep(from *Plan, page *servicenow.Page) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.page.Keep(page)
	for _, row := range page.Rows {
		r.newest[row.ID()] = row
	}
	for _, row := range page.Unreadable {
		r.broken[row.ID] = row
	}
	for _, warning := range from.Warnings {
		r.page.Warn(warning)
	}
	for _, column := range page.Unlisted {
		if from != r.plan && !from.knows(column) && !r.plan.lookAgainFor(from.Table.Name, column) {
			r.page.Warn(unlistedWarning(from.Table.Name + "." + column))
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
func (r *classReader) giveUp(lacking map[*Plan][]string) {
	for class, ids := range lacking {
		remedy, refused := r.refused[class.Table.Name]
		if !refused {
			remedy = "grant the user read access to its rows, or leave the class out with a filter on " + classField
		}
		reason := fmt.Sprintf("%s shows this row, and %s, which has its columns, does not; %s", r.plan.Table.Name, class.Table.Name, remedy)
		for _, id := range ids {
			row := r.newest[id]
			r.broken[id] = servicenow.Unreadable{ID: id, Time: row.Time(), ModCount: row.ModCount(), Reason: reason}
			delete(r.newest, id)
		}
	}
}

func (r *classReader) replaceRows(page *servicenow.Page) {
	kept := page.Rows[:0]
	for _, listed := range page.Rows {
		if row, found := r.newest[listed.ID()]; found {
			kept = append(kept, row)
		} else if row, broken := r.broken[listed.ID()]; broken {
			page.Unreadable = append(page.Unreadable, row)
		}
	}
	page.Rows = kept
}
