package stream

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

// A topic of envelopes is a changelog, which consumers add up. So a new ledger must begin with every row that the topic has had.

// bytesPerRebuildBatch bounds the rows' values in one transaction.
const bytesPerRebuildBatch = 8 << 20

// continueChangelog fills a new ledger from the one that it replaces, or else from the topic, whose oldest rows a feed may have lost.
func (l *loop) continueChangelog(ctx context.Context, c *cursor.Cursor, was cursor.Cursor, reset bool) error {
	if unused, err := l.Cluster.NeverWritten(ctx, c.Topic.Name); unused || err != nil {
		return err
	}
	old := was.AsReplaced()
	if old == nil || !describesSameMessages(*old, *c) || !l.State.ledgerOf(old.Generation).HoldsPrevious() {
		return l.rebuildLedger(ctx, c, reset)
	}
	// A stream that begins again by itself does so because its feed has become a table, which must get every row.
	r, from := l.newRebuild(c, reset || was.Begun()), l.State.ledgerOf(old.Generation)
	for next, more := "", true; more; {
		ids := from.PreviousIDs(next, idsPerStep)
		for _, id := range ids {
			if err := r.copyRow(ctx, from, id); err != nil {
				return err
			}
			next = cursor.After(id)
		}
		more = len(ids) == idsPerStep
		if r.isFull() || !more {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
	r.ledger.Recount(c)
	return nil
}

func describesSameMessages(old cursor.Replaced, c cursor.Cursor) bool {
	old.Source.Instance, old.Source.TimestampField = c.Source.Instance, c.Source.TimestampField
	return old.Source == c.Source && old.Topic.Is(c.Topic) && !differ(old.LedgerID, c.LedgerID)
}

// copyRow leaves behind the values that messages no longer hold, since the settings may have changed with the reset.
func (r *rebuild) copyRow(ctx context.Context, from cursor.Ledger, id string) error {
	old, values := from.Get(id), from.Previous(id)
	if !old.InTopic() || values.Row == "" {
		return nil
	}
	class, err := r.loop.plan.Class(ctx, values.Class)
	if err != nil {
		return err
	}
	values.Row, values.Watched = class.Format.Prune(values.Row, values.Watched)
	entry := &cursor.Entry{Time: old.Time, Count: old.Count, Fingerprint: old.Fingerprint, Key: old.Key, State: cursor.Unverified}
	if r.republish {
		entry.Fingerprint = cursor.NoMatch
	}
	r.pending[id] = entry
	r.setPrevious(id, values)
	return nil
}

// readPrevious takes a row's values from its message. One that is no envelope of the stream's leaves it without any.
func (r *rebuild) readPrevious(ctx context.Context, m producer.Headers, record *kgo.Record) error {
	if !r.loop.plan.Stream.HasEnvelope() {
		return nil
	}
	var values cursor.Previous
	if record.Value != nil && m.Action != config.Delete {
		p, err := r.loop.plan.Class(ctx, m.Table)
		if err != nil {
			return err
		}
		values.Class = p.Table.Name
		values.Row, err = p.Format.ReadPublished(ctx, r.loop.Instance.Registry, record)
		if err != nil && !errors.Is(err, schema.ErrUndecodable) { // which checkFormat judges
			return err
		}
	}
	r.setPrevious(m.ID, values)
	return nil
}

func (r *rebuild) setPrevious(id string, values cursor.Previous) {
	r.previous[id] = values
	r.previousBytes += len(values.Row) + len(values.Watched)
}

func (r *rebuild) isFull() bool {
	return len(r.pending) >= entriesPerRebuildBatch || r.previousBytes >= bytesPerRebuildBatch
}

// unreadableChangelog explains why a stream with an envelope cannot go on without reading its topic.
func unreadableChangelog(topic string, err error) error {
	cause, _ := problem.Split(err)
	return problem.Stopf("the rows that topic %s has had are not known, and a second r or c would have consumers count them twice: %s", topic, cause).
		Remedyf("grant Read on the topic, or give the stream another topic")
}

// Successor returns the cursor that a set to a time leaves, or with the zero time a reset.
func (s *State) Successor(began time.Time) cursor.Cursor {
	return cursor.Cursor{Generation: s.NextGeneration(), Began: began, Replaced: s.cursor.AsReplaced()}
}
