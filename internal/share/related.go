package share

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// filesPerPage keeps the queue of files in the cursor short.
const filesPerPage = 50

// relation is one kind of record that points to the share's rows.
type relation struct {
	*related.Plan
	pager *servicenow.Pager
}

// relatedQuery reads one relation's records for Parents[From:Until], and is done up to After.
type relatedQuery struct {
	Relation int      `json:"relation"`
	From     int      `json:"from"`
	Until    int      `json:"until"`
	After    []string `json:"after,omitempty"`
	// A query for saves is done up to Since instead. Counts has the sys_mod_count of each parent's last save before that.
	Since  time.Time      `json:"since,omitzero"`
	Counts map[string]int `json:"counts,omitempty"`
}

// RelatedTopic returns the topic of a kind of related record, given those of the rows.
func RelatedTopic(topics []string, kind string) string { return config.RelatedTopic(topics[0], kind) }

// relatedKinds lists the relations that the share follows from each of its rows.
func (r *run) relatedKinds() []string {
	return slices.DeleteFunc(slices.Concat(r.settings.With, r.settings.Related), func(kind string) bool { return kind == config.WithSchema })
}

func (r *run) hasRelated() bool { return len(r.relatedKinds()) > 0 }

// relatedRecords reads and publishes the records that point to the rows which have been published.
type relatedRecords struct {
	run       *run
	readers   *readers
	relations []*relation
	// revision is that of the readers when the relations were planned.
	revision uint64
	files    fileHistory
}

func newRelated(ctx context.Context, r *run, readers *readers) (*relatedRecords, error) {
	x := &relatedRecords{run: r, readers: readers, revision: readers.revision}
	var errs []error
	for _, kind := range r.relatedKinds() {
		size := r.settings.PageSize
		if kind == config.WithAttachments {
			size = min(size, filesPerPage)
		}
		p, err := x.plan(ctx, kind)
		if err == nil {
			err = p.Probe(ctx, r.client)
		}
		if err == nil && kind == config.WithChanges {
			err = x.warnOfUnaudited(ctx)
		}
		for _, err := range problem.List(err) {
			errs = append(errs, fmt.Errorf("%s: %w", kind, err))
		}
		x.relations = append(x.relations, &relation{p, r.client.Pager(size)})
	}
	return x, errors.Join(errs...)
}

func (x *relatedRecords) plan(ctx context.Context, kind string) (*related.Plan, error) {
	r := x.run
	p, err := related.NewPlan(ctx, related.Spec{Instance: r.Instance, ServiceNow: r.cfg.ServiceNow, Settings: r.settings.Stream, Parent: x.readers.base(), Kind: kind, OwnKeys: true})
	if err != nil {
		return nil, err
	}
	for _, warning := range p.Warnings() {
		r.Status.Warn(warning)
	}
	return p, nil
}

func (x *relatedRecords) warnOfUnaudited(ctx context.Context) error {
	table := x.readers.base().Table
	classes, err := related.Unaudited(ctx, x.run.Instance.Client, table)
	if len(classes) > 0 {
		x.run.Status.Warn(related.UnauditedWarning(table, classes))
	}
	return err
}

// replan follows the readers, once the dictionary has changed.
func (x *relatedRecords) replan(ctx context.Context) error {
	for _, rel := range x.relations {
		if x.revision == x.readers.revision {
			break
		}
		p, err := x.plan(ctx, rel.Kind)
		if err != nil {
			return fmt.Errorf("%s: the dictionary changed: %w", rel.Kind, err)
		}
		rel.Plan = p
	}
	x.revision = x.readers.revision
	return nil
}

// planQueries divides new parents among queries that each fit a URL. They are committed together with those rows.
func (x *relatedRecords) planQueries() {
	at := x.run.at.Tables
	if len(at.Queries) > 0 {
		return
	}
	at.Parents = slices.DeleteFunc(at.Parents, func(parent ref) bool {
		if !query.Literal(parent.ID) {
			x.run.Status.Warn(problem.Warnf("the related records of %.64q are left out, since a query would run that id as a script", parent.ID))
		}
		return !query.Literal(parent.ID)
	})
	from := 0
	for _, chunk := range servicenow.ChunkParents(idsOf(at.Parents)) {
		for relation := range x.relations {
			at.Queries = append(at.Queries, relatedQuery{Relation: relation, From: from, Until: from + len(chunk)})
		}
		from += len(chunk)
	}
}

// relatedRead is what one step has read for a query: a page, or whole saves.
type relatedRead struct {
	parents servicenow.Parents
	page    *servicenow.Page
	saves   *related.Records
}

// read reads a step of each of the first queries, side by side.
func (x *relatedRecords) read(ctx context.Context) (*batch, error) {
	if err := x.replan(ctx); err != nil {
		return nil, err
	}
	at := x.run.at.Tables
	reads := make([]relatedRead, min(len(at.Queries), x.run.jobs()))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, q := range at.Queries[:len(reads)] {
		rel, read := x.relations[q.Relation], &reads[i]
		read.parents = servicenow.NewParents(rel.Link, idsOf(at.Parents[q.From:q.Until]))
		group.Go(func() (err error) {
			if rel.Kind == config.WithChanges {
				observe := func(page *servicenow.Page) { x.notePage(rel, page) }
				read.saves, err = rel.Read(groupCtx, rel.pager, related.Request{Parents: read.parents, From: q.Since, Bulk: true, Observe: observe})
			} else {
				read.page, err = rel.pager.Related(groupCtx, servicenow.Scan{Select: rel.Rows, Bulk: true}, read.parents, q.After)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	b := &batch{empty: true, write: func(drafter plan.Drafter) error { return x.write(ctx, drafter, reads) }}
	for _, read := range reads {
		b.pages = append(b.pages, read.page)
		b.empty = b.empty && (read.page == nil || len(read.page.Rows) == 0) && (read.saves == nil || len(read.saves.All) == 0)
	}
	return b, nil
}

func (x *relatedRecords) notePage(rel *relation, page *servicenow.Page) {
	x.run.notePage(rel.Kind, page)
	x.run.warnOfHidden(rel.Table, page)
}

// write publishes the reads and moves their queries on, until the transaction is full.
func (x *relatedRecords) write(ctx context.Context, drafter plan.Drafter, reads []relatedRead) (err error) {
	at, next := x.run.at.Tables, 0
	for _, read := range reads {
		q, ended := &at.Queries[next], false
		if read.saves != nil {
			ended, err = read.saves.Cut.IsZero(), x.writeSaves(ctx, q, read.saves)
		} else {
			ended, err = read.page.End, x.writePage(drafter, q, read)
		}
		if err != nil {
			return err
		}
		if ended {
			at.Queries = slices.Delete(at.Queries, next, next+1)
		} else {
			next++
		}
		if x.run.out.Tally.Bytes >= maxBatchBytes {
			break
		}
	}
	if len(at.Queries) == 0 {
		at.Parents = nil
	}
	return nil
}

func (x *relatedRecords) writePage(drafter plan.Drafter, q *relatedQuery, read relatedRead) error {
	r, rel := x.run, x.relations[q.Relation]
	x.notePage(rel, read.page)
	x.addUnreadable(rel, read.page.Unreadable)
	parents := map[string]ref{}
	for _, parent := range r.at.Tables.Parents[q.From:q.Until] {
		parents[parent.ID] = parent
	}
	for _, row := range read.page.Rows {
		id, err := read.parents.Of(row)
		switch {
		case err != nil:
			return err
		case !rel.Owns(row):
		case rel.Kind != config.WithAttachments:
			outcome, err := rel.AddRow(r.out, drafter, row, parents[id].asParent(), r.change(""))
			if err != nil {
				return err
			}
			r.countRelated(rel.Kind, outcome)
		case !x.files.leftToRecent(r, row):
			x.queueFile(rel, row, parents[id])
		}
	}
	q.After = read.page.Next
	return nil
}

func (x *relatedRecords) writeSaves(ctx context.Context, q *relatedQuery, records *related.Records) error {
	defer records.Release()
	r, rel, byParent := x.run, x.relations[q.Relation], records.ByParent()
	x.addUnreadable(rel, records.Unreadable)
	if q.Counts == nil {
		q.Counts = map[string]int{}
	}
	for _, parent := range r.at.Tables.Parents[q.From:q.Until] {
		saves, _ := rel.Saves(byParent[parent.ID])
		for _, save := range saves {
			class, err := x.readers.base().Class(ctx, parent.Table)
			if err != nil {
				return err
			}
			outcome, err := rel.AddSave(ctx, r.out, class, save, save.UnauditedSince(q.Counts[parent.ID]), parent.asParent(), r.change(""))
			if err != nil {
				return err
			}
			r.countRelated(rel.Kind, outcome)
			q.Counts[parent.ID] = max(q.Counts[parent.ID], save.Count)
		}
	}
	q.Since = records.Cut
	return nil
}

func (x *relatedRecords) addUnreadable(rel *relation, rows []servicenow.Unreadable) {
	for _, row := range rows {
		x.run.out.DeadLetter(rel.Stream, row.ID, config.Insert, row.Reason)
	}
}

func (parent ref) asParent() producer.Parent {
	return producer.Parent{ID: parent.ID, Table: parent.Table}
}

func (r *run) countRelated(kind string, outcome related.Outcome) {
	switch outcome {
	case related.Published:
		r.at.Run.countRelated(kind)
	case related.Withheld:
		r.at.Run.Withheld++
	case related.DeadLetter:
	}
}
