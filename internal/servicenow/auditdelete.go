package servicenow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	// auditPageSize is above page_size, since only four short columns are read.
	auditPageSize = 2000
	// maxClassListBytes bounds the table names in one query, which repeats them for a position.
	maxClassListBytes = 2500
	// auditSampleWindow bounds the query of Check, since sys_audit_delete may have no index but that on its time.
	auditSampleWindow = 24 * time.Hour
)

// ErrAuditUnusable marks a refusal that concerns sys_audit_delete alone.
var ErrAuditUnusable = errors.New("deletes cannot be followed")

// The row's XML, in the column payload, is never asked for.
var auditColumns = Select(Source{Table: "sys_audit_delete", TimeField: "sys_created_on"}, "tablename", "documentkey")

// AuditQuery asks for the audit rows of some classes since a moment. Its classes fit one URL.
type AuditQuery struct {
	classes []string
	from    time.Time
	after   Position
}

// AuditQueries returns the queries that together cover the classes.
func AuditQueries(classes []string, from time.Time) []AuditQuery {
	var queries []AuditQuery
	for _, class := range classes {
		last := len(queries) - 1
		if last < 0 || !classesFit(queries[last].classes, class) {
			queries, last = append(queries, AuditQuery{from: from}), last+1
		}
		queries[last].classes = append(queries[last].classes, class)
	}
	return queries
}

func classesFit(classes []string, more ...string) bool {
	size := 0
	for _, list := range [][]string{classes, more} {
		for _, class := range list {
			size += len(class) + len("%2C")
		}
	}
	return size <= maxClassListBytes
}

// AuditedDelete says that a row was deleted. It may have been restored since.
type AuditedDelete struct {
	ID    string
	At    time.Time
	class string
}

// AuditPage is one step through sys_audit_delete.
type AuditPage struct {
	Deletes []AuditedDelete
	// Rest holds the queries that have more rows.
	Rest []AuditQuery
	// Began is the instance's time just before the first query.
	Began time.Time
}

// auditReply is the answer to one query.
type auditReply struct {
	deletes []AuditedDelete
	next    Position
	end     bool
	began   time.Time
	// onlyHidden is set if rows were counted and none shown.
	onlyHidden bool
}

// Read returns the next page of each query. With share, it waits a moment for other streams to ask too.
func (l *DeleteAudit) Read(ctx context.Context, queries []AuditQuery, share bool) (AuditPage, error) {
	replies := make([]auditReply, len(queries))
	group, ctx := errgroup.WithContext(ctx)
	for i, q := range queries {
		group.Go(func() (err error) {
			replies[i], err = l.read(ctx, q, share && len(queries) == 1, len(queries) > 1)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return AuditPage{}, auditError(err)
	}
	var page AuditPage
	for i, reply := range replies {
		q := queries[i]
		if i == 0 || reply.began.Before(page.Began) {
			page.Began = reply.began
		}
		for _, deleted := range reply.deletes {
			if slices.Contains(q.classes, deleted.class) && !deleted.At.Before(q.from) {
				page.Deletes = append(page.Deletes, deleted)
			}
		}
		if !reply.end {
			page.Rest = append(page.Rest, AuditQuery{q.classes, q.from, reply.next})
		}
	}
	return page, nil
}

func (l *DeleteAudit) read(ctx context.Context, q AuditQuery, share, batch bool) (reply auditReply, err error) {
	if share {
		// Only streams that stand within the same minute share, or one that is behind would hold up the rest.
		reply, err = l.merged(ctx, fmt.Sprint(q.from.Unix()/60, q.after), q, func(ctx context.Context, q AuditQuery) (auditReply, error) {
			return l.query(ctx, q, false)
		})
	}
	// The hidden or broken rows of a shared query may belong to other streams.
	if !share || reply.onlyHidden || problem.IsFatal(err) {
		reply, err = l.query(ctx, q, batch)
	}
	if err == nil && reply.onlyHidden && q.after == nil {
		err = errAuditHidden()
	}
	return reply, err
}

func (l *DeleteAudit) query(ctx context.Context, q AuditQuery, batch bool) (auditReply, error) {
	began := l.client.Now().Truncate(time.Second)
	scan := Scan{Select: auditColumns, Where: q.where(), By: auditColumns.TimeField, From: query.Time(q.from), Quiet: batch && q.after == nil}
	rows, err := l.pager.Page(ctx, scan, q.after)
	if err != nil {
		return auditReply{}, err
	}
	defer rows.Release()
	reply := auditReply{next: rows.Next, end: rows.End, began: began, onlyHidden: rows.End && rows.Hidden > 0 && len(rows.Rows) == 0}
	for _, row := range rows.Rows {
		if !row.Has(auditColumns.Index("tablename")) || !row.Has(auditColumns.Index("documentkey")) || row.TimeHidden() {
			return auditReply{}, problem.Stopf("sys_audit_delete hides tablename, documentkey or sys_created_on").
				Remedyf("grant the user read access to sys_audit_delete.*").OnTable(auditColumns.Table)
		}
		if id := row.Get("documentkey"); id != "" && query.Literal(id) {
			reply.deletes = append(reply.deletes, AuditedDelete{ID: id, At: row.Time(), class: row.Get("tablename")})
		}
	}
	if len(rows.Unreadable) > 0 {
		return auditReply{}, problem.Stopf("sys_audit_delete row %.64q: %s", rows.Unreadable[0].ID, rows.Unreadable[0].Reason).
			Remedyf("have that row repaired or removed").OnTable(auditColumns.Table)
	}
	return reply, nil
}

func (q AuditQuery) where() query.Query {
	return query.In("tablename", slices.Compact(slices.Sorted(slices.Values(q.classes)))...)
}

// Check proves that the recent audit rows of some classes, if there are any, can be read.
func (l *DeleteAudit) Check(ctx context.Context, classes []string) error {
	if err := l.Probe(ctx); err != nil {
		return err
	}
	for _, q := range AuditQueries(classes, l.client.Now().Add(-auditSampleWindow)) {
		if err := l.sample(ctx, query.And(query.Where(auditColumns.TimeField, ">=", query.Time(q.from)), q.where())); err != nil {
			return auditError(err)
		}
	}
	return nil
}

// sample fails if rows match and none is shown. A longer sample tells a few hidden rows from a hidden table.
func (l *DeleteAudit) sample(ctx context.Context, where query.Query) error {
	for _, limit := range []int{batchedLimit, maxListing} {
		page, err := l.client.Sample(ctx, auditColumns, where, limit)
		if err != nil {
			return err
		}
		readable := len(page.Rows) > 0 || page.Hidden == 0
		page.Release()
		if readable {
			return nil
		}
		if page.End {
			break
		}
	}
	return errAuditHidden()
}

// Probe proves that an empty answer from the audit table can be believed.
func (l *DeleteAudit) Probe(ctx context.Context) error {
	_, err := l.merged(ctx, "probe", AuditQuery{}, func(ctx context.Context, _ AuditQuery) (auditReply, error) {
		return auditReply{}, l.client.Probe(ctx, auditColumns.Source)
	})
	return auditError(err)
}

// Audited returns those of the ids that have an audit row since a moment.
func (l *DeleteAudit) Audited(ctx context.Context, ids []string, from time.Time) (audited []string, err error) {
	scan := Scan{Select: auditColumns, Where: query.In("documentkey", ids...), By: auditColumns.TimeField, From: query.Time(from)}
	err = l.pager.EachRow(ctx, scan, func(row Row) { audited = append(audited, row.Get("documentkey")) })
	return audited, err
}

func errAuditHidden() error {
	return problem.Stopf("sys_audit_delete has rows for this table, but the user may read none").
		Remedyf("grant the user read access to sys_audit_delete").OnTable(auditColumns.Table)
}

func auditError(err error) error {
	if p, ok := errors.AsType[*problem.Problem](err); !ok || p.Table != auditColumns.Table {
		return err
	}
	return fmt.Errorf("%w: %w", ErrAuditUnusable, err)
}
