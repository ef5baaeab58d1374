package check

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// checkDeletes reads sys_audit_delete as the streams will.
func (in *instance) checkDeletes(ctx context.Context, streams []*stream) {
	following := having(streams, (*stream).followsAudit)
	if len(following) == 0 {
		return
	}
	source := servicenow.Source{Table: "sys_audit_delete", TimeField: "sys_created_on"}
	if err := in.readable(ctx, servicenow.Select(source, "tablename", "documentkey")); err != nil {
		in.reportDeletes(err, following)
		return
	}
	audit := in.client.DeleteAudit(ctx)
	defer audit.Wait()
	var (
		mu     sync.Mutex
		first  error
		failed []*stream
	)
	each(following, batchSize, func(s *stream) {
		err := in.pollDeletes(ctx, audit, s)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failed = append(failed, s)
			if first == nil || !reconcileExcuses(err) {
				first = err
			}
		}
	})
	in.reportDeletes(first, failed)
}

// pollDeletes makes the queries with which a stream starts, and its first poll.
func (in *instance) pollDeletes(ctx context.Context, audit *servicenow.DeleteAudit, s *stream) error {
	classes := []string{s.Table}
	if s.plan != nil {
		classes = s.plan.Classes
	}
	if err := audit.Check(ctx, classes); err != nil {
		return err
	}
	_, err := audit.Read(ctx, servicenow.AuditQueries(classes, in.client.Now().Add(-s.Lookback)), true)
	return err
}

// reconcileExcuses is true of a refusal. A query that is cancelled is tried again for ever, whatever the settings.
func reconcileExcuses(err error) bool {
	return problem.IsFatal(err) && !errors.Is(err, errCancelled)
}

func (in *instance) reportDeletes(err error, streams []*stream) {
	p, ok := errors.AsType[*problem.Problem](err)
	if !ok {
		in.fail("deletes", err)
		return
	}
	cause, remedy := problem.Split(p)
	switch {
	case !reconcileExcuses(err):
		in.add(Problem, "deletes", cause, remedy+"; or leave delete out of actions")
	case slices.ContainsFunc(streams, func(s *stream) bool {
		return s.ReconcileInterval == 0 && (s.plan == nil || s.plan.ReconcileInterval == 0)
	}):
		in.add(Problem, "deletes", cause, remedy+"; or leave delete out of actions; or set reconcile_interval")
	default: // a reconcile finds the deletes, though later
		in.add(Warning, "deletes", cause, remedy)
	}
}
