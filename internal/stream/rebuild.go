package stream

import (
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
	// otherFormat holds the partitions whose latest message is not in the stream's format.
	otherFormat map[int32]bool
	// refusal is set if the topic must not be used.
	refusal error
}

func (l *loop) rebuildLedger(ctx context.Context, c *cursor.Cursor, republish bool) error {
	r := &rebuild{
		loop: l, ledger: l.State.ledgerOf(c.Generation), republish: republish, neighbours: l.Task.Neighbours(),
		pending: map[string]*cursor.Entry{}, otherFormat: map[int32]bool{},
	}
	var commitErr error
	err := l.Cluster.ReadTopic(ctx, c.Topic.Name, func(record *kgo.Record) error {
		r.add(record)
		if r.refusal == nil && len(r.pending) >= entriesPerRebuildBatch {
			commitErr = r.flush(ctx)
			return commitErr
		}
		return r.refusal
	})
	switch {
	case r.refusal != nil:
		return r.refusal
	case commitErr != nil:
		return commitErr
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

func (r *rebuild) add(record *kgo.Record) {
	p, m := r.loop.plan, producer.ReadHeaders(record)
	if m.ID == "" || m.Table != p.Stream.Table || slices.ContainsFunc(r.neighbours, func(s config.Stream) bool { return s.Name == m.Stream }) {
		return
	}
	if own := r.loop.ServiceNow.InstanceID(); m.Instance != "" && m.Instance != own {
		if strings.HasPrefix(string(record.Key), p.Stream.KeyLead(r.loop.ServiceNow.InstanceName)) {
			r.refusal = problem.Stopf("topic %s holds rows of %s from the instance %.80q, which those of %s would overwrite", record.Topic, m.Table, m.Instance, own).
				Remedyf("give the stream another topic, such as servicenow.{instance}.{table}, or keep both in one with key_prefix: instance")
		}
		return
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
	if !deleted {
		r.pending[m.ID] = entry
	} else if old := r.entry(m.ID); old != nil && old.Key == entry.Key {
		r.pending[m.ID] = nil
	}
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
	clear(r.pending)
	return r.loop.Task.Commit(ctx, producer.Batch{Ledger: changes.Records}, &changes)
}
