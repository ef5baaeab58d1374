package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
)

// The setting with adds a topic for each kind of record that belongs to the rows.
//
// Such records are only ever read by their rows' ids (related_read.go), and a ledger of their own says which are published.
// A row becomes due for that read in the transaction that publishes its change, or when a listing shows a record
// that the ledger lacks (related_find.go).

// follower keeps one of those topics.
type follower struct {
	kind   string
	plan   *related.Plan
	ledger cursor.RelatedLedger
	// retired lists the other generations that have entries.
	retired []int
	// partitions is what the keys are spread over, so that a record is in the partition of its row.
	partitions int32
	// audited says that some class of the table is, so that audit rows are worth waiting for.
	audited bool
	// pager reads records and lists reads their ids.
	pager, lists *servicenow.Pager

	relatedJobs
}

func (f *follower) place(c cursor.Cursor) cursor.Related { return c.Related[f.kind] }

// followed reports whether a row's records are to be published: the topic has its last version, and it is in scope.
func followed(c *cursor.Cursor, e *cursor.Entry) bool {
	return e.InTopic() && e.State == cursor.Present && !e.HasDeadLetter() && c.InScope(e.Time)
}

// PlanRelated resolves each kind in a stream's with, and proves that its table may be read.
func PlanRelated(ctx context.Context, instance *plan.Instance, serviceNow config.ServiceNow, p *plan.Plan) (plans []*related.Plan, err error) {
	var errs []error
	for _, kind := range p.Stream.With {
		one, err := related.NewPlan(ctx, related.Spec{Instance: instance, ServiceNow: serviceNow, Settings: p.Stream, Parent: p, Kind: kind})
		if err == nil {
			err = one.Probe(ctx, instance.Client)
		}
		// Only these are listed by time.
		if err == nil && kind != config.WithChanges && p.Stream.Mode != config.Initial {
			err = instance.Client.Probe(ctx, one.Listing.Source)
		}
		for _, part := range problem.List(err) {
			errs = append(errs, fmt.Errorf("with: %s: %w", kind, part))
		}
		if err == nil {
			plans = append(plans, one)
		}
	}
	return plans, errors.Join(errs...)
}

// relatedAfter returns the places in related records with which a new generation begins.
func (l *loop) relatedAfter(was cursor.Cursor, reset bool) map[string]cursor.Related {
	var c cursor.Cursor
	if was.Begun() {
		lost := l.State.ledgerLost()
		for kind, place := range was.Related {
			if lost {
				place = cursor.Related{Republish: place.Republish, Since: place.Since}
			}
			// The backfill makes no row due.
			place.HistoryOwed, place.HistoryFrom = true, ""
			c.ChangeRelated(kind, func(r *cursor.Related) { *r = place })
		}
	} else if reset || !was.Began.IsZero() {
		for _, kind := range l.Settings.With {
			c.ChangeRelated(kind, func(r *cursor.Related) { r.Republish, r.Since = true, was.Began.Truncate(time.Second) })
		}
	}
	return c.Related
}

// openRelated makes the topics, and brings the cursor in line with them and with the settings.
func (l *loop) openRelated(ctx context.Context, rows kafka.Topic) error {
	l.followers = nil
	for kind, place := range l.State.cursor.Related {
		// Its ledger stays, so that nothing is repeated should it be wanted again.
		if !slices.Contains(l.Settings.With, kind) && (!place.HistoryOwed || place.HistoryFrom != "") {
			if err := l.storeRelated(ctx, kind, func(r *cursor.Related) { r.HistoryOwed, r.HistoryFrom = true, "" }); err != nil {
				return err
			}
		}
	}
	if len(l.Settings.With) == 0 {
		return nil
	}
	var followers []*follower
	audited := l.checkAudited(ctx)
	for _, kind := range l.Settings.With {
		client, size := l.Instance.Client, l.Settings.PageSize
		f := &follower{kind: kind, audited: audited, pager: client.Pager(size), lists: client.Pager(size)}
		if err := l.openFollower(ctx, f, rows); err != nil {
			return err
		}
		followers = append(followers, f)
	}
	l.followers = followers
	return l.replanRelated(ctx)
}

// checkAudited assumes that the table is where the dictionary does not tell.
func (l *loop) checkAudited(ctx context.Context) bool {
	table := l.plan.Table
	classes, err := related.Unaudited(ctx, l.Instance.Client, table)
	if len(classes) > 0 && slices.Contains(l.Settings.With, config.WithChanges) {
		l.Status.Warn(related.UnauditedWarning(table, classes))
	}
	return err != nil || len(classes) <= len(table.Descendants)
}

func (l *loop) openFollower(ctx context.Context, f *follower, rows kafka.Topic) error {
	name := config.RelatedTopic(l.plan.Topic, f.kind)
	if err := l.Cluster.EnsureUncompactedTopic(ctx, name, int(l.rowPartitions(rows))); err != nil {
		return err
	}
	topic, err := l.Cluster.DescribeDataTopic(ctx, name)
	if err != nil {
		return err
	}
	l.alignPartitions(f, rows, topic)
	ledgers, stream := l.State.ledgers, l.Settings.Name
	place := f.place(l.State.cursor)
	if place.Topic.Name != name || differ(place.Topic.ID, topic.ID) {
		was := place
		place = cursor.Related{
			Generation: slices.Max(append(ledgers.RelatedGenerations(stream, f.kind), was.Generation)) + 1, Topic: cursor.Topic{Name: name, ID: topic.ID},
			Since: was.Since, Settled: l.view().lookBack(l.view().now()), HistoryOwed: true,
		}
		f.ledger = ledgers.Related(stream, f.kind, place.Generation)
		if !was.Republish {
			if err := l.rebuildRelated(ctx, f, &place); err != nil {
				return err
			}
		}
		if err := l.storeRelated(ctx, f.kind, func(r *cursor.Related) { *r = place }); err != nil {
			return err
		}
	}
	f.ledger = ledgers.Related(stream, f.kind, place.Generation)
	f.retired = slices.DeleteFunc(ledgers.RelatedGenerations(stream, f.kind), func(generation int) bool { return generation == place.Generation })
	return nil
}

func (l *loop) storeRelated(ctx context.Context, kind string, change func(*cursor.Related)) error {
	return l.store(ctx, false, func(c *cursor.Cursor) { c.ChangeRelated(kind, change) })
}

// rowPartitions is how many partitions the rows' keys are spread over.
func (l *loop) rowPartitions(rows kafka.Topic) int32 {
	if stored := l.State.cursor.Topic; stored.IsTable() {
		return stored.Partitions
	}
	return rows.Partitions
}

func (l *loop) alignPartitions(f *follower, rows, topic kafka.Topic) {
	wanted := l.rowPartitions(rows)
	f.partitions = min(wanted, topic.Partitions)
	if f.partitions < wanted {
		l.Status.Warn(problem.Warnf("%s has %d partitions and the rows have %d, so a record is not in the partition of its row", topic.Name, topic.Partitions, wanted).
			Remedyf("add partitions to it"))
	}
}

// checkRelatedTopics notices a topic that was deleted or has gained partitions.
func (l *loop) checkRelatedTopics(ctx context.Context, rows kafka.Topic) error {
	for _, f := range l.followers {
		stored := f.place(l.State.cursor).Topic
		topic, err := l.Cluster.DescribeDataTopic(ctx, stored.Name)
		if errors.Is(err, kafka.ErrNoTopic) || err == nil && (differ(stored.ID, topic.ID) || topic.Compacted) {
			return errReopen
		}
		if err != nil {
			return err
		}
		l.alignPartitions(f, rows, topic)
	}
	return nil
}

// replanRelated follows the dictionary, as the last check left it.
func (l *loop) replanRelated(ctx context.Context) error {
	revision := l.Instance.Catalog.Revision()
	current, err := l.Instance.Planner.Replan(ctx, l.plan)
	if err != nil {
		return err
	}
	if err := l.adopt(ctx, current); err != nil {
		return err
	}
	for _, f := range l.followers {
		p, err := related.NewPlan(ctx, related.Spec{Instance: l.Instance, ServiceNow: l.ServiceNow, Settings: l.Settings, Parent: l.plan, Kind: f.kind})
		if err != nil {
			return fmt.Errorf("with: %s: %w", f.kind, err)
		}
		f.plan = p
	}
	l.relatedRevision = revision
	return nil
}

// markDue has the records of a row read, in the transaction that changes its entry.
func (t *transaction) markDue(id string, old, entry *cursor.Entry) {
	// The history is read once the backfill and the seeding are over.
	if len(t.followers) == 0 || t.gate.prefetched || t.gate.seed && old == nil {
		return
	}
	was, is := followed(&t.cursor, old), followed(&t.cursor, entry)
	// New settings change every fingerprint, and add no record.
	edited := was && is && (!old.HasVersion(entry.Time, entry.Count) || old.Fingerprint != entry.Fingerprint && !t.gate.exact)
	for _, f := range t.followers {
		due := is && !was || edited
		if f.kind == config.WithAttachments {
			// A save adds no file, unless it ends a skip_if. A row's delete takes its files along.
			due = is && !was || edited && t.view.settings.SkipIf != "" || old.InTopic() && !entry.InTopic() && len(f.ledger.Files(id)) > 0
		}
		if due {
			f.ledger.MarkDue(&t.changes, id)
		}
	}
}

// partitions pins how many partitions the keys of each topic are spread over.
func (l *loop) partitions(c cursor.Cursor) map[string]int32 {
	pinned := map[string]int32{}
	if c.Topic.IsTable() {
		pinned[c.Topic.Name] = c.Topic.Partitions
	}
	for _, f := range l.followers {
		pinned[f.place(c).Topic.Name] = f.partitions
	}
	return pinned
}

// historyOwed reports whether some kind has yet to publish the records that the rows already had.
func (s stored) historyOwed() bool {
	return slices.ContainsFunc(s.settings.With, func(kind string) bool { return s.cursor.Related[kind].HistoryOwed })
}

func (s stored) relatedDeadLetters() (open int64) {
	for _, kind := range s.settings.With {
		open += s.cursor.Related[kind].DeadLetters()
	}
	return open
}

// relatedAttention lists the ways in which the related topics are known to lack something.
func (s stored) relatedAttention() (reasons []status.Reason) {
	for _, kind := range s.settings.With {
		place, table := s.cursor.Related[kind], related.RelationOf(kind).Table
		add := func(reason, format string, args ...any) {
			reasons = append(reasons, status.Reason{Kind: reason, Text: fmt.Sprintf(format, args...)})
		}
		if place.Hidden != nil {
			add(status.HiddenRows, "ACLs hide rows of %s, which %s therefore lacks; grant the user read access to them", table, place.Topic.Name)
		}
		if open := place.DeadLetters(); open > 0 {
			add(status.DeadLetters, "some rows of %s (%d) could not be published; `nowstream dead-letters list %s` says why, and `retry` publishes them once that is mended",
				table, open, s.settings.Name)
		}
		if place.Files.Held > 0 {
			add(status.HeldDeletes, "%v", s.heldFiles(place.Files))
		}
	}
	return reasons
}

func (s stored) heldFiles(files cursor.Files) error {
	return problem.Stopf("%d of the %d attachments of %s are gone, more than the %d%% of reconcile_max_delete_percent, so their deletes are held",
		files.Held, files.Published, s.settings.Table, s.settings.ReconcileMaxDeletePercent).
		Remedyf("restore the user's access if that was lost; if the files are really gone, run `nowstream verify %s --repair --force`", s.settings.Name)
}
