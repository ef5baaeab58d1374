package connector

import (
	"context"
	"errors"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// deletes polls sys_audit_delete. It stores no position: it starts from the settled time, as each sweep does.
type deletes struct {
	*stream
	due, from time.Time
	poll      *auditWalk
	// givenUp is set where the audit table is unreadable and reconcile stands in for it.
	givenUp bool
}

func (d *deletes) followed() bool {
	return len(d.plan.Classes) > 0 && !d.givenUp && d.settings.Mode != config.Initial
}

func (d *deletes) open(ctx context.Context) error {
	if !d.followed() {
		return nil
	}
	return d.excuse(d.worker.audit.Check(ctx, d.plan.Classes))
}

func (d *deletes) probe(ctx context.Context) error {
	if !d.followed() {
		return nil
	}
	return d.excuse(d.worker.audit.Probe(ctx))
}

// excuse lets reconcile stand in for an audit table that cannot be used. Without it, the stream must stop.
func (d *deletes) excuse(err error) error {
	if !problem.NeedsPerson(err) || !errors.Is(err, servicenow.ErrAuditUnusable) {
		return err
	}
	cause, grant := problem.Split(err)
	if d.plan.ReconcileInterval > 0 {
		d.givenUp = true
		d.status.Warn(cause + ", so deletes are found only by reconcile; " + grant)
		return nil
	}
	return problem.Stopf("%s", cause).Remedyf("%s, or leave delete out of actions, or set reconcile_interval", grant)
}

func (d *deletes) step(ctx context.Context) (*read, error) {
	if d.poll != nil && d.poll.done() {
		d.poll, d.from = nil, d.poll.reached
	}
	if !d.followed() || d.poll == nil && time.Now().Before(d.due) {
		return nil, nil
	}
	if d.poll == nil {
		d.due = nextTick(time.Now(), d.settings.PollInterval)
		d.poll = d.walk(passDeletes, latest(d.from, d.cursor.Settled))
	}
	return d.poll.step(ctx)
}

// drain publishes every delete that is visible now.
func (d *deletes) drain(ctx context.Context) error {
	// A poll under way began too early to count, so it is followed by another.
	if err := d.finishPoll(ctx); err != nil {
		return err
	}
	d.due = time.Time{}
	if _, err := d.take(ctx, d); err != nil {
		return err
	}
	return d.finishPoll(ctx)
}

func (d *deletes) finishPoll(ctx context.Context) error {
	for d.followed() && d.poll != nil && !d.poll.done() {
		if _, err := d.take(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// auditWalk goes through the audit rows since a moment. Each is only a hint, since the row may be back:
// a delete is published once a read by id finds nothing.
type auditWalk struct {
	*stream
	pass passName
	// thorough also rechecks the deletes that are published, to find the rows that came back with an old timestamp.
	thorough bool

	queries []servicenow.AuditQuery
	ids     []string
	audited map[string]time.Time
	// reached is the open second in which the walk began.
	reached time.Time
}

func (d *deletes) walk(name passName, from time.Time) *auditWalk {
	a := &auditWalk{stream: d.stream, pass: name, thorough: name == passSweep}
	if d.followed() {
		a.queries = servicenow.AuditQueries(d.plan.Classes, from)
	}
	return a
}

func (a *auditWalk) done() bool { return len(a.queries)+len(a.ids) == 0 }

func (a *auditWalk) step(ctx context.Context) (*read, error) {
	if len(a.ids) > 0 {
		r, rest, err := a.reread(ctx, a.pass, a.ids)
		if err != nil {
			return nil, err
		}
		r.audited, r.then = a.audited, func() { a.ids = rest }
		return r, nil
	}
	page, err := a.worker.audit.Read(ctx, a.queries, a.worker.crowded())
	if err := a.deletes.excuse(err); err != nil {
		return nil, err
	}
	if a.reached.IsZero() {
		a.reached = page.Began
	}
	a.queries, a.audited = page.Rest, map[string]time.Time{}
	for _, hint := range page.Deletes {
		entry, known := a.ledger.Get(hint.ID)
		// An entry may have expired for a hint from before settled, which must therefore not be heard again.
		if hint.At.Before(a.cursor.Settled) || !a.thorough && known && entry.Deleted && !entry.Kept.Before(hint.At) {
			continue
		}
		if _, twice := a.audited[hint.ID]; !twice {
			a.ids = append(a.ids, hint.ID)
		}
		a.audited[hint.ID] = latest(hint.At, a.audited[hint.ID])
	}
	if len(a.ids) > 0 {
		return a.step(ctx)
	}
	return a.newRead(a.pass), nil
}
