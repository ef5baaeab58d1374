package stream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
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
	// latest holds each partition's latest message, which must be in the stream's format.
	latest map[int32]*kgo.Record
	// refusal is set if the topic must not be used.
	refusal error
}

func (l *loop) newRebuild(c *cursor.Cursor, republish bool) *rebuild {
	return &rebuild{
		loop: l, ledger: l.State.ledgerOf(c.Generation), republish: republish, neighbours: l.Task.Neighbours(),
		pending: map[string]*cursor.Entry{}, previous: map[string]cursor.Previous{}, latest: map[int32]*kgo.Record{},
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
		l.Status.Warn(problem.Warnf("rows that the topic holds and the table has lost cannot be found: %v", err))
	case err != nil:
		return err
	default:
		if err := r.checkFormat(ctx, c.Topic.IsTable()); err != nil {
			return err
		}
	}
	if c.Topic.IsTable() {
		for _, record := range r.latest {
			c.Topic.KeySchemaID = l.plan.Format.KeySchemaID(record.Key)
		}
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	r.ledger.Recount(c)
	return nil
}

// checkFormat refuses a topic whose consumers read another format, envelope or kind of key.
// Publishing every row again may change the values' format, but would leave a table's rows under their old keys.
func (r *rebuild) checkFormat(ctx context.Context, isTable bool) error {
	p, registry := r.loop.plan, r.loop.Instance.Registry
	for _, record := range r.latest {
		var err error
		if !r.republish {
			_, err = p.Format.Decode(ctx, registry, record.Value)
		}
		if err == nil && (isTable || !r.republish) {
			_, err = p.Format.KeyText(ctx, registry, record.Key)
		}
		if errors.Is(err, schema.ErrUndecodable) {
			return problem.Stopf("topic %s holds rows of %s that are not in the stream's format, %s: the latest %v", record.Topic, p.Stream.Table, p.Stream.Format, err).
				Remedyf("consumers cannot read a topic that mixes formats, so change format, envelope or key_format, or give the stream another topic")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rebuild) add(ctx context.Context, record *kgo.Record) error {
	p, m := r.loop.plan, producer.ReadHeaders(record)
	if m.ID == "" || !p.Owns(m) || slices.ContainsFunc(r.neighbours, func(s config.Stream) bool { return s.Name == m.Stream }) {
		return nil
	}
	// A key in another format is empty, so the row counts as one under the key that its id gives.
	key, err := p.Format.KeyText(ctx, r.loop.Instance.Registry, record.Key)
	if err != nil && !errors.Is(err, schema.ErrUndecodable) {
		return err
	}
	if own := r.loop.ServiceNow.InstanceID(); m.Instance != "" && m.Instance != own {
		if strings.HasPrefix(key, p.Format.KeyPrefix()) {
			r.refusal = problem.Stopf("topic %s holds rows of %s from the instance %.80q, which those of %s would overwrite", record.Topic, m.Table, m.Instance, own).
				Remedyf("give the stream another topic, such as servicenow.{instance}.{table}, or keep both in one with key_prefix: instance")
		}
		return nil
	}
	if record.Value != nil {
		r.latest[record.Partition] = record
	}
	entry := &cursor.Entry{Key: entryKey(p, m.ID, key), State: cursor.Unverified}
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
	return r.readPrevious(ctx, m, record)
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
