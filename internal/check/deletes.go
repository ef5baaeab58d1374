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
	var (
		mu     sync.Mutex
		first  error
		failed []*stream
	)
	each(following, batchSize, func(s *stream) {
		err := in.pollDeletes(ctx, s)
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

// pollDeletes makes a stream's first poll, if its probe has passed.
func (in *instance) pollDeletes(ctx context.Context, s *stream) error {
	classes, err := []string{s.Table}, s.auditErr
	if s.plan != nil {
		classes = s.plan.Classes
	}
	if err == nil && !s.readable { // it may not have got as far as that probe
		err = in.audit.Check(ctx, classes)
	}
	if err == nil {
		_, err = in.audit.Read(ctx, servicenow.AuditQueries(classes, in.client.Now().Add(-s.Lookback)), true)
	}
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
	case slices.ContainsFunc(streams, func(s *stream) bool { return s.fullPassInterval() == 0 }):
		in.add(Problem, "deletes", cause, remedy+"; or leave delete out of actions; or turn reconcile_interval on")
	default:
		in.add(Warning, "deletes", cause+", so deletes are found only by reconcile, and later", remedy)
	}
}
