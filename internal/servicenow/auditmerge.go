package servicenow

import (
	"context"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// auditLinger is how long a query waits for those of other streams, which poll on the same tick.
const auditLinger = 25 * time.Millisecond

// DeleteAudit reads sys_audit_delete for all of a worker's streams. Queries that come together are merged into one.
type DeleteAudit struct {
	client *Client
	pager  *Pager
	// ctx outlives any one caller, since others may be waiting for the same reply.
	ctx   context.Context
	calls sync.WaitGroup

	mu sync.Mutex
	// open holds the calls that can still be joined.
	open map[string]*auditCall
}

type auditCall struct {
	query   AuditQuery
	waiters []transport.Waiter
	done    chan struct{}
	reply   auditReply
	err     error
}

// DeleteAudit returns a reader whose merged queries run until ctx ends.
func (c *Client) DeleteAudit(ctx context.Context) *DeleteAudit {
	return &DeleteAudit{client: c, pager: c.Pager(auditPageSize), ctx: ctx, open: map[string]*auditCall{}}
}

// Wait returns once no merged query is running.
func (l *DeleteAudit) Wait() { l.calls.Wait() }

// merged joins the queries that arrive under one key within auditLinger, as far as they fit a URL, and gives all the same reply.
func (l *DeleteAudit) merged(ctx context.Context, key string, q AuditQuery, ask func(context.Context, AuditQuery) (auditReply, error)) (auditReply, error) {
	l.mu.Lock()
	call := l.open[key]
	if call == nil || !classesFit(call.query.classes, q.classes...) {
		call = &auditCall{query: AuditQuery{from: q.from, after: q.after}, done: make(chan struct{})}
		l.open[key] = call
		l.calls.Go(func() { l.send(key, call, ask) })
	}
	call.query.classes = append(call.query.classes, q.classes...)
	if q.from.Before(call.query.from) {
		call.query.from = q.from
	}
	if tell := transport.WaiterOf(ctx); tell != nil {
		call.waiters = append(call.waiters, tell)
	}
	l.mu.Unlock()
	defer l.client.Watch(ctx)()
	select {
	case <-ctx.Done():
		return auditReply{}, ctx.Err()
	case <-call.done:
		return call.reply, call.err
	}
}

func (l *DeleteAudit) send(key string, call *auditCall, ask func(context.Context, AuditQuery) (auditReply, error)) {
	defer close(call.done)
	_ = problem.Sleep(l.ctx, auditLinger) // ask reports an ended context
	l.mu.Lock()
	if l.open[key] == call {
		delete(l.open, key)
	}
	l.mu.Unlock()
	call.reply, call.err = ask(transport.WithWaiter(l.ctx, func(reason string, until time.Time) {
		for _, tell := range call.waiters {
			tell(reason, until)
		}
	}), call.query)
}
