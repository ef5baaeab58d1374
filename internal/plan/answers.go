package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// layoutTypes are the types of variable that only arrange a form, or are a script's. Each may have an empty answer.
var layoutTypes = []string{"11", "12", "14", "15", "17", "19", "20", "24", "32"}

// answer is one that may leave, or stands for one that is masked.
type answer struct {
	id, variable, name, value string
	// set is the id of the multi-row set in whose row the answer is a cell.
	set, setName, row string
	masked            bool
}

// supply gives each row of the pages its answers, with a few requests for every hundred rows.
func (v *variables) supply(ctx context.Context, pager *servicenow.Pager, pages []*servicenow.Page) error {
	var ids []string
	for _, page := range pages {
		for _, row := range page.Rows {
			ids = append(ids, row.ID())
		}
	}
	var mu sync.Mutex
	byParent, broken := map[string][]answer{}, map[string]error{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(v.maxConnections)
	for _, chunk := range servicenow.ChunkParents(ids) {
		for _, source := range v.sources {
			group.Go(func() error {
				found, err := v.readWhole(groupCtx, pager, source, chunk, pages[0].Bulk)
				mu.Lock()
				defer mu.Unlock()
				for id, answers := range found.byParent {
					byParent[id] = append(byParent[id], answers...)
				}
				maps.Copy(broken, found.broken)
				if found.unreadable > 0 && err == nil {
					pages[0].Warnings.Add(problem.Warnf("some answers in %s are left out, since they or their variables are hidden by ACLs, or deleted", source.name).
						Remedyf("if they are wanted, grant the user read access to them"))
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, page := range pages {
		page.Rows = slices.DeleteFunc(page.Rows, func(row servicenow.Row) bool {
			err := broken[row.ID()]
			if err != nil {
				page.Unreadable = append(page.Unreadable, servicenow.Unreadable{ID: row.ID(), ModCount: -1, Reason: "variables: " + err.Error()})
			}
			return err != nil
		})
		for _, row := range page.Rows {
			var withheld []string
			open := slices.DeleteFunc(slices.Clone(byParent[row.ID()]), func(a answer) bool {
				if a.masked {
					withheld = append(withheld, answerNames(a.name, a.variable)...)
				}
				return a.masked
			})
			row.Supply(encodeAnswers(open), withheld)
		}
	}
	return nil
}

type foundAnswers struct {
	byParent map[string][]answer
	// counted is all that the instance counted. Of those, unreadable are left out, and withValue show a value, be it empty.
	counted, unreadable, withValue int
	// broken holds the rows that have an answer which the instance cannot render.
	broken map[string]error
}

// brokenAnswerError is one that the instance cannot render, so that its row is unknown.
type brokenAnswerError struct {
	table string
	servicenow.Unreadable
}

func (e brokenAnswerError) Error() string {
	return fmt.Sprintf("read %s: row %.64q: %s", e.table, e.ID, e.Reason)
}

// readWhole fails if the user has lost all access to the answers, since each row would then be published without its own.
func (v *variables) readWhole(ctx context.Context, pager *servicenow.Pager, source answerSource, ids []string, bulk bool) (foundAnswers, error) {
	found, err := v.read(ctx, pager, source, ids, bulk)
	if _, broken := errors.AsType[brokenAnswerError](err); broken {
		return v.readHalves(ctx, pager, source, ids, bulk, err)
	}
	if err != nil || found.counted == 0 || found.withValue > 0 {
		return found, err
	}
	if err := source.requireAccess(ctx, pager.Client()); err != nil {
		return found, err
	}
	return v.read(ctx, pager, source, ids, bulk) // access may have come back just now
}

// readHalves finds out whose answer cannot be rendered, so that only that row becomes a dead letter.
func (v *variables) readHalves(ctx context.Context, pager *servicenow.Pager, source answerSource, ids []string, bulk bool, cause error) (foundAnswers, error) {
	all := foundAnswers{byParent: map[string][]answer{}, broken: map[string]error{}}
	if len(ids) == 1 {
		all.broken[ids[0]] = cause
		return all, nil
	}
	for half := range slices.Chunk(ids, (len(ids)+1)/2) {
		found, err := v.readWhole(ctx, pager, source, half, bulk)
		if err != nil {
			return all, err
		}
		maps.Copy(all.byParent, found.byParent)
		maps.Copy(all.broken, found.broken)
		all.unreadable += found.unreadable
	}
	return all, nil
}

func (v *variables) read(ctx context.Context, pager *servicenow.Pager, s answerSource, ids []string, bulk bool) (foundAnswers, error) {
	found := foundAnswers{byParent: map[string][]answer{}}
	var scratch transform.Scratch
	missed, err := pager.EachRelated(ctx, servicenow.Scan{Select: s.rows, Bulk: bulk}, s.link, ids, func(parent string, row servicenow.Row) {
		found.counted++
		if row.Get(s.variableType()) == "" { // it may be masked
			found.unreadable++
			return
		}
		if row.Shows(s.value) {
			found.withValue++
		}
		a := answer{id: row.ID(), variable: row.Get(s.variable), name: row.Get(s.variableName()), value: row.Get(s.value),
			set: row.Get(s.set), setName: row.Get(setName), row: row.Get(s.row)}
		name, set, kind := strings.ToLower(a.name), strings.ToLower(a.setName), row.Get(s.variableType())
		switch {
		case !v.owns(row.Get(s.owner)), a.value == "" && slices.Contains(layoutTypes, kind):
		case kind == discovery.MaskedVariable:
			found.byParent[parent] = append(found.byParent[parent], answer{variable: a.variable, name: a.name, masked: true})
		case slices.Contains(v.excluded, name), slices.Contains(v.excluded, set):
		case (name == "" && !row.Shows(s.variableName()) || a.set != "" && set == "") && len(v.masks)+len(v.excluded) > 0:
			// With no name, it cannot be told whether the settings hide it.
		default:
			a.value = string(v.masker.Mask(&scratch, max(ruleMask(s.rule), v.masks[name], v.masks[set]), []byte(a.value)))
			found.byParent[parent] = append(found.byParent[parent], a)
		}
	})
	found.counted, found.unreadable = found.counted+missed.Hidden, found.unreadable+missed.Hidden
	if err == nil && len(missed.Unreadable) > 0 {
		err = brokenAnswerError{s.name, missed.Unreadable[0]}
	}
	return found, err
}

// owns tells the answers of a row from those of another table's row with the same id. A row's class may have changed since,
// or be too new for the catalog.
func (v *variables) owns(table string) bool {
	table = strings.TrimPrefix(table, "ar_")
	return !v.catalog.HasHeardOf(table) || slices.Contains(v.catalog.Lineage(table), v.baseTable)
}

// requireAccess fails if one of the tables that answers are read from has rows, and shows none.
func (t answerTable) requireAccess(ctx context.Context, client *servicenow.Client) error {
	for _, needed := range t.grants() {
		if err := requireReadable(ctx, client, needed, query.Query{}); err != nil {
			return err
		}
	}
	return nil
}

// ProbeAnswers proves that the answers can be read, and that their changes can be followed if the stream does so.
// It reports each table that cannot.
func (p *Plan) ProbeAnswers(ctx context.Context, client *servicenow.Client) error {
	if p.variables == nil {
		return nil
	}
	failures := map[string]error{}
	for _, source := range p.variables.sources {
		for _, needed := range source.grants() {
			if _, asked := failures[needed.Table]; !asked {
				failures[needed.Table] = requireReadable(ctx, client, needed, query.Query{})
			}
		}
	}
	for _, changes := range p.AnswerChanges() {
		if source := changes.Scan.Select.Source; p.Stream.Mode != config.Initial && !changes.Optional() && failures[source.Table] == nil {
			failures[source.Table] = client.Probe(ctx, source)
		}
	}
	var errs []error
	for _, table := range slices.Sorted(maps.Keys(failures)) {
		errs = append(errs, failures[table])
	}
	return errors.Join(errs...)
}
