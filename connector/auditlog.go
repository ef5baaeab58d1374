package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	auditPageSize = 1000
	// auditLinger is how long a question waits for those of other streams, which poll on the same tick.
	auditLinger = 25 * time.Millisecond
	// maxClassListBytes bounds the table names in a URL. Past it, the rows of all tables are read and sorted out here.
	maxClassListBytes = 2500
)

var (
	errAuditUnusable = errors.New("deletes cannot be followed")
	// The row's XML, in the column payload, is never asked for.
	auditColumns = servicenow.Select(servicenow.Source{Table: "sys_audit_delete", TimeField: "sys_created_on"}, "tablename", "documentkey")
)

// auditLog reads sys_audit_delete for all of a worker's streams: questions that come together share one query.
type auditLog struct {
	client *servicenow.Client
	pager  *servicenow.Pager
	// ctx outlives any one asker, since others may be waiting for the same answer.
	ctx   context.Context
	calls sync.WaitGroup

	mu        sync.Mutex
	gathering map[string]*auditCall
}

type auditQuestion struct {
	classes []string
	from    time.Time
	after   servicenow.Position
	// waiting is told why the answer is slow to come.
	waiting func(reason string)
}

type auditPage struct {
	hints []deleteHint
	next  servicenow.Position
	end   bool
	// began is the instance's time just before the query.
	began time.Time
	// onlyHidden is set if rows were counted and none shown.
	onlyHidden bool
}

type deleteHint struct {
	class, id string
	at        time.Time
}

type auditCall struct {
	auditQuestion
	waiters []func(reason string)
	done    chan struct{}
	page    auditPage
	err     error
}

func (c *auditCall) tellWaiters(reason string) {
	for _, tell := range c.waiters {
		tell(reason)
	}
}

func newAuditLog(ctx context.Context, client *servicenow.Client) *auditLog {
	return &auditLog{client: client, pager: client.Pager(auditPageSize), ctx: ctx, gathering: map[string]*auditCall{}}
}

// read returns the next audit rows of some classes. With share, it waits a moment for company.
func (l *auditLog) read(ctx context.Context, q auditQuestion, share bool) (page auditPage, err error) {
	if share {
		// Only streams that stand within the same minute share, or one that is behind would hold up the rest.
		page, err = l.together(ctx, fmt.Sprint(q.from.Unix()/60, q.after), q, l.query)
	}
	// The hidden or broken rows of a shared query may belong to other streams.
	if !share || page.onlyHidden || problem.NeedsPerson(err) {
		page, err = l.query(ctx, q)
	}
	if err == nil && page.onlyHidden && q.after == nil && classList(q.classes).String() != "" {
		err = errAuditHidden()
	}
	page.hints = slices.DeleteFunc(slices.Clone(page.hints), func(hint deleteHint) bool {
		return !slices.Contains(q.classes, hint.class) || hint.at.Before(q.from)
	})
	return page, unusable(err)
}

// check proves that the audit rows of some classes, if there are any, can be read.
func (l *auditLog) check(ctx context.Context, classes []string) error {
	sample, err := l.client.Sample(ctx, auditColumns, classList(classes), 20)
	if err != nil {
		return unusable(err)
	}
	defer sample.Release()
	if sample.End && sample.Hidden > 0 && len(sample.Rows) == 0 {
		return unusable(errAuditHidden())
	}
	if sample.Hidden > 0 && len(sample.Rows) == 0 {
		// A longer sample tells a few hidden rows from a hidden table.
		if sample, err = l.client.Sample(ctx, auditColumns, classList(classes), 10000); err == nil && len(sample.Rows) == 0 {
			err = errAuditHidden()
		}
		if err != nil {
			return unusable(err)
		}
	}
	return l.probe(ctx)
}

// probe proves that an empty answer from the audit table can be believed.
func (l *auditLog) probe(ctx context.Context) error {
	_, err := l.together(ctx, "probe", auditQuestion{}, func(ctx context.Context, _ auditQuestion) (auditPage, error) {
		return auditPage{}, l.client.Probe(ctx, auditColumns.Source)
	})
	return unusable(err)
}

// together merges the questions that arrive under one key within auditLinger, and gives all the same answer.
func (l *auditLog) together(ctx context.Context, key string, q auditQuestion,
	ask func(context.Context, auditQuestion) (auditPage, error),
) (auditPage, error) {
	l.mu.Lock()
	call, joined := l.gathering[key]
	if !joined {
		call = &auditCall{auditQuestion: auditQuestion{from: q.from, after: q.after}, done: make(chan struct{})}
		l.gathering[key] = call
		l.calls.Go(func() {
			defer close(call.done)
			sleep(l.ctx, auditLinger, nil)
			l.mu.Lock()
			delete(l.gathering, key)
			l.mu.Unlock()
			call.page, call.err = ask(transport.WithWaiter(l.ctx, call.tellWaiters), call.auditQuestion)
		})
	}
	call.classes, call.from = append(call.classes, q.classes...), earliest(call.from, q.from)
	if q.waiting != nil {
		call.waiters = append(call.waiters, q.waiting)
	}
	l.mu.Unlock()
	select {
	case <-ctx.Done():
		return auditPage{}, ctx.Err()
	case <-call.done:
		return call.page, call.err
	}
}

func (l *auditLog) query(ctx context.Context, q auditQuestion) (auditPage, error) {
	began := l.client.Now().Truncate(time.Second)
	scan := servicenow.Scan{Select: auditColumns, Where: classList(q.classes), By: auditColumns.TimeField, From: query.Time(q.from)}
	rows, err := l.pager.Page(ctx, scan, q.after)
	if err != nil {
		return auditPage{}, err
	}
	defer rows.Release()
	page := auditPage{next: rows.Next, end: rows.End, began: began, onlyHidden: rows.End && rows.Hidden > 0 && len(rows.Rows) == 0}
	for _, row := range rows.Rows {
		if !row.Has(auditColumns.Index("tablename")) || !row.Has(auditColumns.Index("documentkey")) || row.TimeHidden() {
			return auditPage{}, problem.Stopf("sys_audit_delete hides tablename, documentkey or sys_created_on").
				Remedyf("grant the user read access to sys_audit_delete.*")
		}
		if id := row.Get("documentkey"); id != "" && query.Literal(id) {
			page.hints = append(page.hints, deleteHint{class: row.Get("tablename"), id: id, at: row.Time()})
		}
	}
	if len(rows.Unreadable) > 0 {
		return auditPage{}, problem.Stopf("sys_audit_delete row %.64q: %s", rows.Unreadable[0].ID, rows.Unreadable[0].Reason).
			Remedyf("have that row repaired or removed")
	}
	return page, nil
}

func classList(classes []string) query.Query {
	classes = slices.Compact(slices.Sorted(slices.Values(classes)))
	if len(strings.Join(classes, "%2C")) > maxClassListBytes {
		return query.Query{}
	}
	return query.In("tablename", classes...)
}

func errAuditHidden() error {
	return problem.Stopf("sys_audit_delete has rows for this table, but the user may read none").
		Remedyf("grant the user read access to sys_audit_delete")
}

// unusable marks the refusals that concern the audit table, for deletes.excuse.
func unusable(err error) error {
	if !problem.NeedsPerson(err) || !strings.Contains(err.Error(), auditColumns.Table) {
		return err
	}
	return fmt.Errorf("%w: %w", errAuditUnusable, err)
}
