package stream

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
)

// entriesPerRebuildBatch bounds one transaction.
const entriesPerRebuildBatch = 10000

// rebuild fills a new ledger with what the topic already holds. The headers say all that an entry needs,
// so it works for every format. Its entries count only once a cursor of their generation is stored.
type rebuild struct {
	loop   *loop
	ledger cursor.Ledger
	// republish has every row published again, whatever the topic holds of it.
	republish  bool
	neighbours []config.Stream
	pending    map[string]*cursor.Entry
	// previous holds the pending rows' values, of previousBytes in all, where the topic is a changelog.
	previous      map[string]cursor.Previous
	previousBytes int
	// otherFormat holds the partitions whose latest message is not in the stream's format.
	otherFormat map[int32]bool
	// refusal is set if the topic must not be used.
	refusal error
}

func (l *loop) newRebuild(c *cursor.Cursor, republish bool) *rebuild {
	return &rebuild{
		loop: l, ledger: l.State.ledgerOf(c.Generation), republish: republish, neighbours: l.Task.Neighbours(),
		pending: map[string]*cursor.Entry{}, previous: map[string]cursor.Previous{}, otherFormat: map[int32]bool{},
	}
}

func (l *loop) rebuildLedger(ctx context.Context, c *cursor.Cursor, republish bool) error {
	r := l.newRebuild(c, republish)
	// failure is that of the registry or a commit, as against the read.
	var failure error
	err := l.Cluster.ReadTopic(ctx, c.Topic.Name, func(record *kgo.Record) error {
		failure = r.add(ctx, record)
		if failure == nil && r.refusal == nil && r.isFull() {
			failure = r.flush(ctx)
		}
		return cmp.Or(failure, r.refusal)
	})
	switch {
	case r.refusal != nil:
		return r.refusal
	case failure != nil:
		return failure
	case problem.IsFatal(err) && l.plan.Stream.HasEnvelope():
		return unreadableChangelog(c.Topic.Name, err)
	case problem.IsFatal(err):
		l.Status.Warn("rows that the topic holds and the table has lost cannot be found: " + err.Error())
	case err != nil:
		return err
	case len(r.otherFormat) > 0 && !republish:
		return problem.Stopf("topic %s holds rows of %s that are not in the stream's format, %s", c.Topic.Name, l.Settings.Table, l.Settings.Format).
			Remedyf("consumers cannot read a topic that mixes formats, so change format, or give the stream another topic")
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	r.ledger.Recount(c)
	return nil
}

func (r *rebuild) add(ctx context.Context, record *kgo.Record) error {
	p, m := r.loop.plan, producer.ReadHeaders(record)
	if m.ID == "" || m.Table != p.Stream.Table || slices.ContainsFunc(r.neighbours, func(s config.Stream) bool { return s.Name == m.Stream }) {
		return nil
	}
	if own := r.loop.ServiceNow.InstanceID(); m.Instance != "" && m.Instance != own {
		if strings.HasPrefix(string(record.Key), p.Stream.KeyLead(r.loop.ServiceNow.InstanceName)) {
			r.refusal = problem.Stopf("topic %s holds rows of %s from the instance %.80q, which those of %s would overwrite", record.Topic, m.Table, m.Instance, own).
				Remedyf("give the stream another topic, such as servicenow.{instance}.{table}, or keep both in one with key_prefix: instance")
		}
		return nil
	}
	switch {
	case record.Value == nil:
	case p.Format.MatchesFraming(record.Value):
		delete(r.otherFormat, record.Partition)
	default:
		r.otherFormat[record.Partition] = true
	}
	entry := &cursor.Entry{Key: entryKey(p, m.ID, string(record.Key)), State: cursor.Unverified}
	entry.Time, entry.Count, entry.Fingerprint = producer.ParseVersion(m.Version)
	// A table must lose a row whose delete is only a record, too.
	deleted := record.Value == nil || m.Action == config.Delete && p.Stream.DeleteFormat == config.DeleteRecord
	if r.republish || m.Action == config.Delete {
		entry.Fingerprint = cursor.NoMatch
	}
	// A row whose key has changed is in two partitions, which are read in no order.
	old := r.entry(m.ID)
	otherKey := old != nil && old.Key != entry.Key
	switch {
	case deleted && (old == nil || otherKey), otherKey && cmp.Or(old.Time.Compare(entry.Time), old.Count-entry.Count) > 0:
		return nil
	case deleted:
		entry = nil
	}
	r.pending[m.ID] = entry
	return r.readPrevious(ctx, m.ID, record, deleted || m.Action == config.Delete)
}

// entryKey returns what a ledger entry holds of a message's key, which is what the row's draft would.
func entryKey(p *plan.Plan, id, key string) string {
	if p.Stream.KeyField != "sys_id" {
		return key
	}
	return p.Format.OwnKey(id, key)
}

func (r *rebuild) entry(id string) *cursor.Entry {
	if entry, ok := r.pending[id]; ok {
		return entry
	}
	return r.ledger.Get(id)
}

func (r *rebuild) flush(ctx context.Context) error {
	if len(r.pending) == 0 {
		return nil
	}
	var changes cursor.Changes
	for id, entry := range r.pending {
		changes.Set(r.ledger, id, entry)
	}
	for id, values := range r.previous {
		changes.AddPrevious(r.ledger.PreviousRecord(id, values))
	}
	clear(r.pending)
	clear(r.previous)
	r.previousBytes = 0
	return r.loop.Task.Commit(ctx, producer.Batch{Ledger: changes.Records}, &changes)
}
