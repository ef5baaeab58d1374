package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// open proves that the stream can be right before it publishes anything, and brings its cursor in line
// with its settings and its topic.
func (l *loop) open(ctx context.Context) error {
	if l.State.unusable != nil {
		return l.State.unusable
	}
	if l.Restarted {
		l.Instance.Catalog.Forget(l.Settings.Table)
	}
	topic, err := l.prepare(ctx)
	if err != nil {
		return err
	}
	replaced, err := l.topicReplaced(ctx, topic)
	if err != nil {
		return err
	}
	c := l.State.cursor
	switch {
	case !c.Begun():
		err = l.begin(ctx, topic, topic.Compacted && c.Began.IsZero())
	case replaced:
		l.Log.Warn("the topic is not the one that the stream has published to, so every row in scope is published to it", "topic", topic.Name)
		err = l.begin(ctx, topic, topic.Compacted)
	case c.Settings == "":
		err = l.migrate(ctx, topic)
	case l.State.ledgerLost():
		l.Log.Warn("the ledger has been lost, and is rebuilt from the topic", "topic", topic.Name)
		err = l.begin(ctx, topic, true)
	default:
		err = l.resume(ctx, topic)
	}
	if err != nil {
		return err
	}
	if err := l.adopt(ctx, l.plan); err != nil {
		return err
	}
	if err := l.openRelated(ctx, topic); err != nil {
		return err
	}
	if used := l.State.cursor.Topic; used.IsTable() && used.Partitions < topic.Partitions {
		l.Status.Warn(problem.Warnf("partitions that were added to the topic stay empty, since a row that moved would keep its old message in the old one").
			Remedyf("to use more partitions, give the stream a new topic"))
	}
	l.showProgress()
	l.Log.Info("stream started", "table", l.Settings.Table, "topic", topic.Name, "phase", l.phase())
	return nil
}

// prepare makes the plan and the topic. A stream that cannot run creates no topic.
func (l *loop) prepare(ctx context.Context) (topic kafka.Topic, err error) {
	l.revision = l.Instance.Catalog.Revision()
	l.plan, err = l.Instance.Planner.Plan(ctx, l.Settings.ForTopic(l.AsTable))
	if err != nil {
		return topic, err
	}
	if err := l.plan.CheckSource(l.State.cursor, l.ServiceNow); err != nil {
		return topic, err
	}
	l.auditFailure = nil
	err = Probe(ctx, l.Instance.Client, l.Audit, l.plan)
	if errors.Is(err, servicenow.ErrAuditUnusable) {
		err = l.fallBackToReconcile(err)
	}
	if err != nil {
		return topic, err
	}
	if _, err := PlanRelated(ctx, l.Instance, l.ServiceNow, l.plan); err != nil {
		return topic, err
	}
	topic, err = l.Cluster.EnsureDataTopic(ctx, l.plan.Topic, l.AsTable)
	topic = l.withKnownKind(topic)
	if err == nil && topic.Compacted != l.AsTable {
		l.plan, err = l.Instance.Planner.Plan(ctx, l.Settings.ForTopic(topic.Compacted))
	}
	return topic, err
}

// topicReplaced reports whether the ledger describes another topic, or a feed that must now hold every row.
func (l *loop) topicReplaced(ctx context.Context, topic kafka.Topic) (bool, error) {
	c := l.State.cursor
	switch was := c.Topic; {
	case was.Name != "" && (!was.Is(storedTopic(topic)) || topic.Compacted && !was.IsTable()):
		return true, nil
	case was.ID != "" && topic.ID != "", !c.Published && (c.Totals.InTopic == 0 || !l.plan.Stream.Backfills()):
		return false, nil
	}
	// Format 1 stored no topic, and some brokers give topics no id. One that has never had a message is a new one.
	return l.Cluster.NeverWritten(ctx, topic.Name)
}

// withKnownKind keeps the kind of a topic whose settings the login may not read as the stream first took it.
func (l *loop) withKnownKind(topic kafka.Topic) kafka.Topic {
	c := l.State.cursor
	if topic.Assumed && c.Begun() && (c.Settings == "" || c.Topic.Is(storedTopic(topic))) {
		topic.Compacted = c.Topic.IsTable()
	}
	return topic
}

// Probe is what a stream asks of the instance before it starts: that its table, and the audit rows of its deletes,
// can be read by range. A failure of only the latter is a servicenow.ErrAuditUnusable.
func Probe(ctx context.Context, client *servicenow.Client, audit *servicenow.DeleteAudit, p *plan.Plan) error {
	if err := client.Probe(ctx, p.Rows.Source); err != nil {
		return err
	}
	if err := p.ProbeAnswers(ctx, client); err != nil || len(p.Classes) == 0 {
		return err
	}
	return audit.Check(ctx, p.Classes)
}

// fallBackToReconcile lets reconcile stand in for an audit table that cannot be used. Without it, the stream must stop.
func (l *loop) fallBackToReconcile(err error) error {
	if l.plan.ReconcileInterval == 0 {
		cause, grant := problem.Split(err)
		return problem.Stopf("%s", cause).Remedyf("%s, or leave delete out of actions, or turn reconcile_interval on", grant)
	}
	l.auditFailure = err
	return nil
}

func (l *loop) auditClasses() []string {
	if l.auditFailure != nil {
		return nil
	}
	return l.plan.Classes
}

// begin starts a generation: a ledger, empty or read from the topic, and its first cursor.
func (l *loop) begin(ctx context.Context, topic kafka.Topic, fromTopic bool) error {
	was, reset := l.State.cursor, l.State.reset
	l.State.retire()
	c := l.firstCursor(was, topic)
	l.resumeEvents(&c, was)
	c.Related = l.relatedAfter(was, reset)
	if l.plan.Stream.HasEnvelope() {
		if err := l.continueChangelog(ctx, &c, was, reset); err != nil {
			return err
		}
	} else if fromTopic {
		if err := l.rebuildLedger(ctx, &c, reset); err != nil {
			return err
		}
	}
	if l.plan.Stream.Backfills() && !c.Seeding {
		v := l.view()
		v.cursor = c
		planned, err := planBackfill(ctx, v)
		if err != nil {
			return err
		}
		c.Backfill = planned
	}
	if err := l.store(ctx, true, func(stored *cursor.Cursor) { *stored = c }); err != nil {
		return err
	}
	l.State.reset, l.State.format1 = false, nil
	l.State.retire()
	return nil
}

func (l *loop) firstCursor(was cursor.Cursor, topic kafka.Topic) cursor.Cursor {
	v, s := l.view(), l.plan.Stream
	now, start := v.now(), s.Start.UTC().Truncate(time.Second)
	c := cursor.Cursor{
		Generation: was.Generation, Source: l.plan.Source(l.ServiceNow), Topic: storedTopic(topic), LedgerID: l.State.ledgers.TopicID(),
		Settings: l.plan.Digest(), Began: now, Since: start, Reconciled: now,
	}
	if was.Begun() {
		c.Generation = l.State.NextGeneration()
	}
	// A table's keys keep their partitions and their schema's id. Only the topic's id proves that it has not been made again.
	if old := was.AsReplaced(); old != nil && old.Topic.IsTable() && topic.Compacted && topic.ID != "" && old.Topic.ID == topic.ID {
		c.Topic = old.Topic
	}
	setTo := !was.Begun() && !was.Began.IsZero()
	switch {
	case setTo:
		c.Began, c.Settled = was.Began.Truncate(time.Second), was.Began.Truncate(time.Second)
	case s.Backfills():
		// A row that commits late may be missed by the backfill, with a timestamp from before it began.
		c.Settled = latest(v.lookBack(now), start)
	case was.Begun():
		// The stream goes on where it was, and an owed pass publishes what the topic lacks of its scope.
		c.Began, c.Settled, c.PassOwed = was.Began, was.Settled, true
	case !start.IsZero() && s.Mode == config.Incremental:
		c.Began, c.Settled = start, start
	default:
		c.Settled = latest(now, start)
	}
	c.Tail = latest(c.Began, c.Settled)
	if !s.Backfills() {
		c.Since = latest(c.Began, start)
	}
	c.Seeding = s.Mode != config.Initial && (setTo && s.Backfills() || !s.Backfills() && l.plan.NeedsHistory && !was.Begun())
	c.PassOwed = c.PassOwed || c.Seeding
	return c
}

func storedTopic(topic kafka.Topic) cursor.Topic {
	stored := cursor.Topic{Name: topic.Name, ID: topic.ID}
	if topic.Compacted {
		stored.Partitions = topic.Partitions
	}
	return stored
}

// resume goes on from the stored cursor.
func (l *loop) resume(ctx context.Context, topic kafka.Topic) error {
	c, s := l.State.cursor, l.plan.Stream
	start := s.Start.UTC().Truncate(time.Second)
	// A scope never narrows, since the topic has the rows already.
	wider := s.Backfills() && start.Before(c.Since)
	// Without transactions, a crash can leave the ledger ahead of the totals.
	recount := wider || l.Cluster.Config().Delivery == config.AtLeastOnce
	stalePass := c.FullPass != nil && !c.FullPass.Owed && l.plan.ReconcileInterval == 0
	if !recount && !stalePass && topic.Compacted == c.Topic.IsTable() {
		return nil
	}
	if wider {
		if err := l.markOlderRowsUnsent(ctx, start); err != nil {
			return err
		}
	}
	return l.store(ctx, wider, func(c *cursor.Cursor) {
		if wider {
			c.Since, c.PassOwed = start, true
		}
		if stalePass {
			c.FullPass = nil
		}
		if !topic.Compacted {
			c.Topic = storedTopic(topic)
		}
		if recount {
			l.State.ledger().Recount(c)
		}
	})
}

// markOlderRowsUnsent prepares for a scope that reaches back to start. The ledger may have recorded those rows without
// publishing them, and the owed pass would take their entries for proof that the topic has them.
func (l *loop) markOlderRowsUnsent(ctx context.Context, start time.Time) error {
	c, ledger := l.State.cursor, l.State.ledger()
	for from := ""; ; {
		ids := ledger.IDs(from, "", entriesPerRebuildBatch, func(_ []byte, e *cursor.Entry) bool {
			return e.InTopic() && e.State == cursor.Present && !c.InScope(e.Time) && !e.Time.Before(start)
		})
		if len(ids) == 0 {
			return nil
		}
		t := l.newTransaction(&batch{plan: l.plan})
		for _, id := range ids {
			// One that has its values there was published, as by a resync.
			if old := t.entry(id); t.previousOf(id).Row == "" {
				t.set(id, old, &cursor.Entry{Time: old.Time, Count: old.Count, Key: old.Key, Unsent: true})
			}
		}
		if err := l.commit(ctx, t); err != nil {
			return err
		}
		from = cursor.After(ids[len(ids)-1])
	}
}

// adopt switches to a plan. If its messages differ from those published, a pass is owed.
func (l *loop) adopt(ctx context.Context, p *plan.Plan) error {
	if err := p.CheckSource(l.State.cursor, l.ServiceNow); err != nil {
		return err
	}
	classes, classChanged, err := planClasses(ctx, p, l.State.cursor)
	if err != nil {
		return err
	}
	l.plan = p
	for _, warning := range p.Warnings {
		l.Status.Warn(warning)
	}
	digest := p.Digest()
	if digest == l.State.cursor.Settings && !classChanged {
		return nil
	}
	l.Log.Info("what messages hold has changed, so the rows that differ will be published again")
	err = l.store(ctx, true, func(c *cursor.Cursor) {
		c.Settings, c.Classes, c.PassOwed = digest, classes, true
		l.adoptPrevious(c)
	})
	if err == nil && l.schedule != nil {
		l.schedule.restartReconcile()
	}
	return err
}

// store commits a change to the cursor alone. With forget, the known differences go too.
func (l *loop) store(ctx context.Context, forget bool, change func(*cursor.Cursor)) error {
	b := &batch{plan: l.plan, storeCursor: true, advance: change}
	if forget && len(l.State.differences) > 0 {
		b.differences = new([]cursor.KnownDifference)
	}
	return l.commit(ctx, l.newTransaction(b))
}
