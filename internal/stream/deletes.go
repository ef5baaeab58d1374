package stream

import (
	"context"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// auditScan goes through sys_audit_delete. Each audit row is only a hint, since the row may be back:
// a delete is published once a read by id finds nothing.
type auditScan struct {
	policy  policy
	queries []servicenow.AuditQuery
	// recheck also reads the rows whose delete is published, to find those that came back with an old timestamp.
	// Past the first page it reads only those that no later sweep will list, unless it is thorough.
	recheck, thorough bool

	// ids wait for their read, and rest is what remains of them after the batch in hand.
	ids, rest []string
	audited   map[string]time.Time
	// reached is the open second in which the scan began.
	reached time.Time
}

func (a *auditScan) Next(ctx context.Context, v view) (*batch, error) {
	if len(v.auditClasses) == 0 {
		a.queries = nil
	}
	if len(a.ids) == 0 && len(a.queries) > 0 {
		if err := a.list(ctx, v); err != nil {
			return nil, err
		}
	}
	b := v.newBatch(a.policy)
	if len(a.ids) > 0 {
		var err error
		b, a.rest, err = v.readByID(ctx, a.policy, a.ids)
		if err != nil {
			return nil, err
		}
	}
	b.audited, b.last = a.audited, len(a.rest)+len(a.queries) == 0
	return b, nil
}

func (a *auditScan) Committed(*batch) { a.ids = a.rest }

func (a *auditScan) list(ctx context.Context, v view) error {
	page, err := v.audit.Read(ctx, a.queries, v.mergeAudit)
	if err != nil {
		return err
	}
	first, leaving := a.reached.IsZero(), v.lookBack(v.now())
	if first {
		a.reached = page.Began
	}
	a.queries, a.audited = page.Rest, map[string]time.Time{}
	for _, deleted := range page.Deletes {
		recheck := a.recheck && (a.thorough || first || deleted.At.Before(leaving))
		// The marker of a delete from before the settled time may have expired, so it would be published twice.
		if deleted.At.Before(v.cursor.Settled) || !recheck && dealtWith(v, deleted) {
			continue
		}
		if _, twice := a.audited[deleted.ID]; !twice {
			a.ids = append(a.ids, deleted.ID)
		}
		a.audited[deleted.ID] = latest(deleted.At, a.audited[deleted.ID])
	}
	return nil
}

func dealtWith(v view, deleted servicenow.AuditedDelete) bool {
	entry := v.ledger.Get(deleted.ID)
	if entry == nil {
		return !v.needsMarkers()
	}
	return entry.State == cursor.Deleted && !entry.Time.Before(deleted.At)
}
